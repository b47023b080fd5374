import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import binomtest

from steelyard import evaluate, evaluate_confusion
from steelyard.metrics.registry import METRIC_NAMES


def simulated(sizes, rng, weight=None):
    truth = np.repeat(np.arange(len(sizes)), sizes)
    evidence = rng.normal(size=(len(truth), len(sizes))) + 2 * np.eye(len(sizes))[truth]
    scores = softmax(2 * evidence + np.log(sizes), axis=1)
    costs = (1 - np.eye(len(sizes))) * (max(sizes) / np.array(sizes))[:, None]
    weights = None if weight is None else np.full(len(truth), weight)
    return evaluate(truth, scores=scores, costs=costs, sample_weight=weights)


def test_shares_get_the_exact_binomial_interval():
    result = evaluate_confusion([[90, 5], [1, 4]])
    for name, hits, rows in (("recall", 4, 5), ("precision", 4, 9), ("accuracy", 94, 100)):
        expected = binomtest(hits, rows).proportion_ci(0.9)
        assert result.interval(name, level=0.9) == pytest.approx(tuple(expected))


def test_five_rows_all_found_leave_room_for_doubt():
    truth = np.r_[np.zeros(200), np.ones(5)]
    result = evaluate(truth, scores=truth)
    for name in ("recall", "f1", "macro_f1", "balanced_accuracy", "mcc", "roc_auc"):
        low, high = result.interval(name)
        assert 0.3 < low < 0.9, name
        assert high == pytest.approx(1)


@pytest.mark.parametrize("sizes", [[200, 5], [150, 20, 4]])
def test_intervals_cover_the_true_figure_with_a_handful_of_rare_rows(sizes):
    rng = np.random.default_rng(0)
    population = simulated([size * 500 for size in sizes], rng)
    names = [*population.headline, "brier"]
    truths = np.array([population.value(name) for name in names])
    samples = [simulated(sizes, rng) for _ in range(40)]
    ends = np.array([[sample.interval(name) or (-1, 1) for name in names] for sample in samples])
    covered = (ends[..., 0] <= truths) & (truths <= ends[..., 1])
    assert covered.mean() >= 0.94
    assert covered.mean(0).min() >= 0.85


def test_intervals_narrow_with_rows_and_ignore_the_unit_of_weight():
    few, many = (simulated([n, n // 10], np.random.default_rng(0)) for n in (200, 20_000))
    scaled = simulated([200, 20], np.random.default_rng(0), weight=1024)
    for name in METRIC_NAMES:
        assert np.ptp(many.interval(name)) < np.ptp(few.interval(name)) / 4, name
        assert scaled.interval(name) == pytest.approx(few.interval(name)), name


def test_rows_judged_again_are_no_more_evidence():
    truth, predicted = [0] * 30 + [1] * 7, [0] * 28 + [1] * 7 + [0] * 2
    once = evaluate(truth, predicted)
    thrice = evaluate(truth * 3, predicted * 3, sample_weight=[1 / 3] * 111).counted_once(3)
    assert (thrice.n_rows, thrice.weighted, thrice.support.tolist()) == (37, False, [30, 7])
    for name in ("recall", "accuracy", "macro_f1"):
        assert thrice.interval(name) == pytest.approx(once.interval(name))
