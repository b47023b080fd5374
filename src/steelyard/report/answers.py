"""The answers to a reader's questions, in sentences that the terminal and the page share."""

from collections.abc import Sequence

import numpy as np

from steelyard.report.advice import next_steps
from steelyard.report.findings import Finding, Step, by_size, leak_findings, scope
from steelyard.report.goal import goal_findings
from steelyard.report.sections import Question
from steelyard.report.subject import Subject
from steelyard.report.wording import class_names, count, listed, marked, plural
from steelyard.runtime.printable import percent

_FEW_ROWS = 20
_MOST_NAMED = 2
_FLATTERING_GAP = 0.05
_NEARLY = 0.8


def answers(subject: Subject) -> dict[Question, Sequence[Finding | Step]]:
    if not subject.result.n_rows:
        return {Question.TRUST: leak_findings(subject.leaks)}
    said: dict[Question, Sequence[Finding | Step]] = {
        Question.TRUST: _trust(subject),
        Question.GOAL: goal_findings(subject),
        Question.FAILURES: _failures(subject),
        Question.NEXT: next_steps(subject),
        Question.DETAILS: _accuracy(subject),
    }
    return {question: found for question, found in said.items() if found}


def _trust(subject: Subject) -> list[Finding]:
    result, training = subject.result, subject.training
    said = leak_findings(subject.leaks) + _coverage(subject)
    if training:
        judged = result.n_rows + sum(result.unanswered.values())
        clean = "" if subject.leaks else "No leak was found. "
        text = (
            f"{clean}The figures are from {plural(judged, 'held-out row')} "
            f"({training.validation}). The final model was trained on all {training.n_rows:,} rows."
        )
        said.append(Finding("plain" if said else "good", text))
    else:
        caveat = "" if subject.model else " They hold only if the model never trained on these."
        said.append(Finding("plain", f"The figures are from {scope(result)}.{caveat}"))
    rarest = by_size(result)[::-1]
    if shares := result.prevalence:
        stated = [f"{subject.name(c)} ({percent(shares[result.classes[c]])})" for c in rarest]
        said.append(
            Finding("plain", f"The figures are at the stated prevalence: {listed(stated)}.")
        )
    elif result.weighted:
        said.append(Finding("plain", "Each row counts by its weight, so counts need not be whole."))
    if result.summary.confusion is not None and (shares or not result.weighted):
        whole = (subject.found() % 1 == 0).all()
        said += [] if whole else [Finding("plain", "Counts are means, so they need not be whole.")]
    if result.summary.confusion is not None and _is_perfect(subject):
        text = "No mistake at all is unusual. Make sure that no column gives the label away."
        said.append(Finding("warning", text))
    if few := [code for code in rarest if 0 < result.evidence[code] < _FEW_ROWS]:
        rows = "independent rows" if result.weighted or result.n_groups else "rows"
        text = f"Figures are rough for {subject.listed(few)}, judged on under {_FEW_ROWS} {rows}."
        said.append(Finding("plain", text))
    if absent := [code for code in rarest if subject.sizes[code] == 0]:
        said.append(Finding("plain", f"No row of {subject.listed(absent)} was judged."))
    if result.approximate:
        text = "Close scores were pooled to save memory. Counts are exact; the rest is very near."
        said.append(Finding("plain", text))
    return said


def _is_perfect(subject: Subject) -> bool:
    return not subject.result.unanswered and bool((subject.found() == subject.sizes).all())


def _coverage(subject: Subject) -> list[Finding]:
    result = subject.result
    if not result.unanswered:
        return []
    cause = "the model abstains on" if subject.abstains else "there is no prediction for"
    text = (
        f"Coverage is {percent(result.coverage)}: {cause} "
        f"{plural(sum(result.unanswered.values()), 'row')}. Such rows count as not found, and the "
        "other figures leave them out."
    )
    said = [Finding("plain" if subject.abstains else "warning", text)]
    answered = dict(zip(result.classes, result.class_rows, strict=True))
    if never := class_names(label for label in result.unanswered if not answered.get(label)):
        text = f"No row of {listed([*map(marked, never)])} has a prediction, so it is never found."
        said.append(Finding("bad", text))
    return said


def _failures(subject: Subject) -> list[Finding]:
    result = subject.result
    if result.summary.confusion is None:
        return []
    if _is_perfect(subject):
        return [Finding("good", "Every row is classified correctly.")]
    found, sizes = subject.found(), subject.sizes
    hits, _, predicted = result.summary.tally

    def with_counts(codes: list[int]) -> str:
        if len(codes) > _MOST_NAMED:
            return f"{len(codes):,} classes"
        return listed(
            [f"{subject.name(c)} ({count(found[c])} of {count(sizes[c])} found)" for c in codes]
        )

    missed = [code for code in subject.weakest if found[code] < sizes[code]]
    if not missed:
        return []
    if subject.accepts_mistakes and len(sizes) == 2:
        errors = [
            f"{plural(round(sizes[c] - found[c], 9), 'row')} of {subject.name(c)}" for c in missed
        ]
        text = f"It gets {listed(errors)} wrong. The goal decides which kind of mistake to avoid."
        return [Finding("plain", text)]
    said, tone = [], "plain" if subject.accepts_mistakes else "bad"
    never = [code for code in missed if found[code] == 0]
    mostly = [code for code in missed if 0 < found[code] < sizes[code] / 2]
    extents = [
        f"{extent} of {with_counts(codes)}"
        for extent, codes in (("every row", never), ("most rows", mostly))
        if codes
    ]
    if extents:
        said.append(Finding(tone, f"It misses {', and '.join(extents)}."))
    if not said:
        lowest = min(missed, key=lambda code: found[code] / sizes[code])
        said.append(Finding("plain", f"Recall is lowest for {with_counts([lowest])}."))
    if noisy := [code for code in subject.weakest if 0 < hits[code] < predicted[code] / 2]:
        right = [
            f"{count(hits[c])} of {count(predicted[c])}"
            if result.prevalence is None
            else percent(hits[c] / predicted[c])
            for c in noisy
        ]
        names = [f"{subject.name(c)} ({it} right)" for c, it in zip(noisy, right, strict=True)]
        tone = "plain" if subject.accepts_mistakes else "warning"
        which = listed(names) if len(noisy) <= _MOST_NAMED else f"{len(noisy):,} classes"
        said.append(Finding(tone, f"Most predictions of {which} are false."))
    return said


def _accuracy(subject: Subject) -> list[Finding]:
    result = subject.result
    if result.summary.confusion is None or subject.abstains or np.count_nonzero(result.support) < 2:
        return []
    accuracy, lazy, balanced, macro_f1 = (
        value or 0.0
        for value in (
            result.accuracy,
            subject.idle.accuracy,
            result.balanced_accuracy,
            result.macro_f1,
        )
    )
    always = f"always answering {subject.name(subject.largest)} scores {percent(lazy)}"
    uneven = accuracy - min(balanced, macro_f1) >= _FLATTERING_GAP
    if uneven and _NEARLY * accuracy <= lazy <= accuracy + 1e-12:
        return [Finding("warning", f"Accuracy of {percent(accuracy)} is flattering: {always}.")]
    text = f"Accuracy is {percent(accuracy)}; {always}."
    if accuracy - balanced >= _FLATTERING_GAP:
        text += f" Small classes do worse: the mean recall of a class is {percent(balanced)}."
    return [Finding("plain", text)]
