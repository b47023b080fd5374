"""A DataFrame resampled to exact class counts, by the local samplers on bounded buckets."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from steelyard.cells.matching import find_label
from steelyard.runtime.errors import InputError
from steelyard.sampling.arsa import ARSABM
from steelyard.sampling.balance import Counts
from steelyard.sampling.base import OverSampler, Sampler, container_of
from steelyard.sampling.over import RandomOverSampler
from steelyard.sampling.parameters import check_parameters
from steelyard.sampling.pool import Pool
from steelyard.sampling.provenance_columns import SYNTHETIC
from steelyard.sampling.strategy import ClassCounts, lowered_counts
from steelyard.sampling.under import RandomUnderSampler
from steelyard.spark.frame_columns import FeatureColumns, Labels, content_hash
from steelyard.spark.tasks import by_position, column
from steelyard.spark.vectors import holds_vectors, stored_values, to_vectors

SAMPLERS = {kind.__name__: kind for kind in (ARSABM, RandomOverSampler, RandomUnderSampler)}
_RECIPE = "steelyard_sampler"
_CODE, _BUCKET, _JOB, _ORDER = (f"steelyard {name}" for name in ("code", "bucket", "job", "order"))
_BUCKET_BYTES = 2**25
_JOBS_PER_TASK = 4


def local_sampler(recipe: Mapping[str, Any], classes: NDArray[Any]) -> Sampler:
    """A recipe is JSON: the sampler's ``kind``, and its parameters."""
    parameters = dict(recipe)
    kind = SAMPLERS.get(parameters.pop("kind", ""))
    if kind is None:
        raise InputError(f"On Spark, the sampler is one of {', '.join(SAMPLERS)}.")
    if isinstance(counts := parameters.get("sampling_strategy"), Mapping):
        labels = classes.tolist()
        parameters["sampling_strategy"] = {
            labels[find_label(labels, k)]: n for k, n in counts.items()
        }
    check_parameters(parameters)
    return kind(**parameters)


def wanted_counts(sampler: Sampler | None, classes: NDArray[Any], counts: Counts) -> Counts:
    if sampler is None:
        return counts
    sizes = ClassCounts(classes, counts, partial=True)
    if isinstance(sampler, OverSampler):
        return sampler.wanted_counts(sizes)
    return lowered_counts(sampler.sampling_strategy, sizes)


def real_rows(frame: DataFrame) -> DataFrame:
    if SYNTHETIC not in frame.columns:
        return frame
    return frame.where(~F.coalesce(column(SYNTHETIC).cast("boolean"), F.lit(False)))


def recipe_behind(frame: DataFrame) -> dict[str, Any] | None:
    """How a frame's synthetic rows were made, if it has a column that marks them."""
    if SYNTHETIC not in frame.columns:
        return None
    recipe: dict[str, Any] = json.loads(frame.schema[SYNTHETIC].metadata.get(_RECIPE, "{}"))
    return recipe or {"kind": "ARSABM"}


def resampled(
    frame: DataFrame, recipe: dict[str, Any], label: str, names: list[str], seed: int
) -> DataFrame:
    """New rows step in the columns ``names``, and take all others from their parents."""
    labels = Labels.of(frame, label).require_all()
    sampler = local_sampler(recipe, labels.classes)
    wanted = wanted_counts(sampler, labels.classes, labels.counts)
    if not isinstance(sampler, OverSampler):
        shrinks = wanted < labels.counts
        whole = frame.where(~column(label).isin(labels.classes[shrinks].tolist()))
        return whole.unionByName(_by_bucket(frame, label, labels, wanted * shrinks, _some, seed))
    features = FeatureColumns.of(frame, names) if isinstance(sampler, ARSABM) else None

    def made(rows: pa.Table, count: int, rng: np.random.Generator) -> pa.Table:
        return _new_rows(sampler, features, rows, count, rng)

    new = _by_bucket(frame, label, labels, wanted - labels.counts, made, seed)
    real = frame if SYNTHETIC in frame.columns else frame.withColumn(SYNTHETIC, F.lit(False))
    both = real.unionByName(new.withColumn(SYNTHETIC, F.lit(True)))
    return both.withMetadata(SYNTHETIC, {_RECIPE: json.dumps(recipe)})


def _by_bucket(
    frame: DataFrame, label: str, labels: Labels, totals: Counts, make: Any, seed: int
) -> DataFrame:
    """``totals`` rows of each class, made by ``make`` from a random bucket of it at a time."""
    if not totals.any():
        return frame.limit(0)
    spark, names, most = frame.sparkSession, frame.columns, _rows_per_bucket(frame)
    plain, key = by_position(frame), f"_{names.index(label)}"
    plan = {
        _CODE: np.flatnonzero(totals),
        _BUCKET: -(-labels.counts[totals > 0] // most),
        key: [labels.values[code] for code in np.flatnonzero(totals)],
    }
    classes = spark.createDataFrame(pa.table(plan))
    rows = plain.withColumn(_ORDER, content_hash(plain)).join(F.broadcast(classes), key)
    rows = rows.withColumn(_BUCKET, F.pmod(column(_ORDER), column(_BUCKET)))
    sizes = sorted(rows.groupBy(_CODE, _BUCKET).count().collect())
    codes, buckets, counts = zip(*_jobs(sizes, totals, most, make is not _some), strict=True)
    jobs = spark.createDataFrame(
        pa.table({_CODE: codes, _BUCKET: buckets, _JOB: range(len(codes))})
    )
    places = plain.columns

    def run(table: pa.Table) -> pa.Table:
        job, own = table[_JOB][0].as_py(), table.sort_by(_ORDER).select(places)
        made = make(own.rename_columns(names), counts[job], np.random.default_rng([seed, job]))
        return made.rename_columns(places)

    # Spark sizes tasks by their input, and these make far more than they read.
    n_tasks = max(len(codes) // _JOBS_PER_TASK, spark.sparkContext.defaultParallelism)
    spread = rows.join(F.broadcast(jobs), [_CODE, _BUCKET]).repartition(n_tasks, _JOB)
    return spread.groupBy(_JOB).applyInArrow(run, plain.schema).toDF(*names)


def _jobs(
    sizes: list[Any], totals: Counts, most: int, divisible: bool
) -> Iterator[tuple[int, int, int]]:
    """A class, a bucket, and how many rows to make from it: in proportion, and exact in sum."""
    by_class = defaultdict(list)
    for code, bucket, size in sizes:
        by_class[code].append((bucket, size))
    for code, buckets in by_class.items():
        whole, seen, given = sum(size for _, size in buckets), 0, 0
        for bucket, size in buckets:
            seen += size
            count = int(totals[code]) * seen // whole - given
            given += count
            step = most if divisible else max(count, 1)
            yield from ((code, bucket, min(step, count - done)) for done in range(0, count, step))


def _rows_per_bucket(frame: DataFrame) -> int:
    size = F.lit(8 * len(frame.columns))
    for field in frame.schema:
        if holds_vectors(field.dataType):
            size += 12 * F.coalesce(stored_values(frame, field.name), F.lit(0))
        elif isinstance(field.dataType, T.StringType | T.BinaryType):
            size += F.coalesce(F.octet_length(column(field.name)), F.lit(0))
    return math.ceil(_BUCKET_BYTES / float(frame.agg(F.avg(size)).head(1)[0][0]))


def _some(rows: pa.Table, count: int, rng: np.random.Generator) -> pa.Table:
    return rows.take(np.sort(rng.choice(len(rows), count, replace=False)))


def _new_rows(
    sampler: OverSampler,
    features: FeatureColumns | None,
    rows: pa.Table,
    count: int,
    rng: np.random.Generator,
) -> pa.Table:
    X = features.X(rows) if features else np.zeros((len(rows), 1))
    container, every = container_of(X), np.arange(len(rows))
    pool = Pool(container.features, np.zeros_like(every), np.zeros(1), every, rng, 1)
    result = sampler._add(pool, np.array([count]))
    new = rows.take(result.parents)
    if features is None:
        return new
    values = container.rebuild(result)[len(rows) :]
    for name in features.names:
        field = new.schema.field(name)
        if isinstance(values, pl.DataFrame):
            cells = values[name].to_arrow().cast(field.type)
        else:
            cells = to_vectors(values, field.type)
        new = new.set_column(new.schema.get_field_index(name), field, cells)
    return new
