"""An evaluation, for the terminal."""

from collections.abc import Iterable, Sequence

import numpy as np
from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from steelyard.metrics.result import Evaluation
from steelyard.report import findings, sections, wording
from steelyard.report.answers import answers
from steelyard.report.findings import Finding, Step
from steelyard.report.sections import Question, Section
from steelyard.report.subject import Subject
from steelyard.report.terminal import Command, table, text
from steelyard.report.wording import class_names, count, figure, shortened, span
from steelyard.runtime.output import PathLike
from steelyard.runtime.printable import percent
from steelyard.validation.leaks import Leak

TONES = {"good": "green", "warning": "yellow", "bad": "red", "plain": ""}
_WIDEST_MATRIX = 6
_WEAKEST_SHOWN = 5
_NAME_WIDTH = 28
_IN_SUMMARY = ("macro_f1", "accuracy", "roc_auc")


def evaluation_view(
    result: Evaluation,
    leaks: Sequence[Leak] = (),
    model: PathLike | None = None,
    details: bool = False,
) -> RenderableType:
    return subject_view(Subject(result, leaks, None if model is None else str(model)), details)


def subject_view(subject: Subject, details: bool = False) -> RenderableType:
    """The first four questions on one screen and, with ``details``, every class and figure."""
    result, said = subject.result, answers(subject)
    parts: list[RenderableType] = []
    for question, found in said.items():
        if question is not Question.DETAILS:
            parts += [text(question.value, "bold"), findings_view(found)]
        if question is Question.FAILURES:
            parts.append(Padding(_weakest_table(subject), (0, 0, 0, 2), expand=False))
    if not result.n_rows:
        return Group(
            *parts, text("Macro F1 is undefined, like every figure, since no row was scored.")
        )
    if not details:
        names = [name for name in _IN_SUMMARY if result.value(name) is not None]
        figures = "".join(f"{findings.title(it)} {figure(result.value(it))}. " for it in names)
        return Group(*parts, text(f"{figures}--details shows the rest.", "dim"))
    parts += [Text(), text(Question.DETAILS.value, "bold")]
    parts.append(text(findings.scope(result, subject.training is not None)))
    parts.append(findings_view(said.get(Question.DETAILS, [])))
    tables = []
    if result.summary.confusion is not None:
        tables.append(class_table(result))
        if findings.bands(result):
            tables.append(_band_table(result))
        if len(result.classes) <= _WIDEST_MATRIX:
            tables.append(_confusion_table(result))
    tables.append(headline_table(result))
    return Group(*parts, *(piece for part in tables for piece in (Text(), part)))


def findings_view(found: Iterable[Finding | Step]) -> RenderableType:
    lines: list[RenderableType] = []
    for tone, sentence, *command in found:
        lines.append(Padding(text(sentence, TONES[tone]), (0, 0, 0, 2), expand=False))
        lines += [Command(line) for line in command if line]
    return Group(*lines)


def section_view(section: Section) -> RenderableType:
    """A section's sentences, tables and notes. Plots are for the page alone."""
    parts: list[RenderableType] = [Text(), text(section.title, "bold")]
    for part in section.parts:
        if isinstance(part, Finding | Step):
            parts.append(findings_view([part]))
        elif isinstance(part, sections.Table):
            rows = [
                [
                    Text.assemble(text(it.text), text(f" ({it.note})" * bool(it.note), "dim"))
                    for it in map(part.cell, row)
                ]
                for row in part.rows
            ]
            parts += [Text(), table(part.headers, rows)]
        elif isinstance(part, str):
            parts.append(text(part, "dim"))
    return Group(*parts)


def _weakest_table(subject: Subject) -> Table:
    found, f1 = subject.found(), subject.result.class_values("f1")
    present = [code for code in subject.weakest if subject.sizes[code]]
    names = class_names(subject.result.classes, _NAME_WIDTH)
    rows = []
    for code in present[:_WEAKEST_SHOWN]:
        wrong = [f"{name} ({count(size)})" for name, size in subject.confusions(code, 1)[:1]]
        share = f"{count(found[code])} of {count(subject.sizes[code])}"
        rows.append([names[code], share, figure(f1[code]), "".join(wrong)])
    first = "Class" if len(rows) == len(present) else f"Weakest {len(rows)} of {len(present):,}"
    f1_title = "F1 if answered" if subject.result.unanswered else "F1"
    view = table([first, "Found", f1_title, "Most often taken for"], rows)
    view.box, view.header_style, view.collapse_padding = None, "dim", False
    view.columns[-1].justify = "left"
    return view


def class_table(result: Evaluation) -> Table:
    names = ("precision", "recall", "f1")
    columns = [result.class_values(name) for name in names]
    ends = [np.column_stack(result.class_intervals(name)) for name in names]

    def cell(value: float, low: float, high: float) -> Text:
        around = "" if np.isnan(value) else wording.short_span((low, high))
        return Text.assemble(figure(value), (f" {around:9}", "dim"))

    coverage, labels = result.class_coverage, class_names(result.classes)
    rows = [
        [
            labels[code],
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
    assert result.summary.confusion is not None
    order = findings.by_size(result)
    names = class_names([result.classes[code] for code in order], 20)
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
