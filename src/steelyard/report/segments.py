"""The results for each segment or period."""

from typing import Any

from steelyard.metrics.registry import find_metric
from steelyard.metrics.result import Evaluation
from steelyard.report.findings import Finding, title
from steelyard.report.sections import Cell, Part, Question, Section, Table, measured
from steelyard.report.wording import class_names, figure, listed, marked, shortened
from steelyard.runtime.printable import percent


def segments_section(result: Evaluation, column: str) -> Section:
    names = ["macro_f1", "accuracy"] if result.positive is None else ["recall", "precision"]
    names = names if result.summary.confusion is not None else ["roc_auc"]
    judged = list(names)
    names += [it for it in ("average_precision", "expected_cost") if result.value(it) is not None]
    code, labels = result.summary.positive, class_names(map(_label, result.segments))
    rows = []
    for place, (label, segment) in enumerate(zip(labels, result.segments.values(), strict=True)):
        cells: list[object] = [
            Cell(label, place),
            segment.n_rows + sum(segment.unanswered.values()),
        ]
        if code is not None:
            cells.append(
                round(segment.class_rows[code]) + segment.unanswered.get(result.positive, 0)
            )
        if any(it.unanswered for it in result.segments.values()):
            cells.append(Cell(percent(segment.coverage), segment.coverage))
        rows.append([*cells, *(measured(segment, name) for name in names)])
    headers = [shortened(column), "Rows"]
    headers += [] if code is None else [f"Of {marked(shortened(result.positive))}"]
    headers += ["Answered"] if any(it.unanswered for it in result.segments.values()) else []
    said = [finding for name in judged for finding in _weak(result, labels, name)]
    figures = listed([find_metric(name).title for name in judged])
    parts: list[Part] = [
        *(said or [Finding("plain", f"None is clearly below the overall {figures}.")])
    ]
    parts.append(Table([*headers, *(f"{title(name)} (95%)" for name in names)], rows))
    parts += ["The figures are of the answered rows alone."] * bool(result.unanswered)
    return Section(Question.FAILURES, f"By {shortened(column)}", parts, id="segments")


def _label(key: Any) -> Any:
    return "(missing)" if key is None else f"{key:.12g}" if type(key) is float else key


def _weak(result: Evaluation, labels: list[str], name: str) -> list[Finding]:
    """The level allows for the number of segments, or one of many would stand out by chance."""
    overall, level, weak = result.value(name), 1 - 0.05 / len(labels), []
    for label, segment in zip(labels, result.segments.values(), strict=True):
        value = segment.value(name)
        # A mean over other classes than the whole's is another figure.
        alike = name != "macro_f1" or ((segment.support > 0) == (result.support > 0)).all()
        if overall is None or value is None or value >= overall or not alike:
            continue
        if (ends := segment.interval(name, level=level)) and ends.high < overall:
            weak.append((value, f"{marked(label)} ({figure(value)})"))
    if not weak:
        return []
    where = listed([label for _, label in sorted(weak)])
    text = f"{title(name)} is clearly below the overall {figure(overall)} for {where}."
    return [Finding("warning", text)]
