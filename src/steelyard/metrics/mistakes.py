"""The wrong answers that a model was surest of."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from steelyard.runtime.arrays import Floats, Integers

KEPT = 16
_KEPT_PER_CLASS = 3


class Mistake(NamedTuple):
    row: int
    """Its position among the rows given, from 0."""

    truth: Any
    predicted: Any
    score: float
    """The predicted class's score; with a lone column, that column's."""

    margin: float
    """How far the scores leaned the wrong way."""


def find_mistakes(
    truth: Integers, predicted: Integers, scores: Floats, lone_owner: int | None, threshold: float
) -> list[Mistake]:
    """Each true class's surest mistakes, with classes as codes."""
    wrong = np.flatnonzero(truth != predicted)
    actual, answers = truth[wrong], predicted[wrong]
    if lone_owner is None:
        given, deserved = (_scores_of(scores, wrong, codes) for codes in (answers, actual))
        margins = given - deserved
    else:
        given = scores[wrong, 0]
        margins = np.where(actual == lone_owner, threshold - given, given - threshold)
    found: list[Mistake] = []
    for code in np.flatnonzero(np.bincount(actual)):
        places = np.flatnonzero(actual == code)
        if len(places) > KEPT:
            own = margins[places]
            cut = np.partition(own, -KEPT)[-KEPT]
            places = np.r_[places[own > cut], places[own == cut][:KEPT]]
        columns = (column[places].tolist() for column in (wrong, actual, answers, given, margins))
        found += map(Mistake._make, zip(*columns, strict=True))
    return found


def _scores_of(scores: Floats, rows: Integers, codes: Integers) -> Floats:
    """A class with no column of its own scores 0."""
    last = scores.shape[1] - 1
    return np.where(codes <= last, scores[rows, np.minimum(codes, last)], 0)


def worst(mistakes: Iterable[Mistake]) -> list[Mistake]:
    """The surest few, taken from each true class in turn, so that every class has examples."""
    turns: Counter[Any] = Counter()
    queue = []
    for mistake in sorted(mistakes, key=lambda mistake: (-mistake.margin, mistake.row)):
        turns[mistake.truth] += 1
        queue.append((turns[mistake.truth], mistake))
    kept = max(KEPT, sum(turn <= _KEPT_PER_CLASS for turn, _ in queue))
    chosen = sorted(range(len(queue)), key=lambda place: queue[place][0])[:kept]
    return [queue[place][1] for place in sorted(chosen)]
