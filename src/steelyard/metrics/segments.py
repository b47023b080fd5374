"""Rows sorted into the segments that results are wanted for, such as countries or months."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from steelyard.cells.labels import is_missing
from steelyard.runtime.errors import InputError
from steelyard.runtime.limits import check_limit

MAX_SEGMENTS = 1000


def check_segment_count(count: int) -> None:
    check_limit(count, MAX_SEGMENTS, "segments", "Use a column of fewer values, or periods.")


def segment_codes(by: Any, n_rows: int) -> tuple[list[Any], NDArray[np.intp]]:
    """The distinct values, with None for a missing one, and each row's place among them."""
    values = np.asarray(by, object if isinstance(by, list | tuple) else None)
    values = values[:, 0] if values.ndim == 2 and values.shape[1] == 1 else values
    if values.shape != (n_rows,):
        raise InputError(f"by has shape {values.shape}. Give one value for each of {n_rows} rows.")
    if values.dtype.kind == "M":
        # As Python objects, nanoseconds would become integers.
        values = np.datetime_as_string(values, "auto").astype(object)
        values[values == "NaT"] = None
    places: dict[Any, int] = {}
    codes = np.array([places.setdefault(it, len(places)) for it in values.tolist()], np.intp)
    names: dict[Any, int] = {}
    merged = [names.setdefault(None if is_missing(it) else it, len(names)) for it in places]
    check_segment_count(len(names))
    return list(names), np.array(merged, np.intp)[codes]


def segment_order(name: Any) -> tuple[int, float, str]:
    """Numbers by size, however they are written; then the others; and last the missing."""
    try:
        return 0, float(name), str(name)
    except (TypeError, ValueError):
        return 1 + (name is None), 0, str(name)
