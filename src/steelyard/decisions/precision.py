"""The lowest cut-off above which a stated share of answers is right, with 95% confidence.

It serves a floor on one class's precision, and a bound on the error among answered rows.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainc, betaincinv

from steelyard.decisions.thresholds import RISK, Cutoffs
from steelyard.metrics.confusion import Values

# A cut-off that the labels picked out of many must pass a stricter test, or luck would pick it.
_SCANNING_RISK = RISK / 25


class Cut(NamedTuple):
    threshold: float
    promised: float
    """The precision that holds with 95% confidence: the floor, or less if that cannot."""

    rows: float
    """The independent held-out rows that reach the threshold."""


def cut_for_precision(
    cutoffs: Cutoffs,
    floor: float,
    probabilities: Values,
    weights: Values,
    counts: Values,
    trim: bool,
) -> Cut:
    """Fixed-sequence testing: lower the cut-off until an exact binomial test first fails.

    The highest cut-offs flag too few rows to pass, so the sequence starts where
    ``probabilities`` say that a pass is likeliest. ``counts`` are each entry's independent rows.
    With ``trim``, rows below the last hit are left out, since they add only mistakes.
    """
    seen = _Flagged.of(cutoffs, cutoffs.members, weights, counts)
    risks = seen.risks(floor)
    start = int(_Flagged.of(cutoffs, probabilities, weights, counts).risks(floor).argmin())
    if risks[start] > RISK:
        start = int(risks.argmin())
        if risks[start] > _SCANNING_RISK:
            best = int(seen.bounds(RISK).argmax())
            promised = float(seen.bounds(_SCANNING_RISK)[best])
            return Cut(float(cutoffs.thresholds[best]), promised, float(seen.rows[best]))
    last = start + int(np.argmax(np.append(risks[start:] > RISK, True))) - 1
    if trim:
        caught = cutoffs.total(weights * cutoffs.members)
        last = max(start, int(np.searchsorted(caught, caught[last])))
    return Cut(float(cutoffs.thresholds[last]), floor, float(seen.rows[last]))


@dataclass(frozen=True)
class _Flagged:
    """At each cut-off: independent hits and misses, and the weight that one of each stands for.

    They are counted apart because a stated prevalence can make one miss outweigh many hits.
    """

    hits: Values
    misses: Values
    hit_weight: Values
    miss_weight: Values

    @classmethod
    def of(cls, cutoffs: Cutoffs, right: ArrayLike, weights: Values, counts: Values) -> "_Flagged":
        right = np.asarray(right, np.float64)
        units, hit, missed = weights / counts, weights * right, weights * (1 - right)
        # The next miss may not have been seen yet, so one of the usual weight is counted in.
        usual = np.average(units, weights=missed if missed.any() else weights)
        hits, misses = cutoffs.total(hit), cutoffs.total(missed)
        hit_weight = np.divide(
            cutoffs.total(hit * units), hits, out=np.full(len(hits), usual), where=hits > 1e-100
        )
        miss_weight = (cutoffs.total(missed * units) + usual**2) / (misses + usual)
        return cls(hits / hit_weight, misses / miss_weight, hit_weight, miss_weight)

    @property
    def rows(self) -> Values:
        return self.hits + self.misses

    def risks(self, floor: float) -> Values:
        """The chance of so many hits if precision were just the floor."""
        needed = floor * self.miss_weight
        unweighted = needed / (needed + (1 - floor) * self.hit_weight)
        return np.where(self.hits > 0, betainc(self.hits, self.misses + 1, unweighted), 1)

    def bounds(self, risk: float) -> Values:
        """The one-sided Clopper-Pearson bounds on precision."""
        unweighted = np.nan_to_num(betaincinv(self.hits, self.misses + 1, risk))
        hit = unweighted * self.hit_weight
        return np.asarray(hit / (hit + (1 - unweighted) * self.miss_weight))
