"""Running a function on each partition, and bringing back its result, notes and refusals."""

import copy
import pickle
import re
import warnings
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, TypeVar

import pyarrow as pa
from py4j.protocol import Py4JJavaError
from pyspark import RDD, Accumulator, AccumulatorParam, SparkContext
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
_NO_ROWS = "There are no rows, or none with a label and a weight above zero."
_MOST_NOTES = 10
_MERGED_ON_THE_DRIVER = 16
_notes: ContextVar[Accumulator[set[str]] | None] = ContextVar("notes", default=None)


class _FewNotes(AccumulatorParam[set[str]]):
    def zero(self, value: set[str]) -> set[str]:
        return set()

    def addInPlace(self, value1: set[str], value2: set[str]) -> set[str]:
        return set(sorted(value1 | value2)[:_MOST_NOTES])


def is_connect(spark: SparkSession) -> bool:
    return type(spark).__module__.startswith("pyspark.sql.connect")


def require_classic(spark: SparkSession, job: str) -> None:
    if is_connect(spark):
        raise InputError(
            f"{job} needs a classic Spark session, and this one is Spark Connect. Do it in a "
            "classic session or locally, save `model.local`, and load that file here to predict."
        )


def refuse_stream(frame: DataFrame) -> None:
    if frame.isStreaming:
        raise InputError(
            "A streaming frame can be predicted on, but not fitted or evaluated. "
            "Use a static frame, or each batch in foreachBatch."
        )


@contextmanager
def relayed(spark: SparkSession) -> Iterator[None]:
    """Raise the tasks' InputErrors, and give their notes, as if the work were done here."""
    # Spark Connect has no accumulators, so there the tasks' notes are not heard.
    notes = None if is_connect(spark) else spark.sparkContext.accumulator(set[str](), _FewNotes())
    token = _notes.set(notes)
    try:
        yield
    except (Py4JJavaError, PySparkException) as error:
        if refusal := _REFUSAL.search(str(error)):
            raise InputError(refusal[1]) from None
        raise
    finally:
        _notes.reset(token)
    for message in sorted(notes.value if notes else ()):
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


def _pickled(frame: DataFrame, step: Step[pa.RecordBatch, Result]) -> DataFrame:
    """A row for each result that ``step`` yields. It sees no empty batch."""
    refuse_stream(frame)
    run, names = noting(step), frame.columns

    def pickled(batches: Batches) -> Batches:
        for result in run(batch.rename_columns(names) for batch in batches if batch.num_rows):
            yield pa.record_batch({"result": pa.array([pickle.dumps(result)], pa.binary())})

    return by_position(frame).mapInArrow(pickled, "result binary")


def from_batches(frame: DataFrame, step: Step[pa.RecordBatch, Result]) -> RDD[Result]:
    """What ``step`` yields for the Arrow batches of each partition."""
    require_classic(frame.sparkSession, "Fitting")
    return _pickled(frame, step).rdd.map(lambda row: pickle.loads(row[0]))


def in_one_task(frame: DataFrame, function: Callable[[pa.Table], Result]) -> Result | None:
    """For a frame of bounded size. None if it is empty."""

    def step(batches: Batches) -> Iterator[Result]:
        if whole := list(batches):
            yield function(pa.Table.from_batches(whole))

    return next((pickle.loads(row[0]) for row in _pickled(frame.coalesce(1), step).collect()), None)


def merged_batches(
    frame: DataFrame, step: Step[pa.RecordBatch, Result], merge: Callable[[Result, Result], Result]
) -> Result:
    """`from_batches` and then `merged`, also on Spark Connect, which has no RDDs."""
    if not is_connect(frame.sparkSession):
        return merged(from_batches(frame, step), merge)

    def joined(batches: Batches) -> Iterator[Result]:
        parts = (pickle.loads(part.as_py()) for batch in batches for part in batch["result"])
        for first in parts:
            yield reduce(merge, parts, first)

    numbered = _pickled(frame, step).withColumn("part", F.spark_partition_id())
    fewer = numbered.repartition(_MERGED_ON_THE_DRIVER, "part").sortWithinPartitions("part")
    if not (rows := _pickled(fewer, joined).collect()):
        raise InputError(_NO_ROWS)
    result: Result = reduce(merge, (pickle.loads(row[0]) for row in rows))
    return result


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
    raise InputError(_NO_ROWS)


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
    as_rows = frame.filter(F.spark_partition_id() >= 0)
    both = as_rows.select("*", udf(F.struct(*map(column, inputs))).alias("steelyard answers"))
    added = (
        column("steelyard answers")[field.name].alias(field.name, metadata=field.metadata)
        for field in schema
    )
    return both.select("*", *added).drop("steelyard answers")


@dataclass
class _Enclosed:
    """Spark Connect has no broadcasts, so the model travels inside the function that uses it."""

    packed: bytes

    @cached_property
    def value(self) -> Any:
        return pickle.loads(zlib.decompress(self.packed))


def shipped(spark: SparkSession | SparkContext, model: Any) -> Any:
    """A fitted model for the executors, as the result's ``value``. A task has one core."""
    model = _on_one_core(model)
    if isinstance(spark, SparkContext):
        return spark.broadcast(model)
    if is_connect(spark):
        return _Enclosed(zlib.compress(pickle.dumps(model), 1))
    return spark.sparkContext.broadcast(model)


def _on_one_core(model: Any) -> Any:
    if model is None:
        return None
    model = copy.copy(model)
    if hasattr(model, "n_jobs"):
        model.n_jobs = 1
    for name in ("estimator", "estimator_"):
        if vars(model).get(name) is not None:
            setattr(model, name, _on_one_core(getattr(model, name)))
    return model
