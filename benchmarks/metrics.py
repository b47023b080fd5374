"""ROC AUC and the count metrics on ten million rows, and the memory of streaming."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import rapidstats
from scipy.special import expit, softmax
from sklearn import metrics as sk

from benchmarks.harness import in_turn, record, record_speed, run, whole_process
from steelyard import ForestClassifier, TunedClassifier, evaluate

N_ROWS = 10_000_000
NAMES = np.array(["ok", "fraud", "refund", "dispute", "unknown"])


def answers(n_rows, n_classes):
    rng = np.random.default_rng(0)
    shares = 0.2 ** np.arange(n_classes)
    truth, guesses = rng.choice(n_classes, (2, n_rows), p=shares / shares.sum())
    return truth, np.where(rng.random(n_rows) < 0.8, truth, guesses)


def our_auc(truth, scores):
    return evaluate(truth, scores=scores).roc_auc


def our_counts(truth, predicted):
    return evaluate(truth, predicted).to_dict()


def auc():
    rng = np.random.default_rng(0)
    for share in (0.02, 0.5):
        truth = (rng.random(N_ROWS) < share).astype(np.int64)
        scores = expit(rng.normal(size=N_ROWS) + 1.5 * truth + np.log(share))
        ours = partial(our_auc, truth, scores)
        peer = partial(rapidstats.metrics.roc_auc, truth, scores)
        times = in_turn(ours, peer)
        work = f"ROC AUC, 10 million rows, {share:.0%} positive"
        record_speed(work, times[0], "rapidstats", times[1])


def _time_counts(work, truth, predicted):
    peer = partial(sk.classification_report, truth, predicted)
    times = in_turn(partial(our_counts, truth, predicted), peer, patience=3)
    record_speed(work, times[0], "classification_report", times[1])


def counts():
    for n_classes in (2, 5):
        work = f"All count metrics, 10 million rows, {n_classes} classes"
        _time_counts(work, *answers(N_ROWS, n_classes))


def strings():
    """A million rows, since the peer takes minutes over ten."""
    columns = [NAMES[codes] for codes in answers(N_ROWS // 10, len(NAMES))]
    holders = {"NumPy strings": np.asarray, "pandas": pd.Series, "Polars": pl.Series}
    for name, holder in holders.items():
        _time_counts(f"All count metrics, a million labels in {name}", *map(holder, columns))


def small():
    truth, predicted = answers(1000, len(NAMES))
    rng = np.random.default_rng(1)
    scores = softmax(rng.normal(size=(1000, 3)), axis=1)
    three = np.minimum(truth, 2)
    for work, ours, peer in (
        (
            "Macro-F1",
            lambda: evaluate(truth, predicted).macro_f1,
            partial(sk.f1_score, truth, predicted, average="macro"),
        ),
        (
            "ROC AUC of three classes",
            partial(our_auc, three, scores),
            partial(sk.roc_auc_score, three, scores, multi_class="ovr"),
        ),
    ):
        times = in_turn(ours, peer, repeats=51)
        record_speed(f"{work}, 1,000 rows", times[0], "scikit-learn", times[1])


def streaming():
    rng = np.random.default_rng(0)
    fraud = rng.random(2 * N_ROWS) < 0.02
    numbers = {f"x{n}": rng.standard_normal(len(fraud), np.float32) + fraud for n in range(3)}
    frame = pl.DataFrame(numbers).with_columns(y=pl.Series(NAMES).gather(fraud.view(np.uint8)))
    with tempfile.TemporaryDirectory() as folder:
        rows, model, report = (Path(folder, name) for name in ("rows", "model", "report.html"))
        frame.write_parquet(rows, compression="lz4")
        sample = frame.head(20_000)
        forest = ForestClassifier(20, max_depth=8, random_state=0)
        TunedClassifier(forest, random_state=0).fit(sample.drop("y"), sample["y"]).save(model)
        command = [sys.executable, "-m", "steelyard", "evaluate", rows, "--label", "y", "-q"]
        for flag, value in (("--model", model), ("--score", "x0")):
            time, megabytes = whole_process([*command, flag, value, "--report", report])
            work, size = f"`evaluate {flag}`, 20 million rows", report.stat().st_size // 1000
            ours = f"{time:.3g} s, a report of {size} kB"
            record(work, f"{ours}, {megabytes:.0f} MB")


PARTS = {"auc": auc, "counts": counts, "strings": strings, "small": small, "streaming": streaming}

if __name__ == "__main__":
    run(PARTS)
