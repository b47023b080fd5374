"""Texts to TF-IDF, beside scikit-learn's hashing (after rjieba, for Chinese)."""

import rjieba
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from benchmarks import workloads
from benchmarks.harness import in_turn, macro_f1, record_quality, record_speed, run
from steelyard import TextVectorizer


def peer(chinese):
    words = {"tokenizer": rjieba.cut, "token_pattern": None} if chinese else {}
    hashing = HashingVectorizer(n_features=2**18, alternate_sign=False, norm=None, **words)
    return make_pipeline(hashing, TfidfTransformer(sublinear_tf=True))


def peer_name(chinese):
    return "rjieba + scikit-learn" if chinese else "scikit-learn"


def fit_speed(work, texts, chinese):
    ours, theirs = in_turn(
        lambda: TextVectorizer().fit_transform(texts),
        lambda: peer(chinese).fit_transform(texts),
        patience=5,
    )
    record_speed(f"TF-IDF, {work}", ours, peer_name(chinese), theirs)


def english():
    train, _, test, _ = workloads.r52_split()
    fit_speed("R52", train + test, chinese=False)
    fit_speed("100 texts of R52", train[:100], chinese=False)
    fit_speed("R52 cut to 60 characters", [text[:60] for text in train + test], chinese=False)
    vectorizer, pipeline = TextVectorizer().fit(train), peer(False).fit(train)
    ours, theirs = in_turn(
        lambda: vectorizer.transform(test[:1]), lambda: pipeline.transform(test[:1]), repeats=200
    )
    record_speed("TF-IDF, one new text", ours, "scikit-learn", theirs)


def chinese():
    fit_speed("SogouC", list(workloads.sogouc()[0]), chinese=True)


def quality():
    splits = {"R52": workloads.r52_split(), "SogouC 50:1": workloads.sogouc_split(imbalanced=True)}
    for name, (train, train_labels, test, test_labels) in splits.items():
        scores = []
        for vectorizer in (TextVectorizer(), peer(name != "R52")):
            model = make_pipeline(vectorizer, LinearSVC(class_weight="balanced", random_state=0))
            scores.append(macro_f1(test_labels, model.fit(train, train_labels).predict(test)))
        work = f"Linear SVM on TF-IDF, {name}"
        record_quality(work, scores[0], peer_name(name != "R52"), scores[1])


PARTS = {"english": english, "chinese": chinese, "quality": quality}

if __name__ == "__main__":
    run(PARTS)
