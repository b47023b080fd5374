"""Merged cells, whose value is stored in the first alone. fastexcel does not list them."""

import io
import re
import zipfile
from collections import defaultdict
from pathlib import PurePosixPath
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
import polars as pl

_MERGE = re.compile(rb"""mergeCell\s+ref=["']([A-Z]{1,3})(\d{1,7}):([A-Z]{1,3})(\d{1,7})""")


class Merge(NamedTuple):
    rows: range
    columns: range


def merged_ranges(workbook: bytes, sheet: str) -> list[Merge]:
    """Counted from A1 as (0, 0). Only xlsx is searched."""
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
    except (zipfile.BadZipFile, KeyError, StopIteration, ElementTree.ParseError):
        return []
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
