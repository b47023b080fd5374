"""What the user wants from a model's decisions, checked against the classes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from steelyard.cells.matching import positive_class
from steelyard.decisions.costs import Costs
from steelyard.metrics.registry import Metric, find_metric
from steelyard.metrics.shares import need_positive, read_share, shares_by_class, stated_shares
from steelyard.runtime.errors import InputError, note, quoted

# What these are when no such goal is set.
AIMS = {"metric": "macro_f1", "min_recall": None, "costs": None, "amount": None, "alerts": None}
_MAJORITY = 0.6
GOAL_PARAMETERS = (*AIMS, "positive", "prevalence")


@dataclass(frozen=True, eq=False)
class Goal:
    """Classes are named by their codes. `TunedClassifier` documents the parameters."""

    metric: Metric
    """What the class weights maximise, unless there are costs."""

    positive: int | None
    floors: dict[int, float]
    costs: Costs | None
    amount: str | int | None
    alerts: float | None
    shares: NDArray[np.float64]
    """Of the classes, among the rows to come."""

    stated_shares: bool

    @classmethod
    def of(
        cls,
        classes: NDArray[Any],
        sizes: NDArray[np.float64],
        metric: str = "macro_f1",
        positive: Any = None,
        min_recall: Any = None,
        costs: Any = None,
        amount: str | int | None = None,
        alerts: Any = None,
        prevalence: Any = None,
    ) -> Self:
        if sum(aim is not None for aim in (min_recall, costs, alerts)) > 1:
            raise InputError("State one goal: a recall floor, costs, or a budget of alerts.")
        if positive is None and isinstance(min_recall, Mapping) and len(classes) == 2:
            positive = next(iter(min_recall), None)
        place = positive_class(classes, sizes, positive)
        floors = shares_by_class(min_recall, "recall floor", classes, place)
        if len(floors) == len(classes):
            raise InputError("Not every class can have a recall floor. Leave one to give way.")
        if alerts is not None:
            need_positive(place, "A budget of alerts")
            alerts = read_share(alerts, "budget of alerts")
        return cls(
            _counted_metric(metric, place, costs is not None),
            place,
            floors,
            None if costs is None else Costs.of(costs, classes, amount is not None),
            None if costs is None else amount,
            alerts,
            stated_shares(prevalence, classes, sizes, place),
            prevalence is not None and prevalence != {},
        )

    @property
    def gated(self) -> list[int]:
        """The classes that are chosen by a threshold of their own, in order of precedence."""
        if self.alerts is not None and self.positive is not None:
            return [self.positive]
        return list(self.floors)

    def note_majority(self, classes: NDArray[Any]) -> None:
        """With labels 0 and 1 the positive class is 1, even where 0 is the rare one."""
        aimed = self.gated or ([self.positive or 0] if self.metric.needs_positive else [])
        if len(aimed) == 1 and self.shares[aimed[0]] >= _MAJORITY:
            note(
                f"The goal is about class {quoted(classes[aimed[:1]])}, which is the majority "
                f"({self.shares[aimed[0]]:.0%} of rows). If a rarer class matters, name it as "
                "the positive class."
            )

    def describe(self, classes: NDArray[Any]) -> str:
        if self.costs is not None:
            return "the least cost" + ("" if self.amount is None else f", by {self.amount}")
        if self.alerts is not None:
            return (
                f"alerts for {classes[self.positive]} on at most {self.alerts * 100:.3g}% of rows"
            )
        if self.floors:
            floors = (f"{floor:g} on {classes[code]}" for code, floor in self.floors.items())
            return f"recall of at least {' and '.join(floors)}"
        of_class = f" on {classes[self.positive]}" if self.metric.needs_positive else ""
        return f"the best {self.metric.title}{of_class}"


def _counted_metric(name: str, positive: int | None, has_costs: bool) -> Metric:
    metric = find_metric(name)
    if metric.name == "expected_cost" and not has_costs:
        raise InputError("expected_cost needs the cost of each kind of mistake. Give costs.")
    if metric.needs != "labels" or metric.name == "expected_cost":
        # No rule changes a figure of the scores alone, yet rows still need labels.
        return find_metric("macro_f1")
    one_sided = metric.needs_positive and metric.figure != "f1"
    if one_sided or (metric.figure == "precision" and metric.mean != "micro"):
        raise InputError(
            f"{metric.name} alone is best with a useless rule. Use an F-score such as f2 or f0.5, "
            "a recall floor, or a budget of alerts."
        )
    if metric.needs_positive:
        need_positive(positive, metric.name)
    return metric
