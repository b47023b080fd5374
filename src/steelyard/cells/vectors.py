"""Columns whose cells are vectors: lists or arrays of numbers, all of one length."""

import numpy as np
import polars as pl

from steelyard.cells.table import Table
from steelyard.runtime.errors import InputError

# A column with this share of one length is vectors, and reading it names the odd cell.
_NEARLY_ALL = 0.9


def holds_vectors(column: pl.Series) -> bool:
    dtype = column.dtype
    if not (isinstance(dtype, pl.List | pl.Array) and dtype.inner.is_numeric()):
        return False
    lengths = _lengths(column)
    if not len(lengths):
        return False
    # Lists of whole numbers may be tags or codes, which mostly come one to a row.
    if dtype.inner.is_integer():
        return lengths.n_unique() == 1 and (lengths[0] > 1 or isinstance(dtype, pl.Array))
    return bool((lengths == vector_width(column)).sum() >= _NEARLY_ALL * len(lengths))


def vector_width(column: pl.Series) -> int:
    """The commonest length, or 0 if every cell is missing."""
    return int(np.bincount(_lengths(column).to_numpy(), minlength=1).argmax())


def read_vectors(table: Table, name: str, width: int = 0) -> pl.Series:
    """As arrays of float32, of ``width`` if that is known. An empty list is a missing vector.

    Strings are read as JSON lists, which is how a CSV file holds them.
    """
    cells = table.cells[name]
    try:
        if cells.dtype == pl.String:
            cells = cells.str.strip_chars().replace("", None).str.json_decode(pl.List(pl.Float64))
        elif not isinstance(cells.dtype, pl.List | pl.Array) and cells.fill_nan(None).count():
            raise pl.exceptions.InvalidOperationError
        elif not cells.dtype.is_nested():
            cells = pl.Series(name, [None] * len(cells))
        cells = cells.cast(pl.List(pl.Float32))
    except pl.exceptions.PolarsError:
        raise InputError(
            f"Column {name!r} of {table.origin.name} should hold vectors, such as [0.1, 0.2], but "
            "holds other values. Correct them, or give the column another role."
        ) from None
    width, lengths = width or vector_width(cells), cells.list.len()
    if not width:
        raise InputError(f"Column {name!r} has no vector in any row. Give it the role 'id'.")
    if len(odd := ((lengths != width) & (lengths > 0)).arg_true()):
        raise InputError(
            f"Column {name!r} of {table.origin.name} has {lengths[odd[0]]:,} numbers in row "
            f"{table.rows[odd[0]]:,}, where its vectors have {width:,}. Make every vector in the "
            "same way, or train with the role 'id' for the column."
        )
    return pl.select(pl.when(lengths > 0).then(cells).alias(name)).to_series().list.to_array(width)


def _lengths(column: pl.Series) -> pl.Series:
    """Of the cells that have a value."""
    lengths = column.arr.len() if column.dtype == pl.Array else column.list.len()
    return lengths.filter(lengths > 0)
