"""AutoClassifier: quality and time on tables. text_model.py has the texts."""

from functools import partial

import numpy as np
from imblearn.ensemble import BalancedRandomForestClassifier
from imblearn.over_sampling import SMOTE
from lightgbm import LGBMClassifier
from scipy.stats import gmean
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import StratifiedKFold

import steelyard
from benchmarks import strong_peers, workloads
from benchmarks.harness import in_turn, macro_f1, record, record_quality, record_speed, run

FOREST = {"n_estimators": 250, "n_jobs": -1, "random_state": 0}
TABLE_PEERS = {
    "balanced forest": RandomForestClassifier(class_weight="balanced", **FOREST),
    "forest balanced per tree": RandomForestClassifier(class_weight="balanced_subsample", **FOREST),
    "undersampling forest": BalancedRandomForestClassifier(**FOREST),
    "SMOTE + forest": None,
    "balanced LightGBM": LGBMClassifier(class_weight="balanced", verbose=-1, random_state=0),
}
TIMED_TABLES = [
    "glass",
    "yeast",
    "german_credit",
    "sick",
    "page_blocks",
    "satimage",
    "hiva",
    "adult",
]


def smote_forest(matrix, labels):
    smallest = np.unique(labels, return_counts=True)[1].min()
    smote = SMOTE(k_neighbors=min(5, smallest - 1), random_state=0)
    return RandomForestClassifier(**FOREST).fit(*smote.fit_resample(matrix, labels))


def auto(X, labels):
    return steelyard.AutoClassifier(random_state=0).fit(X, labels)


def cross_validated(fit, X, labels, folds):
    return np.mean(
        [
            macro_f1(labels[test], fit(X[train], labels[train]).predict(X[test]))
            for train, test in folds
        ]
    )


@workloads.remembered
def peer_on_table(peer, name):
    frame, labels = workloads.small_table(name)
    fit = smote_forest if TABLE_PEERS[peer] is None else TABLE_PEERS[peer].fit
    matrix = workloads.as_matrix(frame, one_hot=True)
    # scikit-learn's class weights fail on labels that are digits in strings.
    codes = np.unique(labels, return_inverse=True)[1]
    return cross_validated(fit, matrix, codes, workloads.three_folds(labels))


def tables():
    ours, peers = [], []
    for name in workloads.all_tables():
        frame, labels = workloads.small_table(name)
        ours.append(cross_validated(auto, frame, labels, workloads.three_folds(labels)))
        peers.append([peer_on_table(peer, name) for peer in TABLE_PEERS])
        scores = ", ".join(f"{score:.3f}" for score in peers[-1])
        record(
            name,
            f"{ours[-1]:.3f}",
            "five peers",
            scores,
            f"{ours[-1] - max(peers[-1]):+.3f} on the best",
        )
    means = dict(zip(TABLE_PEERS, np.mean(peers, axis=0), strict=True))
    for peer, mean in means.items():
        record_quality("AutoClassifier, all tables", np.mean(ours), peer, mean)


def speed():
    ratios, peer_name = [], "5-fold SMOTE + forest"
    for name in TIMED_TABLES:
        frame, labels = workloads.small_table(name)
        matrix = workloads.as_matrix(frame, one_hot=True)
        folds = list(StratifiedKFold(5, shuffle=True, random_state=0).split(matrix, labels))
        ours, peer = in_turn(
            lambda: auto(frame, labels),  # noqa: B023
            lambda: cross_validated(smote_forest, matrix, labels, folds),  # noqa: B023
            patience=2.0,
        )
        ratios.append(peer / ours)
        record_speed(f"AutoClassifier.fit, {name}", ours, peer_name, peer)
    record("AutoClassifier.fit, geometric mean", "", peer_name, "", f"{gmean(ratios):.1f}x")


PARTS = {
    "tables": tables,
    "speed": speed,
    "levels": strong_peers.on_many_levels,
    "catboost": partial(strong_peers.on_tables, "CatBoost"),
    "autogluon": partial(strong_peers.on_tables, "AutoGluon", step=3),
}

if __name__ == "__main__":
    run(PARTS)
