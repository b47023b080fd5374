"""Cells whose value is beyond doubt, read without Polars.

Polars costs milliseconds a call, and hangs in a forked process. Any other cell raises `NotPlain`,
and its table then goes to `ColumnReader`, with which these functions must agree.
"""

import datetime
import math
import re
from decimal import Decimal
from numbers import Integral, Real
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from steelyard.cells.conventions import MIXED_ZONES, Conventions, Style
from steelyard.cells.labels import is_missing
from steelyard.cells.missing import is_missing_spelling
from steelyard.cells.options import DecimalMark
from steelyard.cells.zones import offset_of

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_ISO_DATE = re.compile(
    r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,9})?)?(Z|[-+]\d\d:?\d\d)?)?", re.ASCII
)


class NotPlain(Exception):
    """Its argument is the cell."""


def read_number(cell: Any, style: Style, conventions: Conventions) -> float:
    """NaN if it is missing. Durations and times of day are seconds."""
    if isinstance(cell, str):
        if _is_marker(cell, conventions) or is_missing_spelling(text := cell.strip()):
            return math.nan
        may_group = "." in text and style.decimal is DecimalMark.COMMA
        if style.clock or may_group or not _NUMBER.fullmatch(text) or math.isinf(float(text)):
            raise NotPlain(cell)
        return float(text)
    if is_missing(cell):
        return math.nan
    if isinstance(cell, np.timedelta64):
        cell = cell.astype("m8[us]").item()
    if isinstance(cell, datetime.timedelta):
        return cell // datetime.timedelta(microseconds=1) / 1e6
    if isinstance(cell, datetime.time):
        seconds = (cell.hour * 60 + cell.minute) * 60 + cell.second
        return (seconds * 10**6 + cell.microsecond) / 1e6
    if isinstance(cell, Real | Decimal | np.bool_):
        return math.nan if _is_marker(cell, conventions) else float(cell)
    raise NotPlain(cell)


def read_string(cell: Any, conventions: Conventions) -> str | None:
    """A level or a text, spelled as Polars would spell it."""
    if is_missing(cell) or _is_marker(cell, conventions):
        return None
    if isinstance(cell, str):
        return cell if cell.isascii() else cell.encode(errors="replace").decode()
    if isinstance(cell, bool | np.bool_):
        return "true" if cell else "false"
    if (
        isinstance(cell, Integral)
        and not isinstance(cell, np.timedelta64)
        and abs(int(cell)) < 2**127
    ):
        return str(cell)
    if type(cell) is datetime.date:
        return str(cell)
    # Python and Polars write exponents differently.
    if isinstance(cell, float | np.floating) and "e" not in (text := str(cell)):
        return text.removesuffix(".0")
    raise NotPlain(cell)


def read_time(cell: Any, zone: str, conventions: Conventions) -> Any:
    """What clocks in the model's zone showed, or None."""
    moment = cell
    if isinstance(cell, str):
        if _is_marker(cell, conventions) or is_missing_spelling(cell.strip()):
            return None
        try:
            moment = _ISO_DATE.fullmatch(cell) and datetime.datetime.fromisoformat(cell)
        except ValueError:
            raise NotPlain(cell) from None
    elif is_missing(cell):
        return None
    if isinstance(moment, datetime.datetime) and moment.tzinfo:
        return (moment.astimezone(_tzinfo(zone)) if zone else moment).replace(tzinfo=None)
    if zone == MIXED_ZONES or not isinstance(moment, datetime.date | np.datetime64):
        raise NotPlain(cell)
    return moment


def read_vector(cell: Any, width: int) -> NDArray[np.float32]:
    is_sequence = isinstance(cell, list | tuple | np.ndarray)
    if not len(cell) if is_sequence else is_missing(cell):
        return np.full(width, np.nan, np.float32)
    try:
        values = np.asarray(cell)
    except ValueError:
        raise NotPlain(cell) from None
    if values.shape != (width,) or values.dtype.kind not in "iuf":
        raise NotPlain(cell)
    with np.errstate(over="ignore"):
        return values.astype(np.float32)


def _tzinfo(zone: str) -> datetime.tzinfo:
    if zone in (MIXED_ZONES, "UTC"):
        return datetime.UTC
    offset = offset_of(zone)
    return ZoneInfo(zone) if offset is None else datetime.timezone(offset)


def _is_marker(cell: Any, conventions: Conventions) -> bool:
    """Whether it is one of the user's own spellings of a missing value."""
    if not conventions.missing or isinstance(cell, bool):
        return False
    if isinstance(cell, str):
        text = cell.strip()
        is_number = _NUMBER.fullmatch(text) and float(text) in conventions.missing_numbers
        return bool(is_number) or text in conventions.missing
    number = float(cell) if isinstance(cell, Decimal) else cell
    return isinstance(number, Real) and number in conventions.missing_numbers
