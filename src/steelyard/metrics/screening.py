"""The figures of a screening test for one class: likelihood ratios, calibration, net benefit."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.special import expit, logit, ndtri

from steelyard.metrics.confusion import Values, ratio
from steelyard.metrics.ranking import Ranking
from steelyard.metrics.registry import find_metric
from steelyard.metrics.summary import Summary
from steelyard.metrics.undefined import missing_input

if TYPE_CHECKING:
    from steelyard.metrics.result import Evaluation

LIKELIHOOD_RATIOS = ("positive_likelihood_ratio", "negative_likelihood_ratio")
CALIBRATION = ("calibration_slope", "calibration_intercept")
SCREENING_NAMES = (*LIKELIHOOD_RATIOS, *CALIBRATION)
THRESHOLDS = np.r_[0.001, 0.002, 0.005, np.arange(1, 100) / 100]

_LEAST_PROBABILITY = 1e-7
_MOST_SCORES = 20_000
_MOST_STEPS = 60


class Estimate(NamedTuple):
    """NaN where undefined."""

    value: float
    error: float
    """The standard error. For a likelihood ratio, that of its logarithm."""

    centre: float
    """Of the interval. It differs from the value where a count is zero."""


UNDEFINED = Estimate(np.nan, np.nan, np.nan)


class DecisionCurve(NamedTuple):
    """Net benefit (Vickers and Elkin) of acting on the rows at or above each probability.

    It is the true positives less the false ones times the threshold's odds, over all rows.
    ``treat_all`` is that of acting on every row. Acting on none has 0.
    """

    thresholds: Values
    net_benefit: Values
    treat_all: Values


def estimates(
    name: str, summary: Summary, code: int | None, squares: Values
) -> dict[str, Estimate]:
    """The named figure of a class, with any that come from the same fit."""
    if code is None or not 0 < summary.support[code] < summary.support.sum():
        return {name: UNDEFINED}
    sides = (np.arange(len(summary.support)) == code) == np.array([[True], [False]])
    support = sides @ summary.support
    row_weights = sides @ squares.sum(1) / support
    if name in CALIBRATION:
        if missing_input(find_metric("brier"), summary) or code not in summary.rankings:
            return {name: UNDEFINED}
        return calibration(summary.rankings[code], row_weights)
    if summary.confusion is None:
        return {name: UNDEFINED}
    answered = sides @ summary.confusion @ sides[LIKELIHOOD_RATIOS.index(name)]
    return {name: likelihood_ratio(answered / support, support / row_weights)}


def interval(name: str, estimate: Estimate, level: float) -> tuple[float, float]:
    ends = ndtri((1 + level) / 2) * estimate.error * np.array([-1, 1])
    low, high = estimate.centre + ends if name in CALIBRATION else estimate.centre * np.exp(ends)
    return low, high


def why_undefined(name: str, result: "Evaluation", label: Any) -> str:
    if label is None:
        return "there is no positive class"
    if name in CALIBRATION:
        why = missing_input(find_metric("brier"), result.summary)
        why = why or result.why_undefined("roc_auc", label)
        return why or "the scores of the class and of the rest do not overlap"
    why = result.why_undefined("recall", label) or result.why_undefined("specificity", label)
    return why or f"the specificity is {int(name == LIKELIHOOD_RATIOS[0])}"


def likelihood_ratio(shares: Values, n_rows: Values) -> Estimate:
    """From the share of the class's rows, and of the rest, that got one answer (Simel's method)."""
    counts = shares * n_rows
    if not (counts > 0).all():
        counts, n_rows = counts + 0.5, n_rows + 0.5
    with np.errstate(divide="ignore", invalid="ignore"):
        # Half a row on the other side too, or a share of 1 would have no variance.
        variance = (1 / counts - 1 / (n_rows + 0.5 * (counts >= n_rows))).sum()
        smoothed = counts / n_rows
    return Estimate(float(ratio(*shares)), float(np.sqrt(variance)), smoothed[0] / smoothed[1])


def calibration(ranking: Ranking, row_weights: Values) -> dict[str, Estimate]:
    """Logistic regressions of the outcome on the log odds. The intercept's has a slope of 1.

    ``row_weights`` is the weight that counts as one row, for the class and for the rest.
    """
    own, rest = (side.shrunk(_MOST_SCORES) for side in (ranking.own, ranking.rest))
    if not (len(own) and len(rest)):
        return dict.fromkeys(CALIBRATION, UNDEFINED)
    scores = np.append(own.values, rest.values).astype(np.float64)
    odds = logit(scores.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY))
    is_own = np.arange(len(odds)) < len(own)
    weights = np.append(own.each_weight, rest.each_weight)
    rows = is_own.astype(np.float64), weights, np.where(is_own, row_weights[0], row_weights[1])
    ones = np.ones((len(odds), 1))
    # Unless the two sides overlap, the likeliest slope is infinite.
    overlap = odds[is_own].min() < odds[~is_own].max() and odds[~is_own].min() < odds[is_own].max()
    slope = _last_coefficient(np.c_[ones, odds], 0 * odds, *rows) if overlap else UNDEFINED
    return dict(zip(CALIBRATION, (slope, _last_coefficient(ones, odds, *rows)), strict=True))


def _last_coefficient(
    design: Values, offset: Values, outcome: Values, weights: Values, row_weights: Values
) -> Estimate:
    """By Newton's method with halved steps. The error is the sandwich estimate."""

    def loss(coefficients: Values) -> float:
        margins = design @ coefficients + offset
        return float(weights @ (np.logaddexp(0, margins) - outcome * margins))

    found = np.zeros(design.shape[1])
    for _ in range(_MOST_STEPS):
        fitted = expit(design @ found + offset)
        inverse = np.linalg.pinv((design.T * (weights * fitted * (1 - fitted))) @ design)
        step = inverse @ (design.T @ (weights * (outcome - fitted)))
        step /= max(1, np.abs(step).max() / 4)
        limit = loss(found) * (1 + 1e-12)
        while np.abs(step).max() > 1e-9 and loss(found + step) > limit:
            step /= 2
        found += step
        if np.abs(step).max() <= 1e-9:
            spread = (design.T * (weights * row_weights * (outcome - fitted) ** 2)) @ design
            error = float(np.sqrt(max((inverse @ spread @ inverse)[-1, -1], 0)))
            return Estimate(float(found[-1]), error, float(found[-1]))
    return UNDEFINED


def decision_curve(ranking: Ranking, thresholds: Values) -> DecisionCurve:
    own, rest, odds = ranking.own, ranking.rest, thresholds / (1 - thresholds)
    found, raised = (it.weight_above(thresholds.astype(it.values.dtype)) for it in (own, rest))
    total = own.total + rest.total
    return DecisionCurve(
        thresholds, (found - raised * odds) / total, (own.total - rest.total * odds) / total
    )
