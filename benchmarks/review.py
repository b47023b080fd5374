"""Finding planted wrong labels, beside cleanlab; choosing rows to label, beside least-confident.

cleanlab is no dependency: set CLEANLAB_PYTHON to an interpreter that has it.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import KFold

from benchmarks.harness import macro_f1, record_quality, run
from benchmarks.text_model import CORPORA, peer, split
from steelyard import AutoClassifier, find_label_errors

MOST_TEXTS = 4000
WRONG_SHARE = 0.05
CLEANLAB = """
import sys, numpy as np
from cleanlab.rank import get_label_quality_scores
given = np.load(sys.argv[1])
np.save(sys.argv[2], get_label_quality_scores(given["labels"], given["probabilities"]))
"""


def sample(corpus, rng):
    texts, labels, test, truth = split(corpus)
    rows = rng.permutation(len(labels))[:MOST_TEXTS]
    return [texts[row] for row in rows], np.asarray(labels)[rows], test, truth


def planted(codes, how, rng):
    """A wrong label is any other class, or that of another row and so mostly a large class."""
    rows, n_classes = np.flatnonzero(rng.random(len(codes)) < WRONG_SHARE), codes.max() + 1
    given = codes.copy()
    if how == "any class":
        given[rows] = (codes[rows] + rng.integers(1, n_classes, len(rows))) % n_classes
    else:
        given[rows] = rng.choice(codes, len(rows))
    return given


def cleanlab_quality(corpus, texts, codes):
    """Its default score, from five folds of logistic regression on words and characters."""
    features = peer(corpus)[0].fit_transform(texts)
    features = features[:, np.flatnonzero(features.getnnz(axis=0) > 2)]
    probabilities = np.zeros((len(codes), codes.max() + 1))
    for train, test in KFold(5, shuffle=True, random_state=0).split(codes):
        model = LogisticRegression(C=10, class_weight="balanced", tol=1e-3)
        model.fit(features[train], codes[train])
        probabilities[np.ix_(test, model.classes_)] = model.predict_proba(features[test])
    with tempfile.TemporaryDirectory() as folder:
        given, found = Path(folder, "given.npz"), Path(folder, "found.npy")
        np.savez(given, labels=codes, probabilities=probabilities)
        python = os.environ.get("CLEANLAB_PYTHON", sys.executable)
        subprocess.run([python, "-c", CLEANLAB, given, found], check=True)
        return np.load(found)


def errors():
    for how in ("any class", "another row's"):
        scores = []
        for corpus in [*CORPORA, "r52"]:
            rng = np.random.default_rng(0)
            texts, labels, _, _ = sample(corpus, rng)
            codes = np.unique(labels, return_inverse=True)[1]
            given = planted(codes, how, rng)
            wrong, ranks = given != codes, np.zeros(len(codes))
            rows = find_label_errors(texts, given).rows
            ranks[rows] = np.arange(len(rows), 0, -1)
            theirs = -cleanlab_quality(corpus, texts, np.unique(given, return_inverse=True)[1])
            scores.append([average_precision_score(wrong, it) for it in (ranks, theirs)])
            work = f"Wrong labels ({how}), average precision, {corpus}"
            record_quality(work, scores[-1][0], "cleanlab", scores[-1][1])
        ours, theirs = np.mean(scores, axis=0)
        record_quality(f"Wrong labels ({how}), mean", ours, "cleanlab", theirs)


def one_round(corpus, seed):
    """Macro-F1 after a fifth of the rows, and a batch of the rest: ours, then least-confident."""
    texts, labels, test, truth = sample(corpus, np.random.default_rng(seed))
    start = len(labels) // 5
    model = AutoClassifier().fit(texts[:start], labels[:start])
    pool, count = texts[start:], min(300, start)
    least_confident = np.argsort(model.predict_proba(pool).max(axis=1))[:count]
    for batch in (model.next_to_label(pool, count), least_confident):
        rows = np.append(np.arange(start), start + batch)
        again = clone(model).fit([texts[row] for row in rows], labels[rows])
        yield macro_f1(truth, again.predict(test))


def batches():
    scores = []
    for corpus in [*CORPORA, "r52"]:
        scores.append(np.mean([list(one_round(corpus, seed)) for seed in range(10, 14)], axis=0))
        ours, theirs = scores[-1]
        record_quality(f"`next_to_label`, macro-F1, {corpus}", ours, "least-confident", theirs)
    ours, theirs = np.mean(scores, axis=0)
    record_quality("`next_to_label`, mean", ours, "least-confident", theirs)


PARTS = {"errors": errors, "batches": batches}

if __name__ == "__main__":
    run(PARTS)
