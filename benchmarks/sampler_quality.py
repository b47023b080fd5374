"""The quality of ARSA-BM with the forest, and the bias of out-of-bag figures.

The peers' scores are remembered on disk, since their forests take most of the time.
"""

import warnings
from functools import cache, partial
from itertools import product

import numpy as np
from imblearn import over_sampling
from imblearn.ensemble import BalancedRandomForestClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

import steelyard
from benchmarks.harness import macro_f1, record, record_quality, run
from benchmarks.workloads import (
    all_tables,
    as_matrix,
    remembered,
    small_table,
    tfidf,
    three_folds,
)

N_TREES = 250
TEXT_PEERS = ["forest / priors", "class weights", "balanced forest", "SMOTE + forest of 30 trees"]


def arsa_forest(seed, sampler=None, **settings):
    sampler = sampler or steelyard.ARSABM()
    settings = {"n_estimators": N_TREES, "random_state": seed} | settings
    return steelyard.ForestClassifier(sampler=sampler, **settings)


def smote(X, y, seed, most_rows=None):
    """imbalanced-learn's SMOTE, with as many neighbours as the smallest class allows."""
    labels, counts = np.unique(y, return_counts=True)
    level = min(counts.max(), most_rows or counts.max())
    wanted = {label: level for label, n in zip(labels, counts, strict=True) if 1 < n < level}
    k = min(5, counts[counts > 1].min() - 1)
    sampler = over_sampling.SMOTE(sampling_strategy=wanted, k_neighbors=k, random_state=seed)
    return sampler.fit_resample(X, y)


@remembered
def text_peer(name, X, y, X_test, depth, seed):
    """A peer's predictions."""
    settings = {"max_depth": depth, "random_state": seed, "n_jobs": -1}
    forest = RandomForestClassifier(N_TREES, **settings)
    if name == "forest / priors":
        votes = forest.fit(X, y).predict_proba(X_test) / np.unique(y, return_counts=True)[1]
        return forest.classes_[votes.argmax(axis=1)]
    if name == "class weights":
        forest.set_params(class_weight="balanced")
    elif name == "balanced forest":
        forest = BalancedRandomForestClassifier(N_TREES, **settings)
    else:
        # By far the slowest peer on text, and no contender. Filled out, R52 has 148,000 rows.
        X, y = smote(X, y, seed, most_rows=1200 if len(y) < 5000 else 300)
        forest.set_params(n_estimators=30)
    return forest.fit(X, y).predict(X_test)


def text(corpus, seeds):
    ours, peers = [], {}
    for seed in seeds:
        X, y, X_test, y_test = tfidf(corpus, seed)
        ours.append(macro_f1(y_test, arsa_forest(seed).fit(X, y).predict(X_test)))
        for name, depth in product(TEXT_PEERS, (10, None)):
            score = macro_f1(y_test, text_peer(name, X, y, X_test, depth, seed))
            peers.setdefault(f"{name}, depth {depth or 'full'}", []).append(score)
    for name, scores in {"ours": ours, **peers}.items():
        print(f"{corpus}: {name}: {np.round(scores, 3)}")
    best = max(peers, key=lambda name: np.mean(peers[name]))
    record_quality(f"ARSA-BM and forest, {corpus}", np.mean(ours), best, np.mean(peers[best]))


def cross_validated(name, predict, seed=0):
    """Macro-F1 over three folds. `predict` takes a frame, its labels, and two sets of rows."""
    frame, y = small_table(name, seed=seed)
    folds = three_folds(y, seed)
    return np.mean([macro_f1(y[test], predict(frame, y, train, test)) for train, test in folds])


@cache
def ours_on_table(name):
    def predict(frame, y, train, test):
        return arsa_forest(0).fit(frame[train], y[train]).predict(frame[test])

    return cross_validated(name, predict)


@remembered
def smote_forest_on_table(name, seed=0):
    def predict(frame, y, train, test):
        X = as_matrix(frame, one_hot=True)
        forest = RandomForestClassifier(N_TREES, random_state=seed, n_jobs=-1)
        return forest.fit(*smote(X[train], y[train], seed)).predict(X[test])

    return cross_validated(name, predict, seed)


def tables():
    scores = []
    for name in all_tables():
        scores.append((ours_on_table(name), smote_forest_on_table(name)))
        print(f"{name}: ours {scores[-1][0]:.3f}, SMOTE + forest {scores[-1][1]:.3f}")
    ours, peer = np.mean(scores, axis=0)
    record_quality("ARSA-BM and forest, all tables", ours, "SMOTE + forest", peer)


def noise(seed, copies):
    X = np.random.default_rng(seed).normal(size=(300, 10))
    return X.repeat(copies, axis=0), np.repeat([0, 1], [285, 15]).repeat(copies)


@remembered
def peer_auc_on_noise(seed, copies):
    X, y = smote(*noise(seed, copies), seed)
    forest = RandomForestClassifier(60, oob_score=True, random_state=seed).fit(X, y)
    return roc_auc_score(y, forest.oob_decision_function_[:, 1])


def oob_noise():
    samplers = {
        "ARSABM": steelyard.ARSABM(),
        "ARSABM to the centre": steelyard.ARSABM(target="centre"),
        "SMOTE": steelyard.SMOTE(),
        "RandomOverSampler": steelyard.RandomOverSampler(),
        "RandomUnderSampler": steelyard.RandomUnderSampler(),
        "SMOTEENN": steelyard.SMOTEENN(),
        "imbalanced-learn's SMOTE": over_sampling.SMOTE(),
    }
    for copies, rows in ((1, "noise"), (2, "doubled noise")):
        peer = np.mean([peer_auc_on_noise(seed, copies) for seed in range(30)])
        for name, sampler in samplers.items():
            areas = []
            for seed in range(30):
                X, y = noise(seed, copies)
                forest = arsa_forest(seed, sampler, n_estimators=60, oob_score=True).fit(X, y)
                areas.append(roc_auc_score(y, forest.oob_decision_function_[:, 1]))
            mean, work = np.mean(areas), f"OOB AUC on {rows}, {name}"
            record(work, f"{mean:.3f}", "SMOTE + forest", f"{peer:.3f}")


def oob_tables():
    scores, voteless = [], 0
    for name in all_tables():
        frame, y = small_table(name)
        forest = arsa_forest(0, oob_score=True).fit(frame, y)
        votes = forest.oob_decision_function_
        voteless += int(np.isnan(votes).any(axis=1).sum())
        oob = macro_f1(y, forest.classes_[votes.argmax(axis=1)])
        scores.append((oob, ours_on_table(name)))
    oob, folds = np.mean(scores, axis=0)
    record_quality("OOB macro-F1, all tables", oob, "three folds", folds)
    record("Rows with no OOB vote, all tables", voteless)


PARTS = {
    "sogouc": partial(text, "sogouc 50:1", range(3)),
    "r52": partial(text, "r52", [0]),
    "tables": tables,
    "oob-noise": oob_noise,
    "oob-tables": oob_tables,
}

if __name__ == "__main__":
    # scikit-learn says this once for each tree of the balanced forest.
    warnings.filterwarnings("ignore", "The number of unique classes")
    run(PARTS)
