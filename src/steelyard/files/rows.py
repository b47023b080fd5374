"""Rows and columns of a spreadsheet that are not data: blanks, repeated headers and totals."""

import re
from collections.abc import Iterable, Iterator

import polars as pl

from steelyard.files.layout import Layout, is_numeric
from steelyard.runtime.errors import note

MOST_FOOTER_ROWS = 10

_ROWS_FOR_TOTALS = 3
_ROWS_HELD = 2 * _ROWS_FOR_TOTALS
_FOOTER = re.compile(
    r"\s*((grand |sub)?totals?\b.*\d|(sources?|notes?|来源|数据来源|备注|注|合计|总计)\s*[:：]"
    r"|\(\d+ rows?( affected)?\))",
    re.IGNORECASE,
)
_TOTAL = re.compile(
    r"((grand |sub)?totals?|sum|summe|gesamt|合计|总计|合計|總計)\s*[:：]?", re.IGNORECASE
)


def data_rows(frames: Iterable[pl.DataFrame], layout: Layout) -> Iterator[pl.DataFrame]:
    """The frames under their columns' names, holding data alone. There is at least one."""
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
        if held.height >= _ROWS_HELD and data.height:
            # A row of totals is known by the rows above it, so a few wait for the next block.
            waiting = max(0, _ROWS_HELD - data.height)
            yield held[: held.height - waiting]
            held, alone = held.tail(waiting), False
        held = pl.concat([held, data]) if held.height else data
    if blank:
        note(f"Skipped {blank:,} empty row(s).")
    if repeated:
        note(f"Skipped {repeated:,} row(s) that repeat the header.")
    held = _without_footer(held)
    yield without_blank_columns(held, layout) if alone and held.height else held


def is_all_data(frame: pl.DataFrame, layout: Layout) -> bool:
    """Whether `data_rows` would surely keep every row. Some columns, not all, may be numbers."""
    strings = {at: cells for at, cells in enumerate(frame) if cells.dtype == pl.String}
    last = (cells[-1] or "" for cells in strings.values())
    if any(is_footer(cell) or _TOTAL.fullmatch(cell.strip()) for cell in last):
        return False
    repeats = _rows_where_all(_are(cells, layout.names[at]) for at, cells in strings.items())
    return (repeats is None or not layout.has_header) and _blank_rows(frame) is None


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


def _are(cells: pl.Series, text: str) -> pl.Series:
    return (cells == text).fill_null(not text)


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
    same = _rows_where_all(_are(frame.to_series(at), name) for at, name in enumerate(names))
    return frame if same is None else frame.filter(~same)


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
    if len(words) != 1 or not _TOTAL.fullmatch(word := last[words[0]]):
        return frame
    above = frame.head(-1)
    if (above[:, words[0]] == word).any() or not any(map(is_numeric, last)):
        return frame
    if all(last) and not any(map(_ends_in_its_sum, frame)):
        return frame
    note(f"Skipped the last row, which holds totals ({word!r}).")
    return above


def _ends_in_its_sum(cells: pl.Series) -> bool:
    numbers = cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    total = numbers[-1]
    return bool(total and abs(numbers.head(-1).sum() - total) <= 1e-3 * abs(total))
