import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import class_likelihood_ratios

from steelyard import Evaluator, compare_predictions, evaluate, evaluate_confusion


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    odds = rng.normal(-2, 2, 3000)
    return (rng.random(3000) < expit(0.6 * odds - 0.5)).astype(int), expit(odds)


def test_a_worked_screening_table():
    result = evaluate_confusion([[1820, 180], [10, 20]])
    assert (result.sensitivity, result.ppv, result.npv) == pytest.approx((2 / 3, 0.1, 182 / 183))
    assert result.interval("sensitivity") == result.interval("recall")
    error = np.sqrt(1 / 20 - 1 / 30 + 1 / 180 - 1 / 2000)
    ends = 2 / 3 / 0.09 * np.exp(1.959964 * error * np.array([-1, 1]))
    assert result.interval("positive_likelihood_ratio") == pytest.approx(ends)
    perfect = evaluate_confusion([[50, 0], [0, 5]])
    assert perfect.why_undefined("positive_likelihood_ratio") == "the specificity is 1"
    assert perfect.interval("negative_likelihood_ratio").high > 1


def test_against_scikit_learn(rows):
    y, scores = rows
    weights = 1 + np.arange(len(y)) % 3
    result = evaluate(y, scores=scores, sample_weight=weights)
    ratios = result.positive_likelihood_ratio, result.negative_likelihood_ratio
    assert ratios == pytest.approx(class_likelihood_ratios(y, scores >= 0.5, sample_weight=weights))
    peer = LogisticRegression(C=1e12, tol=1e-10).fit(logit(scores)[:, None], y, weights)
    assert result.calibration_slope == pytest.approx(peer.coef_.item(), abs=1e-5)
    low, high = result.interval("calibration_slope")
    assert 0.5 < low < 0.6 < high < 0.7
    shifted = expit(logit(scores) + result.calibration_intercept)
    assert weights @ shifted == pytest.approx(weights @ y)


def test_net_benefit_by_its_definition(rows):
    y, scores = rows
    for cut, benefit, treat_all in zip(*evaluate(y, scores=scores).decision_curve(), strict=True):
        gains = np.where(y, 1, -cut / (1 - cut))
        assert (benefit, treat_all) == pytest.approx(
            (np.mean(gains * (scores >= cut)), gains.mean())
        )


def test_cost_formulas():
    costs = {1: {0: "0.5*amount+2"}, 0: {1: 3}}
    result = evaluate([1, 1, 0, 0], [0, 1, 1, 0], costs=costs, amounts=[10, 99, 99, 99])
    assert result.expected_cost == pytest.approx((7 + 3) / 4)


def test_segments_match_their_rows_alone_and_merge(rows):
    y, scores = rows
    by = np.where(y | (scores > 0.1), np.arange(len(y)) % 2, np.nan)
    parts = [Evaluator(classes=[0, 1]) for _ in range(2)]
    for part, own in zip(parts, (y == 1, y == 0), strict=True):
        part.add(y[own], scores=scores[own], by=by[own])
    for result in (evaluate(y, scores=scores, by=by), parts[0].merge(parts[1]).result()):
        assert list(result.segments) == [0, 1, None]
        alone = evaluate(y[by == 1], scores=scores[by == 1])
        assert result.segments[1].roc_auc == pytest.approx(alone.roc_auc)
        assert result.segments[1].confusion.tolist() == alone.confusion.tolist()
        assert result.segments[None].recall is None


@pytest.mark.parametrize("group_size", [1, 10])
def test_equal_models_seldom_get_a_verdict(group_size):
    rng, verdicts = np.random.default_rng(0), 0
    for _ in range(200):
        y = rng.random(200) < 0.1
        columns = np.repeat([y, *(y ^ (rng.random((2, 200)) < 0.1)), range(200)], group_size, 1)
        verdicts += compare_predictions(*columns[:3], groups=columns[3]).verdict != "unclear"
    assert verdicts <= 16


def test_a_better_model_wins_and_costs_can_reverse_that(rows):
    y, scores = rows
    wary, usual = scores > 0.02, scores > 0.4
    result = compare_predictions(y, wary, usual)
    assert result.verdict == "second"
    assert result.differences["macro_f1"].first == pytest.approx(evaluate(y, wary).macro_f1)
    assert compare_predictions(y, wary, usual, costs={1: {0: 100}}).verdict == "first"
    assert compare_predictions(y, usual, usual).verdict == "unclear"
