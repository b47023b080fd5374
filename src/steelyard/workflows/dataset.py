"""A training file as typed columns, labels and the columns that steer validation."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from steelyard.cells import clocks, dates
from steelyard.cells.conventions import Conventions, TrainingFile
from steelyard.cells.frames import spelled
from steelyard.cells.inference import typed_columns
from steelyard.cells.label_column import (
    UnknownLabelError,
    choose_label,
    note_joined_labels,
    read_labels,
)
from steelyard.cells.labels import FEW_CLASSES, MeasurementError, encode_labels
from steelyard.cells.levels import tidied
from steelyard.cells.names import picked
from steelyard.cells.numbers import parse_numbers, showing_mark
from steelyard.cells.options import DecimalMark, Format, ReadOptions
from steelyard.cells.reader import ColumnReader, read_numbers
from steelyard.cells.roles import Role, checked_roles
from steelyard.cells.table import Table
from steelyard.features.parsed import Parsed
from steelyard.features.parsing import parse
from steelyard.features.tables import parse_typed, schema_of
from steelyard.files import corpus, libsvm
from steelyard.files.layout import SAMPLE_ROWS
from steelyard.files.reading import DEFAULTS, read_table
from steelyard.runtime.errors import InputError, note
from steelyard.runtime.output import PathLike
from steelyard.sampling.provenance_columns import synthetic_rows

if TYPE_CHECKING:
    from steelyard.features.text.vectorizer import TextVectorizer

_HAS_MARK = re.compile("[.,]")


@dataclass(frozen=True)
class Dataset:
    """The labelled rows of a file."""

    X: Any
    """A Polars frame, or a sparse matrix for LIBSVM."""

    y: NDArray[Any]
    label: str
    roles: dict[str, Role]
    groups: NDArray[np.int32] | None
    time: NDArray[Any] | None
    weights: NDArray[np.float64] | None
    synthetic: NDArray[np.bool_]
    """Which rows `steelyard balance` made."""

    as_read: Table
    """The same rows with every column, of which plain ones may have been parsed as numbers."""

    unlabelled: int
    """How many rows were left out for want of a label."""

    conventions: Conventions
    stated: frozenset[str] = frozenset()
    """The columns whose roles the user gave."""

    @cached_property
    def table(self) -> Table:
        """With every column as written."""
        return self.as_read.as_written()

    def parsed(self, vectorizer: "TextVectorizer | None" = None, n_jobs: int | None = -1) -> Parsed:
        """X with the file's conventions, which a model that is fitted on it keeps."""
        if not isinstance(self.X, pl.DataFrame):
            parsed = parse(self.X)
            return replace(parsed, schema=replace(parsed.schema, conventions=self.conventions))
        schema = schema_of(self.roles, self.conventions, vectorizer, frame=self.X)
        return parse_typed(self.X, schema, n_jobs, with_words=True)

    def without_synthetic(self) -> "Dataset":
        """Every row of a class feeds its centre, so no split with synthetic rows is leak-free."""
        if not self.synthetic.any():
            return self
        if self.synthetic.all():
            raise InputError(
                f"Every row of {self.as_read.origin.name} is synthetic. Use the real rows."
            )
        real = np.flatnonzero(~self.synthetic)
        names = "X", "y", "groups", "time", "weights", "synthetic"
        taken = {
            name: getattr(self, name)[real] for name in names if getattr(self, name) is not None
        }
        return replace(self, as_read=self.as_read.take(real), **taken)


def load_dataset(
    path: PathLike,
    label: str | None = None,
    options: ReadOptions = DEFAULTS,
    *,
    group: str | None = None,
    time: str | None = None,
    weight: str | None = None,
) -> Dataset:
    """Read a file or a folder to learn from.

    The group, time and weight columns are not features, unless ``options.roles`` gives them a
    role. Nor are the columns that `balance` and `review` add.
    """
    table = read_for_training(path, label, options)
    return dataset_of(table, label, options, group, time, weight)


def read_for_training(path: PathLike, label: str | None, options: ReadOptions) -> Table:
    """A table for `dataset_of`. A label is guessed, and markers are found, in cells as written."""
    if not label:
        return read_table(path, options)
    return read_table(path, replace(options, expected=(label,)), parse_numbers=not options.missing)


def dataset_of(
    whole: Table,
    label: str | None,
    options: ReadOptions,
    group: str | None = None,
    time: str | None = None,
    weight: str | None = None,
) -> Dataset:
    if whole.origin.format is Format.FOLDER and corpus.LABEL not in whole.cells:
        raise UnknownLabelError(
            f"{whole.origin.name} has no classes. Put its files in a subfolder per class."
        )
    steering = {whole.find(name) for name in (group, time, weight) if name}
    label = whole.find(label) if label else choose_label(whole, {*steering, *_our_columns(whole)})
    _refuse_other_use([label], steering)
    given = _given_roles(whole, options)
    not_numbers = [name for name, role in given.items() if role is not Role.NUMBER]
    whole = whole.as_written([label, *steering, *not_numbers, *_our_columns(whole)])
    y, table = _labelled(whole, label, replace(options, roles=given))
    dataset = dataset_beside(table, [label], y, options, group, time, weight)
    return replace(dataset, unlabelled=len(whole) - len(table))


def dataset_beside(
    table: Table,
    labels: list[str],
    y: NDArray[Any],
    options: ReadOptions,
    group: str | None = None,
    time: str | None = None,
    weight: str | None = None,
) -> Dataset:
    """Every row of a table whose label columns have been read as ``y``."""
    given, label = _given_roles(table, options), labels[0]
    options = replace(options, roles=given)
    group, time, weight = (name and table.find(name) for name in (group, time, weight))
    steering = {name for name in (group, time, weight) if name}
    _refuse_other_use(labels, steering)
    reader = ColumnReader(options)
    first_index = None
    roles: dict[str, Role] = {}
    if table.origin.format is Format.LIBSVM:
        first_index = int(not table.cells["features"].str.contains(r"(^|\s)0:").any())
        X = libsvm.sparse_matrix(table)[:, first_index:]
    else:
        unused = {*labels, *_our_columns(table), *steering.difference(given)}
        if table.origin.format is Format.FOLDER:
            unused.add(corpus.FILE)
        if table.origin.format in (Format.FOLDER, Format.FASTTEXT):
            given = {corpus.TEXT: Role.TEXT} | given
        names = [name for name in table.cells.columns if name not in unused]
        if not names:
            raise InputError(
                f"{table.origin.name} has no column to learn from beside {label!r}. "
                "If its cells were not told apart, pass --separator."
            )
        X, roles = typed_columns(table, names, given, reader)
        X = reader.without_infinities(X)
    origin = table.origin
    file = TrainingFile(
        label, tuple(table.cells.columns), origin.has_header, origin.separator, first_index
    )
    return Dataset(
        X,
        y,
        label,
        roles,
        _groups(table, group, options) if group else None,
        read_times(table, time, options) if time else None,
        _weights(table, weight, options) if weight else None,
        synthetic_rows(table.cells),
        table,
        0,
        reader.conventions(file),
        frozenset(given),
    )


def _refuse_other_use(labels: list[str], steering: set[str]) -> None:
    for label in steering.intersection(labels):
        raise InputError(f"Column {label!r} is the label, and can have no other use. Name another.")


def read_features(table: Table, options: ReadOptions) -> tuple[pl.DataFrame, dict[str, Role]]:
    """Every column, typed, for a table that has no label."""
    given = _given_roles(table, options)
    return typed_columns(table, table.cells.columns, given, ColumnReader(options))


def _our_columns(table: Table) -> list[str]:
    """Those that `balance` and `review` add, which are never features."""
    return [name for name in table.cells.columns if name.startswith("steelyard_")]


def _given_roles(table: Table, options: ReadOptions) -> dict[str, Role]:
    roles = {table.find(name): role for name, role in options.roles.items()}
    return checked_roles(roles, table.cells.columns)


def _labelled(table: Table, label: str, options: ReadOptions) -> tuple[NDArray[Any], Table]:
    y, labelled = read_labels(table, label, options)
    if not len(y):
        raise InputError(
            f"No row of {table.origin.name} has a label in {label!r}. Name another column."
        )
    if len(y) < len(table):
        first = table.names()[int(np.argmin(labelled))]
        note(f"Left out {len(table) - len(y):,} row(s) with no label, such as row {first!r}.")
        table = _with_marks_shown(table.take(labelled))
    classes = set(y.tolist()) if y.dtype == object else set()
    note_joined_labels(label, np.array(list(classes), object))
    # A few words cannot be measurements or IDs.
    if 0 < len(classes) <= FEW_CLASSES and not any(map(_HAS_MARK.search, classes)):
        return y, table
    try:
        encode_labels(
            y if options.roles.get(label) == Role.CATEGORY else _as_measured(table, label, y)
        )
    except MeasurementError as error:
        cause = f"Column {label!r} cannot be the label. {error.args[0]}"
        raise MeasurementError(cause, f"pass --role {label}=category") from None
    except InputError as error:
        raise InputError(f"Column {label!r} cannot be the label. {error}") from None
    return y, table


def _with_marks_shown(table: Table) -> Table:
    """Only rows that are kept can show a decimal mark. Columns that lose theirs are read anew."""
    if not table.text:
        return table
    floats = [name for name, dtype in table.cells.schema.items() if dtype.is_float()]
    top = picked(table.head(SAMPLE_ROWS).as_written(floats).cells, floats)
    return table.as_written(set(floats).difference(showing_mark(top, table.text.decimal)))


def _as_measured(table: Table, label: str, y: NDArray[Any]) -> Any:
    """The labels as numbers if they all are, since a price is no class however it is spelled."""
    if y.dtype != object or table.cells[label].dtype in (pl.Categorical, pl.Enum):
        return y
    cells = spelled(table.cells[label])
    if cells.head(100).str.contains(r"\d").all() and cells.str.contains("[.,]").any():
        for mark in DecimalMark:
            if not (numbers := parse_numbers(cells, mark)).has_nulls():
                return numbers.to_numpy()
    return cells


def _groups(table: Table, name: str, options: ReadOptions) -> NDArray[np.int32]:
    """A row with no group is a group of its own."""
    cells = tidied(spelled(ColumnReader(options).cells(table, name)))
    codes = (cells.rank("dense").fill_null(0).cast(pl.Int32) - 1).to_numpy(writable=True)
    if n_alone := cells.null_count():
        note(f"Column {name!r} is empty in {n_alone:,} row(s). Each is a group of its own.")
        codes[codes < 0] = codes.max() + 1 + np.arange(n_alone)
    return codes


def read_times(table: Table, name: str, options: ReadOptions) -> NDArray[Any]:
    """A column of dates or of numbers, with none missing."""
    reader = ColumnReader(options)
    column = reader.cells(table, name)
    if options.roles.get(name) == Role.DATE or (
        column.dtype == pl.String and dates.looks_like_date(column.drop_nulls().head(100)).any()
    ):
        column = reader.dates(table, name)
    else:
        if column.dtype == pl.String:
            reader.styles[name].clock = clocks.parse_clocks(column.head(100)).count() > 0
        column = reader.numbers(table, name)
    _refuse_gaps(table, name, column.is_null().to_numpy(), "time")
    return column.to_numpy()


def _weights(table: Table, name: str, options: ReadOptions) -> NDArray[np.float64]:
    weights = read_numbers(table, name, options)
    _refuse_gaps(table, name, ~(np.isfinite(weights) & (weights >= 0)), "weight of 0 or more")
    return weights


def _refuse_gaps(table: Table, name: str, gaps: NDArray[np.bool_], what: str) -> None:
    if gaps.any():
        raise InputError(
            f"Column {name!r} of {table.origin.name} has no {what} in {gaps.sum():,} row(s), the "
            f"first being row {table.rows[gaps.argmax()]:,}. Fill them in, or remove those rows."
        )
