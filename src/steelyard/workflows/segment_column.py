"""`evaluate --by`: a file's column as the name of each row's segment or period."""

import math
import warnings
from contextlib import suppress
from typing import Any

import polars as pl

from steelyard.cells.frames import spelled
from steelyard.cells.inference import typed_columns
from steelyard.cells.levels import tidied
from steelyard.cells.options import ReadOptions
from steelyard.cells.reader import ColumnReader, read_numbers
from steelyard.cells.roles import Role
from steelyard.cells.table import Table
from steelyard.runtime.errors import InputError, quoted

_PERIODS = {
    "hour": "%Y-%m-%d %H:00",
    "day": "%Y-%m-%d",
    "week": "%G-W%V",
    "month": "%Y-%m",
    "quarter": "%Y-Q%q",
    "year": "%Y",
}


class SegmentColumn:
    """Dates go by month, unless ``period`` names another. For numbers it is a bin's width."""

    def __init__(self, name: str, period: str | None, options: ReadOptions) -> None:
        self._name, self._options = name, options
        self._reader = ColumnReader(options)
        self._width = None if period is None or period in _PERIODS else _width(period)
        self._format = _PERIODS.get(period or "month", "")
        self._is_date = True if period in _PERIODS else None

    def of(self, table: Table) -> Any:
        name = table.find(self._name)
        if self._width:
            starts = read_numbers(table, name, self._options) // self._width * self._width
            return pl.Series(starts, nan_to_null=True).round_sig_figs(12)
        cells = self._reader.cells(table, name)
        if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary):
            raise InputError(f"Column {name!r} holds {cells.dtype}. Give --by a plain column.")
        if cells.null_count() == len(cells):
            return [None] * len(cells)
        if self._is_date is None:
            self._is_date = False
            with warnings.catch_warnings(action="ignore"), suppress(InputError):
                roles = typed_columns(table, [name], {}, ColumnReader(self._options))[1]
                self._is_date = roles[name] is Role.DATE
        if self._is_date:
            dates = typed_columns(table, [name], {name: Role.DATE}, self._reader)[0][name]
            return (
                dates.cast(pl.Datetime).dt.to_string(self._format)
                if dates.dtype == pl.Date
                else dates.dt.to_string(self._format)
            )
        return tidied(spelled(cells))


def _width(period: str) -> float:
    with suppress(ValueError):
        if 0 < float(period) < math.inf:
            return float(period)
    raise InputError(f"--period is one of {quoted(_PERIODS)}, or a width such as 86400.")
