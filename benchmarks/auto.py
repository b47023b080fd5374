"""AutoClassifier: quality on texts and on tables, and its time."""

from functools import partial

import numpy as np
from imblearn.ensemble import BalancedRandomForestClassifier
from imblearn.over_sampling import SMOTE
from lightgbm import LGBMClassifier
from scipy.stats import gmean
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import LinearSVC

import steelyard
from benchmarks import strong_peers, workloads
from benchmarks.harness import in_turn, macro_f1, record, record_quality, run

FOREST = {"n_estimators": 250, "n_jobs": -1, "random_state": 0}
TABLE_PEERS = {
    "balanced forest": RandomForestClassifier(class_weight="balanced", **FOREST),
    "forest balanced per tree": RandomForestClassifier(class_weight="balanced_subsample", **FOREST),
    "undersampling forest": BalancedRandomForestClassifier(**FOREST),
    "SMOTE + forest": None,
    "balanced LightGBM": LGBMClassifier(class_weight="balanced", verbose=-1, random_state=0),
}
SVM_COSTS = [0.01, 0.03, 0.1, 0.3, 1, 3]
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
        record(name, f"{ours[-1]:.3f}", scores, f"{ours[-1] - max(peers[-1]):+.3f} on the best")
    means = dict(zip(TABLE_PEERS, np.mean(peers, axis=0), strict=True))
    for peer, mean in means.items():
        record(f"Mean of {peer}", "", f"{mean:.4f}", "")
    best = max(means, key=means.get)
    record_quality("AutoClassifier, all tables", np.mean(ours), best, means[best], 0.015)


def text_split(corpus, seed):
    return workloads.r52_split() if corpus == "R52" else workloads.sogouc_split(seed, True)


@workloads.remembered
def svm_on_texts(corpus, seed, damp_rare):
    """Macro-F1 at each cost, on our default TF-IDF or on the textbook's."""
    train, train_labels, test, test_labels = text_split(corpus, seed)
    vectorizer = steelyard.TextVectorizer(damp_rare=damp_rare)
    train, test = vectorizer.fit_transform(train), vectorizer.transform(test)
    used = np.unique(train.indices)
    svms = (LinearSVC(C=cost, class_weight="balanced", random_state=0) for cost in SVM_COSTS)
    fitted = (svm.fit(train[:, used], train_labels) for svm in svms)
    return [macro_f1(test_labels, svm.predict(test[:, used])) for svm in fitted]


def texts():
    for corpus, seeds, target in [("SogouC 50:1", [0, 1, 2], 0.05), ("R52", [0], 0.04)]:
        splits = [text_split(corpus, seed) for seed in seeds]
        ours = np.mean([macro_f1(truth, auto(X, y).predict(new)) for X, y, new, truth in splits])
        for damp_rare, weights in [(False, "textbook TF-IDF"), (True, "our TF-IDF")]:
            peers = np.mean([svm_on_texts(corpus, seed, damp_rare) for seed in seeds], axis=0)
            peer = f"balanced linear SVM on {weights}, C={SVM_COSTS[peers.argmax()]}"
            record_quality(f"AutoClassifier, {corpus}", ours, peer, peers.max(), target)


def speed():
    ratios = []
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
        record(
            f"AutoClassifier.fit, {name}", f"{ours:.3g} s", f"{peer:.3g} s", f"{ratios[-1]:.1f}x"
        )
    mean = gmean(ratios)
    peer = "5-fold SMOTE + forest"
    record("AutoClassifier.fit, geometric mean", "", peer, f"{mean:.1f}x", "1x", mean >= 1)


PARTS = {
    "tables": tables,
    "texts": texts,
    "speed": speed,
    "levels": strong_peers.on_many_levels,
    "catboost": partial(strong_peers.on_tables, "CatBoost"),
    "autogluon": partial(strong_peers.on_tables, "AutoGluon"),
}

if __name__ == "__main__":
    run(PARTS)
