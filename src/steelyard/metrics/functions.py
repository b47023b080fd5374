"""Figures as plain functions, under the names that imbalanced-learn gives them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from steelyard.metrics.confusion import weighted_mean
from steelyard.metrics.evaluation import evaluate
from steelyard.runtime.allowed import check_allowed, one_of
from steelyard.runtime.errors import InputError, note
from steelyard.runtime.printable import printable

_AVERAGES = ("binary", "macro", "micro", "weighted", None)
_REPORTED = {
    "pre": "precision",
    "rec": "recall",
    "spe": "specificity",
    "f1": "f1",
    "geo": "g_mean",
    "iba": "iba",
}


def sensitivity_score(
    y_true: Any,
    y_pred: Any,
    *,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
) -> Any:
    """The recall of ``pos_label``; or a "macro", "micro" or "weighted" ``average``.

    With ``average=None``, an array of each class's. An undefined figure is NaN.
    """
    return _figure("recall", y_true, y_pred, pos_label, average, sample_weight)


def specificity_score(
    y_true: Any,
    y_pred: Any,
    *,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
) -> Any:
    """The share of the other classes' rows that are not flagged. As for `sensitivity_score`."""
    return _figure("specificity", y_true, y_pred, pos_label, average, sample_weight)


def geometric_mean_score(
    y_true: Any,
    y_pred: Any,
    *,
    pos_label: Any = 1,
    average: str | None = "multiclass",
    sample_weight: Any = None,
) -> Any:
    """The geometric mean of all the classes' recalls.

    With another ``average``, as for `sensitivity_score`: that of recall and specificity.
    """
    if average == "multiclass":
        return evaluate(y_true, y_pred, sample_weight=sample_weight).g_mean
    return _figure("g_mean", y_true, y_pred, pos_label, average, sample_weight)


def classification_report_imbalanced(
    y_true: Any,
    y_pred: Any,
    *,
    target_names: Sequence[str] | None = None,
    sample_weight: Any = None,
    digits: int = 2,
    output_dict: bool = False,
) -> Any:
    """Each class's precision, recall, specificity, F1, G-mean, IBA and support, as text or a dict.

    The last line has their means, weighted by support. An undefined figure is NaN.
    """
    result = evaluate(y_true, y_pred, sample_weight=sample_weight)
    names = list(map(str, result.classes if target_names is None else target_names))
    if len(names) != len(result.classes):
        raise InputError(f"target_names must name each of the {len(result.classes)} classes.")
    columns = {short: result.class_values(name) for short, name in _REPORTED.items()}
    means = {short: float(weighted_mean(it, result.summary.tally)) for short, it in columns.items()}
    rows = np.column_stack(list(columns.values())).tolist()
    lines = list(zip(names, rows, result.support.tolist(), strict=True))
    total = result.support.sum().item()
    if output_dict:
        by_class = {name: dict(zip(columns, row, strict=True), sup=n) for name, row, n in lines}
        averages = {f"avg_{short}": mean for short, mean in means.items()}
        return by_class | averages | {"total_support": total}
    lines.append(("avg / total", list(means.values()), total))
    cells = [("", *columns, "sup")]
    cells += [
        (printable(name), *(f"{x:.{digits}f}" for x in row), f"{n:.10g}") for name, row, n in lines
    ]
    width = max(len(row[0]) for row in cells)
    text = [f"{name:>{width}} " + "".join(f"{x:>10}" for x in rest) for name, *rest in cells]
    return "\n".join([text[0], "", *text[1:-1], "", text[-1], ""])


def _figure(
    name: str, y_true: Any, y_pred: Any, positive: Any, average: str | None, weights: Any
) -> Any:
    check_allowed({"average": average}, {"average": one_of(*_AVERAGES)})
    label = positive if average == "binary" else None
    result = evaluate(y_true, y_pred, positive=label, sample_weight=weights)
    if average is None:
        return result.class_values(name)
    if average == "binary" and len(result.classes) > 2:
        raise InputError('There are more than two classes. Pass an average, such as "macro".')
    if name == "g_mean" and average in ("macro", "weighted"):
        # imbalanced-learn averages recall and specificity first.
        rates = (result.value(f"{average}_{rate}") for rate in ("recall", "specificity"))
        return math.sqrt(math.prod(math.nan if rate is None else rate for rate in rates))
    name = name if average == "binary" else f"{average}_{name}"
    if (value := result.value(name, label)) is None:
        note(f"{name} is undefined, and given as NaN: {result.why_undefined(name, label)}.")
    return math.nan if value is None else value
