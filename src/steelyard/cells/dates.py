"""Dates as people write them. Each is rewritten year first, and Polars parses that."""

import re

import polars as pl

from steelyard.cells.options import DateOrder
from steelyard.cells.zones import WRITTEN_ZONE

TIMESTAMP = pl.Datetime("us")

_END = r"(?:,?\s+|T|$)"
_NUMBERED = rf"^(\d{{1,2}})[-/.](\d{{1,2}})[-/.](\d{{4}}|\d\d){_END}"
_MONTH = r"(?i:(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6})\.?"
_DAY = r"(\d{1,2})(?:st|nd|rd|th|\.)?"
_WEEKDAY = r"(?i)^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+"
_PLAIN_REWRITES = {
    rf"^(\d{{4}})\s?[-/.年년]\s?(\d{{1,2}})\s?[-/.月월]\s?(\d{{1,2}})[日일]?{_END}": "$1-$2-$3 ",
    rf"^{_DAY}[-/ ]?{_MONTH}[-/, ]*(\d{{4}}|\d\d){_END}": "$3-$2-$1 ",
    rf"^{_MONTH}[-/ ]{_DAY}[-/, ]+(\d{{4}}){_END}": "$3-$1-$2 ",
    # As SAS and web servers write them, and C's ctime.
    rf"^{_DAY}/?{_MONTH}/?(\d{{4}}):": "$3-$2-$1 ",
    rf"^{_MONTH} +{_DAY} (\d\d:\d\d:\d\d) (\d{{4}})$": "$4-$1-$2 $3",
    # A month is read as its first day.
    rf"^{_MONTH}[-/, ]+((?:19|20)\d\d)$": "$2-$1-01 ",
    r"^((?:19|20)\d\d)[-/](0[1-9]|1[0-2])$": "$1-$2-01 ",
    r"^(0[1-9]|1[0-2])[-/]((?:19|20)\d\d)$": "$2-$1-01 ",
    r"^(\d{4})年(\d{1,2})月$": "$1-$2-01 ",
}
_ORDERS = {DateOrder.DAY: "$3-$2-$1 ", DateOrder.MONTH: "$3-$1-$2 ", DateOrder.YEAR: "$1-$2-$3 "}
_DAYS = {r"^\d{4}-\d": "%Y-%m-%d", r"^\d{4}-\D": "%Y-%b-%d"}
_DAYS |= {r"^\d\d-\d": "%y-%m-%d", r"^\d\d-\D": "%y-%b-%d"}
_CLOCKS = ["", " %H:%M:%S%.f", " %H:%M", " %I:%M:%S %p", " %I:%M %p"]
_CLOCKS += [" %H:%M:%S%.f%#z", " %H:%M%#z"]
_DATE_NAME = re.compile(
    r"(?i:(^|[^a-z])(date|datetime|datum|dob|fecha)|^day$|ed[_ ](at|on)$)($|[^a-z])|[a-z]Date$|日期"
)
_SPAN_NAME = re.compile(r"(?i)to.?date|since|until|days|hours|minutes|seconds")


def parse_dates(cells: pl.Series, order: DateOrder) -> pl.Series:
    """Times in UTC or with no zone, with null wherever a cell is not a date in this order."""
    if cells.str.contains(r"^\d{4}-").all():
        first = cells.head(100).drop_nulls().head(1).str.join().item()
        iso = "%Y-%m-%d" + (f"{first[10]}%H:%M:%S%.f" if first[10:11] in ("T", " ") else "")
        dates = cells.str.to_datetime(iso, time_unit="us", strict=False)
        if dates.null_count() == cells.null_count():
            return dates
    distinct = cells.unique().drop_nulls()
    parsed = _parse_styled(distinct, order)
    dates = cells.replace_strict(distinct, parsed, default=None).cast(TIMESTAMP)
    return dates.dt.replace_time_zone("UTC") if distinct.str.contains(WRITTEN_ZONE).any() else dates


def _parse_styled(cells: pl.Series, order: DateOrder) -> pl.Series:
    text = cells.str.normalize("NFKC").str.strip_chars().str.replace(_WEEKDAY, "")
    rewritten = text.clear(len(text))
    for shape, template in (_PLAIN_REWRITES | {_NUMBERED: _ORDERS[order]}).items():
        if (fits := text.str.contains(shape)).any():
            rewritten = text.str.replace(shape, template).zip_with(fits, rewritten)
    text = rewritten.str.strip_chars().str.replace(r"\s?(UTC|GMT)$", "Z")
    dates = text.clear(len(text)).cast(TIMESTAMP)
    for start, day in _DAYS.items():
        for clock in _CLOCKS:
            unread = (text.str.contains(start) & dates.is_null()).arg_true()
            if unread.is_empty():
                break
            parsed = text.gather(unread).str.to_datetime(day + clock, time_unit="us", strict=False)
            dates = dates.scatter(unread, parsed.dt.replace_time_zone(None))
    return dates


def looks_like_date(cells: pl.Series) -> pl.Series:
    """A quick test of shape. It leaves out versions such as 1.2.10, and seasons such as 2012-13."""
    text = cells.str.normalize("NFKC").str.strip_chars().str.replace(_WEEKDAY, "")
    version = r"^(\d\.\d+|\d+\.\d)\.\d\d$"
    if text.str.contains(r"^\d{4}[-/](00|1[3-9]|[2-9]\d)$").any():
        version += r"|^\d{4}[-/]\d\d$"
    return text.str.contains("|".join([*_PLAIN_REWRITES, _NUMBERED])) & ~text.str.contains(version)


def needs_order(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars().str.contains(_NUMBERED).fill_null(False)


def possible_orders(cells: pl.Series) -> list[DateOrder]:
    """The orders under which the most cells are dates."""
    cells = cells.filter(needs_order(cells)).str.strip_chars().str.extract(r"^([-/.\d]+)").unique()
    orders = [DateOrder.DAY, DateOrder.MONTH]
    if cells.str.contains(r"^\d\d-\d\d-\d\d$").all():
        orders.append(DateOrder.YEAR)
    readings = {order: parse_dates(cells, order) for order in orders}
    most = max(dates.count() for dates in readings.values())
    best = [order for order in orders if readings[order].count() == most]
    # No country writes the month first with points.
    if DateOrder.DAY in best and cells.str.contains(".", literal=True).all():
        return [DateOrder.DAY]
    return best


def are_numbered_dates(column: pl.Series) -> bool:
    """Whether numbers are named as a date, and each is a day from 1927 to 2099."""
    name = column.name
    if not column.dtype.is_numeric() or not _DATE_NAME.search(name) or _SPAN_NAME.search(name):
        return False
    numbers = column.cast(pl.Float64).fill_nan(None).drop_nulls()
    years = dates_from_numbers(numbers).dt.year()
    return len(years) > 0 and not years.has_nulls() and years.is_between(1927, 2099).all()


def dates_from_numbers(numbers: pl.Series) -> pl.Series:
    """20240131, or a spreadsheet's count of days; null where a number is neither."""
    numbers = numbers.cast(pl.Float64).fill_nan(None)
    digits = numbers.cast(pl.Int64, strict=False).cast(pl.String)
    compact = digits.str.to_datetime("%Y%m%d", time_unit="us", strict=False)
    seconds = ((numbers - 25_569) * 86_400).round().cast(pl.Int64, strict=False)
    serial = (seconds * 1_000_000).cast(TIMESTAMP)
    nothing = compact.clear(len(compact))
    dates = serial.zip_with(numbers.is_between(10_000, 80_000).fill_null(False), nothing)
    return compact.zip_with(numbers.is_between(1e7, 1e8).fill_null(False), dates)
