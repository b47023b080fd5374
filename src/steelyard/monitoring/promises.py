"""What a model's goal promises of new rows, and whether labelled rows bear it out."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any, Literal

from steelyard.cells.matching import matching, plain
from steelyard.metrics.intervals import Interval
from steelyard.metrics.registry import find_metric
from steelyard.metrics.result import Evaluation


@dataclass(frozen=True)
class Promise:
    """A bound on a figure, with the figure's value and 95% interval on new rows."""

    figure: str
    statement: str
    bound: float
    at_least: bool
    value: float | None
    interval: Interval | None

    @property
    def verdict(self) -> Literal["held", "broken", "unclear"]:
        """Unclear if the figure is undefined, or misses the bound by no more than chance might."""
        if self.value is None or self.interval is None:
            return "unclear"
        sign = 1 if self.at_least else -1
        if sign * (self.value - self.bound) >= 0:
            return "held"
        return "broken" if all(sign * (it - self.bound) < 0 for it in self.interval) else "unclear"

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"verdict": self.verdict}


def check_promises(model: Any, result: Evaluation) -> list[Promise]:
    """A goal that sets no bound is held to the interval that `steelyard train` measured."""
    if not hasattr(model, "goal_") or result.confusion is None:
        return []
    return list(_of_goal(model, result)) or list(_of_training(model, result))


def _of_goal(model: Any, result: Evaluation) -> Iterator[Promise]:
    goal, labels = model.goal_, plain(model.classes_)
    tuned = model.decision_["classes"] if goal.floors else []
    for code, floor in goal.floors.items():
        # Too few held-out rows promise less than the floor that was asked for.
        promised = tuned[code]["promised_recall"]
        bound = floor if promised > floor - 1e-3 else promised
        statement = f"recall of at least {bound:g} on {labels[code]}"
        statement += "" if bound == floor else f" ({floor:g} was asked for)"
        yield Promise("recall", statement, bound, True, *_figure(result, "recall", labels[code]))
    if goal.alerts is not None:
        rate = result.answer_rate(labels[goal.positive]) if _has(result, model.positive_) else None
        yield Promise(
            "answer_rate",
            goal.describe(model.classes_),
            goal.alerts,
            False,
            *(rate or (None, None)),
        )


def _of_training(model: Any, result: Evaluation) -> Iterator[Promise]:
    goal, tested = model.goal_, model._profile and model._profile.held_out
    metric = goal.metric if goal.costs is None else find_metric("expected_cost")
    if tested and tested.goal == goal_in_full(model) and metric.name in tested.figures:
        value, low, high = tested.figures[metric.name]
        statement = f"{metric.title} near {value:.3f} ({low:.3f} to {high:.3f}), as in training"
        bound = low if metric.greater_is_better else high
        label = model.positive_ if metric.needs_positive else None
        figure = _figure(result, metric.name, label)
        yield Promise(metric.name, statement, bound, metric.greater_is_better, *figure)


def goal_in_full(model: Any) -> str:
    """Differs whenever `retune` has changed the goal, so that older figures no longer apply."""
    goal = model.goal_
    parts = [goal.describe(model.classes_)]
    if goal.costs is not None:
        parts.append(f"mistakes cost {goal.costs.fixed.sum():g} in all")
        if goal.costs.per_amount.any():
            parts[-1] += f" and {goal.costs.per_amount.sum():g} times the amount"
    if goal.stated_shares:
        parts.append(f"the rarest class is {100 * goal.shares.min():.3g}% of rows")
    return "; ".join(parts)


def _has(result: Evaluation, label: Any) -> bool:
    return matching(result.classes, label) is not None


def _figure(result: Evaluation, name: str, label: Any) -> tuple[float | None, Interval | None]:
    if label is not None and not _has(result, label):
        return None, None
    return result.value(name, label), result.interval(name, label)
