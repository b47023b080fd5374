"""The confusion matrix, and every figure that follows from it.

All figures work on stacks of matrices, so that a search or a simulation needs no loop. A figure
whose denominator is zero is NaN.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from steelyard.runtime.arrays import Integers
from steelyard.runtime.threads import blocks

Values = NDArray[np.float64]

_ROWS_IN_CACHE = 1 << 16
_DOMINANCE_WEIGHT = 0.1


def confusion_counts(
    truth: Integers, predicted: Integers, n_classes: int, weights: NDArray[Any] | None = None
) -> Values:
    """The rows, or their weight, by ``[true class, predicted class]``, from class codes."""
    counts = np.zeros(n_classes**2)
    if weights is None and n_classes == 2:
        actual, flagged = np.count_nonzero(truth), np.count_nonzero(predicted)
        wrong = np.count_nonzero(truth != predicted)
        hits = (actual + flagged - wrong) / 2
        return np.array([[len(truth) - wrong - hits, flagged - hits], [actual - hits, hits]])
    for block in blocks(len(truth), max(_ROWS_IN_CACHE, 4 * len(counts))):
        cells = np.multiply(truth[block], n_classes, dtype=np.intp)
        cells += predicted[block]
        counts += np.bincount(cells, None if weights is None else weights[block], len(counts))
    return counts.reshape(n_classes, n_classes)


class Tally(NamedTuple):
    """The diagonal and the margins of confusion matrices. The last axis is the class."""

    hits: Values
    actual: Values
    predicted: Values

    @classmethod
    def of(cls, matrices: ArrayLike) -> Self:
        counts = np.asarray(matrices, dtype=np.float64)
        return cls(np.diagonal(counts, axis1=-2, axis2=-1), counts.sum(-1), counts.sum(-2))

    @property
    def others(self) -> Values:
        """Per class, the rows of all other classes."""
        return np.asarray(self.actual.sum(-1, keepdims=True) - self.actual)


def ratio(part: ArrayLike, whole: ArrayLike) -> Values:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(np.greater(whole, 0), np.divide(part, whole), np.nan)


def precision(tally: Tally) -> Values:
    return ratio(tally.hits, tally.predicted)


def recall(tally: Tally) -> Values:
    return ratio(tally.hits, tally.actual)


def specificity(tally: Tally) -> Values:
    # Sums of weights round, which must not take a share below zero.
    return np.maximum(1 - ratio(tally.predicted - tally.hits, tally.others), 0)


def npv(tally: Tally) -> Values:
    """The negative predictive value: of the rows not given a class, the share not of it."""
    cleared = tally.predicted.sum(-1, keepdims=True) - tally.predicted
    return np.maximum(1 - ratio(tally.actual - tally.hits, cleared), 0)


def f_beta(tally: Tally, beta: float = 1.0) -> Values:
    return ratio((1 + beta**2) * tally.hits, beta**2 * tally.actual + tally.predicted)


def class_g_mean(tally: Tally) -> Values:
    return np.sqrt(recall(tally) * specificity(tally))


def class_iba(tally: Tally) -> Values:
    return iba_from(class_g_mean(tally), recall(tally), specificity(tally))


def weighted_mean(figures: Values, tally: Tally) -> Values:
    return ratio(np.nansum(figures * tally.actual, axis=-1), _counted(figures, tally, tally.actual))


def macro_mean(figures: Values, tally: Tally) -> Values:
    return ratio(np.nansum(figures, axis=-1), _counted(figures, tally, 1.0))


def _counted(figures: Values, tally: Tally, weights: ArrayLike) -> Values:
    """The weight of the classes in a mean. One that has rows but is never predicted counts as 0."""
    counted = ~np.isnan(figures) | ((tally.actual > 0) & (tally.predicted == 0))
    return np.asarray((counted * np.asarray(weights)).sum(-1))


def pooled(tally: Tally) -> Tally:
    """For micro means: every class's yes-or-no decisions in one two-class tally, "yes" first."""
    hits, total = tally.hits.sum(-1), tally.actual.sum(-1)
    others = total * ((tally.actual + tally.predicted > 0).sum(-1) - 1)
    margins = np.stack([total, others], axis=-1)
    return Tally(np.stack([hits, others - total + hits], axis=-1), margins, margins)


def accuracy(tally: Tally) -> Values:
    return ratio(tally.hits.sum(-1), tally.actual.sum(-1))


def balanced_accuracy(tally: Tally) -> Values:
    return macro_mean(recall(tally), tally)


def g_mean(tally: Tally) -> Values:
    """The geometric mean of the classes' recalls."""
    with np.errstate(divide="ignore"):
        return np.exp(macro_mean(np.log(recall(tally)), tally))


def iba(tally: Tally) -> Values:
    """The index of balanced accuracy, over all classes."""
    return iba_from(g_mean(tally), balanced_accuracy(tally), macro_mean(specificity(tally), tally))


def iba_from(g_means: Values, recalls: Values, specificities: Values) -> Values:
    return (1 + _DOMINANCE_WEIGHT * (recalls - specificities)) * g_means**2


def mcc(tally: Tally) -> Values:
    actual, predicted = _shares(tally.actual), _shares(tally.predicted)
    spreads = (actual * (1 - actual)).sum(-1) * (predicted * (1 - predicted)).sum(-1)
    return ratio(accuracy(tally) - (actual * predicted).sum(-1), np.sqrt(spreads))


def kappa(tally: Tally) -> Values:
    chance = (_shares(tally.actual) * _shares(tally.predicted)).sum(-1)
    return ratio(accuracy(tally) - chance, 1 - chance)


def _shares(counts: Values) -> Values:
    return ratio(counts, counts.sum(-1, keepdims=True))


def expected_cost(matrices: Values, costs: Values) -> Values:
    """The mean cost of a row, where ``costs`` is laid out as the matrices are."""
    return ratio((matrices * costs).sum((-2, -1)), matrices.sum((-2, -1)))
