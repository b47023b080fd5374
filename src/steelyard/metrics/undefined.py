"""Why a figure has no value, in words."""

from typing import Any

from steelyard.metrics.registry import Metric
from steelyard.metrics.summary import Summary
from steelyard.runtime.errors import quoted

_NO_SCORES = "no scores were given"
_ONE_CLASS = "all rows belong to one class"


def missing_input(metric: Metric, summary: Summary) -> str | None:
    """What the metric needs and was not given, if anything."""
    if not summary.support.any():
        return "no row could be judged"
    if metric.needs != "labels":
        if not summary.rankings:
            return _NO_SCORES
        if metric.needs == "probabilities" and not summary.probabilities:
            return "the scores are not probabilities"
        return None
    if summary.confusion is None:
        if len(summary.support) > 2:
            return "one column of scores cannot choose among more than two classes"
        return "the scores are not probabilities, and no threshold or predictions were given"
    if metric.needs_positive and summary.positive is None:
        return "there is no positive class"
    if metric.name == "expected_cost":
        return "no costs were given"
    return None


def lacks_a_class(metric: Metric, summary: Summary) -> bool:
    """A mean that is meant to count the rare class says nothing if only one class has rows."""
    of_classes = metric.name == "balanced_accuracy" or (metric.mean, metric.figure) == (
        "macro",
        "f1",
    )
    return of_classes and len(summary.support) > 1 and (summary.support > 0).sum() < 2


def reason(metric: Metric, summary: Summary, classes: list[Any]) -> str:
    if missing := missing_input(metric, summary):
        return missing
    if lacks_a_class(metric, summary):
        absent = [label for label, size in zip(classes, summary.support, strict=True) if not size]
        return f"there are no rows of {quoted(absent)}"
    if metric.needs == "scores":
        return class_reason(metric, summary, classes, summary.judged[0])
    if metric.needs_positive and summary.positive is not None:
        return class_reason(metric, summary, classes, summary.positive)
    return _ONE_CLASS if (summary.support > 0).sum() < 2 else "only one class is ever predicted"


def class_reason(metric: Metric, summary: Summary, classes: list[Any], code: int) -> str:
    name = quoted([classes[code]])
    if metric.needs == "scores" and code not in summary.rankings:
        return f"no scores were given for {name}"
    if metric.needs == "labels" and summary.confusion is None:
        return str(missing_input(metric, summary))
    if metric.figure == "precision":
        return f"{name} is never predicted"
    if metric.figure == "npv":
        return f"{name} is always predicted"
    return f"there are no rows of {name}" if summary.support[code] == 0 else _ONE_CLASS
