"""One sheet of a workbook, as the strings that a CSV of it would hold."""

from typing import TYPE_CHECKING

import polars as pl

from steelyard.cells.names import match_names
from steelyard.files.layout import SAMPLE_ROWS, Layout, settle
from steelyard.files.source import Source
from steelyard.runtime.errors import InputError, note, quoted

if TYPE_CHECKING:
    from fastexcel import ExcelReader


def read_sheet(source: Source) -> tuple[Layout, pl.DataFrame]:
    import fastexcel

    with source.binary() as stream:
        content = stream.read()
    try:
        cells = _chosen_sheet(fastexcel.read_excel(content), source)
    except (fastexcel.FastExcelError, pl.exceptions.PanicException) as error:
        raise source.damaged(error) from error
    filled = cells.select(pl.any_horizontal(pl.all().str.strip_chars() != "")).to_series()
    sample = cells.head(filled.arg_true()[0] + SAMPLE_ROWS).fill_null("")
    layout = settle(sample.rows(), source.options)
    return layout, cells.slice(layout.start)


def _chosen_sheet(workbook: "ExcelReader", source: Source) -> pl.DataFrame:
    names, wanted = workbook.sheet_names, source.options.sheet
    if wanted is not None and not (names := list(match_names([wanted], names).values())):
        raise InputError(
            f"{source.name} has no sheet {wanted!r}. Give --sheet one of "
            f"{quoted(workbook.sheet_names)}."
        )
    sheets = {name: _cells(workbook, name, source.options.skip_rows) for name in names}
    filled = [name for name, cells in sheets.items() if _has_content(cells)]
    if not filled:
        raise InputError(f"{source.name} is empty. Name a file that has rows.")
    # A cover page or a legend is small beside the data.
    sizes = {name: sheets[name].height * sheets[name].width for name in filled}
    chosen = max(filled, key=sizes.__getitem__)
    if any(size > sizes[chosen] / 10 for name, size in sizes.items() if name != chosen):
        raise InputError(f"{source.name} has the sheets {quoted(filled)}. Choose one with --sheet.")
    if len(filled) > 1:
        note(f"Read the sheet {chosen!r}, by far the largest. To read another, pass --sheet.")
    return sheets[chosen]


def _has_content(cells: pl.DataFrame) -> bool:
    return any((column.str.strip_chars() != "").any() for column in cells)


def _cells(workbook: "ExcelReader", name: str, skip_rows: int | None) -> pl.DataFrame:
    from fastexcel import InvalidParametersError

    try:
        texts, numbers = (
            workbook.load_sheet(
                name, header_row=None, skip_rows=skip_rows, dtypes=dtype
            ).to_polars()
            for dtype in ("string", "float")
        )
    except InvalidParametersError:
        return pl.DataFrame()
    return pl.DataFrame(list(map(_in_full, texts, numbers)))


def _in_full(texts: pl.Series, numbers: pl.Series) -> pl.Series:
    """fastexcel spells a number to nine places, which would make 1e-12 a zero."""
    rounded = (texts.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(rounded, texts).alias(texts.name)
