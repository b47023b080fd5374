"""New rows' probabilities and answers against those of the held-out rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from steelyard.metrics.confusion import Values
from steelyard.monitoring.alarms import Alarm, significant
from steelyard.runtime.arrays import Floats, Integers
from steelyard.runtime.errors import quoted
from steelyard.runtime.printable import percent
from steelyard.validation.held_out import HeldOut

if TYPE_CHECKING:
    from steelyard.decisions.classifier import DecidingClassifier

_RISK = 0.02
# Held-out scores come from models of fewer rows, so the final model's differ a little anyway.
_LEAST_ODDS_RATIO = 2.0
_LEAST_MEAN_CHANGE = 0.12
_LEAST_RATE_CHANGE = 0.03
"""For a class among several, unless the goal is about it."""


@dataclass(frozen=True, eq=False)
class ScoreSums:
    """Weighted sums over rows: per class, its probabilities and its answers."""

    weight: float
    probabilities: Values
    answers: Values
    highest: float
    """Of each row's highest probability."""

    @classmethod
    def of(cls, probabilities: Floats, codes: Integers, weights: Values | None = None) -> Self:
        weights = np.ones(len(codes)) if weights is None else weights
        answers = np.bincount(codes, weights, probabilities.shape[1]).astype(np.float64)
        highest = float(weights @ probabilities.max(axis=1))
        return cls(float(weights.sum()), weights @ probabilities, answers, highest)

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.weight + other.weight,
            self.probabilities + other.probabilities,
            self.answers + other.answers,
            self.highest + other.highest,
        )


@dataclass(frozen=True, eq=False)
class ExpectedScores:
    held_out: HeldOut
    probabilities: Values
    sums: ScoreSums
    n_rows: float
    """Effective."""

    watched: list[int]
    """The classes whose rate of answers matters however small it is."""

    knows_answers: bool
    """False if the rule needs amounts that were not kept."""

    @classmethod
    def of(cls, model: "DecidingClassifier", class_shares: Values) -> Self | None:
        held_out, goal = model._held_out, model.goal_
        scored = held_out.support > 0
        if np.count_nonzero(scored) < 2:
            return None
        probabilities, amounts = model.calibration_(held_out.scores), held_out.amount(goal.amount)
        codes = model.rule_.decide(probabilities, amounts)
        sums = ScoreSums.of(probabilities, codes, held_out.weights * class_shares[held_out.codes])
        n_rows = sums.weight**2 / (class_shares[scored] ** 2 / held_out.support[scored]).sum()
        watched = goal.gated if goal.positive is None else [goal.positive, *goal.gated]
        if len(class_shares) == 2:
            watched = watched[:1] or [int(class_shares.argmin())]
        knows_answers = goal.amount is None or amounts is not None
        return cls(held_out, probabilities, sums, n_rows, watched, knows_answers)

    def alarms(self, observed: ScoreSums, classes: list[Any]) -> Iterator[Alarm]:
        expected, n_classes = self.sums, len(classes)
        watched = np.isin(np.arange(n_classes), self.watched)
        tested = watched | (n_classes > 2)
        risk = _RISK / (2 * np.count_nonzero(tested) + 1)

        def changed(part: str) -> tuple[Any, Any, Any]:
            p, q = (getattr(sums, part) / sums.weight for sums in (expected, observed))
            return p, q, significant(p, self.n_rows, q, observed.weight, risk)

        def alarm(kind: str, what: str, p: float, q: float) -> Alarm:
            message = f"{what}, against {percent(p)} on held-out training rows."
            return Alarm(None, kind, message, float(p), float(q))

        p, q, sure = changed("answers")
        odds = np.array([p * (1 - q), q * (1 - p)])
        large = odds.max(axis=0) >= _LEAST_ODDS_RATIO * odds.min(axis=0)
        large &= watched | (abs(q - p) >= _LEAST_RATE_CHANGE)
        reported = tested & sure & large & self.knows_answers
        for code in np.flatnonzero(reported):
            what = f"The model answers {quoted([classes[code]])} for {percent(q[code])} of rows"
            yield alarm("answer_rate", what, p[code], q[code])
        p, q, sure = changed("probabilities")
        for code in np.flatnonzero(tested & ~reported & sure & (abs(q - p) >= _LEAST_MEAN_CHANGE)):
            what = f"The mean probability of {quoted([classes[code]])} is {percent(q[code])}"
            yield alarm("scores", what, p[code], q[code])
        p, q, sure = changed("highest")
        if sure and p - q >= _LEAST_MEAN_CHANGE:
            yield alarm("confidence", f"A row's highest probability averages {percent(q)}", p, q)
