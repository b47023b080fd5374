"""What a fitted model promises about new rows, and whether labelled rows bear it out."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, Self

from steelyard.cells.matching import matching
from steelyard.decisions.thresholds import RISK
from steelyard.metrics.intervals import Interval
from steelyard.metrics.registry import find_metric
from steelyard.metrics.result import Evaluation
from steelyard.monitoring.description import goal_in_full

_FIGURES = {
    "min_recall": "recall",
    "min_precision": "precision",
    "max_error": "error among answered rows",
    "alerts": "share of rows flagged",
}
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Promise:
    """One entry of a model's ``promises_`` or ``promises(evaluation)``. It prints as a sentence.

    Attributes
    ----------
    goal : "min_recall", "min_precision", "max_error", "alerts", or a metric's name
    label : the class that it is about, or None
    asked, promised : float
        The figure that was stated, and the one that the held-out rows support. For a metric, the
        figure that `steelyard train` measured, and the worse end of its 95% interval.
    rows : the independent held-out rows behind it, if they are known
    value, interval, coverage
        Once checked: the figure on the new rows, its 95% interval, and the share answered.
    """

    goal: str
    label: Any
    asked: float
    promised: float
    rows: int | None
    value: float | None = None
    interval: Interval | None = None
    coverage: float | None = None

    @property
    def is_metric(self) -> bool:
        """Whether it repeats a figure of training, and not a bound that was asked for."""
        return self.goal not in _FIGURES

    @property
    def figure(self) -> str:
        """What is measured, in words."""
        return find_metric(self.goal).title if self.is_metric else _FIGURES[self.goal]

    @property
    def is_floor(self) -> bool:
        """Whether the figure is to be at least ``promised``, and not at most."""
        if self.is_metric:
            return find_metric(self.goal).greater_is_better
        return self.goal in ("min_recall", "min_precision")

    @property
    def confidence(self) -> float | None:
        """None for a budget or a metric, which varies around its held-out figure on new rows."""
        return None if self.goal == "alerts" or self.is_metric else 1 - RISK

    @property
    def as_asked(self) -> bool:
        """Whether the goal could be promised in full."""
        shortfall = self.asked - self.promised if self.is_floor else self.promised - self.asked
        return self.is_metric or shortfall < 1e-4

    @property
    def bound(self) -> float:
        """What new rows are held to: ``promised``, but no more than was asked for."""
        return self.asked if self.as_asked and not self.is_metric else self.promised

    @property
    def verdict(self) -> Literal["held", "broken", "unclear"] | None:
        """None until checked. Unclear if the figure is undefined, or misses within noise."""
        if self.coverage is None:
            return None
        if self.value is None or self.interval is None:
            return "unclear"
        sign = 1 if self.is_floor else -1
        if sign * (self.value - self.bound) >= -_ROUNDING:
            return "held"
        return "broken" if all(sign * (it - self.bound) < 0 for it in self.interval) else "unclear"

    def checked(self, evaluation: Evaluation) -> Self:
        """A copy with its figure in an evaluation of the model's answers."""
        value, interval = self._measured(evaluation)
        return replace(self, value=value, interval=interval, coverage=evaluation.coverage)

    def _measured(self, result: Evaluation) -> tuple[float | None, Interval | None]:
        absent = self.label is not None and matching(result.classes, self.label) is None
        if absent or result.summary.confusion is None:
            return None, None
        if self.goal == "alerts":
            return result.answer_rate(self.label)
        if self.goal == "max_error":
            right, ends = result.value("accuracy"), result.interval("accuracy")
            assert right is not None
            assert ends is not None
            return 1 - right, Interval(1 - ends.high, 1 - ends.low)
        name = self.goal if self.is_metric else self.figure
        return result.value(name, self.label), result.interval(name, self.label)

    def to_dict(self) -> dict[str, Any]:
        derived = ("figure", "is_floor", "confidence", "as_asked", "bound", "verdict")
        return asdict(self) | {name: getattr(self, name) for name in derived} | {"text": str(self)}

    def __str__(self) -> str:
        if self.goal == "alerts":
            return (
                f'At most about {self.promised * 100:.3g}% of rows are flagged as "{self.label}".'
            )
        what = f"the {self.figure}" if self.label is None else f'{self.figure} on "{self.label}"'
        side = "least" if self.is_floor else "most"
        if self.is_metric:
            return (
                f"As in training, {what} is near {self.asked:.3f}: at {side} {self.promised:.3f}."
            )
        return (
            f"With {self.confidence:.0%} confidence, {what} is at {side} {self.promised:g}"
            + ("." if self.rows is None else f", by {self.rows:,} held-out rows.")
            + ("" if self.as_asked else f" That falls short of the {self.asked:g} asked for.")
        )


def promise_of_training(model: Any) -> list[Promise]:
    """For a goal that aims at a figure and sets it no bound. `retune` ends this promise."""
    goal, tested = model.goal_, model._profile and model._profile.held_out
    bounded = goal.floors or goal.precision_floors or goal.max_error or goal.alerts
    metric = goal.metric if goal.costs is None else find_metric("expected_cost")
    if (bounded and goal.costs is None) or not tested or tested.goal != goal_in_full(model):
        return []
    if metric.name not in tested.figures:
        return []
    value, low, high = tested.figures[metric.name]
    label = model.positive_ if metric.needs_positive else None
    return [Promise(metric.name, label, value, low if metric.greater_is_better else high, None)]
