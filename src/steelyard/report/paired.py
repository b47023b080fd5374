"""Two models, or two columns of predictions, on the same rows."""

from collections.abc import Sequence
from dataclasses import replace

from steelyard.metrics.paired import PairedComparison
from steelyard.metrics.registry import find_metric
from steelyard.report.answers import answers
from steelyard.report.findings import Finding, title
from steelyard.report.sections import Part, Question, Section, Table, measured
from steelyard.report.subject import Subject
from steelyard.report.wording import UNDEFINED, class_names, span


def comparison_section(comparison: PairedComparison, names: Sequence[str]) -> Section:
    first, second = class_names(names)
    metric = find_metric(comparison.metric).title
    verdict = {
        "first": f"{first} is better than {second} on {metric}.",
        "second": f"{second} is better than {first} on {metric}.",
        "unclear": f"These rows show no clear difference on {metric}.",
    }[comparison.verdict]
    scope = f"The answers differ on {comparison.n_disagreements:,} of {comparison.n_rows:,} rows."
    tone = {"first": "warning", "second": "good", "unclear": "plain"}[comparison.verdict]
    rows = [
        [title(name), it.first, it.second, it.difference, span(it.interval) or UNDEFINED]
        for name, it in comparison.differences.items()
    ]
    parts: list[Part] = [
        Finding(tone, f"{verdict} {scope}"),
        Table(["Figure", first, second, "Difference", "Paired 95% interval"], rows),
    ]
    return Section(Question.GOAL, "Which is better", parts, id="comparison")


def pair_sections(
    comparison: PairedComparison,
    names: Sequence[str],
    subjects: Sequence[Subject],
    extras: Sequence[Sequence[Section]],
) -> list[Section]:
    """The comparison, and then each one's own answers and ``extras`` under its name."""
    sections = [comparison_section(comparison, names), _by_class(names, subjects)]
    for place, (name, subject) in enumerate(zip(class_names(names), subjects, strict=True)):
        sections += [
            Section(question, name, found, id=f"{question.name.lower()}-{place}")
            for question, found in answers(subject).items()
            # The next steps refer to parts that only one model's page has.
            if question in (Question.TRUST, Question.GOAL, Question.FAILURES)
        ]
        sections += [
            replace(it, title=f"{name}: {it.title}", id=f"{it.anchor}-{place}")
            for it in extras[place]
        ]
    return sections


def _by_class(names: Sequence[str], subjects: Sequence[Subject]) -> Section:
    old, new = (subject.result for subject in subjects)
    rows = []
    for code in subjects[1].weakest:
        label = new.classes[code]
        cells = [measured(it, "f1", label) if label in it.classes else None for it in (old, new)]
        rows.append([subjects[1].names[code], *cells])
    headers = ["Class", *(f"F1 of {name}" for name in class_names(names))]
    about = "Each is judged on all the rows that are fair to it. The second's weakest come first."
    return Section(Question.FAILURES, "Every class", [Table(headers, rows)], about, "classes")
