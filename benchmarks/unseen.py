"""The defaults, on a corpus and on tables that played no part in choosing them."""

from functools import partial

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.svm import LinearSVC

from benchmarks import strong_peers
from benchmarks.harness import macro_f1, record_quality, run
from benchmarks.text_model import peer as subword_svm
from benchmarks.workloads import R_TABLES, debian_split
from steelyard import ARSABM, AutoClassifier, ForestClassifier, TextVectorizer, TunedClassifier

SVM_COSTS = [0.01, 0.03, 0.1, 0.3, 1, 3]


def texts():
    train, labels, test, truth = debian_split()
    corpus = f"{len(train) + len(test):,} Debian packages in {len(set(labels))} sections"

    def score(model, X, new):
        return macro_f1(truth, model.fit(X, labels).predict(new))

    svm = {}
    for damp_rare in (True, False):
        vectorizer = TextVectorizer(damp_rare=damp_rare)
        X, new = vectorizer.fit_transform(train), vectorizer.transform(test)
        used = np.unique(X.indices)
        X, new = X[:, used], new[:, used]
        models = (LinearSVC(C=cost, class_weight="balanced", random_state=0) for cost in SVM_COSTS)
        svm[damp_rare] = max(score(model, X, new) for model in models)
    record_quality(f"Linear SVM on our TF-IDF, {corpus}", svm[True], "textbook TF-IDF", svm[False])
    ours = score(AutoClassifier(), train, test)
    record_quality("`AutoClassifier`", ours, "SVM on words, at its best cost", max(svm.values()))
    theirs = score(subword_svm("debian"), train, test)
    record_quality("`AutoClassifier`", ours, "SVM on words and characters", theirs)
    forest = ForestClassifier(sampler=ARSABM(), random_state=0)
    weighted = RandomForestClassifier(250, class_weight="balanced", n_jobs=-1, random_state=0)
    peer = "forest with class weights", score(weighted, X, new)
    record_quality("ARSA-BM and forest", score(forest, train, test), *peer)
    tuned = TunedClassifier(forest, random_state=0)
    record_quality("The same, with its rule tuned", score(tuned, train, test), *peer)


def tables(peer):
    strong_peers.against(peer, R_TABLES, f"{len(R_TABLES)} tables from R's packages")


PARTS = {
    "texts": texts,
    "catboost": partial(tables, "CatBoost"),
    "autogluon": partial(tables, "AutoGluon"),
}

if __name__ == "__main__":
    run(PARTS)
