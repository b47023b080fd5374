"""An evaluation as JSON values."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from steelyard.metrics.intervals import EXACT_SHARES
from steelyard.metrics.registry import METRIC_NAMES, find_metric
from steelyard.metrics.screening import SCREENING_NAMES
from steelyard.metrics.undefined import class_reason

if TYPE_CHECKING:
    from steelyard.metrics.result import Evaluation

_JSON_TYPES = (str, int, float, bool, type(None))


def evaluation_json(result: "Evaluation", intervals: bool) -> dict[str, Any]:
    screened = ("sensitivity", "ppv", *SCREENING_NAMES)
    figures = {name: result.value(name) for name in (*METRIC_NAMES, *screened)}
    per_class = {str(label): dict(row) for label, row in result.per_class.items()}
    for code, (label, row) in enumerate(result.per_class.items()):
        if missing := [name for name, value in row.items() if value is None and name != "coverage"]:
            per_class[str(label)]["undefined"] = {
                name: class_reason(find_metric(name), result.summary, result.classes, code)
                for name in missing
            }
    document = {
        "rows": result.n_rows,
        "classes": list(result.classes),
        "positive": result.positive,
        "threshold": result.threshold,
        **figures,
        "per_class": per_class,
        "confusion": None if result.summary.confusion is None else result.confusion.tolist(),
        "baselines": {name: result.baseline(name) for name in result.headline},
        "undefined": {n: result.why_undefined(n) for n, v in figures.items() if v is None},
        "approximate": result.approximate,
        "groups": result.n_groups,
        "prevalence": result.prevalence and {str(k): v for k, v in result.prevalence.items()},
        "coverage": result.coverage,
    }
    if result.segments:
        document["segments"] = [
            {
                "segment": name if type(name) in _JSON_TYPES else str(name),
                **it.to_dict(intervals),
            }
            for name, it in result.segments.items()
        ]
    if intervals:
        names = [*result.headline]
        if result.positive is not None:
            names += ["specificity", "npv", *screened]
        document["intervals"] = {name: _pair(result.interval(name)) for name in names}
        for name in EXACT_SHARES if result.summary.confusion is not None else ():
            for row, *ends in zip(per_class.values(), *result.class_intervals(name), strict=True):
                row.setdefault("intervals", {})[name] = None if row[name] is None else _pair(ends)
    return document


def _pair(ends: Sequence[Any] | None) -> list[float] | None:
    return None if ends is None else [float(end) for end in ends]
