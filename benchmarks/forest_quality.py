"""The forest's accuracy on tables and texts."""

import numpy as np
import polars as pl
from imblearn.ensemble import BalancedRandomForestClassifier
from sklearn.ensemble import RandomForestClassifier

from benchmarks import workloads
from benchmarks.harness import macro_f1, record_quality, run
from steelyard import (
    ARSABM,
    ForestClassifier,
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
    record_quality("Macro-F1, all tables as numbers", as_numbers, "scikit-learn", peer)
    record_quality("Macro-F1, all tables as frames", as_frames, "scikit-learn", peer)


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
        record_quality(f"ARSA-BM and forest, {name}", scores[-1][0], "best of three", scores[-1][1])
    ours, peer = np.mean(scores, axis=0)
    record_quality("ARSA-BM and forest, five corpora", ours, "best of three", peer)


PARTS = {"texts": texts, "tables": tables}

if __name__ == "__main__":
    run(PARTS)
