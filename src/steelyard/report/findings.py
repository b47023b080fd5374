"""What an evaluation shows: its scope, and its classes by size and by weakness."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from steelyard.metrics.registry import find_metric
from steelyard.metrics.result import Evaluation
from steelyard.report.wording import class_names, plural
from steelyard.validation.leaks import Leak

MANY_CLASSES = 10
BANDS = ("Head", "Middle", "Tail")


class Finding(NamedTuple):
    tone: str
    """good, warning, bad or plain."""

    text: str


class Step(NamedTuple):
    """A finding that says what to do."""

    tone: str
    text: str
    command: str = ""
    """A line for the shell that acts on it."""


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


def scope(result: Evaluation, held_out: bool = False) -> str:
    """What was judged."""
    kind = "answered " * bool(result.unanswered) + "weighted " * result.weighted
    parts = [plural(result.n_rows, f"{kind}{'held-out ' * held_out}row")]
    if result.n_groups is not None:
        parts[0] += f" in {result.n_groups:,} groups"
    parts.append(plural(len(result.classes), "class", "classes"))
    if result.positive is not None:
        name = class_names(result.classes)[result.classes.index(result.positive)]
        parts.append(f"positive class: {name}")
    if result.threshold is not None:
        parts.append(f"flagged from a score of {result.threshold:g}")
    return ", ".join(parts)


def by_size(result: Evaluation) -> list[int]:
    """The codes of the classes, largest first."""
    return list(np.argsort(-result.support, kind="stable").tolist())


def by_weakness(result: Evaluation) -> list[int]:
    """The codes of the classes, lowest F1 first and the larger among equals; absent ones last."""
    if result.summary.confusion is None:
        return by_size(result)[::-1]
    present = (result.support > 0) | [label in result.unanswered for label in result.classes]
    f1 = np.where(present, np.nan_to_num(result.class_values("f1")), np.inf)
    return list(np.lexsort((-result.support, f1)).tolist())


def bands(result: Evaluation) -> list[Band]:
    present = [code for code in by_size(result) if result.support[code] > 0]
    if len(present) < MANY_CLASSES or result.summary.confusion is None:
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
