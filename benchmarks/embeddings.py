"""Pretrained embeddings, beside sentence-transformers with logistic regression and a linear SVM."""

from functools import cache

import numpy as np
from sentence_transformers import SentenceTransformer
from sklearn.linear_model import LogisticRegression

from benchmarks.harness import in_turn, macro_f1, record, record_quality, record_speed, run
from benchmarks.text_model import CORPORA, split
from benchmarks.text_model import peer as peer_svm
from steelyard import AutoClassifier, TextEmbedder

PEER = "sentence-transformers"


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
    record_speed(f"Embedding {n_texts:,} texts of {corpus}", ours, PEER, theirs)
    cosines = (vectors["ours"] * vectors["theirs"]).sum(axis=1)
    found = f"mean {cosines.mean():.4f}, least {cosines.min():.4f}"
    record(f"Their cosine, {corpus}", "", PEER, "", found)


def speed():
    for corpus, n_texts in {"banking77": 1000, "ohsumed": 80, "tnews": 400, "iflytek": 80}.items():
        embedding_speed(corpus, n_texts)


def quality():
    scores = []
    for corpus in CORPORA:
        train, labels, test, truth = split(corpus)
        classes, codes = np.unique(labels, return_inverse=True)
        model = AutoClassifier(embeddings="auto").fit(train, labels)
        encoder = peer_encoder(model.encoder_.schema.sentence_encoder.name)
        known, new = (encoder.encode(texts, normalize_embeddings=True) for texts in (train, test))
        regression = LogisticRegression(C=10, class_weight="balanced", max_iter=1000)
        answers = {
            "linear SVM": classes[peer_svm(corpus).fit(train, codes).predict(test)],
            PEER: classes[regression.fit(known, codes).predict(new)],
        }
        theirs, best = max((macro_f1(truth, said), name) for name, said in answers.items())
        scores.append((macro_f1(truth, model.predict(test)), theirs))
        record_quality(f"With embeddings, {corpus}", scores[-1][0], best, theirs)
    ours, theirs = np.mean(scores, axis=0)
    record_quality("With embeddings, mean", ours, "the better of the two", theirs)


PARTS = {"speed": speed, "quality": quality}

if __name__ == "__main__":
    run(PARTS)
