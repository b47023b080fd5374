"""ARSA-BM's measure of balance, and the class counts at which its loop stops."""

from bisect import bisect_left
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from steelyard.cells.labels import encode_labels

Counts = NDArray[np.int64]

# A threshold such as 0.8 is met by a balance of exactly 4/5, though the float is a little larger.
_ROUNDING = Fraction(1, 10**15)


def balance_degree(y: ArrayLike) -> float:
    """The balance of labels: m / (m + s), for class counts of mean m and standard deviation s.

    It is 1 for equal classes. Two classes never score below 0.5, however unequal.
    """
    return balance_of(np.bincount(encode_labels(y)[1]))


def balance_gain(y: ArrayLike) -> dict[Any, float]:
    """For each label, the change in `balance_degree` that one more row of it would make."""
    classes, codes = encode_labels(y)
    return dict(zip(classes.tolist(), gains_of(np.bincount(codes)).tolist(), strict=True))


def balance_of(counts: ArrayLike) -> float:
    """The balance of class counts or weights. Classes with none are left out."""
    present = np.asarray(counts, dtype=np.float64)
    present = present[present > 0]
    return float(present.mean() / (present.mean() + present.std()))


def ratio_of(counts: ArrayLike) -> float:
    """The imbalance ratio: the largest class over the smallest that has any rows."""
    sizes = np.asarray(counts)
    return float(sizes.max() / sizes[sizes > 0].min())


def gains_of(counts: Counts) -> NDArray[np.float64]:
    n_classes = len(counts)
    mean = counts.mean() + 1 / n_classes
    variance = counts.var() + (2 * (counts - counts.mean()) + 1 - 1 / n_classes) / n_classes
    gains: NDArray[np.float64] = mean / (mean + np.sqrt(variance.clip(0))) - balance_of(counts)
    return gains


def balanced_counts(counts: Counts, threshold: float) -> Counts:
    """The counts once rows, added one by one to the smallest class, bring balance to `threshold`.

    Balance rises from each whole level to the next, and within a level it can only dip and then
    rise. So the first crossing is found by two bisections, of the level and of the rows within it.
    """
    present = counts[counts > 0]
    goal = Fraction(threshold) - _ROUNDING

    def raised(level: int, extra: int = 0) -> Counts:
        filled = np.maximum(present, level)
        filled[np.flatnonzero(filled == level)[:extra]] += 1
        return filled

    def reached(filled: Counts) -> bool:
        total, squares = int(filled.sum()), sum(count**2 for count in filled.tolist())
        return (len(filled) * squares - total**2) * goal**2 <= (total * (1 - goal)) ** 2

    if goal <= 0 or reached(present):
        return counts.copy()
    level = bisect_left(range(present.max()), True, key=lambda level: reached(raised(level + 1)))
    extra = bisect_left(range(len(present)), True, key=lambda rows: reached(raised(level, rows)))
    result = counts.copy()
    result[counts > 0] = raised(level, extra)
    return result


def within_budget(counts: Counts, wanted: Counts, budget: int) -> Counts:
    """Fill toward the wanted counts, up to the highest level that adds at most `budget` rows."""

    def filled(level: int) -> Counts:
        return np.minimum(np.maximum(counts, level), wanted)

    def too_many(level: int) -> bool:
        return bool((filled(level + 1) - counts).sum() > budget)

    return filled(bisect_left(range(wanted.max()), True, key=too_many))
