"""The forest on Spark: speed beside MLlib, quality beside the local forest, size, and a failure.

`mllib` and `local` run on local[2], and the other parts on a standalone master with two workers.
MLlib takes several minutes, so its time is remembered for `local` and `cluster`. SPARK_TREES
lowers their 250 trees, on both sides.
"""

import os
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark import TaskContext
from pyspark.ml.classification import RandomForestClassifier
from pyspark.ml.linalg import VectorUDT
from pyspark.sql.types import DoubleType, StructField, StructType

import steelyard as sy
from benchmarks import workloads
from benchmarks.harness import in_turn, macro_f1, record, record_quality, record_speed, run, seconds
from benchmarks.spark_cluster import kill, memory_limit, standalone
from steelyard.spark import ARSABM, ClassificationEvaluator, ForestClassifier, growing
from steelyard.spark.session import start_session
from steelyard.spark.vectors import to_vectors

TREES = int(os.environ.get("SPARK_TREES", "250"))
MLLIB_SECONDS = workloads.SCRATCH / f"mllib-seconds-{TREES}.txt"
PROCESS_MEGABYTES = 1000
SCHEMA = StructType([StructField("features", VectorUDT()), StructField("label", DoubleType())])


@contextmanager
def local_session(memory="2g"):
    spark = start_session(
        "local[2]", {"spark.driver.memory": memory, "spark.sql.shuffle.partitions": "4"}
    )
    try:
        yield spark
    finally:
        spark.stop()


@contextmanager
def sogouc(spark):
    """The training and test parts as DataFrames of sparse vectors, the first one cached."""
    X, y, new_X, new_y = workloads.tfidf("sogouc")
    with tempfile.TemporaryDirectory() as folder:
        frames = []
        for name, matrix, labels in (("train", X, y), ("test", new_X, new_y)):
            codes = np.searchsorted(np.unique(y), labels).astype(float)
            table = pa.table({"features": to_vectors(matrix), "label": codes})
            pq.write_table(table, Path(folder, name), row_group_size=2000)
            frames.append(spark.read.schema(SCHEMA).parquet(f"{folder}/{name}"))
        frames[0] = frames[0].repartition(2).cache()
        frames[0].count()
        yield frames


@contextmanager
def stored(spark, table):
    with tempfile.TemporaryDirectory() as folder:
        table.write_parquet(Path(folder, "part.parquet"))
        yield spark.read.parquet(folder)


def mllib():
    with local_session("8g") as spark, sogouc(spark) as (train, test):
        peer, fitted = RandomForestClassifier(numTrees=TREES, maxDepth=10, seed=0), []
        taken = seconds(lambda: fitted.append(peer.fit(train)))
        quality = ClassificationEvaluator().evaluate(fitted[0].transform(test))
    MLLIB_SECONDS.write_text(f"{taken} {quality}")


def speed(spark, where):
    with sogouc(spark) as (train, test):
        forest = ForestClassifier(numTrees=TREES, maxDepth=10)
        first = seconds(lambda: forest.fit(train))
        (ours,) = in_turn(lambda: forest.fit(train))
        quality = ClassificationEvaluator().evaluate(forest.fit(train).transform(test))
    record(f"First fit of a session, {where}", f"{first:.3g} s")
    if not MLLIB_SECONDS.exists():
        record(
            f"Spark fit, SogouC, {TREES} trees, {where}",
            f"{ours:.3g} s",
            result="for the peer, run the part mllib",
        )
        return
    peer, peer_quality = map(float, MLLIB_SECONDS.read_text().split())
    record_speed(f"Spark fit, SogouC, {TREES} trees, {where}", ours, "MLlib on local[2]", peer)
    record_quality(f"Macro-F1, {where}", quality, "MLlib", peer_quality)


def quality(spark):
    """With the rows in every task, and with a task's memory at a third of them."""
    for name in ("covertype_2v4", "creditcard_fraud", "fars"):
        frame, labels = workloads.table(name)
        train, test = workloads.seven_three(labels)
        train = train[np.argsort(labels[train], kind="stable")]
        local = sy.ForestClassifier(100, sampler=sy.ARSABM(), random_state=0)
        peer = macro_f1(labels[test], local.fit(frame[train], labels[train]).predict(frame[test]))
        third = (local.encoder_.transform(frame[train]).dense.nbytes + 24 * len(train)) / 2**20 / 3
        with stored(spark, frame[train].with_columns(label=labels[train])) as rows:
            for how, megabytes in {"whole": 256, "in shares": third}.items():
                forest = ForestClassifier(numTrees=100, sampler=ARSABM(), taskMegabytes=megabytes)
                model = forest.fit(rows).local
                ours = macro_f1(labels[test], model.predict(frame[test]))
                record_quality(f"Spark macro-F1, {name}, {how}", ours, "local", peer)


def made_up(n_rows, rare, rng):
    """Forty measurements, of which six tell the classes apart."""
    X = rng.integers(-500, 500, (n_rows, 40)) / 100
    X[:, :6] = np.round(rng.normal(2.5 * rare, size=(n_rows, 6)), 2)
    return pl.DataFrame(X).with_columns(label=int(rare))


def larger_than_memory(spark, peaks):
    rng, part_rows = np.random.default_rng(0), 200_000
    n_parts = -(-3 * PROCESS_MEGABYTES * 10**6 // (part_rows * 40 * 8))
    with tempfile.TemporaryDirectory() as folder:
        for part in range(n_parts):
            made_up(part_rows, False, rng).write_parquet(f"{folder}/{part:03}.parquet")
        made_up(5000, True, rng).write_parquet(f"{folder}/rare.parquet")
        forest, fitted = ForestClassifier(numTrees=24, sampler=ARSABM(), taskMegabytes=32), []
        taken = seconds(lambda: fitted.append(forest.fit(spark.read.parquet(folder))))
    new = pl.concat([made_up(part_rows, False, rng), made_up(100, True, rng)])
    found = macro_f1(new["label"].to_numpy(), fitted[0].local.predict(new))
    gigabytes = n_parts * part_rows * 40 * 8 / 1e9
    record(
        f"{n_parts * part_rows:,} rows, {gigabytes:.1f} GB of numbers",
        f"{taken:.0f} s, macro-F1 {found:.3f}",
        result="peaks: "
        + ", ".join(f"{name} {peaks[name]:.0f} MB" for name in ("java", "python", "driver")),
    )


def killed_worker(spark, worker):
    """The tasks that grow trees wait, with their rows in hand, until one worker is dead."""
    rng, ordered = np.random.default_rng(0), growing._in_one_order
    table = pl.concat([made_up(12_000, False, rng), made_up(300, True, rng)])
    with stored(spark, table) as train, tempfile.TemporaryDirectory() as folder:

        def waiting(pieces):
            Path(folder, f"attempt {TaskContext.get().taskAttemptId()}").touch()
            while not Path(folder, "killed").exists():
                time.sleep(0.05)
            return ordered(pieces)

        def strike():
            while len(list(Path(folder).iterdir())) < 2:
                time.sleep(0.05)
            kill(worker)
            Path(folder, "killed").touch()

        forest = ForestClassifier(numTrees=30, sampler=ARSABM(), taskMegabytes=2.5)
        calm = forest.fit(train).local
        threading.Thread(target=strike, daemon=True).start()
        with mock.patch.object(growing, "_in_one_order", waiting):
            shaken = forest.fit(train).local
        attempts = len(list(Path(folder).glob("attempt *")))
    states = [model.trees_.to_state() for model in (calm, shaken)]
    same = all(np.array_equal(part, states[1][name]) for name, part in states[0].items())
    ours = f"{attempts} attempts at 2 tasks"
    record("A worker killed during a fit", ours, result="same trees" if same else "other trees")


def local():
    with local_session() as spark:
        speed(spark, "local[2]")


def cluster():
    with standalone() as (spark, _):
        speed(spark, "two workers")


def size():
    with standalone() as (spark, _), memory_limit(PROCESS_MEGABYTES) as peaks:
        larger_than_memory(spark, peaks)


def agreement():
    with standalone() as (spark, _):
        quality(spark)


def failure():
    with standalone() as (spark, workers):
        killed_worker(spark, workers[0])


PARTS = {part.__name__: part for part in (mllib, local, cluster, size, agreement, failure)}

if __name__ == "__main__":
    run(PARTS)
