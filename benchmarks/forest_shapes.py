"""The forest on shapes that benchmarks forget, and how its cost grows with the rows."""

import sys
from functools import partial

import numpy as np
import polars as pl
from scipy import sparse as sp
from sklearn.ensemble import RandomForestClassifier

from benchmarks import workloads
from benchmarks.forest import fit_times, predict_times
from benchmarks.harness import in_turn, record, record_speed, run, whole_process
from steelyard import ARSABM, ForestClassifier


def numbers(n_rows, width=20, n_classes=2):
    """Classes of unequal sizes that overlap, so that trees grow with the rows."""
    rng = np.random.default_rng(0)
    y = np.minimum(rng.geometric(min(0.95, 3 / n_classes), n_rows) - 1, n_classes - 1)
    y[:n_classes] = np.arange(n_classes)
    X = rng.standard_normal((n_rows, width), np.float32)
    X[:, :8] += rng.standard_normal((n_classes, 8), np.float32)[y]
    return X, y


def categories():
    rng = np.random.default_rng(0)
    codes = rng.integers([3, 5, 8, 12, 20, 50, 100, 400], size=(50_000, 8))
    risk = rng.normal(size=(8, 400))[np.arange(8), codes].sum(axis=1)
    return pl.DataFrame(np.char.add("v", codes.astype(str))), risk > 3


def million_columns():
    rng = np.random.default_rng(0)
    y, rows = rng.integers(3, size=10_000), np.arange(10_000).repeat(50)
    columns = (1e6 ** rng.random(len(rows))).astype(np.int32) + y[rows] * (
        rng.random(len(rows)) < 0.5
    )
    return sp.csr_array(
        (rng.random(len(rows)), (rows.astype(np.int32), columns.astype(np.int32))),
        (10_000, 10**6 + 2),
    ), y


def in_form(form):
    X, y = numbers(50_000)
    return form(X), y


SHAPES = {
    "200 rows": (partial(numbers, 200), 100),
    "1,617 columns": (partial(workloads.table, "hiva"), 100),
    "500 classes": (partial(numbers, 20_000, 20, 500), 12),
    "all categories": (categories, 30),
    "a million sparse columns": (million_columns, 4),
    "C order, float32": (partial(in_form, np.asarray), 30),
    "Fortran order, float64": (partial(in_form, partial(np.asfortranarray, dtype=float)), 30),
    "Polars frame": (partial(in_form, pl.DataFrame), 30),
}


def shapes():
    from sklearnex.ensemble import RandomForestClassifier as OneDAL

    for name, (make, n_trees) in SHAPES.items():
        X, y = make()
        plain = workloads.as_matrix(X) if isinstance(X, pl.DataFrame) else X
        peer_name, kind = "oneDAL", OneDAL
        if sp.issparse(X):
            peer_name, kind = "scikit-learn", RandomForestClassifier
        ours, theirs = ForestClassifier(n_trees), kind(n_trees, n_jobs=-1)
        mine, peer = in_turn(partial(ours.fit, X, y), partial(theirs.fit, plain, y), patience=2)
        record_speed(f"Fit, {name}", mine, peer_name, peer)
        mine, peer = in_turn(partial(ours.predict, X), partial(theirs.predict, plain), patience=2)
        record_speed(f"Predict, {name}", mine, peer_name, peer)


def five_million_rows():
    from sklearnex.ensemble import RandomForestClassifier as OneDAL

    X, y = numbers(5_000_000)
    models = [kind(4, n_jobs=-1) for kind in (ForestClassifier, OneDAL)]
    mine, peer = fit_times(models, X, y, repeats=1)
    record_speed("Fit, 5 million rows", mine, "oneDAL", peer)
    mine, peer = predict_times(models, X, repeats=1)
    record_speed("Predict, 5 million rows", mine, "oneDAL", peer)


def fit_numbers(n_rows):
    ForestClassifier(12).fit(*numbers(n_rows))


def fit_kddcup():
    ForestClassifier(sampler=ARSABM(), oob_score=True).fit(
        *workloads.table("kddcup99_10pct", False)
    )


def alone(call):
    """The seconds and megabytes of a call to this module in a process of its own."""
    script = f"from benchmarks.forest_shapes import *; {call}"
    return whole_process([sys.executable, "-W", "ignore", "-c", script])


def growth():
    sizes = 20_000, 200_000, 2_000_000
    fits = [partial(ForestClassifier(12).fit, *numbers(size)) for size in sizes]
    times = in_turn(*fits, patience=5)
    idle, *memory = (alone(f"fit_numbers({size})")[1] for size in (200, *sizes[1:]))
    for size, few, many in zip(sizes, times, times[1:], strict=False):
        work, ratio = f"Time, from {size:,} rows to ten times as many", many / few
        record(work, f"{few:.3g} s to {many:.3g} s", "", "", f"{ratio:.1f}x")
    few, many = (peak - idle for peak in memory)
    work = f"Memory, from {sizes[1]:,} rows to ten times as many"
    record(work, f"{few:.0f} MB to {many:.0f} MB", "", "", f"{many / few:.1f}x")


def bounded():
    seconds, peak = alone("fit_kddcup()")
    work = "ARSA-BM and 250 trees, kddcup99_10pct"
    record(work, f"{peak:.0f} MB, {seconds:.1f} s")


PARTS = {"shapes": shapes, "millions": five_million_rows, "growth": growth, "bounded": bounded}

if __name__ == "__main__":
    run(PARTS)
