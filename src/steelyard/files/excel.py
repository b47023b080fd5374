"""One sheet of a workbook, as the strings that a CSV of it would hold."""

from functools import partial
from typing import TYPE_CHECKING

import polars as pl

from steelyard.cells.clocks import written_clocks
from steelyard.cells.names import match_names
from steelyard.files.layout import SAMPLE_ROWS, Layout, settle
from steelyard.files.source import Source
from steelyard.files.xlsx import Merge, filled, merged_ranges, sheet_xml, zero_padded
from steelyard.runtime.errors import InputError, note, quoted

if TYPE_CHECKING:
    from fastexcel import ExcelReader

# Excel counts days from 1900 or 1904, so a clock time or a duration reads as a date soon after.
_EARLY_DATE = r"^(1899|190\d)-\d\d-\d\d \d\d:"
_DAY = 86_400
_DATE = r"^\d{4}-\d\d-\d\d \d\d:"


def read_sheet(source: Source) -> tuple[Layout, pl.DataFrame]:
    import fastexcel

    with source.binary() as stream:
        content = stream.read()
    try:
        name, cells = _chosen_sheet(fastexcel.read_excel(content), source)
    except (fastexcel.FastExcelError, pl.exceptions.PanicException) as error:
        raise source.damaged(error) from error
    xml = sheet_xml(content, name)
    cells = zero_padded(cells, xml)
    merges, skipped = merged_ranges(xml), source.options.skip_rows or 0
    # Downward only at first: a title that was spread across would pass for a header.
    cells = filled(cells, [Merge(it.rows, it.columns[:1]) for it in merges if len(it.rows) > 1])
    table = cells.slice(skipped)
    used = table.select(pl.any_horizontal(pl.all().str.strip_chars() != "")).to_series()
    sample = table.head(used.arg_true()[0] + SAMPLE_ROWS).fill_null("")
    layout = settle(sample.rows(), source.options)
    # Likewise a remark across the table, or "Total" across the start of its last row.
    body = range(skipped + layout.start, cells.height - 1)
    across = [it for it in merges if it.rows.start in body and 1 < len(it.columns) < cells.width]
    return layout, filled(cells, across).slice(body.start)


def _chosen_sheet(workbook: "ExcelReader", source: Source) -> tuple[str, pl.DataFrame]:
    names, wanted = workbook.sheet_names, source.options.sheet
    if wanted is not None and not (names := list(match_names([wanted], names).values())):
        raise InputError(
            f"{source.name} has no sheet {wanted!r}. Give --sheet one of "
            f"{quoted(workbook.sheet_names)}."
        )
    sheets, skipped = {name: _cells(workbook, name) for name in names}, source.options.skip_rows
    used = [name for name, cells in sheets.items() if _has_content(cells.slice(skipped or 0))]
    if not used:
        raise InputError(f"{source.name} is empty. Name a file that has rows.")
    # A cover page or a legend is small beside the data.
    sizes = {name: sheets[name].height * sheets[name].width for name in used}
    chosen = max(used, key=sizes.__getitem__)
    if any(size > sizes[chosen] / 10 for name, size in sizes.items() if name != chosen):
        raise InputError(f"{source.name} has the sheets {quoted(used)}. Choose one with --sheet.")
    if len(used) > 1:
        note(f"Read the sheet {chosen!r}, by far the largest. To read another, pass --sheet.")
    return chosen, sheets[chosen]


def _has_content(cells: pl.DataFrame) -> bool:
    return any((column.str.strip_chars() != "").any() for column in cells)


def _cells(workbook: "ExcelReader", name: str) -> pl.DataFrame:
    """From the sheet's first row. Columns are named by their number in the sheet."""
    from fastexcel import InvalidParametersError

    load = partial(workbook.load_sheet, name, header_row=None, skip_rows=0)
    try:
        sheet = load(dtypes="string")
        columns = list(map(_in_full, sheet.to_polars(), load(dtypes="float").to_polars()))
    except InvalidParametersError:
        return pl.DataFrame()
    if any(column.str.contains(_EARLY_DATE).any() for column in columns):
        columns = list(map(_as_clocks, columns, load(dtypes="duration").to_polars()))
    places = (str(column.absolute_index) for column in sheet.selected_columns)
    return pl.DataFrame(dict(zip(places, columns, strict=True)))


def _as_clocks(texts: pl.Series, durations: pl.Series) -> pl.Series:
    """Times and durations as 07:05:00. Among later dates, one in 1900 is a date too."""
    seconds = durations.dt.total_milliseconds() / 1000
    timed = (texts.str.contains(_DATE) & seconds.is_not_null()).fill_null(False)
    spans = seconds.filter(timed)
    whole_days = ((spans % _DAY == 0) & (spans > 366 * _DAY)).all()
    if whole_days or not texts.filter(timed).str.contains(_EARLY_DATE).all():
        return texts
    return written_clocks(seconds).zip_with(timed, texts)


def _in_full(texts: pl.Series, numbers: pl.Series) -> pl.Series:
    """fastexcel spells a number to nine places, which would make 1e-12 a zero."""
    rounded = (texts.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(rounded, texts).alias(texts.name)
