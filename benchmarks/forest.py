"""The forest's speed beside other forests, on the public data sets."""

import pickle
import statistics
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from benchmarks import workloads
from benchmarks.harness import in_turn, macro_f1, record, record_quality, record_speed, run
from steelyard import ForestClassifier
from steelyard.runtime.threads import worker_count


def split_table(name):
    frame, labels = workloads.table(name)
    X, y = workloads.as_matrix(frame), np.unique(labels, return_inverse=True)[1]
    train, test = workloads.seven_three(y)
    return X[train], y[train], X[test], y[test]


def fit_times(models, X, y, **patience):
    return in_turn(*(partial(model.fit, X, y) for model in models), **patience)


def predict_times(models, X, repeats=5):
    return in_turn(*(partial(model.predict, X) for model in models), repeats=repeats)


def record_one_row(work, ours, theirs, X):
    # Threads only slow scikit-learn down on one row.
    models, rows = [ours, theirs.set_params(n_jobs=1)], [X[row : row + 1] for row in range(50)]
    runs = (partial(lambda model: list(map(model.predict, rows)), model) for model in models)
    mine, peer = np.divide(in_turn(*runs), len(rows))
    record_speed(f"One row, {work}", mine, "scikit-learn", peer)


def sparse(depth):
    X, y, X_test, y_test = workloads.tfidf("sogouc")
    work = f"SogouC, depth {depth or 'full'}"
    models = ours, theirs = [
        kind(250, max_depth=depth, n_jobs=-1, random_state=0)
        for kind in (ForestClassifier, RandomForestClassifier)
    ]
    mine, peer = fit_times(models, X, y)
    record_speed(f"Fit, {work}", mine, "scikit-learn", peer)
    mine, peer = (macro_f1(y_test, model.predict(X_test)) for model in models)
    record_quality(f"Macro-F1, {work}", mine, "scikit-learn", peer)
    mine, peer = predict_times(models, X_test)
    record_speed(f"Predict, {work}", mine, "scikit-learn", peer)
    record_one_row(work, ours, theirs, X_test)
    if depth is None:
        with tempfile.TemporaryDirectory() as folder:
            ours.save(path := Path(folder) / "model")
            mine, peer = path.stat().st_size / 1e6, len(pickle.dumps(theirs)) / 1e6
        sizes = f"{mine:.1f} MB", "pickled scikit-learn", f"{peer:.0f} MB"
        record(f"Model file, {work}", *sizes, f"{peer / mine:.1f}x")


def dense():
    from sklearnex.ensemble import RandomForestClassifier as OneDAL

    ratios = []
    for name in workloads.FIVE_TABLES:
        X, y, X_test, _ = split_table(name)
        models = [kind(100, n_jobs=-1, random_state=0) for kind in (ForestClassifier, OneDAL)]
        mine, peer = fit_times(models, X, y, repeats=9, patience=5)
        assert hasattr(models[1], "_onedal_estimator"), "oneDAL fell back to scikit-learn"
        record_speed(f"Fit, {name}", mine, "oneDAL", peer)
        ratios.append(peer / mine)
        mine, peer = predict_times(models, X_test, repeats=9)
        record_speed(f"Predict, {name}", mine, "oneDAL", peer)
    mean = statistics.geometric_mean(ratios)
    record("Fit, geometric mean", "", "oneDAL", "", f"{mean:.1f}x")


def one_row():
    X, y, X_test, _ = split_table("satimage")
    ours, theirs = (kind(100).fit(X, y) for kind in (ForestClassifier, RandomForestClassifier))
    record_one_row("satimage", ours, theirs, X_test)


class Yggdrasil:
    """YDF's forest, set to grow the same full trees as the others, on binned columns."""

    def fit(self, X, y):
        import ydf

        learner = ydf.RandomForestLearner(
            label="y",
            num_trees=100,
            max_depth=-1,
            min_examples=1,
            compute_oob_performances=False,
            discretize_numerical_columns=True,
            num_threads=worker_count(-1),
        )
        self.model = learner.train(self._columns(X) | {"y": y}, verbose=0)
        return self

    def predict(self, X):
        return self.model.predict_class(self._columns(X)).astype(int)

    def _columns(self, X):
        return {f"x{place}": np.ascontiguousarray(column) for place, column in enumerate(X.T)}


def rivals():
    from fastforest import FastForestClassifier

    for name in workloads.FIVE_TABLES:
        X, y, X_test, y_test = split_table(name)
        models = {
            "ours": ForestClassifier(100, random_state=0),
            "YDF": Yggdrasil(),
            "fastforest": FastForestClassifier(
                n_trees=100, max_features="sqrt", min_node_size=2, seed=0
            ),
        }
        times = fit_times(models.values(), X, y, patience=2)
        scores = [macro_f1(y_test, model.predict(X_test)) for model in models.values()]
        for peer, time, score in list(zip(models, times, scores, strict=True))[1:]:
            mine, theirs = f"{times[0]:.3g} s, F1 {scores[0]:.3f}", f"{time:.3g} s, F1 {score:.3f}"
            record(f"Fit, {name}", mine, peer, theirs, f"{time / times[0]:.1f}x")


PARTS = {
    "shallow": partial(sparse, 10),
    "deep": partial(sparse, None),
    "dense": dense,
    "one-row": one_row,
    "rivals": rivals,
}

if __name__ == "__main__":
    run(PARTS)
