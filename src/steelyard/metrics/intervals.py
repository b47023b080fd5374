"""Confidence intervals that stay honest with a handful of rare rows.

A plain bootstrap of five rows that were all found can only say 1.0 to 1.0. The exact interval of a
share instead imagines one more row: a failure for the lower end, and a success for the upper. The
intervals here all do the same.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse as sp
from scipy.special import betaincinv, gammaincinv, ndtri

from steelyard.metrics.confusion import Tally, Values, ratio
from steelyard.metrics.costs import Bill
from steelyard.metrics.ranking import Ranking
from steelyard.metrics.summary import Summary

EXACT_SHARES = ("precision", "recall", "specificity", "npv", "f1")
_DRAWS = 2000
_FEWEST_DRAWS = 200
_NUMBERS_DRAWN = 2_000_000
_CURVE_POINTS = 128


class Interval(NamedTuple):
    low: float
    high: float


def share_interval(part: ArrayLike, whole: ArrayLike, level: float) -> tuple[Values, Values]:
    """Clopper and Pearson's exact interval."""
    part, rest = np.asarray(part), np.maximum(np.subtract(whole, part), 0)
    tail = (1 - level) / 2
    low = np.where(part > 0, betaincinv(part, rest + 1, tail), 0.0)
    return low, np.where(rest > 0, betaincinv(part + 1, rest, 1 - tail), 1.0)


def class_intervals(
    figure: str, counts: Values, squares: Values, level: float
) -> tuple[Values, Values]:
    """Per class, the ends for precision, recall, specificity, NPV or F1."""
    (part, whole), (_, squared) = (_share(figure, Tally.of(cells)) for cells in (counts, squares))
    # Uneven weights carry the evidence of fewer rows (Kish).
    per_weight = np.nan_to_num(ratio(whole, squared))
    low, high = share_interval(part * per_weight, whole * per_weight, level)
    if figure == "f1":
        return 2 * low / (1 + low), 2 * high / (1 + high)
    return low, high


def _share(figure: str, tally: Tally) -> tuple[Values, Values]:
    hits, actual, predicted = tally
    return {
        "precision": (hits, predicted),
        "recall": (hits, actual),
        "specificity": (np.maximum(tally.others - predicted + hits, 0), tally.others),
        "npv": (
            np.maximum(tally.others - predicted + hits, 0),
            predicted.sum(-1, keepdims=True) - predicted,
        ),
        # F1 rises with this share, the Jaccard index.
        "f1": (hits, actual + predicted - hits),
    }[figure]


def simulated_tallies(counts: Values, squares: Values) -> tuple[Tally, Tally]:
    """Tallies that the same model might give on new rows: with an unlucky row, and a lucky one."""
    rng = np.random.default_rng(0)
    support, n_classes = counts.sum(1), len(counts)
    present = np.flatnonzero(support)
    truth, predicted = np.nonzero(counts)
    n_draws = _draws_for(len(truth))
    cell_weight = squares[truth, predicted] / counts[truth, predicted]
    cells = rng.gamma(counts[truth, predicted] / cell_weight, cell_weight, (n_draws, len(truth)))

    def by_class(codes: ArrayLike, factor: ArrayLike) -> Values:
        factors = np.broadcast_to(factor, len(truth)).astype(np.float64)
        spread = sp.csr_array((factors, (np.arange(len(truth)), codes)), (len(truth), n_classes))
        return np.asarray(cells @ spread)

    hits, actual = by_class(truth, truth == predicted), by_class(truth, 1)
    answered = by_class(predicted, 1)
    # A mean of k classes varies by 1 / sqrt(k), and the imagined rows shrink in step.
    extra = np.zeros((2, n_draws, n_classes))
    row_weight = squares.sum(1)[present] / support[present]
    extra[..., present] = rng.gamma(len(present) ** -0.5, row_weight, (2, n_draws, len(present)))
    missed = extra[0]
    shares = ratio(extra[1], extra[1].sum(1, keepdims=True))
    if n_classes == 2:
        misplaced = missed[:, ::-1]
    else:
        misplaced = np.nan_to_num(shares) * missed.sum(1, keepdims=True)
    unlucky = Tally(hits, actual + missed, answered + misplaced)
    return unlucky, Tally(hits + missed, actual + missed, answered + missed)


def _draws_for(numbers_each: int) -> int:
    return int(np.clip(_NUMBERS_DRAWN // numbers_each, _FEWEST_DRAWS, _DRAWS))


def between(unlucky: Values, lucky: Values, level: float) -> Interval:
    tail = (1 - level) / 2
    return Interval(float(np.nanquantile(unlucky, tail)), float(np.nanquantile(lucky, 1 - tail)))


def simulated_areas(summary: Summary, codes: list[int], squares: Values) -> dict[str, Values]:
    """By name, the mean area of these classes on new rows: an unlucky and a lucky row of draws."""
    rng = np.random.default_rng(0)
    n_draws = _draws_for(len(codes) * _CURVE_POINTS * 2)
    support, squared = summary.support, squares.sum(1)
    imagined = 0.5 * len(codes) ** -0.5
    draws = []
    for code in codes:
        rest = np.nan_to_num(ratio(squared.sum() - squared[code], support.sum() - support[code]))
        row_weights = float(squared[code] / support[code]), float(rest) or 1.0
        draws.append(_areas_drawn(summary.rankings[code], row_weights, imagined, n_draws, rng))
    means = np.mean(draws, axis=0)
    if len(codes) > 1:
        # A pair of rows in the wrong order counts against two classes, which the draws miss.
        centres = means.mean(-1, keepdims=True)
        means = centres + np.sqrt(2) * (means - centres)
    return {"roc_auc": np.clip(means[0], 0, 1), "average_precision": np.clip(means[1], 0, 1)}


def _areas_drawn(
    ranking: Ranking,
    row_weights: tuple[float, float],
    imagined: float,
    n_draws: int,
    rng: np.random.Generator,
) -> Values:
    """By ``[area, luck, draw]``: a Bayesian bootstrap of the steps of the class's curve."""
    own, rest = ranking.own, ranking.rest
    marks = own.values if len(own) <= _CURVE_POINTS else own.values[own.landmarks(_CURVE_POINTS)]
    marks = np.unique(marks)[::-1]
    # Steps run from the top: above the first mark, at it, above the next, ..., below the last.
    steps = []
    for side in (own, rest):
        reached = np.column_stack([side.weight_above(marks, "right"), side.weight_above(marks)])
        steps.append(np.maximum(np.diff(np.r_[0, 0, reached.ravel(), side.total, side.total]), 0))
    drawn = [
        rng.gamma(step / weight, weight, (n_draws, len(step)))
        for step, weight in zip(steps, row_weights, strict=True)
    ]
    extra = [rng.gamma(imagined, weight, n_draws) for weight in row_weights]
    areas = []
    for own_end, rest_end in ((-1, 0), (0, -1)):
        found, raised = drawn[0].copy(), drawn[1].copy()
        found[:, own_end], raised[:, rest_end] = extra
        areas.append(_areas(found, raised))
    # Pooling the steps of a long curve shifts its areas a little.
    shift = np.nan_to_num(np.array([ranking.roc_auc, ranking.average_precision]) - _areas(*steps))
    return np.asarray(np.stack(areas, axis=1) + shift[:, None, None])


def _areas(found: Values, raised: Values) -> Values:
    all_found, all_raised = found.cumsum(-1), raised.cumsum(-1)
    beaten = all_raised[..., -1:] - all_raised + raised / 2
    precision = np.nan_to_num(ratio(all_found, all_found + all_raised))
    roc_auc = ratio((found * beaten).sum(-1), all_found[..., -1] * all_raised[..., -1])
    return np.array([roc_auc, ratio((found * precision).sum(-1), all_found[..., -1])])


def total_interval(total: float, variance: float, largest: float, level: float) -> Interval:
    """Fay and Feuer's interval for a sum of losses, of which one more could be ``largest``."""
    tail = (1 - level) / 2

    def end(mean: float, spread: float, share: float) -> float:
        if spread <= 0 or mean <= 0:
            return mean + float(ndtri(share) * np.sqrt(max(spread, 0)))
        return float(gammaincinv(mean**2 / spread, share) * spread / mean)

    return Interval(
        end(total, variance, tail), end(total + largest, variance + largest**2, 1 - tail)
    )


def loss_interval(name: str, summary: Summary, row_weight: float, level: float) -> Interval:
    """For log loss or the Brier score."""
    losses = summary.brier_losses() if name == "brier" else summary.log_losses()
    mean, weight = summary.mean_loss(losses), summary.support.sum()
    squared = summary.mean_loss(losses, power=2)
    if name == "brier" and len(summary.rankings) > 1:
        # A row's error shows in its true class's column, and about as much again in another.
        squared *= 2
    rarest = summary.support[summary.support > 0].min() / weight
    largest = 1.0 if name == "brier" else max(-float(np.log(rarest)), 1.0)
    n_rows = weight / row_weight
    return total_interval(mean, max(squared - mean**2, 0) / n_rows, largest / n_rows, level)


def cost_interval(bill: Bill, n_rows: float, level: float) -> Interval:
    one_more = (bill.dearest - bill.cheapest) / n_rows
    low, high = total_interval(bill.mean - bill.cheapest, bill.variance, one_more, level)
    return Interval(low + bill.cheapest, high + bill.cheapest)
