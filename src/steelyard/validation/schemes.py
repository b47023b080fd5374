"""Validation schemes: which rows train, and which are scored."""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steelyard.archive.model_file import Saveable
from steelyard.runtime.arrays import Integers
from steelyard.runtime.errors import InputError, note
from steelyard.validation.splits import hold_out, stratified_folds
from steelyard.validation.times import Gap, gap_in_units

METHODS = ("holdout", "kfold", "oob", "auto")
# A model trained on less says little about the one that will be trained on every row.
_FIRST_FORWARD_SHARE = 1 / 3


class NothingToHoldOut(InputError):
    """The rows cannot be split at all."""


class TrainTest(NamedTuple):
    train: NDArray[np.intp]
    test: NDArray[np.intp]


@dataclass(frozen=True)
class Validation(Saveable):
    """How rows are held out. Groups and copies of a row always stay on one side.

    Parameters
    ----------
    method : "holdout", "kfold", "oob" or "auto"
        Splits are stratified or, when the rows have times, run forward in time. "oob" takes a
        forest's out-of-bag votes. "auto" does so where it can, and is "kfold" elsewhere.
    test_size : the share of rows that "holdout" scores.
    folds : the number of folds.
    repeats : how many times to shuffle and split again.
    gap : a number, a timedelta, or text such as "7d"
        With times: how long before each test period its training rows end, for late labels.
    known_entities : bool
        Whether new rows will be of the same patients, customers or the like. By default, a column
        that names one whose rows share a label is held out by whole values.
    """

    method: str = "holdout"
    test_size: float = 0.3
    folds: int = 5
    repeats: int = 1
    gap: Gap = 0
    known_entities: bool = False

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(f"There is no validation {self.method!r}. Use {', '.join(METHODS)}.")
        if not (isinstance(self.test_size, Real) and 0 < float(self.test_size) < 1):
            raise InputError("The test size must be a share between 0 and 1, such as 0.3.")
        if not (isinstance(self.folds, Integral) and self.folds >= 2):
            raise InputError("The number of folds must be a whole number, at least 2.")
        if not (isinstance(self.repeats, Integral) and self.repeats >= 1):
            raise InputError("The number of repeats must be a whole number, at least 1.")

    def splits(
        self,
        codes: Integers,
        groups: Integers,
        time: NDArray[Any] | None,
        rng: np.random.Generator,
    ) -> list[TrainTest]:
        """Every split that has rows to score and at least two classes to train on."""
        self.check(timed=time is not None)
        if time is None:
            found = [
                split for _ in range(self.repeats) for split in self._shuffled(codes, groups, rng)
            ]
        else:
            found = _without_seen_groups(list(self._forward(time)), groups)
        usable = usable_splits(found, codes)
        if not usable:
            raise NothingToHoldOut(
                "No rows can be held out: a class needs at least two distinct rows, in different "
                "groups. Add rows, or use finer groups."
                if time is None
                else "No split by time has two classes before it and new rows after it. "
                "Check the times, or use a shorter gap or finer groups."
            )
        return usable

    def check(self, timed: bool) -> None:
        """Refuse a setting that would otherwise be ignored."""
        if timed and self.method == "oob":
            raise InputError("Out-of-bag votes ignore time. Validate by holdout or kfold.")
        if timed and self.repeats > 1:
            raise InputError("Splits by time are not random, so use more folds and no repeats.")
        if not timed and self.gap not in (0, "0"):
            raise InputError("A gap needs each row's time. Name the time column, or drop the gap.")

    def describe(
        self, grouped: bool = False, timed: bool = False, share: float | None = None
    ) -> str:
        """``share`` is that of the rows which were really scored, where groups decided it."""
        if self.method == "oob":
            words = "out-of-bag votes"
        elif self.method == "holdout":
            words = f"{'the latest' if timed else 'a stratified'} {self.test_size:.0%} of rows"
            if share is not None and abs(share - self.test_size) > 0.1 * self.test_size:
                words = (
                    f"{'the latest ' * timed}{share:.1%} of rows ({self.test_size:.0%} was asked)"
                )
        else:
            words = f"{self.folds} {'folds forward in time' if timed else 'stratified folds'}"
        details = {
            f"repeated {self.repeats} times": self.repeats > 1,
            f"after a gap of {self.gap}": self.gap,
            "with groups kept whole": grouped,
        }
        return ", ".join([words, *(detail for detail, holds in details.items() if holds)])

    def _shuffled(
        self, codes: Integers, groups: Integers, rng: np.random.Generator
    ) -> Iterator[TrainTest]:
        if self.method == "holdout":
            yield TrainTest(*hold_out(codes, groups, self.test_size, rng))
            return
        folds = stratified_folds(codes, groups, min(self.folds, len(codes)), rng)
        for fold in range(folds.max() + 1):
            yield TrainTest(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold))

    def _forward(self, time: NDArray[Any]) -> Iterator[TrainTest]:
        gap = gap_in_units(self.gap, time)
        moments, sizes = np.unique(time, return_counts=True)
        if len(moments) < 2:
            return
        shares = np.linspace(_FIRST_FORWARD_SHARE, 1, self.folds, endpoint=False)
        if self.method == "holdout":
            shares = np.array([1 - self.test_size])
        # A period opens with a new time, so rows of equal time are never parted.
        earlier = np.cumsum(sizes[:-1]) / len(time)
        openings = moments[np.unique([np.abs(earlier - share).argmin() + 1 for share in shares])]
        periods = np.searchsorted(openings, time, side="right") - 1
        for period, opening in enumerate(openings):
            yield TrainTest(np.flatnonzero(time < opening - gap), np.flatnonzero(periods == period))


def usable_splits(splits: list[TrainTest], codes: Integers) -> list[TrainTest]:
    return [
        split
        for split in splits
        if len(split.test) and np.count_nonzero(np.bincount(codes[split.train])) > 1
    ]


def _without_seen_groups(splits: list[TrainTest], groups: Integers) -> list[TrainTest]:
    kept = [TrainTest(train, test[~np.isin(groups[test], groups[train])]) for train, test in splits]
    if seen := sum(len(split.test) for split in splits) - sum(len(split.test) for split in kept):
        note(f"{seen:,} later row(s) repeat a training row or share its group, and are not scored.")
    return kept
