"""Numbers as people write them: 1,234.5 and 1.234,5, (12), 12-, 5%, $3 and 70 kg."""

import polars as pl

from steelyard.data.files.names import picked
from steelyard.data.files.options import DecimalMark

_CURRENCY = "[$€£¥₹₩₽]"
_UNIT = r"\d\s?([\p{L}°][\p{L}°/²³]{0,11})$"
_SAMPLE_CELLS = 1000
_MARKS = {DecimalMark.POINT: (".", ","), DecimalMark.COMMA: (",", ".")}


def plain_numbers(frame: pl.DataFrame) -> dict[str, pl.Series]:
    """The columns of strings that are numbers beyond doubt, found and converted all at once."""
    cells = pl.all()
    wholes = _converted(frame, pl.Int64)
    padded = picked(frame, wholes).select((cells.str.starts_with("0") & (cells != "0")).any())
    others = pl.DataFrame([column for column in frame if column.name not in wholes])
    # 1.234 may be a thousand and more, but 0.234 and 1.23 cannot be.
    thousands = cells.str.contains(r"^[-+]?[1-9]\d{0,2}\.\d{3}$")
    pointed = others.head(_SAMPLE_CELLS).select((cells.str.contains(r"\.") & ~thousands).any())
    fractions = _converted(picked(others, [it.name for it in pointed if it[0]]), pl.Float64)
    return {zeros.name: wholes[zeros.name] for zeros in padded if not zeros[0]} | fractions


def _converted(frame: pl.DataFrame, dtype: type[pl.DataType]) -> dict[str, pl.Series]:
    """The columns of which every cell converts. A trial on a few rows rules most others out."""
    converted = {}
    for n_rows in (20, frame.height):
        part = frame.head(n_rows)
        converted = {
            after.name: after
            for before, after in zip(part, part.cast(dtype, strict=False), strict=True)
            if before.null_count() == after.null_count()
        }
        frame = picked(frame, converted)
    return converted


def parse_numbers(cells: pl.Series, decimal: DecimalMark, unit: str = "") -> pl.Series:
    """Floats, with null wherever a cell is not a number in this style."""
    # With a decimal comma, a point is not the plain point that Polars would take it for.
    plain = (
        cells if decimal is DecimalMark.POINT else cells.str.replace_many([",", "."], [".", ","])
    )
    numbers = plain.cast(pl.Float64, strict=False)
    if numbers.null_count() > cells.null_count():
        others = (numbers.is_null() & cells.is_not_null()).arg_true()
        styled = cells.gather(others)
        distinct = styled.unique()
        parsed = styled.replace_strict(distinct, _parse_styled(distinct, decimal, unit))
        numbers = numbers.scatter(others, parsed.cast(pl.Float64))
    return numbers.fill_nan(None)


def _parse_styled(cells: pl.Series, decimal: DecimalMark, unit: str) -> pl.Series:
    point, group = _MARKS[decimal]
    text = cells.str.normalize("NFKC").str.strip_chars().str.strip_suffix(unit)
    # Amounts in several currencies are not on one scale.
    if text.str.extract(f"({_CURRENCY})").drop_nulls().n_unique() == 1:
        text = text.str.replace(rf"\s*{_CURRENCY}\s*", "")
    text = text.str.strip_chars().str.replace(r"^[−–]", "-")
    text = text.str.replace(r"^\(([\d.,'’ ]+%?)\)$|^([\d.,'’ ]+)-$", "-${1}${2}")
    percent = text.str.ends_with("%")
    text = text.str.strip_suffix("%").str.strip_chars()
    gap = f"[{group}'’ ]"
    grouped = rf"^[-+]?[1-9]\d{{0,2}}({gap}\d{{2,3}})*{gap}\d{{3}}([{point}]\d*)?$"
    text = text.str.replace_all(gap, "").zip_with(text.str.contains(grouped), text)
    text = text.str.replace_many([point, group], [".", ","])
    # An exponent divides exactly, where 12.3 / 100 is not the float that 0.123 is.
    return (text + "e-2").zip_with(percent, text).cast(pl.Float64, strict=False)


def decimal_mark_shown(cells: pl.Series, unit: str = "") -> DecimalMark | None:
    """The mark under which more of the cells are numbers. 1,234 is one under either."""
    for part in (cells.head(_SAMPLE_CELLS), cells) if len(cells) > _SAMPLE_CELLS else (cells,):
        marked = part.filter(has_mark(part))
        if marked.is_empty():
            continue
        point, comma = (parse_numbers(marked, mark, unit).count() for mark in DecimalMark)
        if point != comma:
            return DecimalMark.POINT if point > comma else DecimalMark.COMMA
    return None


def has_mark(cells: pl.Series) -> pl.Series:
    return cells.str.contains(r"\d[.,]|[.,]\d").fill_null(False)


def shared_unit(cells: pl.Series) -> str:
    """The word that follows the number in every cell, if there is one."""
    units = cells.str.normalize("NFKC").str.strip_chars().str.extract(_UNIT)
    return units[0] if len(units) and not units.has_nulls() and units.n_unique() == 1 else ""
