"""What to do next: a threshold, more rows, and labels to check."""

import numpy as np

from steelyard.report.findings import Step
from steelyard.report.slider import stops
from steelyard.report.subject import Subject
from steelyard.report.wording import count, listed, marked, plural, shortened
from steelyard.runtime.printable import percent

_WORTHWHILE_GAIN = 0.05
_WEAK_BELOW = 0.8
_CLASSES_TRIED = 5
_FEWEST_TO_TUNE = 10


def next_steps(subject: Subject) -> list[Step]:
    steps = (
        _leaks(subject)
        + _unanswered(subject)
        + _threshold(subject)
        + _more_rows(subject)
        + _labels(subject)
    )
    return steps or [Step("plain", "These rows suggest no change. Check again on newer rows.")]


def _leaks(subject: Subject) -> list[Step]:
    names = [name for it in subject.leaks if it.kind == "leaky_columns" for name in it.columns]
    if not names:
        return []
    text = (
        f"First make sure that {listed([marked(shortened(name)) for name in names])} will be known "
        "when you predict. If not, the figures above are too good."
    )
    return [Step("warning", text)]


def _unanswered(subject: Subject) -> list[Step]:
    if not (size := sum(subject.result.unanswered.values())):
        return []
    return [Step("plain", f"Decide what to do with the {plural(size, 'row')} with no prediction.")]


def _threshold(subject: Subject) -> list[Step]:
    result, goal = subject.result, subject.goal
    if result.roc_auc is None or result.expected_cost is not None:
        return []
    if result.summary.confusion is None:
        return [Step("plain", "Choose a threshold on the report's slider, and evaluate with it.")]
    if goal and (goal.alerts is not None or len(goal.floors) > 1):
        return []
    if goal and (goal.precision_floors or subject.abstains):
        return []
    codes = subject.weakest if subject.focus is None else [subject.focus]
    # A threshold that was picked on a handful of rows would not hold on new ones.
    codes = [c for c in codes if c in result.summary.rankings]
    for code in [c for c in codes if result.evidence[c] >= _FEWEST_TO_TUNE][:_CLASSES_TRIED]:
        if step := _other_threshold(subject, code):
            return [step]
    return []


def _other_threshold(subject: Subject, code: int) -> Step | None:
    """The nearest threshold that reaches a missed floor, clearly raises F1, or halves an error."""
    result = subject.result
    hits, size, alerts = (float(column[code]) for column in result.summary.tally)
    data = stops(result.summary.rankings[code], alerts)
    found, raised = np.array(data["found"]), np.array(data["raised"])
    f1 = 2 * found / (size + found + raised)
    if subject.focus is None:
        # Among many classes, each false alert is a row taken from another class.
        f1[raised > found] = 0
    floor = subject.goal.floors.get(code) if subject.goal else None
    if floor is not None:
        if hits >= floor * size - 1e-9:
            return None
        aim, places = "To reach the goal for", np.flatnonzero(found >= floor * size)[-1:]
    elif f1.max() >= 2 * hits / (size + alerts) + _WORTHWHILE_GAIN:
        aim, places = "For a better F1 on", f1.argmax(keepdims=True)
    elif subject.focus is None:
        return None
    elif size - hits >= max(alerts - hits, 1e-9) / 2:
        aim, places = "To miss fewer rows of", np.flatnonzero(found >= (size + hits) / 2)[-1:]
    else:
        fewer = (raised <= (alerts - hits) / 2) & (raised < alerts - hits) & (found > 0)
        aim, places = "For fewer false alerts of", np.flatnonzero(fewer)[:1]
    # The first stop flags every row.
    if not len(places) or places[0] == 0:
        return None
    place = int(places[0])
    threshold, price = data["thresholds"][place], plural(round(raised[place], 9), "false alert")
    if result.prevalence is not None:
        price = f"{percent(raised[place] / (raised[place] + found[place]))} of alerts false"
    text = (
        f"{aim} {subject.name(code)}, flag from {threshold}: here that finds "
        f"{count(round(found[place] * subject.scale[code], 9))} of {count(subject.sizes[code])}, "
        f"with {price}."
    )
    around = subject.retune_around(code)
    return Step("plain", text, threshold.join(around) if around else "")


def _more_rows(subject: Subject) -> list[Step]:
    result, training = subject.result, subject.training
    if training and training.curve:
        verdicts = list(training.curve.verdicts.values())
        if rising := [code for code in subject.weakest if verdicts[code] == "rising"]:
            text = f"Add rows of {subject.listed(rising)}: F1 is still rising with more rows."
        elif unclear := [code for code in subject.weakest if verdicts[code] == "unclear"]:
            text = (
                f"It is too noisy to tell whether more rows would help {subject.listed(unclear)}."
            )
        else:
            text = "More rows would add little to any class. Look for better columns."
        return [Step("plain", text)]
    if result.summary.confusion is None:
        return []
    f1, small = result.class_values("f1"), subject.sizes <= subject.sizes.max() / 2
    weak = [c for c in subject.weakest if small[c] and subject.sizes[c] and f1[c] < _WEAK_BELOW]
    if not weak:
        return []
    text = f"More rows of {subject.listed(weak)} may help; train --learning-curve tests that."
    return [Step("plain", text)]


def _labels(subject: Subject) -> list[Step]:
    if not subject.result.mistakes:
        return []
    text = "Check the likeliest wrong labels, which the report lists."
    return [Step("plain", text)]
