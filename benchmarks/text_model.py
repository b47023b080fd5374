"""The default model on texts, beside a balanced linear SVM on words and characters."""

import numpy as np
import polars as pl
import rjieba
from scipy.stats import gmean
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

from benchmarks import workloads
from benchmarks.harness import in_turn, macro_f1, record, record_quality, record_speed, run
from steelyard import AutoClassifier

CORPORA = ["banking77", "tnews", "iflytek", "goemotions", "ohsumed"]
CHINESE = ["tnews", "iflytek", "sogouc"]


def split(corpus, seed=0):
    """Training texts and labels, then test texts and labels."""
    if corpus not in CORPORA:
        return workloads.r52_split() if corpus == "r52" else workloads.sogouc_split(seed, True)
    rows = pl.read_parquet(workloads.data_folder() / "text" / f"{corpus}.parquet")
    parts = (rows.filter(split=part) for part in ("train", "test"))
    return [it for part in parts for it in (part["text"].to_list(), part["label"].to_numpy())]


def segmented(text):
    return rjieba.cut(text)


def peer(corpus):
    if corpus in CHINESE:
        words = {"tokenizer": segmented, "token_pattern": None}
        runs = {"analyzer": "char", "ngram_range": (1, 2)}
    else:
        words, runs = {}, {"analyzer": "char_wb", "ngram_range": (2, 5)}
    blocks = (TfidfVectorizer(sublinear_tf=True, **settings) for settings in (words, runs))
    return make_pipeline(make_union(*blocks), LinearSVC(class_weight="balanced", random_state=0))


@workloads.remembered
def peer_score(corpus, seed=0):
    train, labels, test, truth = split(corpus, seed)
    classes, codes = np.unique(labels, return_inverse=True)
    return macro_f1(truth, classes[peer(corpus).fit(train, codes).predict(test)])


def our_score(corpus, seed=0, equal_shares=False):
    train, labels, test, truth = split(corpus, seed)
    shares = dict.fromkeys(labels.tolist(), 1 / len(set(labels))) if equal_shares else None
    return macro_f1(truth, AutoClassifier(prevalence=shares).fit(train, labels).predict(test))


def quality():
    scores = []
    for corpus in CORPORA:
        ours, theirs = our_score(corpus), peer_score(corpus)
        scores.append((ours, theirs))
        record_quality(f"`AutoClassifier`, {corpus}", ours, "SVM", theirs)
    ours, theirs = np.mean(scores, axis=0)
    record_quality("`AutoClassifier`, mean of five corpora", ours, "SVM", theirs)


def news():
    record_quality("`AutoClassifier`, R52", our_score("r52"), "SVM", peer_score("r52"))
    scores = [(our_score("sogouc", seed, True), peer_score("sogouc", seed)) for seed in range(3)]
    ours, theirs = np.mean(scores, axis=0)
    record_quality("`AutoClassifier`, SogouC 50:1, equal shares", ours, "SVM", theirs)


def speed_on(corpus):
    """The peer is cross-validated in three folds and refitted, since ours holds rows out too."""
    train, labels, test, _ = split(corpus)
    codes = np.unique(labels, return_inverse=True)[1]

    def ours():
        AutoClassifier().fit(train, labels).predict(test)

    def theirs(n_jobs):
        folds = StratifiedKFold(3, shuffle=True, random_state=0)
        cross_val_predict(peer(corpus), train, codes, cv=folds, n_jobs=n_jobs)
        peer(corpus).fit(train, codes).predict(test)

    # Starting workers can cost more than they save, so the peer runs both ways.
    mine, *peers = in_turn(ours, lambda: theirs(1), lambda: theirs(-1), patience=2)
    record_speed(f"`AutoClassifier`, fit and predict, {corpus}", mine, "SVM", min(peers))
    return min(peers) / mine


def speed():
    mean = gmean([speed_on(corpus) for corpus in CORPORA])
    record("The same, geometric mean", "", "SVM", "", f"{mean:.1f}x")


PARTS = {"quality": quality, "news": news, "speed": speed}

if __name__ == "__main__":
    run(PARTS)
