"""One typed column as numbers, category codes, the parts of a date, or texts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from steelyard.cells.frames import spelled
from steelyard.cells.zones import clock_times
from steelyard.features.plain_tables import coded, date_parts
from steelyard.runtime.errors import InputError

_NARROW_TYPES = (pl.Float32, pl.Boolean, pl.Int8, pl.UInt8, pl.Int16, pl.UInt16, pl.Null)
_FEW_ROWS = 200


def fits_float32(column: pl.Series) -> bool:
    return column.dtype in _NARROW_TYPES


def read_numbers(column: pl.Series) -> NDArray[Any]:
    """Missing values become NaN; durations and times of day, seconds."""
    dtype = column.dtype
    if dtype.is_float() or (dtype.is_integer() and dtype not in (pl.Int128, pl.UInt128)):
        return column.to_numpy()
    if dtype == pl.Duration:
        return (column.dt.total_microseconds() / 1e6).to_numpy()
    if dtype == pl.Time:
        return (column.to_physical() / 1e9).to_numpy()
    if dtype.is_numeric() or dtype in (pl.Boolean, pl.Null):
        return column.cast(pl.Float64).to_numpy()
    raise _wrong_type(column, "numbers")


def read_categories(column: pl.Series) -> tuple[NDArray[Any], Sequence[str]]:
    """Codes, NaN where missing, and the sorted levels that they count."""
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
        raise _wrong_type(column, "categories")
    cells = spelled(column)
    if len(cells) <= _FEW_ROWS:
        # Each Polars query costs more than a short loop does.
        codes, levels = coded(cells.to_list())
        return np.array(codes, np.float64), levels
    distinct = cells.unique().drop_nulls().sort()
    return cells.cast(pl.Enum(distinct)).to_physical().to_numpy(), distinct.to_list()


def read_date_parts(column: pl.Series, zone: str) -> list[NDArray[Any]]:
    """The parts named in ``DATE_PARTS``, by the clock of the zone that the model learned in."""
    return date_parts(clock_times(column, zone).to_numpy())


def read_texts(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
        raise _wrong_type(column, "texts")
    return spelled(column).fill_null("")


def _wrong_type(column: pl.Series, expected: str) -> InputError:
    return InputError(
        f"Column {column.name!r} should hold {expected}, but holds {column.dtype}. "
        "Convert it, or train with another role for the column."
    )
