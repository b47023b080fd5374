"""Cells as they were written, from a file or a frame."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from steelyard.cells.names import match_names, position_name
from steelyard.cells.options import DecimalMark, Format
from steelyard.runtime.errors import InputError, quoted


@dataclass(frozen=True)
class Origin:
    """What is known of a file, apart from its cells."""

    name: str
    format: Format | None
    """None for a frame or an array."""

    untyped: bool = True
    """Whether strings are cells as written, and so may stand for numbers."""

    has_header: bool = True
    unnamed_first: bool = False
    """Whether the header leaves the first column unnamed."""

    separator: str | None = None
    label: str | None = None
    """The column that the format itself marks as the label."""

    declared: Mapping[str, type[float] | type[str]] = field(default_factory=dict)
    """Columns of strings as written, whose type the file's header gives."""


@dataclass(frozen=True)
class NumberText:
    """How a text file wrote the columns that were parsed as numbers while it was read."""

    decimal: DecimalMark
    read: Callable[[list[str], int], pl.DataFrame]
    """Some columns as strings, for at least so many of the file's first rows."""


@dataclass(frozen=True)
class Table:
    cells: pl.DataFrame
    """Strings as written, or the file's own types where it has them."""

    rows: NDArray[np.int64]
    """Each row's number in the file, counting rows of data from 1."""

    origin: Origin

    text: NumberText | None = None
    """Set if some of a text file's columns are numbers here. `as_written` gives their strings."""

    plain: frozenset[str] = frozenset()
    """Columns of strings that are known to hold nothing but bare numbers."""

    marked_elsewhere: Callable[[str, str | None], bool] | None = None
    """For a part of a file: `gap_markers.marks_numbers` of the whole."""

    @classmethod
    def of_frame(cls, cells: pl.DataFrame) -> Self:
        """Its rows count from 0, as in Python."""
        return cls(cells, np.arange(cells.height), Origin("X", None, untyped=False))

    def __len__(self) -> int:
        return self.cells.height

    @property
    def untyped(self) -> bool:
        return self.origin.untyped

    def take(self, rows: NDArray[Any]) -> Self:
        """The rows at these positions, or under this mask."""
        chosen = np.flatnonzero(rows) if rows.dtype == bool else rows
        if len(chosen) == len(self) and (np.diff(chosen) == 1).all():
            return self
        return replace(self, cells=self.cells[chosen], rows=self.rows[chosen])

    def head(self, n_rows: int) -> Self:
        return replace(self, cells=self.cells.head(n_rows), rows=self.rows[:n_rows])

    def as_written(self, names: Iterable[str] | None = None) -> Self:
        """With these columns, or all, as the strings that the file has."""
        if not self.text:
            return self
        schema = self.cells.schema
        parsed = [
            name for name in (schema if names is None else names) if schema[name] != pl.String
        ]
        cells = self.cells
        if parsed:
            written = self.text.read(list(dict.fromkeys(parsed)), int(self.rows.max(initial=1)))
            cells = cells.with_columns(written[self.rows - 1].get_columns())
        return replace(self, cells=cells, text=None if names is None else self.text)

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
        return self.cells.to_series(0) if in_folder else pl.Series(self.rows)

    def remedy(self, for_files: str, for_python: str = "") -> str:
        """Advice that names options of the command line, or what stands for it in Python."""
        if self.origin.format:
            return for_files
        return (
            for_python or "Correct it, or train with `steelyard.parse(X, roles=..., missing=...)`."
        )

    def place(self, column: str, position: int) -> str:
        """A cell, in words that open a message."""
        cell = str(self.cells[column][position])[:40]
        return (
            f"Column {column!r} of {self.origin.name} has {cell!r} in row {self.rows[position]:,}"
        )
