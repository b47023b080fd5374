"""What must be settled for a whole DataFrame before any batch of it is read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from steelyard.cells.frames import from_arrow
from steelyard.cells.inference import typed_columns
from steelyard.cells.labels import check_classes, distinct_labels
from steelyard.cells.options import ReadOptions
from steelyard.cells.reader import ColumnReader
from steelyard.cells.roles import Role, counts_rows
from steelyard.cells.table import Table
from steelyard.features.parsed import Parsed
from steelyard.features.parsing import parse
from steelyard.features.schema import Schema
from steelyard.features.tables import parse_typed
from steelyard.files.reading import DEFAULTS
from steelyard.runtime.errors import InputError, note
from steelyard.runtime.limits import MAX_CLASSES, check_limit
from steelyard.spark.tasks import column, in_one_task, refuse_stream, require_columns
from steelyard.spark.vectors import VectorForm, holds_vectors

Result = TypeVar("Result")

_SAMPLE_ROWS = 10_000
_SAMPLE_CELLS = 2_000_000
_SAMPLE_CHARACTERS = 200


@dataclass(frozen=True)
class Labels:
    values: list[Any]
    """The distinct values of the column."""

    codes: NDArray[np.int32]
    """The class of each value; -1 for one that means no label."""

    classes: NDArray[Any]
    counts: NDArray[np.int64]
    """Rows per class."""

    unlabelled: int

    @classmethod
    def of(
        cls,
        frame: DataFrame,
        name: str,
        read: Callable[[list[Any]], tuple[Any, NDArray[np.bool_]]] | None = None,
    ) -> Self:
        """``read`` gives the labels that distinct values mean, and which values mean one."""
        require_columns(frame, [name])
        refuse_stream(frame)
        kind = frame.schema[name].dataType
        if not isinstance(kind, T.NumericType | T.StringType | T.BooleanType):
            raise InputError(f"Column {name!r} holds {kind.simpleString()}, and not plain labels.")
        counted = frame.groupBy(column(name).alias("label")).count().head(MAX_CLASSES + 2)
        present = sorted((value, n) for value, n in counted if value is not None and value == value)
        check_limit(len(present), MAX_CLASSES, "or more classes", "Check the label column.")
        values, sizes = [value for value, _ in present], np.array([n for _, n in present], np.int64)
        labels, meant = read(values) if read else (np.array(values), np.ones(len(values), bool))
        if not len(labels):
            raise InputError(f"No row has a label in {name!r}.")
        classes, own = distinct_labels(labels)
        if len(classes) < 2:
            raise InputError(f"Column {name!r} has only one class, {classes.tolist()[0]!r}.")
        codes = np.full(len(values), -1, np.int32)
        codes[meant] = own
        counts = np.bincount(own, sizes[meant]).astype(np.int64)
        check_classes(classes, counts)
        return cls(values, codes, classes, counts, sum(n for _, n in counted) - int(counts.sum()))

    def coded(self, labels: pa.Array) -> NDArray[np.int32]:
        places = pc.index_in(labels, pa.array(self.values, labels.type)).fill_null(-1)
        return np.append(self.codes, np.int32(-1))[np.asarray(places, np.intp)]

    def require_all(self) -> Self:
        if self.unlabelled:
            raise InputError(f"{self.unlabelled:,} rows have no label. Filter them out.")
        return self


@dataclass(frozen=True)
class FeatureColumns:
    """One column of vectors, or plain columns."""

    names: list[str]
    form: VectorForm | None = None
    schema: Schema | None = None

    @classmethod
    def of(cls, frame: DataFrame, names: list[str], given: Mapping[str, str] | None = None) -> Self:
        """With no ``given`` mapping, roles are not looked for."""
        if is_vector_column(frame, names):
            return cls(names, VectorForm.of(frame, names[0]))
        if given is None:
            return cls(names)
        return cls(names, None, on_a_sample(frame, names, lambda rows: parse(rows, given).schema))

    def X(self, batch: pa.RecordBatch | pa.Table) -> Any:
        if self.form:
            return self.form.matrix(batch.column(self.names[0]))
        return from_arrow(batch.select(self.names))

    def parsed(self, batch: pa.RecordBatch) -> Parsed:
        X = self.X(batch)
        return parse_part(Table.of_frame(X), self.schema) if self.schema else parse(X)


def parse_part(table: Table, schema: Schema, options: ReadOptions = DEFAULTS) -> Parsed:
    """Training rows, read by the schema that a sample of them settled."""
    reader = ColumnReader(options, schema.conventions)
    frame, _ = typed_columns(table, schema.needed, schema.roles, reader)
    return parse_typed(frame, schema, 1, with_words=True)


def is_vector_column(frame: DataFrame, names: list[str]) -> bool:
    require_columns(frame, names)
    if not names:
        raise InputError("There is no column to learn from.")
    kinds = {column.name: column.dataType for column in frame.schema}
    vectors = [name for name in names if holds_vectors(kinds[name])]
    if vectors and len(names) > 1:
        raise InputError(
            f"Column {vectors[0]!r} holds vectors, so it must be the only one. "
            "Join the others to it with VectorAssembler, or leave it out."
        )
    return bool(vectors)


def content_hash(frame: DataFrame, names: list[str] | None = None) -> Column:
    """Orders rows in one way, however they are partitioned."""
    maps = {it.name for it in frame.schema if "map<" in it.dataType.simpleString()}
    return F.xxhash64(*(column(n) for n in names or frame.columns if n not in maps), F.lit(0))


def on_a_sample(
    frame: DataFrame,
    names: list[str],
    function: Callable[[pa.Table], Result],
    by: list[str] | None = None,
) -> Result:
    """A function of some rows from all over the frame, chosen ``by`` some columns' values."""
    texts = {it.name for it in frame.schema if isinstance(it.dataType, T.StringType)}
    # The start of a text is enough to tell what it is.
    cut = frame.select(
        [
            column(n).substr(1, _SAMPLE_CHARACTERS).alias(n) if n in texts else column(n)
            for n in names
        ]
    )
    sample = cut.orderBy(content_hash(cut, by)).limit(_sample_size(names))
    result = in_one_task(sample, function)
    if result is None:
        raise InputError("There are no rows.")
    return result


def serial_numbers(frame: DataFrame, names: list[str]) -> dict[str, str]:
    """A file's first column, if it counts the rows. Only rows that lie together show that."""
    first = frame.schema[0]
    if first.name not in names or len(names) == 1 or not isinstance(first.dataType, T.IntegralType):
        return {}
    top = frame.select(column(first.name)).head(_SAMPLE_ROWS)
    is_counter = counts_rows(pl.Series(first.name, [row[0] for row in top]))
    if is_counter:
        note(f"The first column, {first.name!r}, counts the rows, so it is set aside as an ID.")
    return {first.name: Role.ID} if is_counter else {}


def _sample_size(names: list[str]) -> int:
    return max(min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(names)), 100)
