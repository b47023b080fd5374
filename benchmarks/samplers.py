"""The samplers' speed beside imbalanced-learn's."""

from functools import partial

import numpy as np
import polars as pl
from imblearn import combine, over_sampling, under_sampling
from sklearn.preprocessing import StandardScaler

import steelyard
from benchmarks.harness import at_its_best, race, run
from benchmarks.workloads import as_matrix, made_up, made_up_table, table, tfidf

OTHERS = [
    "RandomOverSampler",
    "BorderlineSMOTE",
    "ADASYN",
    "SVMSMOTE",
    "KMeansSMOTE",
    "RandomUnderSampler",
    "NearMiss",
    "ClusterCentroids",
    "EditedNearestNeighbours",
    "RepeatedEditedNearestNeighbours",
    "AllKNN",
    "CondensedNearestNeighbour",
    "OneSidedSelection",
    "NeighbourhoodCleaningRule",
    "InstanceHardnessThreshold",
    "SMOTEENN",
    "SMOTETomek",
]
# imbalanced-learn takes minutes over 60,000 rows with these.
FEWER_ROWS = {
    "CondensedNearestNeighbour": 1_500,
    "InstanceHardnessThreshold": 10_000,
    **dict.fromkeys(
        ["RepeatedEditedNearestNeighbours", "AllKNN", "SMOTEENN", "SMOTETomek"], 20_000
    ),
}
# imbalanced-learn finds no cluster to fill under its default, and raises.
SETTINGS = {"KMeansSMOTE": {"cluster_balance_threshold": 0.0}}


def peer_of(name):
    module = next(m for m in (over_sampling, under_sampling, combine) if hasattr(m, name))
    return getattr(module, name)(**SETTINGS.get(name, {}))


def resample(work, ours, peer, X, y, patience=20.0):
    calls = [partial(sampler.fit_resample, X, y) for sampler in (ours, *at_its_best(peer))]
    name = "imbalanced-learn" + f" {type(peer).__name__}" * (type(peer).__name__ not in work)
    race(work, calls[0], name, *calls[1:], patience=patience)


def numbers(name, most_rows=None):
    """A table as a matrix with integer labels. A cut one is standardised, for one distance."""
    frame, labels = table(name)
    X, y = as_matrix(frame), np.unique(labels, return_inverse=True)[1]
    if most_rows is None:
        return X, y
    rows = np.random.default_rng(0).permutation(len(y))[:most_rows]
    return StandardScaler().fit_transform(X[rows]), y[rows]


def smote():
    sets = {
        "creditcard_fraud": numbers("creditcard_fraud"),
        "SogouC 50:1": tfidf("sogouc 50:1")[:2],
    }
    for name, (X, y) in sets.items():
        for ours in (steelyard.ARSABM(), steelyard.SMOTE()):
            resample(f"{type(ours).__name__}, {name}", ours, peer_of("SMOTE"), X, y)


def mixed():
    frame, y = table("adult")
    named = [name for name, dtype in frame.schema.items() if not dtype.is_numeric()]
    X = frame.with_columns(pl.col(named).cast(pl.String).fill_null("?")).to_pandas()
    resample("SMOTE, adult", steelyard.SMOTE(), over_sampling.SMOTENC(named), X, y, 5)


def tomek():
    X, y = numbers("creditcard_fraud", 60_000)
    work = "TomekLinks, 60,000 rows of creditcard_fraud"
    resample(work, steelyard.TomekLinks(), peer_of("TomekLinks"), X, y, 5)


def others(source, make, n_rows):
    for sampler in OTHERS:
        X, y = make(min(n_rows, FEWER_ROWS.get(sampler, n_rows)))
        ours = getattr(steelyard, sampler)(**SETTINGS.get(sampler, {}))
        resample(f"{sampler}, {len(y):,} {source}", ours, peer_of(sampler), X, y, patience=0.5)


def frames():
    """pandas frames of numbers, of mixed columns, and of categories alone."""
    for n_rows in (1000, 30_000):
        frame, y = made_up_table(n_rows, 3)
        frame, size = frame.to_pandas(), f"a frame of {n_rows:,} rows"
        named = list(frame.select_dtypes(exclude="number"))
        for ours, peer, X in [
            (steelyard.ARSABM(), peer_of("SMOTE"), frame.drop(columns=named)),
            (steelyard.SMOTE(), peer_of("SMOTE"), frame.drop(columns=named)),
            (steelyard.SMOTENC(named), over_sampling.SMOTENC(named), frame),
            (steelyard.SMOTEN(), peer_of("SMOTEN"), frame[named]),
            (steelyard.RandomOverSampler(), peer_of("RandomOverSampler"), frame),
            (steelyard.RandomUnderSampler(), peer_of("RandomUnderSampler"), frame),
        ]:
            resample(f"{type(ours).__name__}, {size}", ours, peer, X, y, patience=0.5)


PARTS = {
    "smote": smote,
    "mixed": mixed,
    "tomek": tomek,
    "others": partial(
        others, "rows of creditcard_fraud", partial(numbers, "creditcard_fraud"), 60_000
    ),
    "small": partial(others, "made-up rows", partial(made_up, n_classes=3), 1000),
    "large": partial(others, "made-up rows", made_up, 40_000),
    "frames": frames,
}

if __name__ == "__main__":
    run(PARTS)
