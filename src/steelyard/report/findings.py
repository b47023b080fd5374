"""What an evaluation shows: its scope, its classes by size, and the verdict."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from steelyard.metrics.confusion import Values, ratio
from steelyard.metrics.ranking import Flags
from steelyard.metrics.registry import find_metric
from steelyard.metrics.result import Evaluation
from steelyard.report.wording import count, figure, percent, shortened
from steelyard.validation.leaks import Leak

MANY_CLASSES = 10
BANDS = ("Head", "Middle", "Tail")
_MISSED_BELOW = 0.5
_FLATTERING_GAP = 0.05
_FEW_ROWS = 20
_NAMED = 4


class Finding(NamedTuple):
    tone: str
    """good, warning, bad or plain."""

    text: str


class Band(NamedTuple):
    """A third of the classes, by size, with the means of their figures."""

    name: str
    n_classes: int
    smallest: float
    largest: float
    precision: float
    recall: float
    f1: float


def title(name: str) -> str:
    text = find_metric(name).title
    return text[0].upper() + text[1:]


def scope(result: Evaluation) -> str:
    """What was judged."""
    parts = [f"{result.n_rows:,} {'weighted ' if result.weighted else ''}rows"]
    if result.n_groups is not None:
        parts[0] += f" in {result.n_groups:,} groups"
    parts.append(f"{len(result.classes)} classes")
    if result.positive is not None:
        parts.append(f"positive class: {shortened(result.positive)}")
    if result.threshold is not None:
        parts.append(f"flagged from a score of {result.threshold:g}")
    return ", ".join(parts)


def by_size(result: Evaluation) -> list[int]:
    """The codes of the classes, largest first."""
    return list(np.argsort(-result.support, kind="stable").tolist())


def bands(result: Evaluation) -> list[Band]:
    present = [code for code in by_size(result) if result.support[code] > 0]
    if len(present) < MANY_CLASSES or result.confusion is None:
        return []
    columns = [np.nan_to_num(result.class_values(name)) for name in ("precision", "recall", "f1")]
    return [
        Band(
            name,
            len(codes),
            result.support[codes[-1]],
            result.support[codes[0]],
            *(column[codes].mean() for column in columns),
        )
        for name, codes in zip(BANDS, np.array_split(present, 3), strict=True)
    ]


def leak_findings(leaks: Sequence[Leak]) -> list[Finding]:
    tones = {"leaky_columns": "bad", "copies": "plain"}
    return [Finding(tones.get(leak.kind, "warning"), leak.message) for leak in leaks]


def verdict(result: Evaluation, leaks: Sequence[Leak] = ()) -> list[Finding]:
    """What a reader should take away, most important first."""
    if not result.n_rows:
        return leak_findings(leaks)
    findings = leak_findings(leaks) + _coverage(result) + _skill(result) + _prevalence(result)
    if result.confusion is not None:
        findings += _misses(result) + _accuracy(result)
    else:
        why = result.why_undefined("accuracy")
        findings.append(Finding("plain", f"Only the ranking is judged: {why}."))
    return findings + _evidence(result)


def _names(result: Evaluation, codes: Sequence[int], details: Sequence[str] = ()) -> str:
    names = [shortened(result.classes[code]) for code in codes[:_NAMED]]
    if details:
        names = [f"{name} ({detail})" for name, detail in zip(names, details, strict=False)]
    if len(codes) > _NAMED:
        names.append(f"{len(codes) - _NAMED} more")
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"


def _coverage(result: Evaluation) -> list[Finding]:
    if not result.unanswered:
        return []
    text = (
        f"Coverage is {percent(result.coverage)}: {sum(result.unanswered.values()):,} row(s) have "
        "no prediction, and the figures are those of the rest."
    )
    findings = [Finding("warning", text)]
    answered = dict(zip(result.classes, result.class_rows, strict=True))
    if never := [shortened(label) for label in result.unanswered if not answered.get(label)]:
        findings.append(
            Finding(
                "bad",
                f"No row of {', '.join(never[:_NAMED])} has a prediction, so it is never found.",
            )
        )
    return findings


def _prevalence(result: Evaluation) -> list[Finding]:
    if result.prevalence is None:
        return []
    rarest = by_size(result)[::-1]
    shares = [percent(result.prevalence[result.classes[code]]) for code in rarest[:_NAMED]]
    text = f"The figures are at the stated prevalence: {_names(result, rarest, shares)}."
    return [Finding("plain", text)]


def _skill(result: Evaluation) -> list[Finding]:
    if (result.support > 0).sum() < 2:
        return [Finding("warning", "All rows belong to one class, so skill cannot be judged.")]

    def beats_chance(name: str) -> bool:
        interval, baseline = result.interval(name), result.baseline(name)
        return interval is not None and baseline is not None and interval.low > baseline

    if beats_chance("balanced_accuracy"):
        return []
    if beats_chance("roc_auc"):
        text = f"The scores rank rows better than chance (ROC AUC {figure(result.roc_auc)})"
        if result.confusion is None:
            return [Finding("good", f"{text}.")]
        advice = "but the predictions are not clearly better than guessing. Try another threshold."
        return [Finding("warning", f"{text}, {advice}")]
    return [Finding("bad", "These rows do not show that the model does better than guessing.")]


def _misses(result: Evaluation) -> list[Finding]:
    hits, actual, predicted = result.summary.tally
    recall, precision = result.class_values("recall"), result.class_values("precision")

    if result.prevalence is not None or result.unanswered:
        # Counts are of real rows, and a row with no prediction is not found.
        hits = np.nan_to_num(recall) * result.class_rows
        actual = result.class_rows + [result.unanswered.get(label, 0) for label in result.classes]
        recall = ratio(hits, actual)

    def found(code: int) -> str:
        return f"{count(round(hits[code], 6))} of {count(actual[code])} found"

    def weakest_first(chosen: Flags, values: Values) -> list[int]:
        return sorted(np.flatnonzero(chosen).tolist(), key=lambda c: (values[c], -actual[c]))

    findings = []
    if never := weakest_first(recall == 0, recall):
        text = _names(result, never, [*map(found, never)])
        findings.append(Finding("bad", f"The model misses every row of {text}."))
    if mostly := weakest_first((recall > 0) & (recall < _MISSED_BELOW), recall):
        text = _names(result, mostly, [*map(found, mostly)])
        findings.append(Finding("bad", f"The model misses most rows of {text}."))
    if not findings and set(result.unanswered) - set(result.classes):
        return []
    if not findings and (hits == actual).all():
        doubt = "Make sure that the model has not seen these rows, or their labels in a column."
        return [Finding("good", f"Every row is classified correctly. {doubt}")]
    if not findings:
        weakest = int(np.nanargmin(recall))
        text = f"{_names(result, [weakest], [found(weakest)])}, at {percent(recall[weakest])}"
        findings.append(Finding("good", f"No class is mostly missed. Recall is lowest for {text}."))
    if noisy := weakest_first((precision < _MISSED_BELOW) & (hits > 0), precision):
        details = [f"{count(hits[code])} of {count(predicted[code])} right" for code in noisy]
        if result.prevalence is not None:
            details = [f"{percent(precision[code])} right" for code in noisy]
        text = _names(result, noisy, details)
        findings.append(Finding("warning", f"Most predictions of {text} are false alarms."))
    return findings


def _accuracy(result: Evaluation) -> list[Finding]:
    accuracy, balanced, macro_f1, lazy = (
        value or 0.0
        for value in (
            result.accuracy,
            result.balanced_accuracy,
            result.macro_f1,
            result.baseline("accuracy"),
        )
    )
    largest = _names(result, by_size(result)[:1])
    always = f'always answering "{largest}" scores {percent(lazy)}'
    if accuracy - min(balanced, macro_f1) >= _FLATTERING_GAP:
        text = (
            f"Accuracy of {percent(accuracy)} is flattering: {always}. With every class counted "
            f"equally, recall is {percent(balanced)} and F1 is {figure(macro_f1)}."
        )
        return [Finding("warning", text)]
    if accuracy < lazy:
        return [Finding("plain", f"Accuracy is {percent(accuracy)}, while {always}.")]
    text = f"Accuracy of {percent(accuracy)} is a fair summary; {always}."
    return [Finding("plain", text)] if lazy < 1 else []


def _evidence(result: Evaluation) -> list[Finding]:
    findings, rarest_first = [], by_size(result)[::-1]
    if few := [code for code in rarest_first if 0 < result.evidence[code] < _FEW_ROWS]:
        text = f"There are under {_FEW_ROWS} rows of {_names(result, few)}, so mind the intervals."
        findings.append(Finding("plain", text))
    if absent := [code for code in rarest_first if result.support[code] == 0]:
        text = f"There are no rows of {_names(result, absent)}, so recall there is undefined."
        findings.append(Finding("plain", text))
    if result.approximate:
        text = "Close scores were pooled to save memory. Counts are exact; the rest is very near."
        findings.append(Finding("plain", text))
    return findings
