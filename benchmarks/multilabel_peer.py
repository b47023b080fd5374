"""The multi-label peers on one set: prints their F1 and seconds as JSON. It needs no steelyard."""

import contextlib
import json
import sys
import time

import numpy as np
import polars as pl
from scipy import sparse as sp
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer, normalize
from sklearn.svm import LinearSVC


def split(path):
    """Training rows and their lists of labels, then the same for the test part."""
    rows = pl.read_parquet(path)
    parts = [rows.filter(split=part) for part in ("train", "test")]
    return [it for part in parts for it in (part.drop("labels", "split"), part["labels"].to_list())]


def matrices(train, test):
    if "text" in train.columns:
        words = TfidfVectorizer(sublinear_tf=True)
        return words.fit_transform(train["text"]), words.transform(test["text"])
    return [normalize(sp.csr_matrix(part.to_numpy().astype(float))) for part in (train, test)]


def svms(X, y):
    model = OneVsRestClassifier(LinearSVC(class_weight="balanced", random_state=0)).fit(X, y)
    return model.predict


def thresholding(X, y):
    from libmultilabel import linear

    model = linear.train_thresholding(sp.csr_matrix(y), X, options="-s 1 -B 1", verbose=False)
    return lambda rows: np.asarray(linear.predict_values(model, rows)) > 0


def judged(fit, path):
    train, labels, test, truth = split(path)
    binarizer = MultiLabelBinarizer().fit(labels + truth)
    wall, cpu = time.perf_counter(), time.process_time()
    X, unseen = matrices(train, test)
    predict = fit(X, binarizer.transform(labels))
    result = {"seconds": time.perf_counter() - wall, "cpu": time.process_time() - cpu}
    answers = binarizer.transform(truth), predict(unseen)
    means = ("macro", "micro")
    return result | {mean: f1_score(*answers, average=mean, zero_division=0) for mean in means}


if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr):
        results = {fit.__name__: judged(fit, sys.argv[1]) for fit in (svms, thresholding)}
    print(json.dumps(results))
