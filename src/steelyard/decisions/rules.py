"""The step from probabilities to a decision."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from steelyard.archive.state import Reader, State
from steelyard.decisions.costs import Costs
from steelyard.runtime.arrays import Floats
from steelyard.runtime.errors import InputError, note

TINY = 1e-200


@dataclass(frozen=True, eq=False)
class Rule:
    """The first class in ``thresholds`` whose probability reaches its threshold; failing that,
    of the other classes, the one with the greatest ``weight * merit``.

    A class's merit is its probability or, with ``regrets``, one over the expected regret of it.
    """

    weights: NDArray[np.float64]
    thresholds: dict[int, float] = field(default_factory=dict)
    regrets: Costs | None = None
    usual_amount: float | None = None
    """Stands in for a missing amount."""

    min_confidence: float = 0.0
    """A row abstains when its answer's probability is below this."""

    alert_cost: float = 0.0
    """What `charging` added to the regrets. It is kept only to be told."""

    def charging(self, code: int, cost: float) -> Self:
        """With that answer dearer by ``cost``, so that only rows which save more are given it."""
        assert self.regrets is not None
        fixed = self.regrets.fixed + cost * (np.arange(len(self.weights)) == code)
        return replace(self, regrets=replace(self.regrets, fixed=fixed), alert_cost=cost)

    def merits(self, probabilities: Floats, amounts: Floats | None = None) -> NDArray[np.float64]:
        if self.regrets is None:
            return np.asarray(probabilities + TINY, np.float64)
        return 1 / (self.regrets.expected(probabilities, self.filled(amounts)) + TINY)

    def decide(self, probabilities: Floats, amounts: Floats | None = None) -> NDArray[np.intp]:
        """The code of each row's class."""
        weights = self.weights.copy()
        weights[list(self.thresholds)] = 0
        codes: NDArray[np.intp] = (self.merits(probabilities, amounts) * weights).argmax(axis=1)
        for code, threshold in reversed(self.thresholds.items()):
            codes[probabilities[:, code] >= threshold] = code
        return codes

    def threshold(self, positive: int) -> float | None:
        """For two classes: the probability of ``positive`` from which it is chosen, if one is."""
        if len(self.weights) > 2 or (self.regrets and self.regrets.per_amount.any()):
            return None
        negative = 1 - positive
        if self.thresholds:
            return (
                self.thresholds[positive]
                if positive in self.thresholds
                else 1 - self.thresholds[negative]
            )
        bar, gain = self.stakes(self.regrets.fixed if self.regrets else 1 - np.eye(2), positive)
        return bar / gain if 0 <= bar <= gain and gain else None

    def stakes(self, regrets: Floats, positive: int) -> tuple[float, float]:
        """For two classes, ``(bar, gain)``: ``positive`` wins when probability * gain > bar."""
        negative = 1 - positive
        flagging = regrets[:, positive] * self.weights[negative]
        passing = regrets[:, negative] * self.weights[positive]
        extra = flagging - passing
        return float(extra[negative]), float(extra[negative] - extra[positive])

    def filled(self, amounts: Floats | None) -> Floats | None:
        if amounts is None or not np.isnan(amounts).any():
            return amounts
        if self.usual_amount is None:
            raise InputError(
                "Some amounts are missing. Fill them, or train with this amount column."
            )
        note(f"Missing amounts count as {self.usual_amount:g}, the median.")
        return np.nan_to_num(amounts, nan=self.usual_amount)

    def to_state(self) -> State:
        return {
            "weights": self.weights,
            "gated": list(self.thresholds),
            "thresholds": list(self.thresholds.values()),
            "regrets": self.regrets
            and {"fixed": self.regrets.fixed, "per_amount": self.regrets.per_amount},
            "usual_amount": self.usual_amount,
            "min_confidence": self.min_confidence,
            "alert_cost": self.alert_cost,
        }

    @classmethod
    def from_state(cls, state: Reader, n_classes: int) -> Self:
        weights = state.array("weights", np.float64, (n_classes,))
        state.require(((weights > 0) & (weights < 1e100)).all(), "class weights are out of range")
        gated, thresholds = state.values("gated", int), state.values("thresholds", float)
        known = set(gated) < set(range(n_classes)) and len(set(gated)) == len(gated) == len(
            thresholds
        )
        state.require(known and np.isfinite(thresholds).all(), "each threshold needs its class")
        regrets = None
        if "regrets" in state:
            section, square = state.section("regrets"), (n_classes, n_classes)
            parts = [section.array(name, np.float64, square) for name in ("fixed", "per_amount")]
            state.require(
                all(((p >= 0) & (p < np.inf)).all() for p in parts), "costs are out of range"
            )
            regrets = Costs(*parts)
        usual = state.value("usual_amount", float) if "usual_amount" in state else None
        least, cost = (
            state.value(name, float) if name in state else 0.0
            for name in ("min_confidence", "alert_cost")
        )
        state.require(0 <= least <= 2 and 0 <= cost < np.inf, "the rule is out of range")
        return cls(weights, dict(zip(gated, thresholds, strict=True)), regrets, usual, least, cost)
