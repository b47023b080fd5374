"""Python's lists, tuples and arrays of numbers as a Polars column of lists."""

from typing import Any

import numpy as np
import polars as pl


def from_sequences(name: str, cells: list[Any]) -> pl.Series | None:
    """None unless every cell holds numbers alone. A missing cell becomes an empty list."""
    try:
        rows = [np.asarray(() if cell is None else cell) for cell in cells]
        rows = [row.astype(np.float64) if row.dtype == object else row for row in rows]
    except (TypeError, ValueError):
        return None
    if any(row.ndim != 1 or row.dtype.kind not in "iuf" for row in rows):
        return None
    kind = np.result_type(np.int8, *{row.dtype for row in rows if len(row)})
    kind = np.dtype(np.float32) if kind == np.float16 else kind
    return pl.Series(name, [pl.Series(row.astype(kind, copy=False)) for row in rows])
