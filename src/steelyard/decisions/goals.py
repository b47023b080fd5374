"""What the user wants from a model's decisions, checked against the classes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from steelyard.cells.matching import positive_class
from steelyard.decisions.costs import Costs
from steelyard.decisions.user_metric import read_metric
from steelyard.metrics.registry import Metric, find_metric
from steelyard.metrics.shares import need_positive, read_share, shares_by_class, stated_shares
from steelyard.runtime.errors import InputError, note, quoted

# What these are when no such goal is set.
AIMS = {"metric": "macro_f1"} | dict.fromkeys(
    ("min_recall", "min_precision", "threshold", "max_error", "costs", "amount", "alerts")
)
_MAJORITY = 0.6
GOAL_PARAMETERS = (*AIMS, "positive", "prevalence")


@dataclass(frozen=True, eq=False)
class Goal:
    """Classes are named by their codes. `TunedClassifier` documents the parameters."""

    metric: Metric
    """What the class weights maximise, unless there are costs."""

    positive: int | None
    floors: dict[int, float]
    """On recall."""

    costs: Costs | None
    amount: str | int | None
    alerts: float | None
    shares: NDArray[np.float64]
    """Of the classes, among the rows to come."""

    stated_shares: bool
    precision_floors: dict[int, float] = field(default_factory=dict)
    thresholds: dict[int, float] = field(default_factory=dict)
    max_error: float | None = None

    @classmethod
    def of(
        cls,
        classes: NDArray[Any],
        sizes: NDArray[np.float64],
        metric: Any = "macro_f1",
        positive: Any = None,
        min_recall: Any = None,
        costs: Any = None,
        amount: str | int | None = None,
        alerts: Any = None,
        prevalence: Any = None,
        min_precision: Any = None,
        threshold: Any = None,
        max_error: Any = None,
    ) -> Self:
        by_class = {
            "recall floor": min_recall,
            "precision floor": min_precision,
            "threshold": threshold,
        }
        aims = (*by_class.values(), max_error, alerts if costs is None else costs)
        if sum(aim is not None for aim in aims) > 1:
            raise InputError(
                "State one goal: a recall floor, a precision floor, a threshold, a bound on the "
                "error, costs, or a budget of alerts. Only the last two go together."
            )
        for given in by_class.values():
            if positive is None and isinstance(given, Mapping) and len(classes) == 2:
                positive = next(iter(given), None)
        place = positive_class(classes, sizes, positive)
        floors, precision_floors, thresholds = (
            _for_some_classes(given, what, classes, place) for what, given in by_class.items()
        )
        if alerts is not None:
            need_positive(place, "A budget of alerts")
            alerts = read_share(alerts, "budget of alerts")
        return cls(
            _counted_metric(read_metric(metric, classes, place), place, costs is not None),
            place,
            floors,
            None if costs is None else Costs.of(costs, classes, amount is not None),
            None if costs is None else amount,
            alerts,
            stated_shares(prevalence, classes, sizes, place),
            prevalence is not None and prevalence != {},
            precision_floors,
            thresholds,
            None if max_error is None else read_share(max_error, "bound on the error"),
        )

    @property
    def gated(self) -> list[int]:
        """The classes that are chosen by a threshold of their own, in order of precedence."""
        if self.alerts is not None and self.positive is not None and self.costs is None:
            return [self.positive]
        return [*self.floors, *self.precision_floors, *self.thresholds]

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
        aims = []
        if self.costs is not None:
            aims.append("the least cost" + ("" if self.amount is None else f", by {self.amount}"))
        if self.alerts is not None:
            aims.append(
                f'alerts for "{classes[self.positive]}" on at most {self.alerts * 100:.3g}% of rows'
            )
        for what, by_class in (
            ("recall of at least", self.floors),
            ("precision of at least", self.precision_floors),
            ("a threshold of", self.thresholds),
        ):
            if each := [f'{share:g} on "{classes[code]}"' for code, share in by_class.items()]:
                aims.append(f"{what} {' and '.join(each)}")
        if self.max_error is not None:
            aims.append(f"an error of at most {self.max_error:g} among answered rows")
        of_class = f' on "{classes[self.positive]}"' if self.metric.needs_positive else ""
        return ", with ".join(aims) or f"the best {self.metric.title}{of_class}"


def _for_some_classes(
    given: Any, what: str, classes: NDArray[Any], positive: int | None
) -> dict[int, float]:
    shares = shares_by_class(given, what, classes, positive)
    if len(shares) == len(classes):
        raise InputError(f"Not every class can have a {what}. Leave one to give way.")
    return shares


def _counted_metric(metric: Metric, positive: int | None, has_costs: bool) -> Metric:
    if metric.name == "expected_cost" and not has_costs:
        raise InputError("expected_cost needs the cost of each kind of mistake. Give costs.")
    if metric.needs != "labels" or metric.name == "expected_cost":
        # No rule changes a figure of the scores alone, yet rows still need labels.
        return find_metric("macro_f1")
    one_sided = metric.needs_positive and metric.figure != "f1"
    if one_sided or (metric.figure == "precision" and metric.mean != "micro"):
        raise InputError(
            f"{metric.name} alone is best with a useless rule. Use an F-score such as f2 or f0.5, "
            "a floor on recall or precision, or a budget of alerts."
        )
    if metric.needs_positive:
        need_positive(positive, metric.name)
    return metric
