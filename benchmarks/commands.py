"""Each command as a whole process, beside a script that does its job with other libraries."""

import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from benchmarks import peer_commands
from benchmarks.harness import race, run
from benchmarks.peer_commands import TREES
from benchmarks.workloads import made_up_table

# By name: our arguments, the script's, and the file whose size is reported. Later ones use the
# files that earlier ones write.
JOBS = {
    "inspect": ("inspect new.csv --label label", "inspect new.csv", "new.csv"),
    "train": (
        f"train known.csv --label label --method smote-forest --trees {TREES} -o ours",
        "train known.csv theirs",
        "known.csv",
    ),
    "predict": ("predict ours new.csv -o scored.csv", "predict theirs new.csv out.csv", "new.csv"),
    "evaluate --model": ("evaluate new.csv --model ours", "evaluate theirs new.csv", "new.csv"),
    "evaluate --prediction": (
        "evaluate scored.csv --label label --prediction prediction",
        "evaluate_column scored.csv",
        "new.csv",
    ),
    "balance": (
        "balance known.csv --label label --method smote -o out.csv",
        "balance known.csv out.csv",
        "known.csv",
    ),
    "compare": (
        "compare known.csv --label label --method nothing,smote-forest --folds 2",
        "compare known.csv",
        "known.csv",
    ),
    "retune": (
        "retune ours --metric balanced_accuracy -o retuned",
        "retune theirs known.csv retuned",
        "known.csv",
    ),
    "export": ("export ours -o out.onnx", "export theirs out.onnx", "known.csv"),
}


def write_tables(folder, sizes):
    frame, labels = made_up_table(sum(sizes.values()))
    frame = frame.with_columns(label=pl.Series(labels.tolist()))
    frame.head(sizes["known.csv"]).write_csv(folder / "known.csv")
    frame.tail(sizes["new.csv"]).write_csv(folder / "new.csv")


def every_command(n_known, n_new):
    sizes = {"known.csv": n_known, "new.csv": n_new}
    with TemporaryDirectory() as folder:
        write_tables(Path(folder), sizes)
        start = partial(subprocess.run, cwd=folder, stdout=subprocess.DEVNULL, check=True)
        for name, (ours, theirs, file) in JOBS.items():
            race(
                f"`{name}`, {sizes[file]:,} rows",
                partial(start, [sys.executable, "-m", "steelyard", "--quiet", *ours.split()]),
                "script",
                partial(start, [sys.executable, peer_commands.__file__, *theirs.split()]),
                repeats=3,
                patience=4,
            )


PARTS = {
    "small": partial(every_command, 1000, 1000),
    "large": partial(every_command, 50_000, 1_000_000),
}

if __name__ == "__main__":
    run(PARTS)
