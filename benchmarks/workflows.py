"""The public functions that are neither samplers nor classifiers, each beside its nearest peer."""

import tempfile
import warnings
from functools import partial
from pathlib import Path
from zipfile import ZIP_DEFLATED

import imblearn.datasets
import imblearn.ensemble
import imblearn.over_sampling
import imblearn.pipeline
import numpy as np
import skl2onnx
import skops.io
from sklearn import metrics, model_selection
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.preprocessing import OrdinalEncoder

import steelyard
from benchmarks import workloads
from benchmarks.harness import race, run

TREES = 30


def forests(**settings):
    kinds = steelyard.ForestClassifier, RandomForestClassifier
    return [kind(TREES, n_jobs=-1, **settings) for kind in kinds]


def validation(X, y, size):
    ours, peer = forests()
    race(
        f"`cross_validate`, {size}",
        lambda: steelyard.cross_validate(ours, X, y).evaluation.macro_f1,
        "scikit-learn",
        partial(model_selection.cross_validate, peer, X, y, scoring="f1_macro"),
    )
    shares = [0.25, 0.5, 1.0]
    race(
        f"`learning_curve`, {size}",
        partial(steelyard.learning_curve, ours, X, y, shares=shares),
        "scikit-learn",
        partial(model_selection.learning_curve, peer, X, y, train_sizes=shares, cv=3),
    )
    mine = {"plain": ours, "SMOTE": forests()[0].set_params(sampler=steelyard.SMOTE())}
    theirs = [peer, imblearn.pipeline.make_pipeline(imblearn.over_sampling.SMOTE(), peer)]
    race(
        f"`compare`, two methods, {size}",
        partial(steelyard.compare, X, y, mine, validation=steelyard.Validation("kfold", folds=3)),
        "imbalanced-learn",
        lambda: [model_selection.cross_val_score(model, X, y, cv=3) for model in theirs],
    )


def files(X, y, size):
    ours, peer = (model.fit(X, y) for model in forests())
    with tempfile.TemporaryDirectory() as folder:
        mine, theirs = Path(folder, "ours"), Path(folder, "theirs")
        saving = partial(skops.io.dump, peer, theirs, compression=ZIP_DEFLATED, compresslevel=1)
        race(f"`save`, {size}", partial(ours.save, mine), "skops", saving)
        trusted = skops.io.get_untrusted_types(file=theirs)
        loading = partial(skops.io.load, theirs, trusted)
        race(f"`load`, {size}", partial(steelyard.load, mine), "skops", loading)
        race(
            f"`export_onnx`, {size}",
            partial(steelyard.export_onnx, ours, mine),
            "skl2onnx",
            lambda: theirs.write_bytes(skl2onnx.to_onnx(peer, X[:1]).SerializeToString()),
        )


def figures(X, y, size):
    ours, peer = (model.fit(X[:1000], y[:1000]) for model in forests())
    race(
        f"`scorer`, {size}",
        partial(steelyard.scorer("macro_f1"), peer, X, y),
        "scikit-learn",
        partial(metrics.get_scorer("f1_macro"), peer, X, y),
    )
    guesses = ours.predict(X)

    def in_batches():
        evaluator = steelyard.Evaluator()
        for rows in np.array_split(np.arange(len(y)), 10):
            evaluator.add(y[rows], guesses[rows])
        return evaluator.result().per_class

    report = partial(metrics.classification_report, y, guesses)
    race(f"`Evaluator`, ten batches, {size}", in_batches, "classification_report", report)
    matrix = metrics.confusion_matrix(y, guesses)
    cells = np.indices(matrix.shape).reshape(2, -1)
    race(
        f"`evaluate_confusion`, {size}",
        lambda: steelyard.evaluate_confusion(matrix).per_class,
        "classification_report",
        partial(metrics.classification_report, *cells, sample_weight=matrix.ravel()),
    )


def preparation(X, y, size):
    frame, labels = workloads.made_up_table(len(y), y.max() + 1)
    frame = frame.to_pandas()
    encoder = make_column_transformer(
        (OrdinalEncoder(), make_column_selector(dtype_exclude="number")), remainder="passthrough"
    )
    race(
        f"`parse`, {size}",
        partial(steelyard.parse, frame),
        "OrdinalEncoder",
        partial(encoder.fit_transform, frame),
    )
    count = partial(np.unique, labels, return_counts=True)
    for function in (steelyard.balance_degree, steelyard.balance_gain):
        race(f"`{function.__name__}`, {size}", partial(function, labels), "np.unique", count)
    cut = {"sampling_strategy": {0: len(y) // 10}}
    race(
        f"`make_imbalance`, {size}",
        partial(steelyard.make_imbalance, X, y, **cut),
        "imbalanced-learn",
        partial(imblearn.datasets.make_imbalance, X, y, **cut),
    )


def every_function(n_rows, n_classes):
    warnings.simplefilter("ignore")
    X, y = workloads.made_up(n_rows, n_classes)
    for group in (validation, files, figures, preparation):
        group(X, y, f"{n_rows:,} rows")


PARTS = {"small": partial(every_function, 1000, 3), "large": partial(every_function, 40_000, 2)}

if __name__ == "__main__":
    run(PARTS)
