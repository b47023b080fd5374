"""AutoClassifier against CatBoost and AutoGluon: macro-F1, average precision and CPU time.

The peers pin other versions of our libraries, so they have an environment of their own:

    python -m venv peers && peers/bin/pip install pyarrow \\
        'autogluon.tabular[catboost,fastai,lightgbm,xgboost]'
    STEELYARD_PEER_PYTHON=peers/bin/python python -m benchmarks.auto catboost

Tables are cut to about 6,000 rows; amazon_access is whole. The peers' results are cached.
STEELYARD_FOLDS=1 runs only the first of the three folds. AutoGluon takes up to minutes on a fold,
so it runs on every third table by name.
"""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score

import steelyard
from benchmarks import workloads
from benchmarks.harness import macro_f1, record, record_quality, record_speed

MANY_LEVELS = "amazon_access"
# Left out for the peers' time: many classes or columns. CatBoost takes minutes on a fold of fars.
TOO_SLOW = ("abalone_rings", "arrhythmia", "fars", "hiva")


def split(name, fold):
    """Training rows and their codes, then test rows and theirs."""
    if name == MANY_LEVELS:
        frame = pl.read_parquet(workloads.data_folder() / "categories" / f"{name}.parquet")
        frame, labels = frame.drop("label"), frame["label"].to_numpy()
    else:
        frame, labels = workloads.small_table(name)
    codes = np.unique(labels, return_inverse=True)[1]
    train, test = workloads.three_folds(labels)[fold]
    return frame[train], codes[train], frame[test], codes[test]


def figures(truth, answers, probabilities):
    """Macro-F1, and average precision: of the rare class of two, or else the classes' mean."""
    sizes = np.bincount(truth)
    judged = [sizes.argmin()] if len(sizes) == 2 else np.flatnonzero(sizes)
    precisions = [average_precision_score(truth == code, probabilities[:, code]) for code in judged]
    return macro_f1(truth, answers), np.mean(precisions)


def ours(name, fold):
    X, y, new, truth = split(name, fold)
    start = time.process_time()
    model = steelyard.AutoClassifier(n_jobs=1).fit(X, y)
    seconds = time.process_time() - start
    return *figures(truth, model.predict(new), model.predict_proba(new)), seconds


@workloads.remembered
def theirs(peer, name, fold):
    X, y, new, truth = split(name, fold)
    with tempfile.TemporaryDirectory() as folder:
        train, test, out = (Path(folder, file) for file in ("train", "test", "out.npz"))
        X.with_columns(label=y).write_parquet(train)
        new.write_parquet(test)
        script = Path(__file__).with_name("peer_tables.py")
        python = os.environ["STEELYARD_PEER_PYTHON"]
        subprocess.run([python, "-P", script, peer, train, test, out], check=True)
        with np.load(out) as said:
            return *figures(truth, said["answers"], said["probabilities"]), float(said["seconds"])


def against(peer, names, title):
    if "STEELYARD_PEER_PYTHON" not in os.environ:
        record(f"AutoClassifier, {title}", "", peer, "", "not run: set STEELYARD_PEER_PYTHON")
        return
    folds = range(int(os.environ.get("STEELYARD_FOLDS", "3")))
    ours("glass", 0)  # So that compiling is not timed.
    results = []
    for name in names:
        results.append(np.mean([(ours(name, n), theirs(peer, name, n)) for n in folds], axis=0))
        mine, its = ("{:.3f}, {:.3f}, {:.1f} s".format(*side) for side in results[-1])
        record(name, mine, peer, its)
    mine, its = np.mean(results, axis=0)
    record_quality(f"Macro-F1, {title}", mine[0], peer, its[0])
    record_quality(f"Average precision, {title}", mine[1], peer, its[1])
    record_speed(f"CPU time of a fit, {title}", mine[2], peer, its[2])


def on_tables(peer, step=1):
    names = [name for name in workloads.all_tables() if name not in TOO_SLOW][::step]
    against(peer, names, f"{len(names)} tables")


def on_many_levels():
    against("CatBoost", [MANY_LEVELS], MANY_LEVELS)
