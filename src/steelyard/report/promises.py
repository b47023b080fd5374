"""Whether a saved model's promises held on new rows, in sentences."""

from typing import TYPE_CHECKING

import numpy as np

from steelyard.report.findings import Finding
from steelyard.report.subject import Subject
from steelyard.report.wording import figure, percent_beside, span
from steelyard.runtime.printable import percent

if TYPE_CHECKING:
    from steelyard.decisions.promises import Promise

_VERDICTS = {
    "held": ("good", "The promise held"),
    "broken": ("bad", "The promise did not hold"),
    "unclear": ("warning", "The promise is missed, but within noise"),
}


def promise_findings(subject: Subject) -> list[Finding]:
    aim = subject.aim
    if aim is None or subject.training:
        return []
    said = [_finding(subject, promise) for promise in aim.promises]
    goal = aim.goal
    if not said and (goal.precision_floors or goal.alerts or goal.max_error):
        stated = goal.describe(np.array(subject.names))
        text = f"The goal is {stated}. Figures at another prevalence do not test it."
        return [Finding("plain", text)]
    return said


def _finding(subject: Subject, promise: "Promise") -> Finding:
    what = "expected cost a row" if promise.goal == "expected_cost" else promise.figure
    if promise.label is None:
        what = f"the {what}"
    else:
        name = subject.name(subject.result.classes.index(promise.label))
        what = f"the {what} as {name}" if promise.goal == "alerts" else f"{what} on {name}"
    side = "at least" if promise.is_floor else "at most"
    bound = (
        f"{side} {figure(promise.bound) if promise.is_metric else f'{100 * promise.bound:.6g}%'}"
    )
    if promise.value is None or promise.interval is None:
        text = f"The promise cannot be checked: {what} was to be {bound}, and is undefined here."
        return Finding("warning", text)
    tone, opening = _VERDICTS[promise.verdict or "unclear"]
    if promise.is_metric:
        text = (
            f"{opening}: {what} is {figure(promise.value)} ({span(promise.interval)}). "
            f"Training gave {figure(promise.asked)}, so {bound} was expected."
        )
        return Finding(tone, text)
    text = (
        f"{opening}: {what} is {percent_beside(promise.value, promise.bound)} "
        f"({' to '.join(map(percent, promise.interval))}), and was to be {bound}."
    )
    if promise.goal == "max_error":
        text += f" It answers {percent(subject.result.coverage)} of the rows."
    if not promise.as_asked:
        text += f" Training could not promise the {100 * promise.asked:.10g}% that you asked for."
        tone = "warning" if tone == "good" else tone
    return Finding(tone, text)
