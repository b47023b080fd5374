"""An evaluation, for the terminal."""

from collections.abc import Sequence

import numpy as np
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from steelyard.metrics.result import Evaluation
from steelyard.report import findings, wording
from steelyard.report.terminal import table, text
from steelyard.report.wording import count, figure, percent, shortened, span
from steelyard.validation.leaks import Leak

TONES = {"good": "green", "warning": "yellow", "bad": "red", "plain": ""}
_WIDEST_MATRIX = 6


def evaluation_view(result: Evaluation, leaks: Sequence[Leak] = ()) -> RenderableType:
    """The verdict, the classes, and the headline figures beside their baselines."""
    parts: list[RenderableType] = [
        Group(text(findings.scope(result), "bold"), verdict_view(result, leaks))
    ]
    if result.confusion is not None:
        parts.append(class_table(result))
        if findings.bands(result):
            parts.append(_band_table(result))
        if len(result.classes) <= _WIDEST_MATRIX:
            parts.append(_confusion_table(result))
    parts.append(headline_table(result))
    return Group(*(piece for part in parts for piece in (Text(), part)))


def verdict_view(result: Evaluation, leaks: Sequence[Leak] = ()) -> RenderableType:
    return Group(*(text(line, TONES[tone]) for tone, line in findings.verdict(result, leaks)))


def class_table(result: Evaluation) -> Table:
    names = ("precision", "recall", "f1")
    columns = [result.class_values(name) for name in names]
    ends = [np.column_stack(result.class_intervals(name)) for name in names]

    def cell(value: float, low: float, high: float) -> Text:
        around = "" if np.isnan(value) else wording.short_span((low, high))
        return Text.assemble(figure(value), (f" {around:9}", "dim"))

    coverage = result.class_coverage
    rows = [
        [
            shortened(result.classes[code]),
            count(result.support[code]),
            *([_share(coverage[code])] if result.unanswered else []),
            *(cell(column[code], *end[code]) for column, end in zip(columns, ends, strict=True)),
        ]
        for code in findings.by_size(result)
    ]
    size = "Weight" if result.weighted else "Rows"
    covered = ["Coverage"] if result.unanswered else []
    rows += [[shortened(it), "0", "0%"] for it in result.unanswered if it not in result.classes]
    return table(["Class", size, *covered, "Precision (95%)", "Recall (95%)", "F1 (95%)"], rows)


def _share(value: float) -> str:
    return wording.UNDEFINED if np.isnan(value) else percent(value)


def _band_table(result: Evaluation) -> Table:
    rows = [
        [
            band.name,
            band.n_classes,
            f"{count(band.smallest)} to {count(band.largest)}",
            *map(figure, (band.precision, band.recall, band.f1)),
        ]
        for band in findings.bands(result)
    ]
    return table(["By size", "Classes", "Rows each", "Precision", "Recall", "F1"], rows)


def _confusion_table(result: Evaluation) -> Table:
    assert result.confusion is not None
    order = findings.by_size(result)
    names = [shortened(result.classes[code], 20) for code in order]
    counts = result.confusion[np.ix_(order, order)]
    rows = [[name, *map(count, row)] for name, row in zip(names, counts, strict=True)]
    return table(["True, predicted as", *names], rows)


def headline_table(result: Evaluation) -> Table:
    rows = [
        [
            findings.title(name),
            figure(result.value(name)),
            text(span(result.interval(name)) or result.why_undefined(name), "dim"),
            figure(result.baseline(name)),
        ]
        for name in result.headline
    ]
    return table(["Figure", "Value", "95% interval", "No skill"], rows)
