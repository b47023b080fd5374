"""Rows and columns of a spreadsheet that are not data: blanks, repeated headers and totals."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import polars as pl

from steelyard.files.layout import Layout, is_numeric
from steelyard.runtime.errors import InputError, note, quoted
from steelyard.runtime.limits import check_dense_size

Frames = Callable[[], Iterable[pl.DataFrame]]

MOST_FOOTER_ROWS = 10

# A byte-order mark before a quoted name keeps the quotes from being read as such.
_AROUND_NAMES = ' \t"\ufeff'
_ROWS_FOR_TOTALS = _VALUES_FOR_MEAN = 3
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
    frames: Iterable[pl.DataFrame], layout: Layout, again: Frames | None = None
) -> Iterator[pl.DataFrame]:
    """The frames under their columns' names, holding data alone. There is at least one.

    There is just one unless ``again`` can read the frames anew, which it does only if the last row
    looks like totals. Running sums would cost every file a conversion of every cell.
    """
    held = pl.DataFrame(schema=dict.fromkeys(layout.usable_names, pl.String))
    blank = repeated = n_given = 0

    def given() -> Iterator[pl.DataFrame]:
        left = n_given
        for frame in again() if again and left else ():
            yield (data := _filled_and_data(frame, layout)[1]).head(left)
            if (left := left - data.height) <= 0:
                return

    for frame in frames:
        filled, data = _filled_and_data(frame, layout)
        blank += frame.height - filled.height
        repeated += filled.height - data.height
        if again and held.height >= _ROWS_HELD and data.height:
            # The last rows may be totals, so a few wait for the next block.
            waiting = max(0, _ROWS_HELD - data.height)
            yield held[: held.height - waiting]
            held, n_given = held.tail(waiting), n_given + held.height - waiting
        held = pl.concat([held, data]) if held.height else data
        check_dense_size(*held.shape)
    if blank:
        note(f"Skipped {blank:,} empty row(s).")
    if repeated:
        note(f"Skipped {repeated:,} row(s) that repeat the header.")
    held = _without_footer(held, given)
    yield without_blank_columns(held, layout) if held.height and not n_given else held


def _filled_and_data(frame: pl.DataFrame, layout: Layout) -> tuple[pl.DataFrame, pl.DataFrame]:
    frame.columns = layout.usable_names
    blank = _blank_rows(frame)
    filled = frame if blank is None else frame.filter(~blank)
    return filled, _without_header(filled, layout.names) if layout.has_header else filled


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


def _without_footer(frame: pl.DataFrame, earlier: Frames) -> pl.DataFrame:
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
    while (above := _without_totals(frame, earlier)).height < frame.height:
        frame = above
    return frame


def _without_totals(frame: pl.DataFrame, earlier: Frames) -> pl.DataFrame:
    if frame.height < _ROWS_FOR_TOTALS:
        return frame
    last = [(cell or "").strip() for cell in frame.row(-1)]
    words = [at for at, cell in enumerate(last) if cell and not is_numeric(cell)]
    if len(words) != 1 or not (total := _TOTAL.fullmatch(word := last[words[0]])):
        return frame
    if not any(map(is_numeric, last)):
        return frame
    above, is_mean = frame.head(-1), bool(total["mean"])
    # "Average" may well be a level, so such a row must prove itself even if it has gaps.
    needs_proof = all(last) or is_mean
    tallies = {at: _Tally() for at, cell in enumerate(last) if needs_proof and is_numeric(cell)}
    for part in chain([above], earlier()):
        if (part[:, words[0]] == word).any():
            return frame
        for at, tally in tallies.items():
            tally.add(part[:, at])
    if needs_proof and not any(it.gives(frame[-1:, at], is_mean) for at, it in tallies.items()):
        return frame
    note(f"Skipped the last row, which holds totals ({word!r}).")
    return above


class _Tally:
    """The numbers of one column, a block at a time."""

    def __init__(self) -> None:
        self.sum, self.count = 0.0, 0
        self.some_values: set[float] = set()

    def add(self, cells: pl.Series) -> None:
        numbers = _numbers(cells).drop_nulls()
        self.sum += float(numbers.sum())
        self.count += len(numbers)
        if len(self.some_values) < _VALUES_FOR_MEAN:
            self.some_values.update(numbers.unique().head(_VALUES_FOR_MEAN))

    def gives(self, cell: pl.Series, is_mean: bool) -> bool:
        total = _numbers(cell).item()
        if not total or (is_mean and len(self.some_values) < _VALUES_FOR_MEAN):
            return False
        return bool(abs(self.sum / (self.count if is_mean else 1) - total) <= 1e-3 * abs(total))


def _numbers(cells: pl.Series) -> pl.Series:
    return cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
