"""The scores of some rows in order, exactly or in bounded memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from steelyard.metrics.confusion import Values
from steelyard.runtime.arrays import Floats, Integers, run_starts
from steelyard.runtime.threads import CELLS_IN_CACHE, blocks

_MOST_LANDMARKS = 1 << 16


@dataclass(frozen=True)
class SortedScores:
    values: Floats
    """Ascending."""

    weights: Values | None = None
    """All above zero. None stands for ones."""

    exact: bool = True
    """False once neighbouring scores have been pooled to save memory."""

    @classmethod
    def sorting(cls, values: Floats, weights: Values | None = None) -> Self:
        """Sort ``values``, which the caller gives up."""
        if weights is None:
            values.sort()
            return cls(values)
        order = np.argsort(values)
        return cls(values[order], weights[order])

    @classmethod
    def constant(cls, value: float, weight: float) -> Self:
        return cls(np.full(int(weight > 0), value), np.full(int(weight > 0), float(weight)))

    @classmethod
    def merging(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        values = np.concatenate([part.values for part in parts])
        if all(part.weights is None for part in parts):
            return cls.sorting(values)
        # A stable sort merges the sorted runs in linear time.
        order = np.argsort(values, kind="stable")
        weights = np.concatenate([part.each_weight for part in parts])
        return cls(values[order], weights[order], all(part.exact for part in parts))

    def __len__(self) -> int:
        return len(self.values)

    @property
    def each_weight(self) -> Values:
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def total(self) -> float:
        return float(self.weight_from(np.zeros(1, np.intp))[0])

    @cached_property
    def _tails(self) -> Values:
        # Summed from the top, where precision is decided and the sums are small.
        return np.append(np.cumsum(self.each_weight[::-1])[::-1], 0.0)

    def weight_from(self, places: Integers) -> Values:
        """The weight at and after each place."""
        if self.weights is None:
            return np.subtract(len(self), places, dtype=np.float64)
        return self._tails[places]

    def weight_above(self, thresholds: Floats, side: Literal["left", "right"] = "left") -> Values:
        """The weight above each threshold; on the left side, at it too."""
        return self.weight_from(np.searchsorted(self.values, thresholds, side))

    def sum_of(self, function: Callable[[Values], Values], power: int = 1) -> float:
        total = 0.0
        for block in blocks(len(self), CELLS_IN_CACHE):
            terms = function(self.values[block].astype(np.float64)) ** power
            total += (terms if self.weights is None else terms * self.weights[block]).sum()
        return total

    def landmarks(self, count: int) -> NDArray[Any]:
        """About ``count`` places, spread over the weight and closest at the two ends."""
        reach = np.log(max(len(self), 2)) + 1
        shares = expit(np.linspace(-reach, reach, count))
        if self.weights is None:
            places = (shares * len(self)).astype(np.intp)
        else:
            places = np.searchsorted(np.cumsum(self.weights), shares * self.total)
        return np.unique(np.clip(np.r_[0, places, len(self)], 0, len(self) - 1))

    def shrunk(self, size: int) -> Self:
        """At most about ``size`` entries: one per distinct score, or else per run of scores."""
        if len(self) <= size:
            return self
        values = self.values
        exact = int(np.count_nonzero(values[1:] != values[:-1])) < size
        if exact:
            starts = run_starts(values)
        else:
            # A score that many rows share is a landmark, so it stays apart and keeps its ties.
            marks = values[self.landmarks(min(size // 2, _MOST_LANDMARKS))]
            starts = np.union1d(values.searchsorted(marks), values.searchsorted(marks, "right"))[
                :-1
            ]
        stops = np.append(starts[1:], len(self))
        if self.weights is None:
            weights, terms = (stops - starts).astype(np.float64), values
        else:
            weights, terms = np.add.reduceat(self.weights, starts), values * self.weights
        means = (np.add.reduceat(terms, starts) / weights).astype(values.dtype)
        return type(self)(
            means.clip(values[starts], values[stops - 1]), weights, self.exact and exact
        )
