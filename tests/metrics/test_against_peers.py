"""Wherever scikit-learn and imbalanced-learn define a figure, ours is the same."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from imblearn import metrics as imb
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

import steelyard
from steelyard import evaluate, evaluate_confusion
from steelyard.metrics.registry import METRIC_NAMES, find_metric

pytestmark = pytest.mark.filterwarnings("ignore")
same = partial(pytest.approx, abs=1e-9, rel=0)


@st.composite
def problems(draw, n_classes=st.integers(2, 5)):  # noqa: B008
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    k, n = draw(n_classes), draw(st.integers(10, 300))
    truth = np.r_[np.arange(k), rng.choice(k, n, p=rng.dirichlet(np.ones(k)))]
    raw = rng.random((len(truth), k)) + 0.4 * np.eye(k)[truth]
    if draw(st.booleans()):
        raw = np.round(raw * 3) + 1
    scores = raw / raw.sum(1, keepdims=True)
    weights = rng.exponential(size=len(truth)) if draw(st.booleans()) else None
    return truth, scores.argmax(1), scores, weights


@given(problems())
def test_count_metrics(problem):
    truth, predicted, _, weights = problem
    result = evaluate(truth, predicted, sample_weight=weights)

    def peer(function, **options):
        return same(function(truth, predicted, sample_weight=weights, **options))

    assert result.confusion == peer(sk.confusion_matrix)
    assert result.accuracy == peer(sk.accuracy_score)
    assert result.balanced_accuracy == peer(sk.balanced_accuracy_score)
    assert result.kappa == peer(sk.cohen_kappa_score)
    assert result.g_mean == peer(imb.geometric_mean_score)
    if len(set(predicted)) > 1:
        assert result.mcc == peer(sk.matthews_corrcoef)
    figures = {
        "precision": sk.precision_score,
        "recall": sk.recall_score,
        "f1": sk.f1_score,
        "f2": partial(sk.fbeta_score, beta=2),
        "f0.5": partial(sk.fbeta_score, beta=0.5),
    }
    if weights is None:
        figures["specificity"] = imb.specificity_score
    for name, function in figures.items():
        assert np.nan_to_num(result.class_values(name)) == peer(function, average=None)
        for mean in ("macro", "micro", "weighted"):
            assert result.value(f"{mean}_{name}") == peer(function, average=mean)


@given(problems())
def test_g_mean_and_its_index(problem):
    truth, predicted, _, _ = problem
    result = evaluate(truth, predicted)
    index = imb.make_index_balanced_accuracy()(imb.geometric_mean_score)
    for name, function in (("g_mean", imb.geometric_mean_score), ("iba", index)):
        assert result.class_values(name) == same(function(truth, predicted, average=None))
        assert result.value(f"micro_{name}") == same(function(truth, predicted, average="micro"))
        each = function(truth, predicted, average=None)
        assert result.value(f"macro_{name}") == same(each.mean())
        assert result.value(f"weighted_{name}") == same(np.average(each, weights=result.support))
    average = "binary" if truth.max() == 1 else "multiclass"
    assert result.iba == same(index(truth, predicted, average=average))


@given(problems(st.just(2)), st.booleans())
def test_scores_of_two_classes(problem, lone):
    truth, _, both, weights = problem
    scores = both[:, 1]
    result = evaluate(truth, scores=scores if lone else both, sample_weight=weights)

    def peer(function, **options):
        return function(truth, scores, sample_weight=weights, **options)

    assert result.roc_auc == same(peer(sk.roc_auc_score))
    assert result.average_precision == same(peer(sk.average_precision_score))
    assert result.log_loss == same(peer(sk.log_loss))
    assert result.brier == same(peer(sk.brier_score_loss))
    curve = result.curve()
    false_positive_rate, recall, thresholds = peer(sk.roc_curve, drop_intermediate=False)
    assert curve.thresholds == same(thresholds[1:])
    assert curve.false_positive_rate == same(false_positive_rate[1:])
    assert curve.recall == same(recall[1:])
    assert curve.precision == same(peer(sk.precision_recall_curve)[0][-2::-1])
    if weights is None:
        observed, predicted = calibration_curve(truth, scores, n_bins=10)
        assert result.reliability().observed == same(observed)
        assert result.reliability().predicted == same(predicted)


@given(problems(st.integers(3, 5)))
def test_scores_of_many_classes(problem):
    truth, predicted, scores, weights = problem
    result = evaluate(truth, scores=scores, sample_weight=weights)

    def peer(function, **options):
        return same(function(truth, scores, sample_weight=weights, **options))

    assert result.roc_auc == peer(sk.roc_auc_score, multi_class="ovr")
    assert result.average_precision == peer(sk.average_precision_score)
    assert result.log_loss == peer(sk.log_loss)
    assert result.brier == peer(sk.brier_score_loss)
    assert result.accuracy == same(sk.accuracy_score(truth, predicted, sample_weight=weights))


def test_many_distinct_scores_span_blocks_and_threads():
    rng = np.random.default_rng(0)
    truth = rng.integers(0, 2, 450_000)
    scores = (rng.normal(size=len(truth)) + truth).astype(np.float32)
    result = evaluate(truth, scores=scores)
    assert result.roc_auc == same(sk.roc_auc_score(truth, scores))
    assert result.average_precision == same(sk.average_precision_score(truth, scores))


@given(problems(st.just(2)), st.integers(1, 400))
def test_top_k_shares_a_tie_evenly(problem, k):
    truth, _, scores, _ = problem
    scores = scores[:, 1]
    expected_hits = np.array([truth[scores == score].mean() for score in np.sort(scores)[::-1]])
    top = evaluate(truth, scores=scores).top_k(k)
    assert top.precision == same(expected_hits[:k].mean())
    assert top.recall == same(expected_hits[:k].sum() / truth.sum())


@given(problems())
def test_every_route_gives_the_same_figure(problem):
    truth, predicted, scores, weights = problem
    costs = np.arange(scores.shape[1] ** 2, dtype=float).reshape(scores.shape[1], -1)
    result = evaluate(truth, scores=scores, sample_weight=weights, positive=1, costs=costs)
    counted = evaluate_confusion(result.confusion, positive=1, costs=costs)
    assert result.expected_cost == same(np.average(costs[truth, predicted], weights=weights))
    for name in METRIC_NAMES:
        metric, value = find_metric(name, costs=costs), result.value(name)
        if value is not None:
            assert metric.measure(truth, None, scores, weights, 1) == same(value)
        if value is not None and metric.needs == "labels":
            assert counted.value(name) == same(value)
            stack = np.stack([result.confusion, 3 * result.confusion])[None]
            assert metric.of_counts(stack, 1) == same(np.full((1, 2), value))


@given(problems(), st.sampled_from(["sensitivity", "specificity", "geometric_mean"]))
def test_functions_under_imbalanced_learns_names(problem, name):
    truth, predicted, _, weights = problem
    ours, theirs = (getattr(module, f"{name}_score") for module in (steelyard, imb))
    options = [{"average": average} for average in (None, "macro", "micro", "weighted")]
    if truth.max() == 1:
        options += [{}, {"average": "binary", "pos_label": 0}]
    elif name == "geometric_mean":
        options.append({})
    for given_options in options:
        assert ours(truth, predicted, **given_options) == same(
            theirs(truth, predicted, **given_options)
        )
    if name == "sensitivity":
        weighted = {"average": "macro", "sample_weight": weights}
        assert ours(truth, predicted, **weighted) == same(theirs(truth, predicted, **weighted))


def test_the_report_reads_as_imbalanced_learns():
    labels = (
        ["ok", "fraud", "late", "late", "late", "ok"],
        ["ok", "ok", "late", "late", "fraud", "ok"],
    )
    ours, theirs = (module.classification_report_imbalanced for module in (steelyard, imb))
    assert ours(*labels, digits=3) == theirs(*labels, digits=3)
    mine, peers = (report(*labels, output_dict=True) for report in (ours, theirs))
    assert mine == {name: same(figures) for name, figures in peers.items()}


def test_functions_refuse_what_is_ambiguous_and_say_what_is_undefined():
    with pytest.raises(steelyard.InputError, match="more than two"):
        steelyard.sensitivity_score([0, 1, 2], [0, 1, 1])
    with pytest.warns(UserWarning, match="has no rows: 1"):
        assert steelyard.sensitivity_score([0, 0], [0, 1]) == 0
