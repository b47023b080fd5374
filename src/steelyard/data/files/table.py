"""Any input as a table of cells: whole, or in batches of bounded size."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from steelyard.data.files import corpus, libsvm
from steelyard.data.files.arff import ArffFile
from steelyard.data.files.delimited import DelimitedFile
from steelyard.data.files.excel import read_sheet
from steelyard.data.files.layout import Layout
from steelyard.data.files.names import match_names, position_name
from steelyard.data.files.options import Format, ReadOptions
from steelyard.data.files.records import is_untyped_parquet, json_frames, parquet_frames
from steelyard.data.files.rows import data_rows, without_blank_columns
from steelyard.data.files.source import Source, open_source
from steelyard.data.limits import check_dense_size
from steelyard.runtime import progress
from steelyard.runtime.errors import InputError, quoted
from steelyard.runtime.output import PathLike
from steelyard.runtime.threads import one_ahead

if TYPE_CHECKING:
    from scipy import sparse as sp

DEFAULTS = ReadOptions()


@dataclass(frozen=True)
class Origin:
    """What is known of a file, apart from its cells."""

    name: str
    format: Format
    untyped: bool = True
    """Whether strings are cells as written, and so may stand for numbers."""

    layout: Layout | None = None
    separator: str | None = None
    label: str | None = None
    """The column that the format itself marks as the label."""

    @property
    def has_header(self) -> bool:
        return self.layout is None or self.layout.has_header


@dataclass(frozen=True)
class Table:
    cells: pl.DataFrame
    """Strings as written, or the file's own types where it has them."""

    rows: NDArray[np.int64]
    """Each row's number in the file, counting rows of data from 1."""

    origin: Origin

    def __len__(self) -> int:
        return self.cells.height

    @property
    def untyped(self) -> bool:
        return self.origin.untyped

    @cached_property
    def matrix(self) -> "sp.csr_array | None":
        """The features of a LIBSVM file, in columns numbered as its indices are."""
        if self.origin.format is not Format.LIBSVM:
            return None
        return libsvm.sparse_matrix(self.cells[libsvm.FEATURES], self.rows, self.origin.name)

    def take(self, rows: NDArray[Any]) -> Self:
        """The rows at these positions, or under this mask."""
        chosen = np.flatnonzero(rows) if rows.dtype == bool else rows
        if len(chosen) == len(self) and (np.diff(chosen) == 1).all():
            return self
        return replace(self, cells=self.cells[chosen], rows=self.rows[chosen])

    def find(self, name: str) -> str:
        """The column that a user means by a name, or by a position: 1, 2... or first or last."""
        columns = self.cells.columns
        if found := match_names([name], columns):
            return found[name]
        positions = {"first": columns[0], "last": columns[-1]}
        if not self.origin.has_header:
            positions |= {str(at + 1): position_name(at) for at in range(len(columns))}
        if positions.get(name) in columns:
            return positions[name]
        raise InputError(
            f"{self.origin.name} has no column {name!r}. Its columns are {quoted(columns, 30)}."
        )

    def names(self) -> pl.Series:
        """What a user knows each row by: its file in a folder, or else its number."""
        in_folder = self.origin.format is Format.FOLDER
        return self.cells[corpus.FILE] if in_folder else pl.Series(self.rows)

    def place(self, column: str, position: int) -> str:
        """A cell, in words that open a message."""
        cell = str(self.cells[column][position])[:40]
        return (
            f"Column {column!r} of {self.origin.name} has {cell!r} in row {self.rows[position]:,}"
        )


def read_table(path: PathLike, options: ReadOptions = DEFAULTS) -> Table:
    """All of a file or folder, which must have rows."""
    with open_source(path, options) as source, progress.task(f"Reading {source.name}"):
        origin, frames = _open(source, whole=True)
        parts, n_rows = [], 0
        for frame in frames:
            n_rows += frame.height
            check_dense_size(n_rows, frame.width)
            parts.append(frame)
    if not n_rows:
        raise _no_rows(origin)
    cells = pl.concat(parts)
    if origin.layout:
        cells = without_blank_columns(cells, origin.layout)
    return Table(cells, np.arange(1, n_rows + 1), origin)


def read_batches(path: PathLike, options: ReadOptions = DEFAULTS) -> Iterator[Table]:
    """The same rows in order, a few megabytes at a time. A workbook is one batch."""
    with open_source(path, options) as source:
        origin, frames = _open(source, whole=False)
        n_rows = 0
        for frame in one_ahead(frames):
            if frame.height:
                yield Table(frame, np.arange(n_rows, n_rows + frame.height) + 1, origin)
            n_rows += frame.height
    if not n_rows:
        raise _no_rows(origin)


def _open(source: Source, whole: bool) -> tuple[Origin, Iterator[pl.DataFrame]]:
    origin = Origin(source.name, source.format())
    match origin.format:
        case Format.CSV:
            file = DelimitedFile(source)
            origin = replace(origin, layout=file.layout, separator=file.dialect.separator)
            return origin, data_rows(file.frames(), file.layout)
        case Format.EXCEL:
            layout, cells = read_sheet(source)
            return replace(origin, layout=layout), data_rows([cells], layout)
        case Format.PARQUET:
            return replace(origin, untyped=is_untyped_parquet(source)), parquet_frames(
                source, whole
            )
        case Format.JSONL:
            return origin, json_frames(source)
        case Format.ARFF:
            arff = ArffFile(source)
            return replace(origin, label=arff.label), arff.frames()
        case Format.LIBSVM:
            return replace(origin, label=libsvm.LABEL), libsvm.libsvm_frames(source)
        case Format.FOLDER:
            return replace(origin, label=corpus.LABEL), corpus.corpus_frames(source)


def _no_rows(origin: Origin) -> InputError:
    return InputError(f"{origin.name} has no rows of data. Name a file that has some.")
