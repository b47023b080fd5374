"""Running a function on each partition, and bringing back its result, notes and refusals."""

import copy
import pickle
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import reduce
from typing import Any, TypeVar

import pyarrow as pa
from py4j.protocol import Py4JJavaError
from pyspark import RDD, Accumulator, AccumulatorParam, Broadcast, SparkContext
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructField, StructType

from steelyard.runtime.errors import InputError, Note, note, quoted

Item = TypeVar("Item")
Result = TypeVar("Result")
Batches = Iterator[pa.RecordBatch]
Step = Callable[[Iterator[Item]], Iterable[Result]]

_REFUSAL = re.compile(r"^steelyard\.[\w.]+(?:Error|HoldOut): (.*)", re.MULTILINE)
_MOST_NOTES = 10
_MERGED_ON_THE_DRIVER = 16
_notes: ContextVar[Accumulator[set[str]] | None] = ContextVar("notes", default=None)


class _FewNotes(AccumulatorParam[set[str]]):
    def zero(self, value: set[str]) -> set[str]:
        return set()

    def addInPlace(self, value1: set[str], value2: set[str]) -> set[str]:
        return set(sorted(value1 | value2)[:_MOST_NOTES])


@contextmanager
def relayed(spark: SparkSession) -> Iterator[None]:
    """Raise the tasks' InputErrors, and give their notes, as if the work were done here."""
    notes = spark.sparkContext.accumulator(set[str](), _FewNotes())
    token = _notes.set(notes)
    try:
        yield
    except (Py4JJavaError, PySparkException) as error:
        if refusal := _REFUSAL.search(str(error)):
            raise InputError(refusal[1]) from None
        raise
    finally:
        _notes.reset(token)
    for message in sorted(notes.value):
        note(message)


def noting(step: Step[Item, Result]) -> Callable[[Iterator[Item]], Iterator[Result]]:
    notes = _notes.get()

    def run(items: Iterator[Item]) -> Iterator[Result]:
        with warnings.catch_warnings(record=True, action="default", category=Note) as caught:
            yield from step(items)
        if notes is not None:
            notes.add({str(each.message) for each in caught or () if each.category is Note})

    return run


def column(name: str) -> Column:
    """By its whole name, in which a dot is only a dot."""
    return F.col("`" + name.replace("`", "``") + "`")


def by_position(frame: DataFrame) -> DataFrame:
    """With columns called _0, _1..., since PySpark's Arrow calls trip on a name with a dot."""
    return frame.toDF(*(f"_{place}" for place in range(len(frame.columns))))


def require_columns(frame: DataFrame, names: Iterable[str]) -> None:
    present = frame.columns
    if missing := [name for name in names if name not in present]:
        raise InputError(
            f"There is no column {missing[0]!r}. The columns are {quoted(present, 30)}."
        )


def from_batches(frame: DataFrame, step: Step[pa.RecordBatch, Result]) -> RDD[Result]:
    """What ``step`` yields for the Arrow batches of each partition. It sees no empty batch."""
    run, names = noting(step), frame.columns

    def pickled(batches: Batches) -> Batches:
        for result in run(batch.rename_columns(names) for batch in batches if batch.num_rows):
            yield pa.record_batch({"result": pa.array([pickle.dumps(result)], pa.binary())})

    return (
        by_position(frame)
        .mapInArrow(pickled, "result binary")
        .rdd.map(lambda row: pickle.loads(row[0]))
    )


def in_one_task(frame: DataFrame, function: Callable[[pa.Table], Result]) -> Result | None:
    """For a frame of bounded size. None if it is empty."""

    def step(batches: Batches) -> Iterator[Result]:
        if whole := list(batches):
            yield function(pa.Table.from_batches(whole))

    return next(iter(from_batches(frame.coalesce(1), step).collect()), None)


def merged(parts: RDD[Result], merge: Callable[[Result, Result], Result]) -> Result:
    """Partial results joined. With many partitions, the executors do most of the joining."""

    def joined(items: Iterable[Result]) -> Iterator[Result]:
        rest = iter(items)
        for first in rest:
            yield reduce(merge, rest, first)

    parts = parts.mapPartitions(joined)
    while (count := parts.getNumPartitions()) > _MERGED_ON_THE_DRIVER:
        numbered = parts.mapPartitionsWithIndex(
            lambda number, items: ((number // _MERGED_ON_THE_DRIVER, item) for item in items)
        )
        fewer = numbered.partitionBy(-(-count // _MERGED_ON_THE_DRIVER), int)
        parts = fewer.values().mapPartitions(joined)
    for result in joined(parts.collect()):
        return result
    raise InputError("There are no rows, or none with a label and a weight above zero.")


def with_answers(
    frame: DataFrame,
    inputs: list[str],
    answer: Callable[[pa.RecordBatch], pa.Table],
    schema: StructType,
) -> DataFrame:
    """The frame with the columns that ``answer`` makes. Only ``inputs`` go to Python."""
    require_columns(frame, inputs)
    if taken := [name for name in schema.names if name in frame.columns]:
        raise InputError(f"There is already a column {taken[0]!r}. Drop it, or name another.")
    run = noting(lambda rows: (answer(pa.RecordBatch.from_struct_array(row)) for row in rows))

    def answered(rows: Iterator[pa.Array]) -> Iterator[pa.Array]:
        for table in run(rows):
            yield table.to_struct_array().combine_chunks()

    bare = StructType([StructField(field.name, field.dataType) for field in schema])
    # Or Spark would call it once for each field.
    udf = F.arrow_udf(answered, bare).asNondeterministic()  # type: ignore[attr-defined]
    # Straight after a Parquet scan Spark keeps the rows in columns, and then fails on ML vectors.
    as_rows = frame.filter(F.monotonically_increasing_id() >= 0)
    both = as_rows.select("*", udf(F.struct(*map(column, inputs))).alias("steelyard answers"))
    added = (
        column("steelyard answers")[field.name].alias(field.name, metadata=field.metadata)
        for field in schema
    )
    return both.select("*", *added).drop("steelyard answers")


def shipped(context: SparkContext, model: Any) -> Broadcast[Any]:
    """A fitted model for the executors, where a task has one core."""
    return context.broadcast(_on_one_core(model))


def _on_one_core(model: Any) -> Any:
    model = copy.copy(model)
    if hasattr(model, "n_jobs"):
        model.n_jobs = 1
    for name in ("estimator", "estimator_"):
        if vars(model).get(name) is not None:
            setattr(model, name, _on_one_core(getattr(model, name)))
    return model
