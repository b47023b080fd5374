"""Thresholds on one class's probability: for a floor on its recall, or a budget of alerts."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc, betaincinv

from steelyard.metrics.confusion import Values, ratio

RISK = 0.05
NEVER = 2.0


def rows_needed(floor: float) -> int:
    """The fewest rows that, with none missed, promise this recall."""
    return math.ceil(math.log(RISK) / math.log(floor))


def promised_recall(recall: float, support: float) -> float:
    """The one-sided Clopper-Pearson bound."""
    hits = recall * support
    return float(betaincinv(hits, max(support - hits, 0) + 1, RISK)) if hits > 0 else 0.0


@dataclass(frozen=True, eq=False)
class Cutoffs:
    """Every threshold that flags a different set of rows, from none to all."""

    thresholds: Values
    rows: NDArray[np.intp]
    flagged: NDArray[np.intp]
    """How many of ``rows`` each threshold flags."""

    members: NDArray[np.bool_]

    @classmethod
    def of(cls, probabilities: Values, members: NDArray[np.bool_], free: NDArray[np.bool_]) -> Self:
        """Only ``free`` rows can be flagged; an earlier threshold took the others."""
        rows = np.flatnonzero(free)
        rows = rows[np.argsort(-probabilities[rows], kind="stable")]
        falling = probabilities[rows]
        steps = np.flatnonzero(falling[1:] < falling[:-1]) + 1
        above, below = falling[steps - 1], falling[steps]
        # Midway, so that a score which is rounded another way still falls on the same side.
        between = np.maximum(np.sqrt(above) * np.sqrt(below), np.nextafter(below, NEVER))
        top = np.nextafter((1 + falling.max(initial=0)) / 2, NEVER)
        flagged = np.concatenate([[0], steps, [len(rows)]])
        return cls(np.concatenate([[top], between, [0]]), rows, flagged, members)

    def for_budget(self, budget: float, weights: Values) -> float:
        within = self.total(weights) <= budget * weights.sum() * (1 + 1e-9)
        return float(self.thresholds[np.count_nonzero(within) - 1])

    def for_recall(self, floor: float, support: float, weights: Values) -> float:
        """The most precise of the thresholds that promise the floor, or else miss fewest rows."""
        caught = self.total(weights * self.members)
        recalls = np.minimum(ratio(caught, weights[self.members].sum()), 1)
        enough = np.flatnonzero((recalls >= floor) & (np.diff(caught, prepend=0) > 0))
        hits = recalls[enough] * support
        promising = enough[betainc(hits, support - hits + 1, floor) <= RISK]
        first = promising[0] if len(promising) else np.searchsorted(caught, caught[-1])
        precisions = np.nan_to_num(ratio(caught, self.total(weights)))[first:]
        best = np.flatnonzero(precisions >= precisions.max() * (1 - 1e-9))[-1]
        return float(self.thresholds[first + best])

    def total(self, weights: Values) -> Values:
        """The weight that each threshold flags."""
        return np.append(0, np.cumsum(weights[self.rows]))[self.flagged]
