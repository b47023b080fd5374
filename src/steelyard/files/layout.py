"""Where a table starts and what its columns are called, settled from its first rows."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from steelyard.cells.matching import name_key
from steelyard.cells.missing import is_missing_spelling
from steelyard.cells.names import usable_names
from steelyard.cells.options import ReadOptions
from steelyard.runtime.errors import note

Row = Sequence[str]

SAMPLE_ROWS = 200

_NUMERIC = re.compile(r"[-+−($€£¥]*[.,]?\d[-\d.,:/'\sT]*([eE][-+]?\d+)?[)%$€£Z]?")
# SQL clients and Markdown draw a line below the header.
_RULE = re.compile(r"(?=.*(---|===))[-=+:| ]+")
_COLUMNS_JUDGED = 200
_WORDS_IN_PROSE = 5


@dataclass(frozen=True)
class Layout:
    names: list[str]
    """As written; empty where a column has none."""

    start: int
    """How many rows, blank ones included, come before the data."""

    has_header: bool

    @cached_property
    def usable_names(self) -> list[str]:
        return usable_names(self.names)


def settle(rows: Sequence[Row], options: ReadOptions) -> Layout:
    """Find the header, below any title, among rows of which at least one is not blank."""
    rows = [list(map(str.strip, row)) for row in rows]
    filled = [number for number, row in enumerate(rows) if any(row)]
    width = usual_width([rows[number] for number in filled])
    top = filled[0] if options.skip_rows is not None else _top_row(rows, filled, width)
    searched = (
        [top] if options.skip_rows is not None else [top, *_may_be_named(rows, filled, options)]
    )
    named = next((n for n in searched if _is_expected(rows[n], width, options.expected)), None)
    top = top if named is None else named
    is_ruled = top + 1 < len(rows) and _RULE.fullmatch(" ".join(rows[top + 1])) is not None
    body = [rows[number] for number in filled if number > top + is_ruled]
    has_header = options.header
    if has_header is None:
        has_header = top == named or _is_header(rows[top], body)
        if not has_header:
            note(
                "The first row looks like data, so the columns are named column_1, column_2 and "
                "so on. If it holds their names, pass --header."
            )
    if above := [rows[number] for number in filled if number < top]:
        note(
            f"Skipped {len(above)} row(s) above the table, from {_joined(above[0])!r}. "
            "To say where it starts, pass --skip-rows."
        )
    if not has_header:
        return Layout([""] * width, top, has_header=False)
    return Layout(_fitted(list(rows[top]), body), top + 1 + is_ruled, has_header=True)


def usual_width(rows: Sequence[Row]) -> int:
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width))


def is_numeric(cell: str) -> bool:
    """Whether a cell looks like a number or a date, in any style."""
    return _NUMERIC.fullmatch(cell) is not None


def _n_filled(row: Row) -> int:
    return len(row) - row.count("")


def _joined(row: Row) -> str:
    return " ".join(filter(None, row))[:60]


def _may_be_named(rows: Sequence[Row], filled: list[int], options: ReadOptions) -> list[int]:
    """One expected name alone could also be a value, as "fraud" is. Then it would recur."""
    if len(options.expected) != 1:
        return filled
    name = options.expected[0]
    holding = [number for number in filled if name in rows[number]]
    alone = len(holding) == 1 and not any(map(is_numeric, rows[holding[0]]))
    return holding if alone else []


def _is_expected(row: Row, width: int, expected: Sequence[str]) -> bool:
    # A lone number is a position or a value far more often than a name.
    if not expected or len(row) < width - 1 or (len(expected) == 1 and is_numeric(expected[0])):
        return False
    keys = set(map(name_key, row))
    found = sum(name_key(name) in keys for name in expected)
    return found > len(expected) / 2 and len(keys - {""}) > width / 3


def _columns(rows: Sequence[Row], width: int) -> dict[int, list[str]]:
    """The cells that hold a value, in the columns at either end of a wide table."""
    half = _COLUMNS_JUDGED // 2
    judged = sorted({*range(min(width, half)), *range(max(0, width - half), width)})
    columns = {at: [row[at] for row in rows if at < len(row)] for at in judged}
    gaps = set(filter(is_missing_spelling, set().union(*columns.values())))
    return {at: [it for it in cells if it not in gaps] for at, cells in columns.items()}


def _holds_numbers(cells: Sequence[str]) -> bool:
    return sum(n for cell, n in Counter(cells).items() if is_numeric(cell)) > 0.8 * len(cells)


def _top_row(rows: Sequence[Row], filled: list[int], width: int) -> int:
    """The header, or the first row of data if there is none."""
    lower = [rows[number] for number in filled[len(filled) // 2 :]]
    columns = _columns(lower, width)
    numeric = [at for at, cells in columns.items() if _holds_numbers(cells)]
    usual = sorted(_n_filled(row) for row in lower)[len(lower) // 2]
    wide = [number for number in filled if len(rows[number]) >= width - 1]
    full = [number for number in wide if _n_filled(rows[number]) > usual / 2]

    def is_data(row: Row) -> bool:
        cells = [row[at] for at in numeric if at < len(row) and not is_missing_spelling(row[at])]
        return len(row) >= width and _holds_numbers(cells)

    def likeness_to_header(number: int) -> tuple[bool, int, bool]:
        row, after_blank = rows[number], number > 0 and not any(rows[number - 1])
        names = {cell for cell in row if cell and not is_numeric(cell)}
        return not any(row[width:]), len(names), after_blank

    first_data = next((number for number in full if is_data(rows[number])), None)
    if first_data is not None:
        if above := [number for number in full if number < first_data]:
            return max(above, key=likeness_to_header)
        return next(number for number in wide if is_data(rows[number]))
    # Details such as "Exported:, 2024-01-31" fill two cells, and end at a blank row.
    after_blanks = [number for number in full[1:8] if not any(rows[number - 1])]
    if after_blanks and likeness_to_header(after_blanks[0])[1] > likeness_to_header(full[0])[1]:
        return after_blanks[0]
    return full[0] if full else filled[0]


def _is_header(top: Row, body: Sequence[Row]) -> bool:
    """Each column votes on whether its top cell is like the cells below it."""
    if _counts_up(top):
        return True
    for_header = for_data = 0.0
    for at, cells in _columns(body, len(top)).items():
        cell = top[at]
        if not cells or is_missing_spelling(cell):
            continue
        if _holds_numbers(cells):
            for_header += 2 * (not is_numeric(cell))
            for_data += is_numeric(cell)
        elif sum(len(text.split()) for text in cells) >= _WORDS_IN_PROSE * len(cells):
            for_header += 1.5 * cell.isidentifier()
            for_data += len(cell.split()) >= 2 * _WORDS_IN_PROSE or cell in cells
        elif cell in cells:
            for_data += 1
        elif len(set(cells)) <= len(cells) / 4:
            for_header += 0.5
    return for_header >= for_data if body else not any(map(is_numeric, top))


def _counts_up(row: Row) -> bool:
    """Names such as 0, 1, 2 from pandas, or years, or wavelengths."""
    numbers = [int(cell) for cell in row if re.fullmatch(r"[0-9]{1,9}", cell)]
    steps = {after - before for before, after in pairwise(numbers)}
    if len(steps) != 1 or min(steps) <= 0 or len(numbers) != sum(map(is_numeric, row)):
        return False
    return len(numbers) >= (3 if numbers[:2] == [0, 1] or numbers[0] > 1900 else 6)


def _fitted(names: list[str], body: Sequence[Row]) -> list[str]:
    """The header, with a place for each column that the rows have and it leaves out."""
    if not body:
        return names
    width = usual_width(body)
    while len(names) > width and not names[-1]:
        names.pop()
    if not any(any(row[len(names) :]) for row in body):
        return names + [""] * (width - len(names))
    # R gives no name to its column of row names.
    firsts = [row[0] for row in body]
    if all(len(row) == len(names) + 1 for row in body) and len(set(firsts)) == len(firsts):
        counted = firsts == [str(number + 1) for number in range(len(firsts))]
        return ["", *names] if counted or not any(map(is_numeric, firsts)) else names
    return names
