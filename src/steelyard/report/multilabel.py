"""Results for several labels a row, as tables that the terminal and the page both show."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from rich.console import Group

from steelyard.decisions.thresholds import NEVER
from steelyard.metrics.multilabel import TITLES
from steelyard.report.page import write_page
from steelyard.report.terminal import table, text
from steelyard.report.wording import count, figure, percent, shortened, span
from steelyard.runtime.output import PathLike
from steelyard.workflows.multilabel.evaluation import MultiLabelJudgement

_ROWS_IN_TERMINAL = 60


class Section(NamedTuple):
    title: str
    lines: Sequence[str] = ()
    headers: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    n_names: int = 1


def evaluation_sections(judged: MultiLabelJudgement) -> list[Section]:
    result = judged.evaluation
    overall = [
        [title, figure(value), span(result.interval(name))]
        for name, title in TITLES.items()
        if (value := result.value(name)) is not None
    ]
    names = "precision", "recall", "f1"
    by_label = [
        [
            shortened(label),
            count(it["support"]),
            *(figure(it[name]) for name in names),
            span(it["f1_interval"]),
            figure(it["average_precision"]),
        ]
        for label, it in sorted(result.per_label.items(), key=lambda pair: -pair[1]["support"])
    ]
    scope = f"{result.n_rows:,} rows and {len(result.classes):,} labels: {judged.description}."
    headers = "Label", "Rows", "Precision", "Recall", "F1", "95% interval", "Average precision"
    return [
        *_leak_sections(leak.message for leak in judged.leaks),
        Section("Overall", [scope], ["Figure", "Value", "95% interval"], overall),
        Section("Each label", [], headers, by_label),
    ]


def decision_section(decision: Mapping[str, Any]) -> Section:
    rows = [
        [
            shortened(it["label"]),
            it["goal"],
            count(it["rows"]),
            "never" if it["threshold"] >= NEVER else figure(it["threshold"]),
            figure(it["precision"]),
            figure(it["recall"]),
        ]
        for it in sorted(decision["labels"], key=lambda it: -it["rows"])
    ]
    caution = "Precision and recall are on the rows that chose the thresholds."
    headers = "Label", "Goal", "Rows", "Threshold", "Precision", "Recall"
    return Section("Thresholds", [caution], headers, rows, 2)


def inspection_sections(found: Mapping[str, Any]) -> list[Section]:
    summary = (
        f"{found['rows']:,} rows have {found['labels_per_row']:.2f} of {len(found['labels']):,} "
        f"labels on average, and {found['rows_without_labels']:,} have none."
    )
    labels = [
        [
            shortened(label),
            count(it["count"]),
            percent(it["share"]),
            "" if it["imbalance_ratio"] is None else f"{count(it['imbalance_ratio'])} : 1",
        ]
        for label, it in found["labels"].items()
    ]
    roles = [[shortened(name), str(role)] for name, role in found["roles"].items()]
    return [
        *_leak_sections(leak["message"] for leak in found["leaks"]),
        *([Section("Columns", [], ["Column", "Role"], roles, 2)] if roles else []),
        Section("Labels", [summary], ["Label", "Rows", "Share", "Imbalance"], labels),
    ]


def words_sections(words: Mapping[Any, Sequence[tuple[str, float]]]) -> list[Section]:
    rows = [[shortened(label), ", ".join(dict(found))] for label, found in words.items()]
    return [Section("Words that speak for each label", [], ["Label", "Words"], rows, 2)] * bool(
        rows
    )


def sections_view(sections: Iterable[Section]) -> Group:
    """A long table shows its two ends."""
    parts: list[Any] = []
    for section in sections:
        parts += [text(section.title, "bold"), *map(text, section.lines)]
        rows, half = list(section.rows), _ROWS_IN_TERMINAL // 2
        if len(rows) > _ROWS_IN_TERMINAL:
            rows[half:-half] = [[f"({len(rows) - 2 * half:,} more in --json)"]]
        parts += [table(section.headers, rows, section.n_names)] if rows else []
        parts.append(text(""))
    return Group(*parts[:-1])


def write_sections(path: PathLike, title: str, sections: Sequence[Section]) -> None:
    write_page(path, "multilabel.html.j2", title=title, sections=sections)


def _leak_sections(messages: Iterable[str]) -> list[Section]:
    lines = list(messages)
    return [Section("Leak check", lines)] if lines else []
