"""Numbers as people write them: 1,234.5 and 1.234,5, (12), 12-, 5%, $3 and 70 kg."""

from itertools import compress

import polars as pl

from steelyard.cells.missing import first_unread, spelled_missing
from steelyard.cells.names import columns_where, each_column, picked
from steelyard.cells.options import DecimalMark

_CURRENCY = "[$€£¥₹₩₽]"
_UNIT = r"\d\s?([\p{L}°][\p{L}°/²³]{0,11})$"
_SAMPLE_CELLS = 1000
_TRIAL_ROWS = 20
_MARKS = {DecimalMark.POINT: (".", ","), DecimalMark.COMMA: (",", ".")}


def mark_patterns(decimal: DecimalMark) -> tuple[str, str]:
    """A cell shows its decimal mark if it has the first pattern and not the second.

    1.234 may be a thousand and more, but 0.234 and 1.23 cannot be.
    """
    point, _ = _MARKS[decimal]
    return rf"[{point}]\d", rf"^[-+]?[1-9]\d{{0,2}}[{point}]\d{{3}}$"


def showing_mark(frame: pl.DataFrame, decimal: DecimalMark) -> list[str]:
    """The columns of strings whose first cells show this decimal mark."""
    marked, thousands = map(pl.all().str.contains, mark_patterns(decimal))
    return columns_where(frame.head(_SAMPLE_CELLS), (marked & ~thousands).any()).columns


def _plain_floats(cells: pl.Expr, decimal: DecimalMark) -> pl.Expr:
    if decimal is DecimalMark.COMMA:
        # Here a point groups thousands, so it must not pass for the decimal one.
        cells = cells.str.replace_all(".", "_", literal=True).str.replace_all(
            ",", ".", literal=True
        )
    return cells.cast(pl.Float64, strict=False)


def bare_numbers(
    frame: pl.DataFrame, decimal: DecimalMark | None, may_be_codes: bool = True
) -> dict[str, pl.Series]:
    """The columns of strings whose every value is a bare number, converted all at once.

    They are floats with this decimal mark, or integers if it is None. With ``may_be_codes``, a
    column that has a cell such as 007 is left out.
    """
    if not frame.width or not frame.height:
        return {}
    cells = pl.all()
    conversion = _plain_floats(cells, decimal) if decimal else cells.cast(pl.Int64, strict=False)
    # A trial on a few rows, all in one column, rules most other columns out.
    top = pl.concat(frame.head(_TRIAL_ROWS).get_columns(), rechunk=True)
    fails = top.to_frame().select(conversion).to_series().is_null() & ~spelled_missing(top)
    passed = fails.to_numpy().reshape(frame.width, -1).sum(axis=1) == 0
    if not passed.any():
        return {}
    frame = picked(frame, compress(frame.columns, passed.tolist()))
    numbers = each_column(frame, conversion)
    padded = _padded_columns(frame, numbers) if may_be_codes else ()
    return {
        after.name: after
        for before, after in zip(frame, numbers, strict=True)
        if after.name not in padded and first_unread(before, after) is None
    }


def _padded_columns(frame: pl.DataFrame, numbers: pl.DataFrame) -> set[str]:
    """Those with a cell such as 007. Each test is slower than the last, and sees fewer columns."""
    cells = pl.all()
    if numbers.dtypes[0].is_float():
        frame = picked(frame, columns_where(numbers, (cells == cells.floor()).any()).columns)
    else:
        frame = columns_where(frame, cells.str.len_bytes().max() > 1)
    frame = columns_where(frame, ((cells >= "00") & (cells < "0:")).any())
    return set(columns_where(frame, cells.str.contains("^0[0-9]+$").any()).columns)


def parse_numbers(cells: pl.Series, decimal: DecimalMark, unit: str = "") -> pl.Series:
    """Floats, with null wherever a cell is not a number in this style."""
    numbers = cells.to_frame().select(_plain_floats(pl.all(), decimal)).to_series()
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
    # A spreadsheet's accounting format writes zero as a dash beside the currency sign.
    text = text.str.replace(rf"^{_CURRENCY}\s*-$|^-\s*{_CURRENCY}$", "0")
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
    text = text.str.to_lowercase().replace({"true": "1", "false": "0"})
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
