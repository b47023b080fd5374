"""The report of an evaluation: one HTML file, whose size does not depend on the rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from steelyard.metrics.mistakes import KEPT, Mistake
from steelyard.metrics.result import Evaluation
from steelyard.report import findings, specialists, weak_classes
from steelyard.report.answers import answers
from steelyard.report.findings import Finding
from steelyard.report.goal import baseline_table
from steelyard.report.page import fragment, render, write_sections
from steelyard.report.sections import Cell, Facts, Part, Plot, Question, Section, Table, counted
from steelyard.report.slider import slider_data
from steelyard.report.specialists import Stage as Stage
from steelyard.report.subject import Aim, Subject, Training
from steelyard.report.wording import figure
from steelyard.runtime.output import PathLike
from steelyard.validation.leaks import Leak

if TYPE_CHECKING:
    from steelyard.review.ranking import LabelErrors

_LONGEST_DESCRIPTION = 300
_MORE_ROWS = {"rising": "should help", "level": "would add little", "unclear": "too noisy to tell"}


@dataclass(frozen=True)
class Extras:
    """What a report can show beyond the evaluation. Each part appears only if it is given."""

    title: str = "Evaluation"
    facts: Mapping[str, str] = field(default_factory=dict)
    """Such as the data, the method and how it was validated."""

    notes: Sequence[str] = ()
    leaks: Sequence[Leak] = ()
    balance: Sequence[Stage] = ()
    features: Sequence[tuple[str, float]] = ()
    """Names and importances."""

    words: Mapping[Any, Sequence[str]] = field(default_factory=dict)
    """By class, the words that speak for it."""

    describe_rows: Callable[[list[int]], Sequence[str]] | None = None
    """From the mistakes' rows to a line about each."""

    model: PathLike | None = None
    """The file of the model that gave the scores. With it, thresholds come with a command."""

    training: Training | None = None
    aim: Aim | None = None
    label_errors: "LabelErrors | None" = None
    """The labels to check. Without it they are those of the surest mistakes."""

    sections: Sequence[Section] = ()
    """Each follows the report's own sections under its question."""


def write_report(result: Evaluation, path: PathLike, extras: Extras | None = None) -> None:
    extras = extras or Extras()
    model = None if extras.model is None else str(extras.model)
    subject = Subject(result, extras.leaks, model, extras.training, extras.aim)
    lines = _described([it.row for it in result.mistakes], extras)
    mistakes = dict(zip(result.mistakes, lines, strict=True))
    sections = [
        *(Section(question, "", found) for question, found in answers(subject).items()),
        _baselines(subject),
        weak_classes.weakest(subject, mistakes, extras.words),
        weak_classes.every_class(subject),
        weak_classes.confusion(subject),
        _slider(subject),
        _learning_curve(subject),
        _labels_to_check(subject, extras.label_errors, extras)
        if extras.label_errors
        else _surest_mistakes(subject, mistakes),
        specialists.headline(result),
        specialists.curves(result),
        specialists.features(extras.features, extras.words),
        specialists.balance(result, extras.balance),
        _method(extras),
        *extras.sections,
    ]
    scope = findings.scope(result, extras.training is not None)
    write_sections(path, extras.title, scope, filter(None, sections))


def notebook_view(result: Evaluation) -> str:
    subject = Subject(result)
    said = answers(subject)
    # The next steps refer to parts that only the page has.
    said.pop(Question.NEXT, None)
    sections = [
        Section(Question.GOAL, "", [finding for found in said.values() for finding in found]),
        specialists.headline(result),
        weak_classes.every_class(subject),
    ]
    return render("notebook.html.j2", scope=findings.scope(result), sections=filter(None, sections))


def _baselines(subject: Subject) -> Section | None:
    if subject.result.summary.confusion is None:
        return None
    return Section(Question.GOAL, "", [baseline_table(subject)], id="baselines")


def _slider(subject: Subject) -> Section | None:
    # A threshold would also apply to the rows that were abstained on, which have no counts here.
    if subject.result.roc_auc is None or subject.abstains:
        return None
    final = subject.training and subject.training.threshold
    slider = fragment(
        "slider.html.j2",
        classes=slider_data(subject),
        final=final and (subject.name(final[0]), figure(final[1])),
    )
    notes = [
        "A threshold picked here is tuned to these rows, so it may do a little worse on new ones."
    ]
    if subject.result.prevalence is not None:
        notes.append("These counts are scaled to the stated prevalence.")
    about = (
        "Flag every row that scores at least this much, and see what is found and what is false."
    )
    return Section(Question.NEXT, "Try a threshold", [slider, " ".join(notes)], about, "threshold")


def _learning_curve(subject: Subject) -> Section | None:
    curve = subject.training and subject.training.curve
    if not curve:
        return None
    # Matplotlib is slow to import, and a notebook's tables do without it.
    from steelyard.report import plots
    from steelyard.report.style import svg

    lines = plots.series_of(subject.result, findings.by_size(subject.result))
    drawn = svg(partial(plots.draw_learning_curve, curve, lines), (4.4, 3))
    verdicts, gains = list(curve.verdicts.values()), curve.gains
    rows = [
        [
            subject.names[c],
            counted(round(curve.class_sizes[-1, c])),
            gains[c],
            _MORE_ROWS[verdicts[c]],
        ]
        for c in subject.weakest
    ]
    parts: list[Part] = [
        specialists.legend(lines),
        Plot("F1 by the number of training rows", drawn),
        Table(["Class", "Training rows", "F1 gained by doubling", "More rows"], rows),
    ]
    about = "The model was trained on growing shares of its rows, and tested on the same others."
    return Section(Question.NEXT, "Would more rows help?", parts, about, "learning-curve")


def _labels_to_check(subject: Subject, errors: "LabelErrors", extras: Extras) -> Section | None:
    doubted = (errors.suggested_probabilities > errors.label_probabilities).nonzero()[0][:KEPT]
    names = dict(zip(subject.result.classes, subject.names, strict=True))
    rows = [
        [
            names[errors.labels[place]],
            names[errors.suggested[place]],
            errors.label_probabilities[place],
            Cell(line, errors.rows[place]),
        ]
        for place, line in zip(
            doubted, _described(errors.rows[doubted].tolist(), extras), strict=True
        )
    ]
    if not rows:
        return None
    headers = ["Label", "Suggested", "Probability of the label", "Row"]
    about = (
        "The held-out rows whose labels are likeliest to be wrong, with an allowance for small "
        "classes. steelyard review ranks all rows."
    )
    table = Table(headers, rows, (), (0, 1, 3), "mistakes")
    return Section(Question.NEXT, "Labels to check", [table], about, "mistakes")


def _surest_mistakes(subject: Subject, mistakes: dict[Mistake, str]) -> Section | None:
    if not mistakes:
        return None
    names = dict(zip(subject.result.classes, subject.names, strict=True))
    rows = [
        [names[it.truth], names[it.predicted], it.score, Cell(mistakes[it], it.row)]
        for it in sorted(mistakes, key=lambda it: -it.margin)[:KEPT]
    ]
    table = Table(["Label", "Predicted", "Score", "Row"], rows, (), (0, 1, 3), "mistakes")
    about = "Mistakes that the model was surest of. In some, the label is wrong and not the model."
    return Section(Question.NEXT, "Labels to check", [table], about, "mistakes")


def _method(extras: Extras) -> Section:
    parts: list[Part] = [Facts(extras.facts)] if extras.facts else []
    parts += [Finding("plain", note) for note in extras.notes]
    return Section(Question.DETAILS, "How these figures were made", parts, id="method")


def _described(rows: list[int], extras: Extras) -> list[str]:
    if not (rows and extras.describe_rows):
        return [f"Row {row + 1:,}" for row in rows]
    described = []
    for line in extras.describe_rows(rows):
        text = " ".join(line[: 4 * _LONGEST_DESCRIPTION].split())
        cut = text[:_LONGEST_DESCRIPTION]
        described.append(cut if cut == text else f"{cut}…")
    return described
