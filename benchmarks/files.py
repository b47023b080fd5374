"""Reading files beside plain Polars and scikit-learn, and the memory of a streamed prediction."""

import gzip
import shutil
import sys
from functools import partial

import numpy as np
import polars as pl
from sklearn.datasets import dump_svmlight_file, load_files, load_svmlight_file

from benchmarks.harness import in_turn, record, record_speed, run, whole_process
from benchmarks.workloads import SCRATCH, data_folder, sogouc_folder, table
from steelyard import ForestClassifier
from steelyard.cells.options import ReadOptions
from steelyard.workflows.dataset import load_dataset

STREAMED_ROWS = 20_000_000
PART_ROWS = 500_000


def tables():
    """Polars is given the layout and the types. We infer and check them."""
    SCRATCH.mkdir(exist_ok=True)
    for name, copies, style in [
        ("creditcard_fraud", 1, {}),
        ("creditcard_fraud", 1, {"separator": ";", "decimal_comma": True}),
        ("adult", 10, {}),
        ("hiva", 1, {}),
    ]:
        frame = pl.concat([pl.read_parquet(data_folder() / "tables" / f"{name}.parquet")] * copies)
        path = SCRATCH / "table.csv"
        frame.write_csv(path, **style)
        ours, peer = in_turn(
            partial(load_dataset, path, "label"),
            partial(pl.read_csv, path, schema=frame.schema, **style),
        )
        work = f"Read {name}, {frame.height:,} x {frame.width:,}"
        work += ", decimal commas" if style else ""
        record_speed(work, ours, "Polars", peer)


def corpus():
    folder = sogouc_folder()
    ours, peer = in_turn(
        partial(load_dataset, folder, None, ReadOptions("gb18030", "replace")),
        partial(load_files, folder, encoding="gb18030", decode_error="replace"),
    )
    record_speed("Read the SogouC folder", ours, "scikit-learn", peer)


def libsvm():
    frame, labels = table("covertype_2v4")
    path = SCRATCH / "table.svm"
    SCRATCH.mkdir(exist_ok=True)
    codes = np.unique(labels, return_inverse=True)[1]
    dump_svmlight_file(frame.cast(pl.Float64).to_numpy(), codes, str(path))
    ours, peer = in_turn(partial(load_dataset, path), partial(load_svmlight_file, path))
    record_speed("Read covertype_2v4 as LIBSVM", ours, "scikit-learn", peer)


def _payments(n_rows, seed):
    rng = np.random.default_rng(seed)
    frame = pl.DataFrame({f"v{i}": rng.normal(size=n_rows).round(4) for i in range(6)})
    return frame.with_columns(
        id=np.arange(n_rows) + seed * n_rows,
        city=pl.Series(["北京", "上海", "Oslo"]).gather(rng.integers(0, 3, n_rows)),
        label=pl.when(pl.col("v0") + pl.col("v1") > 3)
        .then(pl.lit("fraud"))
        .otherwise(pl.lit("ok")),
    )


def streaming():
    folder = SCRATCH / "streaming"
    folder.mkdir(parents=True, exist_ok=True)
    training = _payments(5000, 0)
    model = ForestClassifier(20, random_state=0).fit(training.drop("label"), training["label"])
    model.save(folder / "model")
    with (
        (folder / "in.csv").open("wb") as plain,
        gzip.open(folder / "in.csv.gz", "wb", compresslevel=1) as packed,
    ):
        part = _payments(PART_ROWS, 1)
        for number in range(STREAMED_ROWS // PART_ROWS):
            text = part.write_csv(include_header=not number)
            plain.write(text.encode())
            packed.write(text.encode("gb18030"))
    pl.scan_csv(folder / "in.csv").sink_parquet(folder / "in.parquet")
    for source, output, *options in [
        ("in.csv", "out.csv"),
        ("in.csv.gz", "out.csv.zst", "--encoding", "gb18030"),
        ("in.parquet", "out.parquet"),
    ]:
        command = ["predict", folder / "model", folder / source, "-o", folder / output, *options]
        taken, megabytes = whole_process([sys.executable, "-m", "steelyard", *command, "--quiet"])
        work = f"Predict {STREAMED_ROWS:,} rows, {' '.join([source, *options[1:]])} to {output}"
        record(work, f"{taken:.0f} s, {megabytes:.0f} MB")
        (folder / output).unlink()
    shutil.rmtree(folder)


PARTS = {"tables": tables, "corpus": corpus, "libsvm": libsvm, "streaming": streaming}

if __name__ == "__main__":
    run(PARTS)
