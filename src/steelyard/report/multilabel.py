"""Results for several labels a row, as sections that the terminal and the page both show."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from steelyard.decisions.promises import Promise
from steelyard.decisions.thresholds import NEVER
from steelyard.metrics.multilabel import TITLES, MultiLabelEvaluation
from steelyard.report.evaluation import findings_view
from steelyard.report.findings import Finding, Step, leak_findings
from steelyard.report.page import write_sections
from steelyard.report.sections import Cell, Part, Question, Section, Table, counted, estimate
from steelyard.report.terminal import table, text
from steelyard.report.wording import (
    class_names,
    count,
    figure,
    listed,
    marked,
    plural,
    shortened,
    span,
)
from steelyard.runtime.output import PathLike
from steelyard.runtime.printable import percent
from steelyard.workflows.multilabel.evaluation import MultiLabelJudgement

_ROWS_IN_TERMINAL = 60
_WEAKEST_SHOWN = 5
_PROMISES_SAID = 5
_FEW_ROWS = 20
_FEWEST_TO_RETUNE = 10
_GOOD_F1 = 0.8
_VERDICTS = {"broken": "bad", "unclear": "warning", "held": "good"}


def scope(result: MultiLabelEvaluation) -> str:
    return f"{plural(result.n_rows, 'row')}, {plural(len(result.classes), 'label')}"


def write_report(result: MultiLabelEvaluation, path: PathLike) -> None:
    judged = MultiLabelJudgement(result, "they hold only if the model never trained on these")
    write_sections(path, "Evaluation", scope(result), evaluation_sections(judged))


def evaluation_sections(
    judged: MultiLabelJudgement, model: Path | None = None, details: bool = True
) -> list[Section]:
    """The reader's questions in order. ``model`` is the file that a command would retune."""
    result = judged.evaluation
    labels = _weakest_first(result)
    present = [it for it in labels if it["support"]]
    sections = [
        Section(Question.TRUST, "", _trust(judged, labels)),
        Section(Question.GOAL, "", [_against_baseline(result), *_promises(judged.promises)]),
        Section(Question.FAILURES, "", _failures(labels)),
        Section(Question.NEXT, "", _next_steps(present, model)),
    ]
    if not details:
        sections.insert(3, Section(Question.FAILURES, "", [_labels(present[:_WEAKEST_SHOWN])]))
        return sections
    overall = [
        [title, value, span(result.interval(name))]
        for name, title in TITLES.items()
        if (value := result.value(name)) is not None
    ]
    about = "Lowest F1 first, with 95% intervals."
    return [
        *sections,
        Section(Question.FAILURES, "Every label", [_labels(labels)], about),
        Section(Question.DETAILS, "Overall", [Table(["Figure", "Value", "95% interval"], overall)]),
    ]


def _weakest_first(result: MultiLabelEvaluation) -> list[dict[str, Any]]:
    """The figures of each label with its names; the larger among equals, and absent ones last."""
    names = class_names(result.classes)
    labels = [
        it | {"label": label, "name": name}
        for name, (label, it) in zip(names, result.per_label.items(), strict=True)
    ]
    return sorted(labels, key=lambda it: (not it["support"], it["f1"] or 0, -it["support"]))


def _named(labels: Iterable[Mapping[str, Any]]) -> str:
    return listed([marked(it["name"]) for it in labels])


def _trust(judged: MultiLabelJudgement, labels: Sequence[Mapping[str, Any]]) -> list[Part]:
    result = judged.evaluation
    said: list[Part] = [*leak_findings(judged.leaks)]
    rows = plural(result.n_rows, "row")
    said.append(Finding("plain", f"The figures are from {rows}: {judged.description}."))
    if (result.weights != 1).any():
        said.append(Finding("plain", "Each row counts by its weight, so counts need not be whole."))
    if result.value("subset_accuracy") == 1:
        sentence = "No mistake at all is unusual. Make sure that no column gives the labels away."
        said.append(Finding("warning", sentence))
    sizes = dict(zip(result.classes, result.truth.sum(axis=0), strict=True))
    if few := [it for it in labels if 0 < sizes[it["label"]] < _FEW_ROWS]:
        sentence = f"Figures are rough for {_named(few)}, judged on under {_FEW_ROWS} rows."
        said.append(Finding("plain", sentence))
    if absent := [it for it in labels if not it["support"]]:
        said.append(Finding("plain", f"No row of {_named(absent)} was judged."))
    return said


def _against_baseline(result: MultiLabelEvaluation) -> Finding:
    """No constant answer has a better macro F1 than giving every row each label that occurs."""
    sizes = np.array([it["support"] for it in result.per_label.values() if it["support"]])
    value, ends = result.value("macro_f1"), result.interval("macro_f1")
    if not len(sizes) or value is None or ends is None:
        return Finding("warning", "No row has a true label, so none could be found.")
    idle = float(np.mean(2 * sizes / (sizes + result.weights.sum())))
    tone, verdict = "warning", "is within noise of"
    if not ends[0] <= idle <= ends[1]:
        tone, verdict = ("good", "beats") if value > idle else ("bad", "is worse than")
    return Finding(
        tone,
        f"It {verdict} giving every label to every row: macro F1 is {figure(value)} ({span(ends)}) "
        f"against {figure(idle)}. Micro F1 is {figure(result.value('micro_f1'))}.",
    )


def _promises(promises: Sequence[Promise]) -> list[Finding]:
    """The broken ones first."""
    ranked = sorted(promises, key=lambda it: list(_VERDICTS).index(it.verdict or "unclear"))
    said = [
        Finding(
            _VERDICTS[it.verdict or "unclear"],
            f"{str(it.verdict).capitalize()}. {it} Here it is {figure(it.value)}"
            + (f" ({span(it.interval)})." if it.interval else "."),
        )
        for it in ranked[:_PROMISES_SAID]
    ]
    if rest := [it.verdict for it in ranked[_PROMISES_SAID:]]:
        tally = listed([f"{rest.count(it):,} {it}" for it in _VERDICTS if it in rest])
        said.append(Finding("plain", f"Other promises: {tally}. --json lists them."))
    return said


def _failures(labels: Sequence[Mapping[str, Any]]) -> list[Finding]:
    said, present = [], [it for it in labels if it["support"]]
    if never := [it for it in present if not it["recall"]]:
        said.append(Finding("bad", f"It misses every row of {_named(never)}."))
    if mostly := [it for it in present if 0 < it["recall"] < 0.5]:
        said.append(Finding("bad", f"It misses most rows of {_named(mostly)}."))
    if noisy := [it for it in labels if it["precision"] is not None and it["precision"] < 0.5]:
        said.append(Finding("warning", f"Most predictions of {_named(noisy)} are false."))
    if present and not said and present[0]["f1"] < 1 - 1e-12:
        said.append(Finding("plain", f"F1 is lowest for {_named(present[:1])}."))
    return said or [Finding("good", "Every row has the right labels.")]


def _next_steps(present: Sequence[Mapping[str, Any]], model: Path | None) -> list[Step]:
    steps, largest = [], max((it["support"] for it in present), default=0)
    if small := [it for it in present if it["f1"] < _GOOD_F1 and it["support"] <= largest / 2]:
        steps.append(Step("plain", f"More rows of {_named(small)} may help."))
    missed = [it for it in present if it["recall"] < 0.5 and it["support"] >= _FEWEST_TO_RETUNE]
    if missed and model:
        worst = max(missed, key=lambda it: it["support"] * (1 - it["recall"]))
        goal, new = f"{worst['label']}=0.8", str(model.with_stem(f"{model.stem}-retuned"))
        sentence = (
            f"To find more rows of {marked(worst['name'])}, with more false alerts, give it a "
            "recall floor. Repeat any other goals, since retune replaces them all."
        )
        words = ["steelyard", "retune", str(model), "--min-recall", goal, "-o", new]
        steps.append(Step("plain", sentence, shlex.join(words)))
    return steps or [Step("plain", "These figures point to no particular change.")]


def _labels(labels: Iterable[Mapping[str, Any]]) -> Table:
    rows = [
        [
            it["name"],
            counted(it["support"]),
            *(estimate(it[name], it[f"{name}_interval"]) for name in ("precision", "recall", "f1")),
            it["average_precision"],
        ]
        for it in labels
    ]
    return Table(["Label", "Rows", "Precision", "Recall", "F1", "Average precision"], rows)


def decision_section(decision: Mapping[str, Any]) -> Section:
    labels = sorted(decision["labels"], key=lambda it: -it["rows"])
    rows = [
        [
            name,
            it["goal"],
            counted(it["rows"]),
            Cell("never", NEVER) if it["threshold"] >= NEVER else it["threshold"],
            it["precision"],
            it["recall"],
        ]
        for name, it in zip(class_names(it["label"] for it in labels), labels, strict=True)
    ]
    about = "Precision and recall are on the rows that chose the thresholds."
    headers = "Label", "Goal", "Rows", "Threshold", "Precision", "Recall"
    return Section(Question.DETAILS, "Thresholds", [Table(headers, rows, (), (0, 1))], about)


def words_section(words: Mapping[Any, Sequence[tuple[str, float]]]) -> Section:
    rows = [
        [name, ", ".join(dict(found))]
        for name, found in zip(class_names(words), words.values(), strict=True)
    ]
    parts = [Table(["Label", "Words"], rows, (), (0, 1))] if rows else []
    return Section(Question.DETAILS, "Words that speak for each label", parts)


def inspection_sections(found: Mapping[str, Any]) -> list[Section]:
    summary = (
        f"{found['rows']:,} rows have {found['labels_per_row']:.2f} of {len(found['labels']):,} "
        f"labels on average, and {found['rows_without_labels']:,} have none."
    )
    labels = [
        [
            name,
            it["count"],
            percent(it["share"]),
            "" if it["imbalance_ratio"] is None else f"{count(it['imbalance_ratio'])} : 1",
        ]
        for name, it in zip(class_names(found["labels"]), found["labels"].values(), strict=True)
    ]
    roles = [[shortened(name), str(role)] for name, role in found["roles"].items()]
    leaks = [Finding("warning", leak["message"]) for leak in found["leaks"]]
    columns = [Table(["Column", "Role"], roles, (), (0, 1))] if roles else []
    sizes = Table(["Label", "Rows", "Share", "Imbalance"], labels)
    return [
        Section(Question.TRUST, "Leak check", leaks),
        Section(Question.DETAILS, "Columns", columns),
        Section(Question.DETAILS, "Labels", [sizes], summary),
    ]


def questions_view(sections: Sequence[Section]) -> Group:
    """The sections under their questions, as on the page."""
    parts: list[RenderableType] = []
    for question in Question:
        if own := [it for it in sections if it.question is question and it.parts]:
            parts += [text(question.value, "bold"), *map(_section_view, own)]
    return Group(*parts)


def sections_view(sections: Iterable[Section]) -> Group:
    return Group(*(_section_view(section) for section in sections if section.parts))


def _section_view(section: Section) -> Group:
    parts: list[RenderableType] = [Text(), text(section.title, "bold")] if section.title else []
    parts += [text(section.about)] if section.about else []
    for part in section.parts:
        if isinstance(part, Finding | Step):
            parts.append(findings_view([part]))
        elif isinstance(part, Table) and part.rows:
            parts.append(Padding(_table_view(part), (0, 0, 0, 2), expand=False))
    return Group(*parts)


def _table_view(shown: Table) -> RenderableType:
    """A long table shows its two ends."""
    rows, half = list(shown.rows), _ROWS_IN_TERMINAL // 2
    if len(rows) > _ROWS_IN_TERMINAL:
        rows[half:-half] = [[f"({len(rows) - 2 * half:,} more in --json)"]]

    def cell(value: object) -> Text:
        found = Table.cell(value)
        return Text.assemble(text(found.text), (found.note and f" {found.note}", "dim"))

    return table(shown.headers, ([*map(cell, row)] for row in rows), len(shown.text_columns))
