"""Any input as a table of cells: whole, or in batches of bounded size."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from steelyard.cells.gap_markers import marks_numbers
from steelyard.cells.options import Format, ReadOptions
from steelyard.cells.table import NumberText, Origin, Table
from steelyard.files import corpus, libsvm
from steelyard.files.arff import ArffFile
from steelyard.files.delimited import DelimitedFile
from steelyard.files.excel import read_sheet
from steelyard.files.fasttext import fasttext_frames
from steelyard.files.json_lines import json_frames
from steelyard.files.layout import Layout
from steelyard.files.parquet import is_untyped_parquet, parquet_frames
from steelyard.files.plain_columns import PlainColumns
from steelyard.files.rows import data_rows, without_blank_columns
from steelyard.files.source import Source, open_source
from steelyard.runtime import progress
from steelyard.runtime.errors import InputError
from steelyard.runtime.forks import require_polars
from steelyard.runtime.limits import check_dense_size
from steelyard.runtime.output import PathLike
from steelyard.runtime.threads import one_ahead

DEFAULTS = ReadOptions()


def read_table(
    path: PathLike, options: ReadOptions = DEFAULTS, parse_numbers: bool = False
) -> Table:
    """All of a file or folder, which must have rows.

    With ``parse_numbers``, a CSV file's plain columns come as numbers, which is quicker.
    """
    with open_source(path, options) as source, progress.task(f"Reading {source.name}"):
        origin, layout, frames, text = _open(source, whole=True, parse_numbers=parse_numbers)
        parts, n_rows = [], 0
        for frame in frames:
            n_rows += frame.height
            check_dense_size(n_rows, frame.width)
            parts.append(frame)
    if not n_rows:
        raise _no_rows(origin)
    cells = pl.concat(parts)
    if layout:
        cells = without_blank_columns(cells, layout)
    return Table(cells, np.arange(1, n_rows + 1), origin, text)


def read_batches(path: PathLike, options: ReadOptions = DEFAULTS) -> Iterator[Table]:
    """The same rows in order, a few megabytes at a time. A workbook is one batch."""
    with open_source(path, options) as source:
        origin, _, frames, _ = _open(source, whole=False)
        n_rows = 0

        @cache
        def in_file(marker: str, label: str | None) -> bool:
            parts = _open(source, whole=False).frames
            tables = (Table(it, np.arange(len(it)), origin) for it in parts)
            return any(marks_numbers(it, marker, label) for it in tables)

        for frame in one_ahead(frames):
            if frame.height:
                rows = np.arange(n_rows, n_rows + frame.height) + 1
                yield Table(frame, rows, origin, marked_elsewhere=in_file)
            n_rows += frame.height
    if not n_rows:
        raise _no_rows(origin)


class _Opened(NamedTuple):
    origin: Origin
    layout: Layout | None
    frames: Iterator[pl.DataFrame]
    text: NumberText | None


def _open(source: Source, whole: bool, parse_numbers: bool = False) -> _Opened:
    require_polars("Reading a file")
    origin, layout, text = Origin(source.name, source.format()), None, None
    match origin.format:
        case Format.CSV:
            file = DelimitedFile(source)
            origin, layout = replace(origin, separator=file.dialect.separator), file.layout
            if parse_numbers:
                frames, text = PlainColumns(file).rows()
            else:
                frames = data_rows(file.frames(), layout, None if whole else file.frames)
        case Format.EXCEL:
            layout, cells = read_sheet(source)
            frames = data_rows([cells], layout)
        case Format.PARQUET:
            origin = replace(origin, untyped=is_untyped_parquet(source))
            frames = parquet_frames(source, whole)
        case Format.JSONL:
            frames = json_frames(source)
        case Format.ARFF:
            arff = ArffFile(source)
            origin, frames = replace(origin, label=arff.label, declared=arff.types), arff.frames()
        case Format.LIBSVM:
            origin, frames = replace(origin, label=libsvm.LABEL), libsvm.libsvm_frames(source)
        case Format.FASTTEXT:
            origin, frames = replace(origin, label=corpus.LABEL), fasttext_frames(source)
        case Format.FOLDER:
            origin, frames = replace(origin, label=corpus.LABEL), corpus.corpus_frames(source)
    if layout:
        unnamed = layout.has_header and not layout.names[0]
        origin = replace(origin, has_header=layout.has_header, unnamed_first=unnamed)
    return _Opened(origin, layout, frames, text)


def _no_rows(origin: Origin) -> InputError:
    return InputError(f"{origin.name} has no rows of data. Name a file that has some.")
