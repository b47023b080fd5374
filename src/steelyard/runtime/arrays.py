"""Array types and helpers that several layers need."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steelyard.runtime.containers import is_arrow, is_pandas, is_polars

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]

_CACHE_LINE = 64


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.float64) -> Array:
    """Starting on a cache line, since a vector load across two lines costs double."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return np.ndarray(shape, dtype, memory, start)


def run_starts(values: NDArray[np.generic]) -> NDArray[np.intp]:
    """Where each run of equal values begins."""
    is_start = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=is_start[1:])
    return np.flatnonzero(is_start)


def normalised_exp(logits: Floats) -> NDArray[np.float64]:
    # NumPy reduces a short last axis slowly, so the classes go first.
    odds = np.array(logits.T, np.float64, order="C")
    odds -= odds.max(axis=0)
    np.exp(odds, out=odds)
    odds /= odds.sum(axis=0)
    return odds.T


def take_rows(values: Any, rows: Integers, renumber: bool = False) -> Any:
    """Rows by position, in the type they came in. A pandas index is kept unless `renumber`."""
    if is_pandas(values):
        taken = values.iloc[rows]
        return taken.reset_index(drop=True) if renumber else taken
    if isinstance(values, list | tuple):
        return [values[row] for row in rows.tolist()]
    if hasattr(values, "tocsr"):
        return values.tocsr()[rows].asformat(values.format)
    if is_polars(values):
        return values[rows]
    if is_arrow(values):
        return values.take(rows)
    return np.asarray(values).take(rows, axis=0)
