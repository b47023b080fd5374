"""Time zones, and the fixed offsets such as +05:30 that Polars has no name for."""

from __future__ import annotations

import datetime
import re
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from steelyard.cells.conventions import MIXED_ZONES

if TYPE_CHECKING:
    import polars as pl

WRITTEN_ZONE = r"(:\d\d(?:\.\d+)?)\s?(Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)\s*$"
_OFFSET = re.compile(r"(?:GMT|UTC)?([-+])(\d\d?):?(\d\d)?")
# Files that lie among the zones, but that Polars has no zone for.
_NO_PLACE = ("posix", "right/", "localtime", "Factory")


def offset_of(zone: str) -> datetime.timedelta | None:
    """Of a zone written as +05:30 or GMT+8; None for a named one."""
    if not (parts := _OFFSET.fullmatch(zone)):
        return None
    size = datetime.timedelta(hours=int(parts[2]), minutes=int(parts[3] or 0))
    return -size if parts[1] == "-" else size


def is_zone(zone: str) -> bool:
    """Loading a model calls this. Using Polars here would make it hang in a forked child."""
    if zone in ("", MIXED_ZONES) or offset_of(zone) is not None:
        return True
    try:
        return not ZoneInfo(zone).key.startswith(_NO_PLACE)
    except (KeyError, ValueError, OSError):
        return False


def zone_of(column: pl.Series) -> str:
    """Of dates, or of dates as written: their zone, MIXED_ZONES, or "" if they have none."""
    import polars as pl

    if isinstance(column.dtype, pl.Datetime):
        return column.dtype.time_zone or ""
    if column.dtype != pl.String or not column.str.contains(WRITTEN_ZONE).any():
        return ""
    written = column.str.extract(WRITTEN_ZONE, 2).drop_nulls().unique()
    offsets = {offset_of(zone) or datetime.timedelta() for zone in written}
    return MIXED_ZONES if len(offsets) > 1 else _spelled(offsets.pop())


def clock_times(times: pl.Series, zone: str) -> pl.Series:
    """What clocks in the zone showed. With no zone, what the times' own clocks did."""
    if not zone_of(times):
        return times
    if (offset := offset_of(zone)) is not None:
        return times.dt.convert_time_zone("UTC").dt.replace_time_zone(None) + offset
    if zone:
        times = times.dt.convert_time_zone("UTC" if zone == MIXED_ZONES else zone)
    return times.dt.replace_time_zone(None)


def in_zone(instants: pl.Series, zone: str) -> pl.Series:
    """Times in UTC as times in the zone, or as ISO 8601 text if it has no name."""
    instants = instants.dt.replace_time_zone("UTC")
    if (offset := offset_of(zone)) is None:
        return instants.dt.convert_time_zone(zone)
    hours, rest = divmod(offset, datetime.timedelta(hours=1))
    if not rest:
        return instants.dt.convert_time_zone(f"Etc/GMT{-hours:+d}" if hours else "UTC")
    return clock_times(instants, zone).dt.strftime("%Y-%m-%dT%H:%M:%S%.f") + _spelled(offset)


def _spelled(offset: datetime.timedelta) -> str:
    return str(datetime.timezone(offset)).removeprefix("UTC") or "UTC"
