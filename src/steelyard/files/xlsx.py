"""What fastexcel does not give of an xlsx sheet: merged cells, and formats that pad with zeros."""

import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
import polars as pl

_MERGE = re.compile(rb"""mergeCell\s+ref=["']([A-Z]{1,3})(\d{1,7}):([A-Z]{1,3})(\d{1,7})""")
_CELL = re.compile(rb"<(?:\w+:)?c\s[^>]*>")
_ADDRESS = re.compile(rb"""\sr=["']([A-Z]{1,3})(\d{1,7})["']""")
_STYLE = re.compile(rb"""\ss=["'](\d+)["']""")
_NO_NUMBER = re.compile(rb"""\st=["'][^n]""")
# As in 000, or 00000-0000 for a postcode.
_ZEROS = re.compile(r"0[-0 ]*0")


class Merge(NamedTuple):
    rows: range
    columns: range


class SheetXml(NamedTuple):
    cells: bytes = b""
    zero_formats: Mapping[int, str] = {}
    """By the number of a cell's style."""


def sheet_xml(workbook: bytes, sheet: str) -> SheetXml:
    """Empty for a workbook of another format."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(workbook))
        sheets, links = (
            ElementTree.fromstring(archive.read(f"xl/{name}"))
            for name in ("workbook.xml", "_rels/workbook.xml.rels")
        )
        entry = next(it for it in sheets.iterfind(".//{*}sheet") if it.get("name") == sheet)
        link = next(value for key, value in entry.items() if key.endswith("}id"))
        target = next(it.attrib["Target"] for it in links if it.get("Id") == link)
        content = archive.read(str(PurePosixPath("/xl", target)).lstrip("/"))
        return SheetXml(content, _zero_formats(archive))
    except (zipfile.BadZipFile, KeyError, StopIteration, ElementTree.ParseError):
        return SheetXml()


def _zero_formats(archive: zipfile.ZipFile) -> dict[int, str]:
    if "xl/styles.xml" not in archive.namelist():
        return {}
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    # The first section is for positive numbers. A locale and the escapes show nothing.
    codes = {
        it.get("numFmtId"): re.sub(r';.*|\[\$-\w+\]|[\\"]', "", it.get("formatCode", ""))
        for it in styles.iterfind("{*}numFmts/{*}numFmt")
    }
    used = (codes.get(it.get("numFmtId"), "") for it in styles.iterfind("{*}cellXfs/{*}xf"))
    return {style: code for style, code in enumerate(used) if _ZEROS.fullmatch(code)}


def zero_padded(cells: pl.DataFrame, sheet: SheetXml) -> pl.DataFrame:
    """With whole numbers as such a format shows them: 7 in the format 000 is the code 007."""
    rows: dict[tuple[bytes, str], list[int]] = defaultdict(list)
    for tag in (it[0] for it in _CELL.finditer(sheet.cells if sheet.zero_formats else b"")):
        code = (style := _STYLE.search(tag)) and sheet.zero_formats.get(int(style[1]))
        if code and not _NO_NUMBER.search(tag) and (address := _ADDRESS.search(tag)):
            rows[address[1], code].append(int(address[2]) - 1)
    for (letters, code), places in rows.items():
        if (name := str(_number(letters) - 1)) in cells:
            places = [row for row in places if 0 <= row < cells.height]
            shown = _in_format(cells[name].gather(places), code)
            cells = cells.with_columns(cells[name].clone().scatter(places, shown))
    return cells


def _in_format(numbers: pl.Series, code: str) -> pl.Series:
    """Digits fill the zeros from the right. A fraction is kept, where Excel would round it."""
    digits = numbers.str.zfill(code.count("0"))
    for gap in reversed(list(re.finditer("[^0]", code))):
        digits = digits.str.replace(f"(.{{{len(code) - gap.end()}}})$", gap[0] + "${1}")
    return digits.zip_with(numbers.str.contains("^[0-9]+$").fill_null(False), numbers)


def merged_ranges(sheet: SheetXml) -> list[Merge]:
    """Counted from A1 as (0, 0)."""
    content = sheet.cells
    return [
        Merge(range(int(top) - 1, int(bottom)), range(_number(left) - 1, _number(right)))
        for left, top, right, bottom in _MERGE.findall(content, content.rfind(b"sheetData") + 1)
    ]


def _number(letters: bytes) -> int:
    return int(sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters))))


def filled(cells: pl.DataFrame, merges: list[Merge]) -> pl.DataFrame:
    """With each range's value in all its cells. Columns are named by their number in the sheet."""
    rows: dict[str, list[int]] = defaultdict(list)
    values: dict[str, list[str | None]] = defaultdict(list)
    for merge in merges:
        first, span = (
            str(merge.columns.start),
            range(cells.height)[merge.rows.start : merge.rows.stop],
        )
        if first in cells and span and span.start == merge.rows.start:
            for name in filter(cells.__contains__, map(str, merge.columns)):
                rows[name] += span
                values[name] += [cells[first][span.start]] * len(span)
    return cells.with_columns(
        cells[name].clone().scatter(np.array(rows[name]), pl.Series(values[name], dtype=pl.String))
        for name in rows
    )
