"""imbalanced-learn's metric functions, with its conventions.

Unlike in `evaluate`, a class that is only predicted counts in a mean, and an undefined figure is 0.
"""

import functools
import inspect
import warnings
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from steelyard.cells.matching import plain
from steelyard.metrics.batch import numbers
from steelyard.metrics.confusion import Values, ratio
from steelyard.metrics.evaluation import evaluate
from steelyard.runtime.allowed import AMOUNT, Allowed, check_allowed, one_of
from steelyard.runtime.errors import InputError, note, quoted
from steelyard.runtime.printable import printable

_BOTH = ("sensitivity", "specificity")
_RULES = {
    "alpha": AMOUNT,
    "average": one_of("binary", "macro", "micro", "weighted", None),
    "correction": Allowed(lambda value: AMOUNT.holds(value) and value <= 1, "from 0 to 1"),
    "zero_division": one_of("warn", 0, 1)
    | Allowed(lambda value: value in (0.0, 1.0) or value != value, "NaN"),
}


class _Counts(NamedTuple):
    """Per chosen class, the weight of its rows, of those predicted as it, and of both."""

    labels: list[Any]
    actual: Values
    predicted: Values
    hits: Values
    others: Values
    """The weight of the rows of all other classes, chosen or not."""

    @classmethod
    def of(cls, y_true: Any, y_pred: Any, sample_weight: Any, labels: Any = None) -> Self:
        result = evaluate(y_true, y_pred, sample_weight=sample_weight)
        tally, classes = result.summary.tally, plain(result.classes)
        met = tally.actual + tally.predicted > 0
        if sample_weight is not None and not met.all():
            met = np.isin(classes, cls.of(y_true, y_pred, None).labels)
        others = np.append(tally.others, tally.actual.sum())
        hits, actual, predicted = (
            np.append(part, 0) for part in (tally.hits, tally.actual, tally.predicted)
        )
        counts = cls(classes, actual, predicted, hits, others)
        present = [label for label, is_met in zip(classes, met, strict=True) if is_met]
        return counts.among(present if labels is None else plain(labels))

    def among(self, labels: list[Any]) -> Self:
        """A label that is not here takes the last entry, which `of` adds for an absent class."""
        place_of = {label: place for place, label in enumerate(self.labels)}
        places = [place_of.get(label, -1) for label in labels]
        return type(self)(labels, *(part[places] for part in self[1:]))

    def sensitivity(self, warn: bool = True, fill: Any = 0) -> Values:
        return self.share(self.hits, self.actual, "Sensitivity", "has no rows", warn, fill)

    def specificity(self, warn: bool = True) -> Values:
        passed = (self.others - self.predicted + self.hits).clip(0)
        return self.share(passed, self.others, "Specificity", "has no others", warn, 0)

    def share(
        self, part: Values, whole: Values, name: str, cause: str, warn: bool, fill: Any
    ) -> Values:
        if warn and not whole.all():
            from sklearn.exceptions import UndefinedMetricWarning

            named = quoted([self.labels[place] for place in np.flatnonzero(whole == 0)])
            message = f"{name} is undefined, and set to {fill}, for a class that {cause}: {named}."
            warnings.warn(message, UndefinedMetricWarning, stacklevel=4)
        return np.where(whole > 0, ratio(part, whole), fill)


def sensitivity_specificity_support(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = None,
    warn_for: Collection[str] = _BOTH,
    sample_weight: Any = None,
) -> tuple[Any, Any, Any]:
    """Each class's sensitivity, specificity and rows; or two averages and None.

    ``labels`` chooses the classes and their order. ``average`` is "binary" for ``pos_label``
    alone, or "macro", "micro" or "weighted". An undefined figure is 0, with a warning if it is
    named in ``warn_for``.
    """
    check_allowed({"average": average}, _RULES)
    if average == "binary":
        counts = _positive_counts(y_true, y_pred, sample_weight, pos_label)
    else:
        if pos_label not in (None, 1):
            note('pos_label acts only with average="binary". For one class, pass labels.')
        counts = _Counts.of(y_true, y_pred, sample_weight, labels)
    if average == "micro":
        counts = _Counts([tuple(counts.labels)], *(it.sum(keepdims=True) for it in counts[1:]))
    figures = (
        counts.sensitivity("sensitivity" in warn_for),
        counts.specificity("specificity" in warn_for),
    )
    if average is None:
        return *figures, _support(counts, sample_weight)
    weights = counts.actual if average == "weighted" else np.ones(len(counts.labels))
    return _mean(figures[0], weights), _mean(figures[1], weights), None


def _positive_counts(y_true: Any, y_pred: Any, sample_weight: Any, positive: Any) -> _Counts:
    counts = _Counts.of(y_true, y_pred, sample_weight)
    if len(counts.labels) > 2:
        raise InputError('There are more than two classes. Pass an average, such as "macro".')
    if len(counts.labels) == 2 and positive not in counts.labels:
        raise InputError(f"pos_label is {positive!r}. Pass one of {quoted(counts.labels)}.")
    return _Counts.of(y_true, y_pred, sample_weight, [positive])


def _support(counts: _Counts, sample_weight: Any) -> Any:
    return counts.actual.astype(np.int64) if sample_weight is None else counts.actual


def _mean(figures: Values, weights: Values) -> float:
    known = ~np.isnan(figures)
    return (
        float(np.average(figures[known], weights=weights[known])) if weights[known].any() else 0.0
    )


def sensitivity_score(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
) -> Any:
    """The share of a class's rows that are found. See `sensitivity_specificity_support`."""
    options = {"labels": labels, "pos_label": pos_label, "sample_weight": sample_weight}
    return sensitivity_specificity_support(
        y_true, y_pred, average=average, warn_for=["sensitivity"], **options
    )[0]


def specificity_score(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
) -> Any:
    """The share of the other classes' rows that are not flagged. As for `sensitivity_score`."""
    options = {"labels": labels, "pos_label": pos_label, "sample_weight": sample_weight}
    return sensitivity_specificity_support(
        y_true, y_pred, average=average, warn_for=["specificity"], **options
    )[1]


def geometric_mean_score(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "multiclass",
    sample_weight: Any = None,
    correction: float = 0.0,
) -> Any:
    """The geometric mean of the classes' recalls, with ``correction`` in place of a recall of 0.

    With another ``average``, as for `sensitivity_score`: that of sensitivity and specificity.
    """
    check_allowed({"correction": correction}, _RULES)
    if average == "multiclass":
        recalls = _Counts.of(y_true, y_pred, sample_weight, labels).sensitivity()
        with np.errstate(divide="ignore"):
            return float(np.exp(np.log(np.where(recalls > 0, recalls, correction)).mean()))
    options = {"labels": labels, "pos_label": pos_label, "sample_weight": sample_weight}
    found, passed, _ = sensitivity_specificity_support(y_true, y_pred, average=average, **options)
    return (found * passed) ** 0.5


def make_index_balanced_accuracy(
    *, alpha: float = 0.1, squared: bool = True
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A decorator that weighs a metric of labels by 1 + alpha * (sensitivity - specificity).

    With ``squared``, the metric is squared first.
    """
    check_allowed({"alpha": alpha}, _RULES)

    def decorate(metric: Callable[..., Any]) -> Callable[..., Any]:
        signature = inspect.signature(metric)

        @functools.wraps(metric)
        def weighted(*args: Any, **kwargs: Any) -> Any:
            if {"y_score", "y_prob", "y_proba", "y2"} & set(signature.parameters):
                raise InputError("The index needs a metric of predicted labels, not of scores.")
            call = signature.bind(*args, **kwargs)
            call.apply_defaults()
            given = call.arguments
            shared = ("labels", "pos_label", "sample_weight")
            options = {name: given[name] for name in shared if name in given}
            average = given.get("average", "binary")
            found, passed, _ = sensitivity_specificity_support(
                *list(given.values())[:2],
                average="macro" if average == "multiclass" else average,
                **options,
            )
            return (1 + alpha * (found - passed)) * metric(*args, **kwargs) ** (1 + squared)

        return weighted

    return decorate


def macro_averaged_mean_absolute_error(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None
) -> float:
    """For ordered classes that are numbers: the mean over the true classes of each one's error."""
    result = evaluate(y_true, y_pred, sample_weight=sample_weight)
    values, counts = numbers(list(result.classes), "classes"), np.asarray(result.confusion)
    gaps = np.abs(np.subtract.outer(values, values, dtype=np.float64))
    return float(np.nanmean(ratio((counts * gaps).sum(axis=1), counts.sum(axis=1))))


def classification_report_imbalanced(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    target_names: Sequence[str] | None = None,
    sample_weight: Any = None,
    digits: int = 2,
    alpha: float = 0.1,
    output_dict: bool = False,
    zero_division: Any = "warn",
) -> Any:
    """Each class's precision, recall, specificity, F1, G-mean, IBA and support, as text or a dict.

    The last line has their means, weighted by support. ``alpha`` is as for
    `make_index_balanced_accuracy`. ``zero_division`` stands for an undefined precision, recall or
    F1; "warn" is 0 with a warning.
    """
    check_allowed({"alpha": alpha, "zero_division": zero_division}, _RULES)
    counts = _Counts.of(y_true, y_pred, sample_weight, labels)
    names = list(map(str, counts.labels if target_names is None else target_names))
    if len(names) < len(counts.labels) or (labels is None and len(names) > len(counts.labels)):
        raise InputError(f"target_names must name each of the {len(counts.labels)} classes.")
    warn = zero_division == "warn"
    fill = 0 if warn else zero_division
    hits, either = counts.hits, counts.actual + counts.predicted
    found, passed = counts.sensitivity(False), counts.specificity(warn)
    columns = {
        "pre": counts.share(hits, counts.predicted, "Precision", "is never predicted", warn, fill),
        "rec": counts.sensitivity(warn, fill),
        "spe": passed,
        "f1": counts.share(2 * hits, either, "F1", "never occurs", warn, fill),
        "geo": np.sqrt(found * passed),
        "iba": (1 + alpha * (found - passed)) * found * passed,
    }
    means = {short: _mean(figures, counts.actual) for short, figures in columns.items()}
    rows, support = (
        np.column_stack(list(columns.values())).tolist(),
        _support(counts, sample_weight),
    )
    lines = list(zip(names, rows, support.tolist(), strict=False))
    total = support.sum().item()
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
    text = [f"{name:>{width}} " + "".join(f" {x:>9}" for x in rest) for name, *rest in cells]
    return "\n".join([text[0], "", *text[1:-1], "", text[-1], ""])
