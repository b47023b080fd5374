"""Times as numbers that can be ordered, and the gap between two of them."""

import re
from datetime import timedelta
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from steelyard.runtime.errors import InputError

Gap = float | str | timedelta
_DURATION = re.compile(r"\s*(\d+(?:\.\d*)?)\s*(s|min|h|d|w)\s*", re.IGNORECASE)
_PERIODS = 15
_SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}


def checked_times(time: ArrayLike, n_rows: int) -> NDArray[Any]:
    """One number or datetime64 for each row. Zoned times become UTC."""
    values = np.asarray(time)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.shape != (n_rows,):
        raise InputError(f"time has shape {values.shape}. Give one for each of {n_rows} rows.")
    if values.dtype.kind in "OUT":
        values = _typed(values.tolist())
    if values.dtype.kind not in "iufmM":
        raise InputError("The times are not numbers or dates. Convert them to either.")
    if missing := int(np.isnan(values).sum()):
        raise InputError(f"{missing:,} rows have no time to be ordered by. Fill or remove them.")
    return values


def periods(times: NDArray[Any], groups: NDArray[Any]) -> NDArray[np.intp]:
    """Runs of consecutive rows, for intervals: rows that are close in time err together.

    A group lies whole in the period of its first row.
    """
    order = np.argsort(times, kind="stable")
    places = np.searchsorted(times[order], times[order]) * _PERIODS // max(len(times), 1)
    distinct, first = np.unique(groups[order], return_index=True)
    return np.asarray(places[first][distinct.searchsorted(groups)])


def _typed(values: list[Any]) -> NDArray[Any]:
    import polars as pl

    try:
        series = pl.Series(values)
        if series.dtype == pl.String:
            # Only with the year first is the order of day and month beyond doubt.
            if not series.str.contains(r"^\d{4}\D").all():
                raise ValueError
            series = series.str.to_datetime(time_zone="UTC")
    except (TypeError, ValueError, pl.exceptions.PolarsError):
        raise InputError(
            f"Times such as {values[0]!r} cannot be ordered. Give every row a number, a date, "
            "or text like 2024-01-31."
        ) from None
    return series.to_numpy()


def gap_in_units(gap: Gap, times: NDArray[Any]) -> float | np.timedelta64:
    """The gap as something to subtract from these times."""
    if isinstance(gap, str):
        gap = _read_gap(gap)
    dated = times.dtype.kind in "mM"
    if (gap.total_seconds() if isinstance(gap, timedelta) else gap) < 0:
        raise InputError("The gap cannot be negative.")
    if not gap:
        return np.timedelta64(0, "s") if dated else 0
    if dated and not isinstance(gap, timedelta):
        raise InputError("The times are dates, so the gap needs a unit: 90min, 12h, 7d or 2w.")
    if not dated and isinstance(gap, timedelta):
        raise InputError("The times are plain numbers, so give the gap as a number in their unit.")
    return np.timedelta64(gap) if isinstance(gap, timedelta) else gap


def _read_gap(text: str) -> float | timedelta:
    if duration := _DURATION.fullmatch(text):
        return timedelta(seconds=float(duration[1]) * _SECONDS[duration[2].lower()])
    try:
        return float(text)
    except ValueError:
        raise InputError(f"The gap {text!r} is not a number, or like 12h, 7d or 2w.") from None
