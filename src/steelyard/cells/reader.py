"""Columns read as numbers or dates, in whichever style the file shows that it uses."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from steelyard.cells import clocks, dates, numbers
from steelyard.cells.conventions import MIXED_ZONES, Conventions, Style, TrainingFile
from steelyard.cells.frames import spelled, without_extension
from steelyard.cells.missing import first_unread
from steelyard.cells.names import picked
from steelyard.cells.options import DateOrder, DecimalMark, ReadOptions
from steelyard.cells.roles import Role
from steelyard.cells.table import Table
from steelyard.cells.zones import WRITTEN_ZONE, clock_times, offset_of, zone_of
from steelyard.runtime.errors import InputError, note, quoted

_EVIDENCE_ROWS = 1000
_CONVERT_DATES = "To say which, convert the column to dates, as `pandas.to_datetime` does."


class ColumnReader:
    """Reads the columns of one file. A style, once settled, holds for all its batches.

    ``trained`` describes a model's training data, whose style decides what this file leaves open.
    """

    def __init__(self, options: ReadOptions, trained: Conventions | None = None) -> None:
        self.options = options
        self.trained = trained or Conventions()
        self.styles: dict[str, Style] = defaultdict(Style)
        self.plain: dict[str, pl.Series] = {}
        """What `plain_numbers` found in the last table that `as_trained` read."""
        self._markers = Conventions(tuple(dict.fromkeys((*options.missing, *self.trained.missing))))
        self._marks_shown: set[DecimalMark] | None = None

    def conventions(self, file: TrainingFile | None = None) -> Conventions:
        """What the cells that were read have shown."""
        return Conventions(self._markers.missing, dict(self.styles), file)

    def as_trained(self, table: Table, roles: Mapping[str, Role]) -> pl.DataFrame:
        """New cells as the values of a model's columns. Every front end reads through this."""
        numeric = [name for name, role in roles.items() if role is Role.NUMBER]
        # The role says that 007 is 7. But among times, 0930 is no count of seconds.
        has_clocks = any(style.clock for style in self.trained.styles.values())
        plain = self.plain = self.plain_numbers(table, numeric, may_be_codes=has_clocks)
        read = {Role.NUMBER: self.numbers, Role.DATE: self._dates_as_trained}
        return pl.DataFrame(
            {
                name: plain[name] if name in plain else read.get(role, self.cells)(table, name)
                for name, role in roles.items()
            }
        )

    def cells(self, table: Table, name: str) -> pl.Series:
        """A column, less what the user calls missing. Categories become strings."""
        column, words = without_extension(table.cells[name]), list(self._markers.missing)
        if column.dtype in (pl.Categorical, pl.Enum, pl.Null):
            column = column.cast(pl.String)
        if not words or column.dtype != pl.String:
            return self._without_markers(column)
        text = column.str.strip_chars()
        values = text.cast(pl.Float64, strict=False)
        # Infinity is a marker among numbers only, since INF may be a level of a category.
        return _nulled(column, text.is_in(words) | (self._are_markers(values) & values.is_finite()))

    def without_infinities(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Training columns with infinity as a missing value, as it then is in new rows too."""
        floats = (frame.get_column(name) for name, it in frame.schema.items() if it.is_float())
        # Summing is the quicker test, and clears most columns.
        infinite = [
            it.name for it in floats if not math.isfinite(it.sum()) and it.is_infinite().any()
        ]
        if not infinite:
            return frame
        note(f"Infinity is read as a missing value, in {quoted(infinite)}.")
        self._markers = Conventions((*self._markers.missing, "+inf", "-inf"))
        return frame.with_columns(self._without_markers(frame[name]) for name in infinite)

    def _without_markers(self, column: pl.Series) -> pl.Series:
        """A marker such as -999 counts however the number was written: -999,0 or -999 kg."""
        if not (self._markers.missing_numbers and column.dtype.is_numeric()):
            return column
        return _nulled(column, self._are_markers(column))

    def _are_markers(self, column: pl.Series) -> pl.Series:
        width = pl.Float32 if column.dtype == pl.Float32 else pl.Float64
        markers = pl.Series(self._markers.missing_numbers, dtype=pl.Float64)
        return column.cast(width).is_in(markers.cast(width).implode())

    def plain_numbers(
        self, table: Table, names: Sequence[str], may_be_codes: bool = True
    ) -> dict[str, pl.Series]:
        """Those of the columns that need none of the care that `numbers` takes."""
        schema = table.cells.schema
        texts = [name for name in names if schema[name] == pl.String]
        found = {}
        if table.text:
            found = {name: table.cells.get_column(name) for name in names}
            found = {name: it for name, it in found.items() if schema[name] != pl.String}
            for name in found:
                if schema[name].is_float():
                    self.styles[name].decimal = table.text.decimal
        if not texts:
            return found
        if self._markers.missing:
            frame = pl.DataFrame([self.cells(table, name) for name in texts])
        else:
            frame = picked(table.cells, texts)
        found |= numbers.bare_numbers(frame, None, may_be_codes)
        for mark in DecimalMark:
            left = [
                name
                for name in texts
                if name not in found
                and (self.options.decimal or self.styles[name].decimal) in (None, mark)
            ]
            unsettled = picked(frame, (name for name in left if not self.styles[name].decimal))
            shown = {*numbers.showing_mark(unsettled, mark)}
            marked = picked(frame, (it for it in left if it in shown or self.styles[it].decimal))
            for name, column in numbers.bare_numbers(marked, mark, may_be_codes).items():
                found[name], self.styles[name].decimal = self._without_markers(column), mark
        return found

    def numbers(self, table: Table, name: str) -> pl.Series:
        cells = self.cells(table, name)
        if cells.dtype != pl.String:
            return cells
        unit = self.styles[name].unit or self.trained.style(name).unit
        is_clock = self.styles[name].clock or self.trained.style(name).clock
        if is_clock:
            parsed = clocks.parse_clocks(cells)
        else:
            parsed = numbers.parse_numbers(cells, self._decimal_mark(table, cells, unit), unit)
        if (unread := first_unread(cells, parsed)) is None:
            return parsed if is_clock else self._without_markers(parsed)
        remedy = (
            f"Correct it, or pass --missing {cells[unread].strip()[:40]!r} if it means no value"
        )
        if is_clock and cells.slice(unread, 1).str.contains(r"\d").item():
            # As a marker, 9.12 would be missing in the columns of numbers too.
            remedy = "Write it with a colon, or empty the cell"
            if not self.trained.style(name).clock:
                remedy += f". To leave the column out, pass --role {name}=id"
        elif numbers.decimal_mark_shown(cells.slice(unread, 1), unit):
            remedy = "Use one decimal mark throughout, and name it with --decimal point or comma"
        kind = "time such as 22:15" if is_clock else "number"
        raise InputError(
            f"{table.place(name, unread)}, which is not a {kind}. {table.remedy(remedy + '.')}"
        )

    def dates(self, table: Table, name: str) -> pl.Series:
        cells = self.cells(table, name)
        zone = self.styles[name].zone = zone_of(cells)
        times = self._parsed_dates(table, cells)
        if not zone or not (local := _without_offset(cells, times)).any():
            return times
        if zone == MIXED_ZONES:
            raise InputError(
                f"{table.place(name, local.arg_true()[0])}, with no UTC offset. The other times "
                "have several offsets, so write each time with its own."
            )
        return (times - offset).zip_with(local, times) if (offset := offset_of(zone)) else times

    def _dates_as_trained(self, table: Table, name: str) -> pl.Series:
        """Times with no zone are read by the model's clock, and a model with none by theirs."""
        cells, zone = self.cells(table, name), self.trained.style(name).zone
        if not zone and cells.dtype == pl.String and zone_of(cells):
            cells = cells.str.replace(WRITTEN_ZONE, "${1}")
        times = self._parsed_dates(table, cells)
        if not zone or not (local := _without_offset(cells, times)).any():
            return times
        if zone == MIXED_ZONES:
            raise InputError(
                f"{table.place(name, local.arg_true()[0])}, with no UTC offset. The "
                "model learned from times with several offsets, so write each time with its own."
            )
        if not zone_of(times):
            return times
        return times.dt.replace_time_zone(None).zip_with(local, clock_times(times, zone))

    def _parsed_dates(self, table: Table, cells: pl.Series) -> pl.Series:
        name = cells.name
        if cells.dtype in (pl.Date, pl.Datetime):
            return cells
        if not (cells.dtype == pl.String or cells.dtype.is_numeric()):
            raise InputError(f"Column {name!r} holds {cells.dtype}, not dates. Convert it.")
        cells = spelled(cells)
        parsed = dates.parse_dates(cells, self._date_order(table, cells))
        if parsed.null_count() == len(parsed):
            parsed = dates.dates_from_numbers(cells.cast(pl.Float64, strict=False))
        if (unread := first_unread(cells, parsed)) is None:
            return parsed
        order = self.styles[name].date_order
        raise InputError(
            f"{table.place(name, unread)}, which is not a {f'{order} ' if order else ''}date. "
            + table.remedy(
                f"Correct it, pass --missing {cells[unread].strip()[:40]!r} if it means no value, "
                "or set --date-order or the column's --role."
            )
        )

    def _decimal_mark(self, table: Table, cells: pl.Series, unit: str) -> DecimalMark:
        style = self.styles[cells.name]
        if not style.decimal and numbers.has_mark(cells).any():
            style.decimal = (
                self.options.decimal
                or numbers.decimal_mark_shown(cells, unit)
                or self._mark_of_file(table)
                or self._assumed_mark(table, cells, unit)
            )
        return style.decimal or self.options.decimal or DecimalMark.POINT

    def _mark_of_file(self, table: Table) -> DecimalMark | None:
        if self._marks_shown is None:
            top = _evidence(table)
            numeric = top.select(pl.all().str.contains(r"^[-+\d.,\s]+$").mean() > 0.8)
            shown = (numbers.decimal_mark_shown(top[it.name]) for it in numeric if it[0])
            self._marks_shown = {mark for mark in shown if mark}
        return next(iter(self._marks_shown)) if len(self._marks_shown) == 1 else None

    def _assumed_mark(self, table: Table, cells: pl.Series, unit: str) -> DecimalMark:
        """For a column such as 1,234 and 5,678, in a file that shows no decimal mark elsewhere."""
        point, comma = (numbers.parse_numbers(cells, mark, unit) for mark in DecimalMark)
        if not len(open_to_both := (point != comma).arg_true()):
            return DecimalMark.POINT
        example, separator = open_to_both[0], table.origin.separator
        written = DecimalMark.COMMA if "," in cells[example] else DecimalMark.POINT
        trained = self.trained.style(cells.name).decimal
        trained_file = self.trained.file
        if trained and (
            trained is written or separator in (None, trained_file and trained_file.separator)
        ):
            return trained
        # Where a comma is the decimal mark, spreadsheets separate cells with semicolons.
        if written is DecimalMark.POINT and separator != ";":
            return DecimalMark.POINT
        place = table.place(cells.name, example)
        if separator == ",":
            note(f"{place}, read as {point[example]:g}. For decimal commas, pass --decimal comma.")
            return DecimalMark.POINT
        raise InputError(
            f"{place}, which may be {point[example]:g} or {comma[example]:g}. "
            + table.remedy(
                "Pass --decimal point for the first, or --decimal comma for the second.",
                "Convert the column to numbers.",
            )
        )

    def _date_order(self, table: Table, cells: pl.Series) -> DateOrder:
        style = self.styles[cells.name]
        if not style.date_order and dates.needs_order(cells).any():
            style.date_order = self.options.date_order or self._order_shown(table, cells)
        return style.date_order or DateOrder.DAY

    def _order_shown(self, table: Table, cells: pl.Series) -> DateOrder | None:
        orders = dates.possible_orders(cells)
        if len(orders) > 1:
            for other in _evidence(table):
                if dates.needs_order(other).sum() > other.count() / 2:
                    orders = [o for o in orders if o in dates.possible_orders(other)] or orders
        if len(orders) == 1:
            return orders[0]
        first, second = (dates.parse_dates(cells, order) for order in (orders[0], orders[-1]))
        if not len(differing := (first != second).arg_true()):
            return None
        place = table.place(cells.name, differing[0])
        if (trained := self.trained.style(cells.name).date_order) in orders:
            remedy = table.remedy("For another order, pass --date-order.", _CONVERT_DATES)
            note(f"{place}, read {trained} as in training. {remedy}")
            return trained
        raise InputError(
            f"{place}, and no date shows which part is the day. "
            + table.remedy(f"Pass --date-order {' or '.join(orders)}.", _CONVERT_DATES)
        )


def _nulled(column: pl.Series, absent: pl.Series) -> pl.Series:
    return column.zip_with(~absent.fill_null(False), column.clear(len(column)))


def _evidence(table: Table) -> pl.DataFrame:
    """The first cells of every column of strings, which may show the file's style."""
    return table.head(_EVIDENCE_ROWS).as_written().cells.select(pl.col(pl.String))


def _without_offset(cells: pl.Series, times: pl.Series) -> pl.Series:
    """Which times were given with no zone. Among others that have one, they are parsed as UTC."""
    if cells.dtype == pl.String and zone_of(times):
        return times.is_not_null() & ~cells.str.contains(WRITTEN_ZONE)
    return times.is_not_null() & (not zone_of(times))


def read_numbers(table: Table, name: str, options: ReadOptions) -> NDArray[np.float64]:
    """One column as floats, with NaN for a missing value."""
    name = table.find(name)
    reader = ColumnReader(options)
    column = reader.plain_numbers(table, [name]).get(name)
    column = reader.numbers(table, name) if column is None else column
    if not (column.dtype.is_numeric() or column.dtype == pl.Boolean):
        raise InputError(f"Column {name!r} holds {column.dtype}, not numbers. Name another.")
    return column.cast(pl.Float64).to_numpy()
