"""Whether a file shows, in its columns of numbers, that it writes a word such as NA for a gap."""

import polars as pl

from steelyard.cells.missing import spelled_missing
from steelyard.cells.numbers import parse_numbers
from steelyard.cells.options import DecimalMark
from steelyard.cells.table import Table

_VALUES_JUDGED = 200


def marks_numbers(table: Table, marker: str, label: str | None = None) -> bool:
    """The ``label`` column is no evidence, nor is a typed file, which has nulls for its gaps."""
    if not table.untyped:
        return False
    # Parsing makes a null of a marker, and a float of NaN.
    gapped = [
        it.name
        for it in table.cells
        if it.has_nulls() or (it.dtype.is_float() and it.is_nan().any())
    ]
    strings = table.as_written(gapped).cells.select(pl.col(pl.String))
    if any(_stands_among_numbers(cells, marker) for cells in strings if cells.name != label):
        return True
    return bool(table.marked_elsewhere and table.marked_elsewhere(marker, label))


def _stands_among_numbers(cells: pl.Series, marker: str) -> bool:
    if not (cells.str.strip_chars() == marker).any():
        return False
    values = cells.unique(maintain_order=True)
    values = values.filter(~spelled_missing(values)).head(_VALUES_JUDGED)
    return len(values) > 1 and any(not parse_numbers(values, it).has_nulls() for it in DecimalMark)
