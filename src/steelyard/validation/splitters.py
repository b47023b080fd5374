"""scikit-learn's splitters, fold counts and lists of splits, as validation schemes."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np

from steelyard.features.parsed import Parsed
from steelyard.runtime.arrays import Integers
from steelyard.runtime.errors import InputError, note
from steelyard.validation.examples import Examples
from steelyard.validation.schemes import TrainTest, Validation, usable_splits


def as_validation(given: Any, default: Validation | None = None) -> Validation:
    """A `Validation` from anything that scikit-learn takes as ``cv``, or a method's name."""
    if given is None:
        return default or Validation("auto")
    if isinstance(given, Validation):
        return given
    if isinstance(given, str):
        return Validation(given)
    if isinstance(given, Integral):
        return Validation("kfold", folds=int(given))
    if hasattr(given, "split") and not isinstance(given, type):
        return Splitter("kfold", source=given, name=type(given).__name__)
    if isinstance(given, Iterable):
        return Splitter("kfold", source=given, name="a list")
    raise InputError(
        "validation must be a Validation, a number of folds, a splitter such as "
        f"StratifiedKFold(5), or a list of (train, test) positions, and not {given!r:.60}."
    )


def validation_for(given: Any, default: Validation, X: Any, y: Any, groups: Any) -> Validation:
    """As `as_validation`, with a splitter run on the rows just as the user gave them."""
    validation = as_validation(given, default)
    if isinstance(validation, Splitter) and not isinstance(X, Examples | Parsed):
        return validation.run(X, y, groups)
    return validation


def savable_validation(given: Any) -> dict[str, None]:
    """A splitter is code and decides no answer, so a model file holds the default in its place."""
    return {"validation": None} if isinstance(as_validation(given), Splitter) else {}


def splits_of(
    validation: Validation, examples: Examples, rng: np.random.Generator
) -> list[TrainTest]:
    if isinstance(validation, Splitter):
        return validation.on(examples, rng)
    return validation.splits(examples.codes, examples.groups, examples.time, rng)


@dataclass(frozen=True)
class Splitter(Validation):
    """The user's own splits, changed only where they part a group or the copies of a row."""

    source: Any = None
    name: str = ""

    def check(self, timed: bool) -> None:
        if timed:
            raise InputError("A splitter would ignore the times. Pass a Validation, or no time.")

    def describe(
        self, grouped: bool = False, timed: bool = False, share: float | None = None
    ) -> str:
        return f"the splits of {self.name}" + ", with groups kept whole" * grouped

    def run(self, X: Any, y: Any, groups: Any) -> Self:
        """With positions in place of the splitter."""
        try:
            with warnings.catch_warnings():
                # Groups are kept whole here, whether or not the splitter reads them.
                warnings.filterwarnings("ignore", "The groups parameter is ignored")
                source = self.source
                pairs = source.split(X, y, groups) if hasattr(source, "split") else source
                return replace(self, source=[TrainTest(*map(np.asarray, pair)) for pair in pairs])
        except (TypeError, ValueError) as error:
            raise InputError(f"The rows cannot be split by {self.name}: {error}") from error

    def on(self, examples: Examples, rng: np.random.Generator) -> list[TrainTest]:
        self.check(timed=examples.time is not None)
        X = examples.X
        if isinstance(X, Parsed):
            X = X.raw.sparse if X.schema.sparse_width else X.raw.dense
        given = self.run(X, examples.y, examples.named_groups).source
        # Fixed positions count the interpolated rows too, which the leak check has left out.
        predefined = getattr(self.source, "test_fold", None)
        places = np.arange(len(examples))
        if examples.check and (predefined is not None or not hasattr(self.source, "split")):
            places = np.full(len(examples.check.interpolated), -1)
            places[examples.positions] = np.arange(len(examples))
        try:
            found = [[places[rows] for rows in pair] for pair in given]
        except IndexError:
            found = []
        if not found or (predefined is not None and len(predefined) != len(places)):
            raise InputError(
                f"The splits of {self.name} are not positions in these {len(places):,} rows. "
                "Pass a splitter such as StratifiedKFold(5), or a number of folds."
            )
        splits = [TrainTest(train[train >= 0], test[test >= 0]) for train, test in found]
        if usable := usable_splits(self._whole(splits, examples.groups, rng), examples.codes):
            return usable
        raise InputError(
            f"No split of {self.name} has two classes to train on and other rows to score. "
            "Use a stratified splitter, or a number of folds."
        )

    def _whole(
        self, splits: list[TrainTest], groups: Integers, rng: np.random.Generator
    ) -> list[TrainTest]:
        seen = [np.isin(groups[test], groups[train]) for train, test in splits]
        n_seen, scored = (
            sum(map(np.count_nonzero, seen)),
            np.concatenate([it.test for it in splits]),
        )
        if not n_seen:
            return splits
        times_scored = np.bincount(scored, minlength=len(groups))
        if np.ptp(times_scored) == 0 and not any(np.isin(*split).any() for split in splits):
            # In folds, each group can follow one of its rows, and every row is still scored.
            note(f"The splits of {self.name} part groups or copies of a row. Each was kept whole.")
            order = rng.permutation(len(groups))
            leaders = order[np.unique(groups[order], return_index=True)[1]][groups]
            return [
                TrainTest(*(np.flatnonzero(np.isin(leaders, rows)) for rows in split))
                for split in splits
            ]
        if 2 * n_seen > len(scored):
            raise InputError(
                f"In the splits of {self.name}, most scored rows repeat a training row or share "
                "its group. Use a splitter by groups, or a number of folds."
            )
        note(f"{n_seen:,} row(s) repeat a training row or share its group, and are not scored.")
        return [TrainTest(it.train, it.test[~own]) for it, own in zip(splits, seen, strict=True)]
