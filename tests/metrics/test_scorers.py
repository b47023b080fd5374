import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV, cross_val_score

from steelyard import InputError, scorer
from steelyard.metrics.registry import METRIC_NAMES

X, Y = make_classification(200, 5, weights=[0.85], random_state=0)
NAMED = np.where(Y, "fraud", "ok")


@pytest.mark.parametrize(
    ("ours", "theirs", "model"),
    [
        ("macro_f1", "f1_macro", LogisticRegression),
        ("recall", "recall", LogisticRegression),
        ("log_loss", "neg_log_loss", LogisticRegression),
        ("average_precision", "average_precision", LogisticRegression),
        ("average_precision", "average_precision", RidgeClassifier),
    ],
)
def test_scorers_agree_with_scikit_learn_and_find_the_rare_class(ours, theirs, model):
    expected = cross_val_score(model(), X, Y, scoring=theirs, cv=2)
    assert cross_val_score(model(), X, NAMED, scoring=scorer(ours), cv=2) == pytest.approx(expected)


def test_every_metric_can_score_a_search():
    scoring = {name: scorer(name, costs=[[0, 1], [9, 0]]) for name in METRIC_NAMES}
    scoring["top"] = scorer("precision", k=5)
    search = GridSearchCV(LogisticRegression(), {"C": [1]}, scoring=scoring, refit="mcc", cv=2)
    results = search.fit(X, Y).cv_results_
    assert all(np.isfinite(results[f"mean_test_{name}"][0]) for name in scoring)
    assert results["mean_test_expected_cost"] < 0 < results["mean_test_top"]


def test_a_scorer_that_cannot_work_is_refused_at_once():
    with pytest.raises(InputError, match="costs="):
        scorer("expected_cost")
