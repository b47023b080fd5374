"""The forest's accuracy on tables and texts, and whether its out-of-bag figures are true."""

import numpy as np
import polars as pl
from imblearn.ensemble import BalancedRandomForestClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

from benchmarks import workloads
from benchmarks.harness import macro_f1, record, record_quality, run
from steelyard import (
    ARSABM,
    SMOTE,
    ForestClassifier,
    RandomOverSampler,
    RandomUnderSampler,
    TextVectorizer,
)


def cross_validated(model, X, y):
    guesses = np.empty_like(y)
    for train, test in workloads.three_folds(y):
        guesses[test] = model.fit(X[train], y[train]).predict(X[test])
    return macro_f1(y, guesses)


@workloads.remembered
def exact_splits(name):
    frame, y = workloads.small_table(name)
    model = RandomForestClassifier(100, n_jobs=-1, random_state=0)
    return cross_validated(model, workloads.as_matrix(frame), y)


def tables():
    ours = ForestClassifier(100, random_state=0)
    scores = []
    for name in workloads.all_tables():
        frame, y = workloads.small_table(name)
        forms = workloads.as_matrix(frame), frame
        scores.append([*(cross_validated(ours, X, y) for X in forms), exact_splits(name)])
    as_numbers, as_frames, peer = np.mean(scores, axis=0)
    record_quality("Macro-F1, all tables as numbers", as_numbers, "scikit-learn", peer, -0.01)
    record_quality("Macro-F1, all tables as frames", as_frames, "scikit-learn", peer, -0.01)


def noise():
    for sampler in (None, ARSABM(), SMOTE(), RandomOverSampler(), RandomUnderSampler()):
        for copies in (1, 2):
            y, scores = np.tile(np.arange(300) < 15, copies), []
            for seed in range(30):
                X = np.tile(np.random.default_rng(seed).normal(size=(300, 10)), (copies, 1))
                forest = ForestClassifier(99, sampler=sampler, oob_score=True, random_state=seed)
                scores.append(roc_auc_score(y, forest.fit(X, y).oob_decision_function_[:, 1]))
            work, auc = f"OOB AUC on noise, rows x{copies}, sampler {sampler}", np.mean(scores)
            record(work, f"{auc:.3f}", "", "", "0.5 ± 0.05", abs(auc - 0.5) <= 0.05)


def out_of_bag():
    for sampler in (None, ARSABM()):
        forest = ForestClassifier(100, sampler=sampler, oob_score=True, random_state=0)
        scores, unvoted = [], 0
        for name in workloads.all_tables():
            X, y = workloads.small_table(name)
            votes = forest.fit(X, y).oob_decision_function_
            unvoted += np.isnan(votes[:, 0]).sum()
            estimate = macro_f1(y, forest.classes_[votes.argmax(axis=1)])
            scores.append([estimate, cross_validated(forest, X, y)])
        estimate, validated = np.mean(scores, axis=0)
        work, gap = f"OOB macro-F1, all tables, sampler {sampler}", estimate - validated
        ours, peer = f"{estimate:.3f}, {unvoted} rows unvoted", f"cross-validation {validated:.3f}"
        record(work, ours, peer, f"{gap:+.3f}", "± 0.02", abs(gap) <= 0.02 and not unvoted)


@workloads.remembered
def best_text_peer(X, y, X_test, y_test):
    settings = {"n_estimators": 250, "n_jobs": -1, "random_state": 0}
    weighted = RandomForestClassifier(class_weight="balanced", **settings).fit(X, y).predict(X_test)
    balanced = BalancedRandomForestClassifier(**settings).fit(X, y).predict(X_test)
    classes, sizes = np.unique(y, return_counts=True)
    votes = RandomForestClassifier(**settings).fit(X, y).predict_proba(X_test) / sizes
    return max(
        macro_f1(y_test, guesses) for guesses in (weighted, balanced, classes[votes.argmax(1)])
    )


def texts():
    scores = []
    for name in ("banking77", "tnews", "iflytek", "goemotions", "ohsumed"):
        frame = pl.read_parquet(workloads.data_folder() / "text" / f"{name}.parquet")
        train, test = (frame.filter(pl.col("split") == part) for part in ("train", "test"))
        y, y_test = (part["label"].to_numpy().astype(str) for part in (train, test))
        vectorizer = TextVectorizer()
        X = vectorizer.fit_transform(train["text"].to_list())
        X_test = vectorizer.transform(test["text"].to_list())
        guesses = ForestClassifier(sampler=ARSABM(), random_state=0).fit(X, y).predict(X_test)
        scores.append([macro_f1(y_test, guesses), best_text_peer(X, y, X_test, y_test)])
        record_quality(
            f"ARSA-BM and forest, {name}", scores[-1][0], "best of three", scores[-1][1], -0.01
        )
    ours, peer = np.mean(scores, axis=0)
    record_quality("ARSA-BM and forest, five corpora", ours, "best of three", peer, 0.02)


PARTS = {"texts": texts, "tables": tables, "noise": noise, "oob": out_of_bag}

if __name__ == "__main__":
    run(PARTS)
