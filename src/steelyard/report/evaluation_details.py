"""Promises, segments, screening figures and paired comparisons, for the terminal."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.console import Group, RenderableType
from rich.text import Text

from steelyard.metrics.paired import PairedComparison
from steelyard.metrics.registry import find_metric
from steelyard.metrics.result import Evaluation
from steelyard.report.terminal import table, text
from steelyard.report.wording import figure, shortened, span

if TYPE_CHECKING:
    from steelyard.monitoring.promises import Promise

_VERDICTS = {
    "held": ("It held", "green"),
    "broken": ("It did not hold", "red"),
    "unclear": ("These rows cannot tell", "yellow"),
}
_SCREENING = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
    "positive_likelihood_ratio": "Likelihood ratio, positive",
    "negative_likelihood_ratio": "Likelihood ratio, negative",
    "calibration_slope": "Calibration slope",
    "calibration_intercept": "Calibration intercept",
}
_THRESHOLDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)


def promises_view(promises: Sequence["Promise"]) -> RenderableType:
    lines = []
    for promise in promises:
        verdict, style = _VERDICTS[promise.verdict]
        found = f": {figure(promise.value)} ({span(promise.interval)})" if promise.interval else ""
        lines.append(text(f"The promise was {promise.statement}. {verdict}{found}.", style))
    return Group(*([Text(), *lines] if lines else []))


def segments_view(result: Evaluation, column: str) -> RenderableType:
    names = ["macro_f1", "accuracy"] if result.positive is None else ["recall", "precision"]
    names = names if result.confusion is not None else ["roc_auc"]
    names += [it for it in ("average_precision", "expected_cost") if result.value(it) is not None]
    code = result.summary.positive

    def cell(segment: Evaluation, name: str) -> Text:
        ends = segment.interval(name)
        return Text.assemble(figure(segment.value(name)), (f" ({span(ends)})" * bool(ends), "dim"))

    rows = [
        [
            "(missing)" if key is None else shortened(f"{key:.12g}" if type(key) is float else key),
            f"{segment.n_rows:,}",
            *([] if code is None else [f"{segment.class_rows[code]:,.0f}"]),
            *(cell(segment, name) for name in names),
        ]
        for key, segment in result.segments.items()
    ]
    own = [] if code is None else [f"Of {shortened(result.positive)}"]
    headers = [shortened(column), "Rows", *own, *(f"{_title(name)} (95%)" for name in names)]
    return Group(Text(), table(headers, rows))


def screening_view(result: Evaluation) -> RenderableType:
    rows = [
        [
            title,
            figure(result.value(name)),
            text(span(result.interval(name)) or result.why_undefined(name), "dim"),
        ]
        for name, title in _SCREENING.items()
    ]
    parts = [table([f"Screening for {shortened(result.positive)}", "Value", "95% interval"], rows)]
    if result.has_probabilities:
        curve = zip(*result.decision_curve(thresholds=_THRESHOLDS), strict=True)
        rows = [[f"{threshold:g}", *map(figure, benefits)] for threshold, *benefits in curve]
        parts.append(table(["Threshold", "Net benefit", "Of treating all"], rows))
    return Group(*(piece for part in parts for piece in (Text(), part)))


def comparison_view(comparison: PairedComparison, names: Sequence[str]) -> RenderableType:
    first, second = (shortened(name) for name in names)
    metric = find_metric(comparison.metric).title
    verdict = {
        "first": f"{first} is better than {second} on {metric}.",
        "second": f"{second} is better than {first} on {metric}.",
        "unclear": f"These rows show no clear difference on {metric}.",
    }[comparison.verdict]
    scope = f"The answers differ on {comparison.n_disagreements:,} of {comparison.n_rows:,} rows."
    rows = [
        [
            _title(name),
            *map(figure, (it.first, it.second, it.difference)),
            text(span(it.interval), "dim"),
        ]
        for name, it in comparison.differences.items()
    ]
    headers = ["Figure", first, second, "Difference", "Paired 95% interval"]
    return Group(Text(), text(f"{verdict} {scope}", "bold"), Text(), table(headers, rows))


def _title(name: str) -> str:
    title = find_metric(name).title
    return title[0].upper() + title[1:]
