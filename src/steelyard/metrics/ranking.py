"""How scores rank one class against the rest: every curve and its area, from one sort."""

import bisect
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from steelyard.metrics.confusion import Values, ratio
from steelyard.metrics.sorted_scores import SortedScores
from steelyard.runtime.arrays import Floats, run_starts
from steelyard.runtime.threads import CELLS_IN_CACHE, blocks, map_threads

Flags = NDArray[np.bool_]

_ROWS_WORTH_THREADS = 200_000


class Curve(NamedTuple):
    """What is flagged at each threshold, from the highest down. A score at a threshold is flagged.

    Plot ``recall`` on ``false_positive_rate`` for the ROC curve, and ``precision`` on ``recall``.
    """

    thresholds: Floats
    true_positives: Values
    false_positives: Values

    @property
    def recall(self) -> Values:
        return ratio(self.true_positives, self.true_positives[-1])

    @property
    def false_positive_rate(self) -> Values:
        return ratio(self.false_positives, self.false_positives[-1])

    @property
    def precision(self) -> Values:
        return ratio(self.true_positives, self.true_positives + self.false_positives)


class Reliability(NamedTuple):
    """Per bin of probabilities that holds rows: their mean, the true share, and the rows."""

    predicted: Values
    observed: Values
    support: Values


def jobs_for(n_rows: int) -> int:
    return -1 if n_rows >= _ROWS_WORTH_THREADS else 1


def _chosen(scores: Floats, flags: Flags) -> Floats:
    # Indexing copies runs of rows, which is quick only when the runs are long.
    return scores[flags] if np.count_nonzero(flags) > 0.9 * len(flags) else scores.compress(flags)


@dataclass(frozen=True)
class Ranking:
    """One class's scores: those given to its own rows, and those given to the rest."""

    own: SortedScores
    rest: SortedScores

    @classmethod
    def of(cls, scores: Floats, is_own: Flags, weights: Values | None, n_jobs: int) -> Self:
        sides = [is_own, ~is_own]
        if weights is not None:

            def weighted(side: Flags) -> SortedScores:
                return SortedScores.sorting(scores.compress(side), weights.compress(side))

            return cls(*map_threads(weighted, sides, n_jobs))
        own, rest = map_threads(lambda side: _chosen(scores, side), sides, n_jobs)
        pieces = sorted([own, rest], key=len, reverse=True)
        if n_jobs != 1 and len(pieces[0]) > 3 * len(pieces[1]):
            # The common side is nearly all the work, so its lower and upper halves sort apart.
            common, middle = pieces[0], len(pieces[0]) // 2
            common.partition(middle)
            pieces[:1] = common[:middle], common[middle:]
        map_threads(np.ndarray.sort, pieces, n_jobs)
        return cls(SortedScores(own), SortedScores(rest))

    @property
    def within_unit_range(self) -> bool:
        sides = [side.values for side in (self.own, self.rest) if len(side)]
        return all(values[0] >= 0 and values[-1] <= 1 for values in sides)

    @property
    def roc_auc(self) -> float:
        return float(ratio(self._areas[0], self.own.total * self.rest.total))

    @property
    def average_precision(self) -> float:
        return float(ratio(self._areas[1], self.own.total))

    @cached_property
    def _areas(self) -> Values:
        """Both areas change only at the class's own scores, which are few when it is rare."""
        starts = np.append(run_starts(self.own.values), len(self.own))
        rest_total = self.rest.total

        def sums(block: slice) -> tuple[float, float]:
            found = self.own.weight_from(starts[block.start : block.stop + 1])
            gained = found[:-1] - found[1:]
            flagged, beating = self._rest_above(self.own.values[starts[block]])
            return (
                (gained * (rest_total - (flagged + beating) / 2)).sum(),
                (gained * np.nan_to_num(ratio(found[:-1], found[:-1] + flagged))).sum(),
            )

        parts = map_threads(sums, blocks(len(starts) - 1, CELLS_IN_CACHE), jobs_for(len(starts)))
        return np.asarray(np.reshape(parts, (-1, 2)).sum(0))

    def _rest_above(self, thresholds: Floats) -> tuple[Values, Values]:
        """The weight of the rest at or above each ascending threshold, and strictly above it."""
        start = np.searchsorted(self.rest.values, thresholds[0])
        nearby = self.rest.values[
            start : np.searchsorted(self.rest.values, thresholds[-1], "right")
        ]
        first = np.searchsorted(nearby, thresholds)
        past = first.copy()
        if len(nearby):
            tied = np.flatnonzero(nearby.take(first, mode="clip") == thresholds)
            past[tied] = np.searchsorted(nearby, thresholds[tied], "right")
        return self.rest.weight_from(start + first), self.rest.weight_from(start + past)

    def curve(self, max_points: int | None = None, including: Any = ()) -> Curve:
        """At every distinct score, or at some and those in ``including``."""
        marks = [
            side.values
            if max_points is None or len(side) <= max_points // 2
            else side.values[side.landmarks(max(max_points // 2 - 2, 0))]
            for side in (self.own, self.rest)
        ]
        thresholds = np.unique(
            np.concatenate([*marks, np.array(including, marks[0].dtype, ndmin=1)])
        )
        found, raised = self.own.weight_above(thresholds), self.rest.weight_above(thresholds)
        return Curve(thresholds[::-1], found[::-1], raised[::-1])

    def edge(self, k: float) -> Any:
        """The highest score that flags at least ``k`` rows, or the lowest if there are fewer."""
        sides = [side.values for side in (self.own, self.rest) if len(side)]

        def too_few(score: Any) -> bool:
            return bool(self.own.weight_above(score) + self.rest.weight_above(score) < k)

        ends = [(values, bisect.bisect_left(values, True, key=too_few)) for values in sides]
        enough = [values[end - 1] for values, end in ends if end]
        return max(enough, default=min(values[0] for values in sides))

    def hits_in_top(self, k: float) -> float:
        """The class's rows among the ``k`` highest scores. A tie at the edge is shared evenly."""
        edge = self.edge(k)
        found, raised = (
            np.array([side.weight_above(edge, "right"), side.weight_above(edge)])
            for side in (self.own, self.rest)
        )
        return float(np.interp(k, found + raised, found))

    def binned(self, n_bins: int) -> Values:
        """Per even bin of probability: the sum of the scores, the class's rows, and all rows."""
        inner_edges = np.linspace(0, 1, n_bins + 1)[1:-1]
        mass, rows = np.zeros(n_bins), np.zeros((2, n_bins))
        for number, side in enumerate((self.own, self.rest)):
            edges = np.r_[0, np.searchsorted(side.values, inner_edges, "right"), len(side)]
            rows[number] = -np.diff(side.weight_from(edges))
            terms = side.values if side.weights is None else side.values * side.weights
            mass += [part.sum(dtype=np.float64) for part in np.split(terms, edges[1:-1])]
        return np.array([mass, rows[0], rows.sum(0)])
