"""One column, read in its role: as numbers, category codes, the parts of a date, or texts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from steelyard.data.frames import spelled
from steelyard.data.schema import MICROSECONDS_A_DAY
from steelyard.runtime.errors import InputError

_NARROW_TYPES = (pl.Float32, pl.Boolean, pl.Int8, pl.UInt8, pl.Int16, pl.UInt16, pl.Null)
_FEW_ROWS = 200
_ZONED = r"\d:\d\d.*(Z|[+-]\d\d:?\d\d)$"


def fits_float32(column: pl.Series) -> bool:
    return column.dtype in _NARROW_TYPES


def read_numbers(column: pl.Series) -> NDArray[Any]:
    """Missing values become NaN; durations and times of day, seconds."""
    dtype = column.dtype
    if dtype.is_float() or (dtype.is_integer() and dtype != pl.Int128):
        return column.to_numpy()
    if dtype == pl.Duration:
        return (column.dt.total_microseconds() / 1e6).to_numpy()
    if dtype == pl.Time:
        return (column.to_physical() / 1e9).to_numpy()
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        cells = _trimmed(column)
        return _converted(cells, cells.cast(pl.Float64, strict=False), "a number").to_numpy()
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
        values = cells.to_list()
        levels = sorted(set(values) - {None})
        position = {level: code for code, level in enumerate(levels)}
        return np.array([position.get(value, np.nan) for value in values]), levels
    distinct = cells.unique().drop_nulls().sort()
    return cells.cast(pl.Enum(distinct)).to_physical().to_numpy(), distinct.to_list()


def zone_of(column: pl.Series) -> str | None:
    return column.dtype.time_zone if isinstance(column.dtype, pl.Datetime) else None


def read_date_parts(column: pl.Series, zone: str | None) -> list[NDArray[Any]]:
    """The parts named in ``DATE_PARTS``, by the clock of the zone that the model learned in."""
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        column = _parse_dates(_trimmed(column))
    elif column.dtype not in (pl.Date, pl.Datetime):
        if spelled(column).null_count() < len(column):
            raise _wrong_type(column, "dates")
        column = pl.Series([None] * len(column), dtype=pl.Date)
    if zone_of(column):
        column = column.dt.convert_time_zone(zone or "UTC").dt.replace_time_zone(None)
    moments = column.to_numpy().astype("M8[us]")
    days, months = moments.astype("M8[D]"), moments.astype("M8[M]")
    parts = [
        moments.view(np.int64) / MICROSECONDS_A_DAY,
        months.view(np.int64) % 12 + 1,
        (days - months).view(np.int64) + 1,
        (days.view(np.int64) + 3) % 7 + 1,  # 1970 began on a Thursday.
        (moments - days).view(np.int64) / MICROSECONDS_A_DAY * 24,
    ]
    missing = np.isnat(moments)
    return [np.where(missing, np.nan, part) for part in parts]


def read_texts(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
        raise _wrong_type(column, "texts")
    return spelled(column).fill_null("")


def _parse_dates(cells: pl.Series) -> pl.Series:
    """ISO 8601 only: other spellings leave the order of day and month open."""
    spaced = cells.str.replace("T", " ", literal=True)
    timed = spaced.str.replace(r"^(\d{4}-\d\d-\d\d)$", "${1} 00:00")
    full = timed.str.replace(r"( \d\d:\d\d)($|[Z+-])", "${1}:00${2}")
    offset = "%#z" if cells.str.contains(_ZONED).any() else ""
    dates = full.str.to_datetime(f"%Y-%m-%d %H:%M:%S%.f{offset}", strict=False, time_unit="us")
    return _converted(cells, dates, "a date in the form of the others, such as 2024-12-31")


def _trimmed(column: pl.Series) -> pl.Series:
    return column.cast(pl.String).str.strip_chars().replace("", None)


def _converted(cells: pl.Series, result: pl.Series, expected: str) -> pl.Series:
    if result.null_count() > cells.null_count():
        example = cells.filter(result.is_null()).drop_nulls()[0]
        raise InputError(
            f"Column {cells.name!r} holds {example[:40]!r}, which is not {expected}. "
            "Correct it, or train with another role for the column."
        )
    return result


def _wrong_type(column: pl.Series, expected: str) -> InputError:
    return InputError(
        f"Column {column.name!r} should hold {expected}, but holds {column.dtype}. "
        "Convert it, or train with another role for the column."
    )
