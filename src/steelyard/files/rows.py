"""Rows and columns of a spreadsheet that are not data: blanks, repeated headers and totals."""

import re
from collections.abc import Iterable, Iterator

import polars as pl

from steelyard.files.layout import Layout, is_numeric
from steelyard.runtime.errors import InputError, note, quoted
from steelyard.runtime.limits import check_dense_size

MOST_FOOTER_ROWS = 10

# A byte-order mark before a quoted name keeps the quotes from being read as such.
_AROUND_NAMES = ' \t"\ufeff'
_ROWS_FOR_TOTALS = 3
_ROWS_HELD = 2 * _ROWS_FOR_TOTALS
_FOOTER = re.compile(
    r"\s*((grand |sub)?totals?\b.*\d|(sources?|notes?|来源|数据来源|备注|注|合计|总计)\s*[:：]"
    r"|\(\d+ rows?( affected)?\))",
    re.IGNORECASE,
)
_TOTAL = re.compile(
    r"((grand |sub)?totals?|sum|summe|gesamt|合计|总计|合計|總計"
    r"|(?P<mean>average|avg|mean|平均值?))\s*[:：]?",
    re.IGNORECASE,
)


def data_rows(
    frames: Iterable[pl.DataFrame], layout: Layout, whole: bool
) -> Iterator[pl.DataFrame]:
    """The frames under their columns' names, holding data alone. There is at least one.

    With ``whole`` there is just one, so that a row of totals is checked against all the rows.
    """
    names = layout.usable_names
    held = pl.DataFrame(schema=dict.fromkeys(names, pl.String))
    blank = repeated = 0
    alone = True
    for frame in frames:
        frame.columns = names
        filled = _without_blank_rows(frame)
        data = _without_header(filled, layout.names) if layout.has_header else filled
        blank += frame.height - filled.height
        repeated += filled.height - data.height
        if not whole and held.height >= _ROWS_HELD and data.height:
            # A row of totals is known by the rows above it, so a few wait for the next block.
            waiting = max(0, _ROWS_HELD - data.height)
            yield held[: held.height - waiting]
            held, alone = held.tail(waiting), False
        held = pl.concat([held, data]) if held.height else data
        check_dense_size(*held.shape)
    if blank:
        note(f"Skipped {blank:,} empty row(s).")
    if repeated:
        note(f"Skipped {repeated:,} row(s) that repeat the header.")
    held = _without_footer(held)
    yield without_blank_columns(held, layout) if alone and held.height else held


def is_all_data(frame: pl.DataFrame, layout: Layout) -> bool:
    """Whether `data_rows` would surely keep every row. Some columns, not all, may be numbers."""
    strings = frame.select(pl.col(pl.String))
    last = (cell or "" for cell in strings.row(-1))
    if any(is_footer(cell) or _TOTAL.fullmatch(cell.strip()) for cell in last):
        return False
    if layout.has_header and _rows_among(strings, _spellings(layout.names)) is not None:
        return False
    return _blank_rows(frame) is None


def without_blank_columns(frame: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """Drop the columns with neither a name nor a value, such as a trailing separator leaves."""
    if frame.width < len(layout.names) or all(layout.names):
        return frame
    kept = [at for at, name in enumerate(layout.names) if name or not _is_blank(frame[:, at]).all()]
    return frame[:, kept] if kept else frame


def _is_blank(cells: pl.Series) -> pl.Series:
    if cells.dtype != pl.String:
        return cells.is_null()
    return (cells.str.strip_chars() == "").fill_null(True)


def _rows_where_all(tests: Iterable[pl.Series]) -> pl.Series | None:
    """None if there is no such row, which the first test mostly shows."""
    rows = None
    for passed in tests:
        rows = passed if rows is None else rows & passed
        if not rows.any():
            return None
    return rows


def _blank_rows(frame: pl.DataFrame) -> pl.Series | None:
    # Comparing is quicker than stripping, and shows that most blocks have no blank row.
    first = frame.to_series()
    if first.dtype == pl.String and ((first >= "!") & (first < "~")).all(ignore_nulls=False):
        return None
    return _rows_where_all(_is_blank(frame.to_series(at)) for at in range(frame.width))


def _without_blank_rows(frame: pl.DataFrame) -> pl.DataFrame:
    blank = _blank_rows(frame)
    return frame if blank is None else frame.filter(~blank)


def _without_header(frame: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """Files joined end to end bring their headers along."""
    if len(names) < 2 or all(map(is_numeric, names)):
        return frame
    spellings = _spellings(names)
    if (named := _rows_among(frame, spellings)) is None:
        return frame
    # Where the names are values too, as A and B may be, only an exact copy is a header.
    others = frame.filter(~named)
    is_exact = max(map(len, names)) < 2 or any(
        _are_among(cells.drop_nulls(), spellings).any() for cells in others
    )
    keys, headers = [name.strip(_AROUND_NAMES).lower() for name in names], []
    for at, row in zip(named.arg_true(), frame.filter(named).iter_rows(), strict=True):
        cells = [cell or "" for cell in row]
        found = [cell.strip(_AROUND_NAMES).lower() for cell in cells]
        if not is_exact and found != keys and sorted(found) == sorted(keys):
            raise InputError(
                f"A row repeats the header in another order: {quoted(cells)}. Files whose columns "
                "differ in order were joined. Give them one order, and join them again."
            )
        if cells == names if is_exact else found == keys:
            headers.append(at)
    return frame.filter(pl.repeat(True, frame.height, eager=True).scatter(headers, False))


def _spellings(names: list[str]) -> pl.Series:
    """Listing the usual cases of each name is quicker than changing the case of each cell."""
    bare = [name.strip(_AROUND_NAMES) for name in names]
    return pl.Series(
        [case(name) for name in bare for case in (str, str.lower, str.upper, str.title)]
    )


def _rows_among(frame: pl.DataFrame, spellings: pl.Series) -> pl.Series | None:
    return _rows_where_all(_are_among(cells, spellings) for cells in frame.iter_columns())


def _are_among(cells: pl.Series, spellings: pl.Series) -> pl.Series:
    bare = cells.str.strip_chars(_AROUND_NAMES)
    return bare.is_in(spellings.implode()).fill_null("" in spellings)


def is_footer(cell: str) -> bool:
    """Whether a line's first cell reads as "Total lent: 900" or "Source: ..." does."""
    return _FOOTER.match(cell) is not None


def note_footer(n_rows: int, first: str) -> None:
    note(f"Skipped {n_rows} line(s) below the table, from {first.strip()[:60]!r}.")


def _without_footer(frame: pl.DataFrame) -> pl.DataFrame:
    """Lines of one cell at the end, and then rows of totals."""
    lines = []
    # With one or two columns, such a row may be a text that has no label.
    for row in reversed(frame.tail(MOST_FOOTER_ROWS).rows() if frame.width > 2 else []):
        filled = [cell for cell in row if cell and cell.strip()]
        if len(filled) != 1 or not is_footer(filled[0]):
            break
        lines.append(filled[0])
    if lines:
        note_footer(len(lines), lines[-1])
        frame = frame.head(-len(lines))
    while (above := _without_totals(frame)).height < frame.height:
        frame = above
    return frame


def _without_totals(frame: pl.DataFrame) -> pl.DataFrame:
    if frame.height < _ROWS_FOR_TOTALS:
        return frame
    last = [(cell or "").strip() for cell in frame.row(-1)]
    words = [at for at, cell in enumerate(last) if cell and not is_numeric(cell)]
    if len(words) != 1 or not (total := _TOTAL.fullmatch(word := last[words[0]])):
        return frame
    above = frame.head(-1)
    if (above[:, words[0]] == word).any() or not any(map(is_numeric, last)):
        return frame
    # "Average" may well be a level, so such a row must prove itself even if it has gaps.
    is_mean = bool(total["mean"])
    if (all(last) or is_mean) and not any(_ends_in_its_total(it, is_mean) for it in frame):
        return frame
    note(f"Skipped the last row, which holds totals ({word!r}).")
    return above


def _ends_in_its_total(cells: pl.Series, is_mean: bool) -> bool:
    numbers = cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    above, total = numbers.head(-1), numbers[-1]
    if not total or (is_mean and above.drop_nulls().n_unique() < 3):
        return False
    return bool(abs(above.sum() / (above.count() if is_mean else 1) - total) <= 1e-3 * abs(total))
