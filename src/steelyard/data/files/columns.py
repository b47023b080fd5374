"""Columns read as numbers or dates, in whichever style the file shows that it uses."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from steelyard.data.files import dates, numbers
from steelyard.data.files.missing import first_unread
from steelyard.data.files.names import picked
from steelyard.data.files.options import DateOrder, DecimalMark, ReadOptions
from steelyard.data.files.table import Table
from steelyard.runtime.errors import InputError, note

_EVIDENCE_ROWS = 1000
_TRUTH = {"true": 1.0, "false": 0.0}


@dataclass
class Style:
    """How one column is written, as far as its cells have shown."""

    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    unit: str = ""


class ColumnReader:
    """Reads the columns of one file. A style, once settled, holds for all its batches.

    ``trained`` and ``trained_separator`` describe a model's training file, whose style decides
    what this file leaves open.
    """

    def __init__(
        self,
        options: ReadOptions,
        trained: Mapping[str, Style] | None = None,
        trained_separator: str | None = None,
    ) -> None:
        self.options = options
        self.styles: dict[str, Style] = defaultdict(Style)
        self._trained = trained or {}
        self._trained_separator = trained_separator
        self._marks_shown: set[DecimalMark] | None = None

    def cells(self, table: Table, name: str) -> pl.Series:
        """A column, less what the user calls missing. Categories become strings."""
        column, words = table.cells[name], list(self.options.missing)
        if column.dtype in (pl.Categorical, pl.Enum, pl.Null):
            column = column.cast(pl.String)
        if not words or not (column.dtype == pl.String or column.dtype.is_numeric()):
            return column
        values = pl.Series(words).cast(pl.Float64, strict=False).drop_nulls().to_list()
        text = column.cast(pl.String).str.strip_chars()
        absent = text.is_in(words) | text.cast(pl.Float64, strict=False).is_in(values)
        return column.set(absent.fill_null(False), None)

    def plain_numbers(self, table: Table, names: Sequence[str]) -> dict[str, pl.Series]:
        """Those of the columns that need none of the care that `numbers` takes."""
        schema = table.cells.schema
        texts = [name for name in names if schema[name] == pl.String]
        if self.options.missing:
            frame = pl.DataFrame([self.cells(table, name) for name in texts])
        else:
            frame = picked(table.cells, texts)
        found = numbers.plain_integers(frame)
        for mark in DecimalMark:
            left = [
                column
                for column in frame
                if column.name not in found
                and (self.options.decimal or self.styles[column.name].decimal) in (None, mark)
            ]
            for name, column in numbers.plain_fractions(pl.DataFrame(left), mark).items():
                found[name], self.styles[name].decimal = column, mark
        return found

    def numbers(self, table: Table, name: str) -> pl.Series:
        cells = self.cells(table, name)
        if cells.dtype != pl.String:
            return cells
        unit = self.styles[name].unit or self._trained.get(name, Style()).unit
        parsed = numbers.parse_numbers(cells, self._decimal_mark(table, cells, unit), unit)
        if (unread := first_unread(cells, parsed)) is None:
            return parsed
        truths = cells.str.strip_chars().str.to_lowercase().replace_strict(_TRUTH, default=None)
        if first_unread(cells, truths) is None:
            return truths
        remedy = (
            f"Correct it, or pass --missing {cells[unread].strip()[:40]!r} if it means no value"
        )
        if numbers.decimal_mark_shown(cells.slice(unread, 1), unit):
            remedy = "Use one decimal mark throughout, and name it with --decimal point or comma"
        raise InputError(f"{table.place(name, unread)}, which is not a number. {remedy}.")

    def dates(self, table: Table, name: str) -> pl.Series:
        cells = self.cells(table, name)
        if cells.dtype in (pl.Date, pl.Datetime):
            return cells
        if not (cells.dtype == pl.String or cells.dtype.is_numeric()):
            raise InputError(f"Column {name!r} holds {cells.dtype}, not dates. Convert it.")
        cells = cells.cast(pl.String)
        parsed = dates.parse_dates(cells, self._date_order(table, cells))
        if parsed.null_count() == len(parsed):
            parsed = dates.dates_from_numbers(cells.cast(pl.Float64, strict=False))
        if (unread := first_unread(cells, parsed)) is None:
            return parsed
        order = self.styles[name].date_order
        raise InputError(
            f"{table.place(name, unread)}, which is not a {f'{order} ' if order else ''}date. "
            f"Correct it, pass --missing {cells[unread].strip()[:40]!r} if it means no value, "
            "or set --date-order or the column's --role."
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
            top = table.cells.head(_EVIDENCE_ROWS).select(pl.col(pl.String))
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
        trained = self._trained.get(cells.name, Style()).decimal
        if trained and (trained is written or separator == self._trained_separator):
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
            "Pass --decimal point for the first, or --decimal comma for the second."
        )

    def _date_order(self, table: Table, cells: pl.Series) -> DateOrder:
        style = self.styles[cells.name]
        if not style.date_order and dates.needs_order(cells).any():
            style.date_order = self.options.date_order or self._order_shown(table, cells)
        return style.date_order or DateOrder.DAY

    def _order_shown(self, table: Table, cells: pl.Series) -> DateOrder | None:
        orders = dates.possible_orders(cells)
        if len(orders) > 1:
            for other in table.cells.head(_EVIDENCE_ROWS).select(pl.col(pl.String)):
                if dates.needs_order(other).sum() > other.count() / 2:
                    orders = [o for o in orders if o in dates.possible_orders(other)] or orders
        if len(orders) == 1:
            return orders[0]
        first, second = (dates.parse_dates(cells, order) for order in (orders[0], orders[-1]))
        if not len(differing := (first != second).arg_true()):
            return None
        place = table.place(cells.name, differing[0])
        if (trained := self._trained.get(cells.name, Style()).date_order) in orders:
            note(f"{place}, read {trained} as in training. For another order, pass --date-order.")
            return trained
        raise InputError(
            f"{place}, and no date shows which part is the day. "
            f"Pass --date-order {' or '.join(orders)}."
        )


def read_numbers(table: Table, name: str, options: ReadOptions) -> NDArray[np.float64]:
    """One column as floats, with NaN for a missing value."""
    name = table.find(name)
    reader = ColumnReader(options)
    column = reader.plain_numbers(table, [name]).get(name)
    column = reader.numbers(table, name) if column is None else column
    if not (column.dtype.is_numeric() or column.dtype == pl.Boolean):
        raise InputError(f"Column {name!r} holds {column.dtype}, not numbers. Name another.")
    return column.cast(pl.Float64).to_numpy()
