"""Every stated limit. Input past one is refused before memory is set aside for it."""

from steelyard.runtime.errors import InputError

MAX_ROWS = 1_000_000_000
"""Rows held in memory at once. Row numbers are 32-bit."""

MAX_COLUMNS = 1_000_000
"""Columns of a table or a dense array."""

MAX_SPARSE_COLUMNS = 2**26
"""Columns of a sparse matrix, or hash buckets over all text columns."""

MAX_CELLS = 2**32
"""Cells of a table or a dense array."""

MAX_CLASSES = 10_000

MAX_LEVELS = 32_000
"""Levels told apart in a category column. Rarer ones are treated as missing."""

MAX_DOCUMENT_CHARACTERS = 20_000_000
MAX_WHOLE_BYTES = 2**30
"""A workbook, unpacked, or a JSON array. Neither can be read a part at a time."""


def check_limit(count: int, limit: int, what: str, remedy: str) -> None:
    if count > limit:
        raise InputError(f"There are {count:,} {what}, and the limit is {limit:,}. {remedy}")


def check_dense_size(n_rows: int, n_columns: int) -> None:
    check_limit(n_rows, MAX_ROWS, "rows", "Use a sample, or Spark.")
    check_limit(n_columns, MAX_COLUMNS, "columns", "Select fewer, or pass a sparse matrix.")
    check_limit(n_rows * n_columns, MAX_CELLS, "cells", "Use a sample, or Spark.")
