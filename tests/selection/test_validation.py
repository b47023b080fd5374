import json

import numpy as np
import pytest
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier

from steelyard import (
    ARSABM,
    ForestClassifier,
    InputError,
    Note,
    TunedClassifier,
    Validation,
    cross_validate,
    learning_curve,
)
from steelyard.features.text.counting import TermCounter
from steelyard.selection.learning_curve import _turns
from steelyard.validation.examples import Examples


def noise(sizes, seed=0, width=5):
    y = np.repeat(np.arange(len(sizes)), sizes)
    return np.random.default_rng(seed).normal(size=(len(y), width)), y


def test_it_agrees_with_scikit_learn_on_the_same_folds():
    X, y = noise([150, 40, 10])
    X[:, 0] += y
    result = cross_validate(LogisticRegression(), X, y)
    folds = result.held_out.folds[np.argsort(result.held_out.rows)]
    predicted = cross_val_predict(LogisticRegression(), X, y, cv=PredefinedSplit(folds))
    assert result.evaluation.macro_f1 == pytest.approx(f1_score(y, predicted, average="macro"))
    assert result.values("accuracy") == pytest.approx(
        [(predicted == y)[folds == fold].mean() for fold in range(5)]
    )


@pytest.mark.parametrize("copies", [1, 2])
@pytest.mark.parametrize(
    ("estimator", "method"),
    [
        (make_pipeline(SMOTE(), KNeighborsClassifier(3)), "kfold"),
        (ForestClassifier(30, sampler=ARSABM()), "holdout"),
        (ForestClassifier(30, sampler=ARSABM()), "oob"),
        (TunedClassifier(ForestClassifier(30, sampler=ARSABM())), "oob"),
    ],
)
def test_oversampled_noise_scores_as_noise(estimator, method, copies):
    areas = []
    for seed in range(8):
        X, y = (np.repeat(part, copies, axis=0) for part in noise([285, 15], seed))
        areas.append(cross_validate(estimator, X, y, Validation(method)).evaluation.roc_auc)
    assert np.mean(areas) == pytest.approx(0.5, abs=0.1)


def test_repeats_do_not_narrow_the_intervals():
    X, y = noise([150, 50])
    X[:, 0] += 2 * y
    once, often = (
        cross_validate(LogisticRegression(), X, y, Validation("kfold", repeats=repeats)).evaluation
        for repeats in (1, 6)
    )
    assert often.support.tolist() == pytest.approx([150, 50])
    for name in ("recall", "macro_f1", "roc_auc"):
        assert np.ptp(often.interval(name)) == pytest.approx(np.ptp(once.interval(name)), rel=0.25)


def test_tiny_classes_break_no_fold():
    X, y = noise([40, 2, 1])
    with pytest.warns(Note, match="No row of 2"):
        result = cross_validate(LogisticRegression(), X, y)
    assert result.evaluation.support.tolist() == [40, 2, 0]
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["unscored"] == [2]


def test_a_class_that_arrives_late_counts_as_missed():
    X, y = noise([50, 50])
    y = np.where(np.arange(100) < 90, np.arange(100) % 2 + 1, 0)
    result = cross_validate(LogisticRegression(), X, y, Validation(), time=np.arange(100))
    assert result.evaluation.value("recall", 0) == 0


def test_texts_are_tokenised_once_or_go_whole_to_a_foreign_pipeline(monkeypatch):
    labels = ["sport", "money", "money"] * 20
    texts = [
        f"{label} story {'x' * (row % 7)} {'y' * (row % 11)}" for row, label in enumerate(labels)
    ]
    foreign = make_pipeline(CountVectorizer(), MultinomialNB())
    assert cross_validate(TunedClassifier(foreign), texts, labels).evaluation.accuracy == 1
    counted, count = [], TermCounter.count
    monkeypatch.setattr(TermCounter, "count", lambda *a: counted.extend(a[1]) or count(*a))
    ours = TunedClassifier(ForestClassifier(30))
    assert cross_validate(ours, texts, labels).evaluation.accuracy > 0.9
    assert counted == texts


def test_a_foreign_forests_votes_are_not_trusted():
    with pytest.raises(InputError, match="kfold or holdout"):
        cross_validate(RandomForestClassifier(), *noise([20, 20]), Validation("oob"))


def test_the_learning_curve_tells_a_starved_class_from_a_sated_one():
    X, y = noise([1500, 1500, 200, 2], width=40)
    X[y == 1, 0] += 30
    X[y == 2, 1:] += 0.35
    curve = learning_curve(LogisticRegression(), X, y)
    assert [curve.verdicts[code] for code in (1, 2, 3)] == ["level", "rising", "unclear"]
    assert curve.class_sizes[:, 0] == pytest.approx(1000 / np.array([16, 8, 4, 2, 1]), abs=1)
    assert (curve.class_sizes >= 1).all()
    assert json.loads(json.dumps(curve.to_dict(), allow_nan=False))["sizes"] == curve.sizes


def test_small_training_sets_keep_groups_whole_and_the_latest_rows():
    X, y = noise([90, 10])
    rows, rng = np.arange(100), np.random.default_rng(0)
    turns = _turns(Examples.of(X, y, groups=rows % 20), rows, rng)
    assert (turns.reshape(5, 20) == turns[:20]).all()
    turns = _turns(Examples.of(X, y, time=rows), rows, rng)
    assert np.flatnonzero(turns < 0.1).tolist() == [*range(81, 90), 99]
