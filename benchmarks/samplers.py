"""The samplers' speed beside imbalanced-learn's: S6, S7 and S8."""

from functools import partial

import numpy as np
import polars as pl
from imblearn import combine, over_sampling, under_sampling
from sklearn.preprocessing import StandardScaler

import steelyard
from benchmarks.harness import in_turn, record_speed, run
from benchmarks.workloads import as_matrix, table, tfidf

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


def race(work, ours, peer, X, y, target, patience=20.0):
    for sampler in (ours, peer):
        wanted = {"random_state": 0, "n_jobs": -1}
        sampler.set_params(**{k: v for k, v in wanted.items() if k in sampler.get_params()})
    calls = (partial(sampler.fit_resample, X, y) for sampler in (ours, peer))
    our_time, peer_time = in_turn(*calls, repeats=5, patience=patience)
    record_speed(work, our_time, f"imbalanced-learn {type(peer).__name__}", peer_time, target)


def numbers(name, most_rows=None):
    """A table as a matrix with integer labels. A cut one is standardised, for one distance."""
    frame, labels = table(name)
    X, y = as_matrix(frame), np.unique(labels, return_inverse=True)[1]
    if most_rows is None:
        return X, y
    rows = np.random.default_rng(0).permutation(len(y))[:most_rows]
    return StandardScaler().fit_transform(X[rows]), y[rows]


def s6():
    sets = {
        "creditcard_fraud": numbers("creditcard_fraud"),
        "SogouC 50:1": tfidf("sogouc 50:1")[:2],
    }
    for name, (X, y) in sets.items():
        for ours in (steelyard.ARSABM(), steelyard.SMOTE()):
            race(f"S6 {type(ours).__name__}, {name}", ours, peer_of("SMOTE"), X, y, 3)


def s7():
    frame, y = table("adult")
    named = [name for name, dtype in frame.schema.items() if not dtype.is_numeric()]
    X = frame.with_columns(pl.col(named).cast(pl.String).fill_null("?")).to_pandas()
    race("S7 SMOTE, adult", steelyard.SMOTE(), over_sampling.SMOTENC(named), X, y, 15, 5)


def s8():
    X, y = numbers("creditcard_fraud", 60_000)
    work = "S8 TomekLinks, 60,000 rows of creditcard_fraud"
    race(work, steelyard.TomekLinks(), peer_of("TomekLinks"), X, y, 10, 5)


def others(name, samplers=OTHERS):
    for sampler in samplers:
        X, y = numbers(name, FEWER_ROWS.get(sampler, 60_000))
        ours = getattr(steelyard, sampler)(**SETTINGS.get(sampler, {}))
        race(f"S8 {sampler}, {len(y):,} rows of {name}", ours, peer_of(sampler), X, y, 2, 0.5)


PARTS = {
    "s6": s6,
    "s7": s7,
    "s8": s8,
    "others": partial(others, "creditcard_fraud"),
    "others-narrow": partial(others, "mammography"),
}

if __name__ == "__main__":
    run(PARTS)
