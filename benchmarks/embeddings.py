"""Pretrained embeddings, beside sentence-transformers with logistic regression and a linear SVM."""

import os
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import rjieba
from sentence_transformers import SentenceTransformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

from benchmarks.harness import in_turn, macro_f1, record, record_quality, record_speed, run
from steelyard import AutoClassifier, TextEmbedder

CORPORA = ["banking77", "tnews", "iflytek", "goemotions", "ohsumed"]
CHINESE = {"tnews", "iflytek"}
PEER = "sentence-transformers"


def split(corpus):
    rows = pl.read_parquet(Path(os.environ["STEELYARD_DATA"]) / "text" / f"{corpus}.parquet")
    parts = rows.filter(split="train"), rows.filter(split="test")
    return [part[name].to_list() for part in parts for name in ("text", "label")]


@cache
def peer_encoder(name):
    return SentenceTransformer(name, device="cpu")


def embedding_speed(corpus, n_texts):
    texts = list(dict.fromkeys(split(corpus)[0]))[:n_texts]
    embedder, vectors = TextEmbedder().fit(texts), {}
    peer = peer_encoder(embedder.model_)
    peer.encode(texts[:8])
    ours, theirs = in_turn(
        lambda: vectors.update(ours=embedder.transform(texts)),
        lambda: vectors.update(theirs=peer.encode(texts, normalize_embeddings=True)),
        patience=4,
    )
    record_speed(f"Embedding {n_texts:,} texts of {corpus}", ours, PEER, theirs, target=2.5)
    cosines = (vectors["ours"] * vectors["theirs"]).sum(axis=1)
    found = f"mean {cosines.mean():.4f}, least {cosines.min():.4f}"
    record(f"Their cosine, {corpus}", "", PEER, found, "0.99", cosines.min() >= 0.99)


def speed():
    for corpus, n_texts in {"banking77": 1000, "ohsumed": 80, "tnews": 400, "iflytek": 80}.items():
        embedding_speed(corpus, n_texts)


def peer_svm(chinese):
    words = {"tokenizer": rjieba.cut, "token_pattern": None} if chinese else {"ngram_range": (1, 2)}
    analyzer, lengths = ("char", (1, 2)) if chinese else ("char_wb", (2, 5))
    terms = make_union(
        TfidfVectorizer(sublinear_tf=True, **words),
        TfidfVectorizer(sublinear_tf=True, analyzer=analyzer, ngram_range=lengths),
    )
    return make_pipeline(terms, LinearSVC(class_weight="balanced", random_state=0))


def quality():
    scores = []
    for corpus in CORPORA:
        train, labels, test, truth = split(corpus)
        model = AutoClassifier(embeddings="auto").fit(train, labels)
        encoder = peer_encoder(model.encoder_.schema.sentence_encoder.name)
        known, new = (encoder.encode(texts, normalize_embeddings=True) for texts in (train, test))
        regression = LogisticRegression(C=10, class_weight="balanced", max_iter=1000)
        answers = {
            "linear SVM": peer_svm(corpus in CHINESE).fit(train, labels).predict(test),
            PEER: regression.fit(known, labels).predict(new),
        }
        theirs, best = max((macro_f1(truth, said), name) for name, said in answers.items())
        scores.append((macro_f1(truth, model.predict(test)), theirs))
        record_quality(f"With embeddings, {corpus}", scores[-1][0], best, theirs)
    ours, theirs = np.mean(scores, axis=0)
    record_quality("With embeddings, mean", ours, "the better of the two", theirs, target=0.04)


PARTS = {"speed": speed, "quality": quality}

if __name__ == "__main__":
    run(PARTS)
