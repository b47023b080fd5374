import pickle

import numpy as np
import pytest
from imblearn import metrics as peer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, f1_score, recall_score
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV

import steelyard as sy
from tests.sampling.samplers import blobs

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def answers(seed, n_classes=4):
    """So few rows that a class is often missing from one side."""
    return np.random.default_rng(seed).integers(n_classes, size=(2, 7))


@pytest.mark.parametrize("labels", [None, [2, 0], [1, 9]], ids=str)
@pytest.mark.parametrize("average", [None, "macro", "micro", "weighted"])
@pytest.mark.parametrize("name", ["sensitivity_score", "specificity_score", "geometric_mean_score"])
def test_figures_are_the_peer_s_when_classes_are_missing(name, average, labels):
    for seed in range(12):
        ours, theirs = (
            getattr(it, name)(*answers(seed), average=average, labels=labels) for it in (sy, peer)
        )
        assert ours == pytest.approx(theirs)


@pytest.mark.parametrize("seed", range(8))
def test_the_other_functions_are_the_peer_s(seed):
    many, two = answers(seed), answers(seed, 2)
    weights = np.arange(7.0)
    for call in (
        lambda it: it.geometric_mean_score(*many),
        lambda it: it.geometric_mean_score(*many, correction=0.01, sample_weight=weights),
        lambda it: it.sensitivity_score(*many, average=None, sample_weight=weights),
        lambda it: np.ravel(it.sensitivity_specificity_support(*many)),
        lambda it: it.specificity_score(*two, pos_label=0),
        lambda it: it.make_index_balanced_accuracy(alpha=0.4)(it.geometric_mean_score)(*many),
        lambda it: it.make_index_balanced_accuracy(squared=False)(accuracy_score)(*two),
        lambda it: it.make_index_balanced_accuracy()(f1_score)(*many, average="macro"),
        lambda it: it.macro_averaged_mean_absolute_error(
            many[0], many[0][::-1], sample_weight=weights + 1
        ),
    ):
        assert call(sy) == pytest.approx(call(peer))
    for options in ({}, {"zero_division": 1, "alpha": 0.5}, {"labels": [many[0][0], 9]}):
        ours, theirs = (
            it.classification_report_imbalanced(*many, output_dict=True, **options)
            for it in (sy, peer)
        )
        assert ours == {name: pytest.approx(figures) for name, figures in theirs.items()}


def test_weighted_specificity_is_the_recall_of_the_other_class():
    truth, predicted = answers(1, 2)
    weights = np.arange(1.0, 8)
    assert sy.specificity_score(truth, predicted, sample_weight=weights) == pytest.approx(
        recall_score(truth, predicted, pos_label=0, sample_weight=weights)
    )


def test_a_scorer_tunes_a_threshold_and_serves_a_weighted_search():
    X, y = blobs([150, 30], apart=0.6)
    ours, theirs = (
        TunedThresholdClassifierCV(LogisticRegression(), scoring=it, cv=2, thresholds=15).fit(X, y)
        for it in (pickle.loads(pickle.dumps(sy.scorer("f1"))), "f1")
    )
    assert ours.best_threshold_ == theirs.best_threshold_
    scoring = {"ours": sy.scorer("average_precision"), "theirs": "average_precision"}
    search = GridSearchCV(LogisticRegression(), {}, scoring=scoring, refit=False, cv=2)
    results = search.fit(X, y, sample_weight=np.arange(180.0)).cv_results_
    assert results["mean_test_ours"] == pytest.approx(results["mean_test_theirs"])
    with pytest.raises(sy.InputError, match="No threshold"):
        ours.set_params(scoring=scoring["ours"]).fit(X, y)
