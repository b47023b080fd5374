"""The page's sections on where a model fails, with the weakest classes first."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from steelyard.metrics.mistakes import Mistake
from steelyard.report import findings
from steelyard.report.page import fragment
from steelyard.report.sections import Cell, Question, Section, Table, counted, estimate
from steelyard.report.subject import Subject
from steelyard.report.wording import class_names, count, marked

_CARDS_OPEN = 6
_MOST_CARDS = 200
_CONFUSIONS = 3
_EXAMPLES = 3
_WORDS = 8
_IN_THE_MATRIX = 24
_FIGURES = ("precision", "recall", "f1")


def telling_words(words: Mapping[Any, Sequence[str]]) -> dict[Any, list[str]]:
    """Without those that many classes share, which tell none apart."""
    uses = Counter(word for own in words.values() for word in set(own))
    most = max(2, len(words) // 25)
    return {label: [it for it in own if uses[it] <= most][:_WORDS] for label, own in words.items()}


def weakest(
    subject: Subject, mistakes: Mapping[Mistake, str], words: Mapping[Any, Sequence[str]]
) -> Section | None:
    result = subject.result
    if result.summary.confusion is None:
        return None
    names, words = dict(zip(result.classes, subject.names, strict=True)), telling_words(words)
    examples = defaultdict(list)
    for mistake, line in mistakes.items():
        examples[mistake.truth].append((marked(names[mistake.predicted]), line))
    found, f1 = subject.found(), result.class_values("f1")
    codes = [code for code in subject.weakest if found[code] < subject.sizes[code]]
    cards = [
        {
            "name": subject.names[code],
            "found": found[code],
            "size": subject.sizes[code],
            "f1": f1[code],
            "confusions": subject.confusions(code, _CONFUSIONS),
            "examples": examples[result.classes[code]][:_EXAMPLES],
            "words": words.get(result.classes[code], []),
        }
        for code in codes[:_MOST_CARDS]
    ]
    if not cards:
        return None
    shown = fragment("weakest.html.j2", first=cards[:_CARDS_OPEN], rest=cards[_CARDS_OPEN:])
    about = "Lowest F1 first, with what the missed rows were taken for."
    return Section(Question.FAILURES, "The weakest classes", [shown], about, "weakest")


def every_class(subject: Subject) -> Section | None:
    result = subject.result
    if result.summary.confusion is None:
        return None
    values = [result.class_values(name) for name in _FIGURES]
    ends = [np.column_stack(result.class_intervals(name)) for name in _FIGURES]
    found, coverage = subject.found(), result.class_coverage
    rows = [
        [
            Cell(
                subject.names[c], note=f"coverage {coverage[c]:.3f}" * bool(subject.unanswered[c])
            ),
            counted(subject.sizes[c]),
            counted(found[c]),
            *(estimate(value[c], end[c]) for value, end in zip(values, ends, strict=True)),
        ]
        for c in subject.weakest
    ]
    footer: list[list[object]] = [
        ["Total", counted(subject.sizes.sum()), counted(found.sum()), "", "", ""]
    ]
    footer += [
        [f"{mean.capitalize()} mean", "", "", *(result.value(f"{mean}_{it}") for it in _FIGURES)]
        for mean in ("macro", "weighted", "micro")
    ]
    size = "Weight" if result.weighted and result.prevalence is None else "Rows"
    headers = ["Class", size, "Found", "Precision", "Recall", "F1"]
    tables = [Table(headers, rows, footer, css_class="classes")]
    if bands := findings.bands(result):
        thirds = [
            [name, n_classes, Cell(f"{count(smallest)} to {count(largest)}", largest), *means]
            for name, n_classes, smallest, largest, *means in bands
        ]
        headers = ["By size", "Classes", f"{size} each", *headers[3:]]
        tables.append(Table(headers, thirds, css_class="bands"))
    about = (
        "Precision is the share of a class's predictions that are right; a class that is never "
        "predicted has none. Recall is the share of its rows that are found. F1 joins the two. "
        "Ranges are 95% intervals."
    )
    return Section(Question.FAILURES, "Every class", tables, about, "classes")


def confusion(subject: Subject) -> Section | None:
    """Past a limit the stronger classes are pooled, so that each row still adds up."""
    result = subject.result
    if result.summary.confusion is None:
        return None
    pooled = len(subject.weakest) > _IN_THE_MATRIX + 1
    own = subject.weakest[:_IN_THE_MATRIX] if pooled else subject.weakest
    rest = subject.weakest[len(own) :]
    short = class_names(result.classes, 20)
    labels = [short[code] for code in own] + [f"{len(rest):,} others"] * pooled
    whole = result.summary.confusion[own] * subject.scale[own, None]
    counts = np.column_stack([whole[:, own], *([whole[:, rest].sum(1)] if pooled else [])])
    if subject.unanswered[own].any():
        labels, counts = [*labels, "no prediction"], np.c_[counts, subject.unanswered[own]]
    matrix = fragment(
        "matrix.html.j2", labels=labels, counts=counts.round(9).tolist(), totals=subject.sizes[own]
    )
    about = "Each row is a true class, and each column a prediction. Blue is right, orange wrong."
    if pooled:
        about += f" The rows are the {len(own)} weakest classes of {len(subject.weakest):,}."
    return Section(Question.FAILURES, "Confusion matrix", [matrix], about, "confusion")
