"""Counts and class rates of each level of a category, and of each pair of levels."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from steelyard.archive.state import Reader, State
from steelyard.features.blocks import Features
from steelyard.runtime.arrays import Floats, Integers
from steelyard.runtime.limits import MAX_LEVELS
from steelyard.validation.examples import Examples
from steelyard.validation.splits import stratified_folds

BASE = MAX_LEVELS + 1
"""A key has three digits in this base: the cross's number, and each level's code plus one."""

_FOLDS = 20
_PRIOR_ROWS = 2.0
_MOST_RATES = 10
_MOST_CROSSED = 16
_MOST_COLUMNS = 160
_MOST_VALUES = 4_000_000
# A pair of levels that new rows hardly ever have tells nothing about them.
_LEAST_SEEN = 0.1


@dataclass(frozen=True)
class TargetStatistics:
    """One sorted table for all crosses. A missing or unseen level is a level of its own."""

    crosses: NDArray[np.int32]
    """Crosses by two features. A category alone is crossed with itself."""

    keys: NDArray[np.int64]
    values: NDArray[np.float32]
    """For each key, and last for any other: its count, then a smoothed rate for some classes."""

    @classmethod
    def learn(
        cls, examples: Examples, most_pairs: int, rng: np.random.Generator
    ) -> tuple[Self, NDArray[np.float32]]:
        """Also gives each row's own statistics, to which its label and group add nothing."""
        tally, features = _Tally(examples, rng), examples.features
        digits = _digits(features.dense)
        singles = [tally.of(digits, (it, it)) for it in _categories(features)[:_MOST_COLUMNS]]
        crossed = [it.features[0] for it in singles[:_MOST_CROSSED]]
        width = len(tally.unseen)
        most_pairs = min(most_pairs, _MOST_COLUMNS // width)
        pairs: list[_Cross] = []
        for pair in combinations(crossed if most_pairs else [], 2):
            cross = tally.of(digits, pair)
            if np.mean(cross.held_out[:, 0] > 0) >= _LEAST_SEEN:
                pairs = sorted([*pairs, cross], key=lambda it: it.loss)[:most_pairs]
        fits = np.cumsum([it.values.size for it in pairs]) <= _MOST_VALUES
        kept = singles + pairs[: fits.sum()]
        keys = [number * BASE**2 + it.keys for number, it in enumerate(kept)]
        self = cls(
            np.array([it.features for it in kept], np.int32).reshape(-1, 2),
            np.concatenate([np.empty(0, np.int64), *keys]),
            np.vstack([*(it.values for it in kept), tally.unseen], dtype=np.float32),
        )
        nothing = np.empty((len(features), 0), np.float32)
        return self, np.hstack([nothing, *(it.held_out for it in kept)])

    def __call__(self, dense: Floats) -> NDArray[np.float32]:
        """Rows by the statistics of each cross in turn."""
        first, second = _digits(dense.T[self.crosses.T])
        # Cross by cross, so that each search stays within one part of the table.
        wanted = self.offsets[:, None] + first * BASE + second
        places = self.keys.searchsorted(wanted)
        places[self.keys.take(places, mode="clip") != wanted] = len(self.keys)
        found: NDArray[np.float32] = self.values.take(places.T, axis=0)
        return found.reshape(len(dense), self.n_columns)

    @cached_property
    def offsets(self) -> NDArray[np.int64]:
        return np.arange(len(self.crosses), dtype=np.int64) * BASE**2

    @property
    def n_columns(self) -> int:
        return len(self.crosses) * int(self.values.shape[1])

    def to_state(self) -> State:
        # Steps between keys compress far better than the keys do.
        steps = np.diff(self.keys, prepend=0)
        return {"crosses": self.crosses, "key_steps": steps, "values": self.values}

    @classmethod
    def from_state(cls, state: Reader, levels: Integers) -> Self:
        crosses = state.array("crosses", np.int32, (None, 2))
        keys = state.array("key_steps", np.int64, (None,)).cumsum()
        values = state.array("values", np.float32, (len(keys) + 1, None))
        state.require(np.isin(crosses, np.flatnonzero(levels)).all(), "only categories are crossed")
        ordered = (keys[1:] > keys[:-1]).all() and len(keys) >= len(crosses)
        state.require(ordered, "the keys of the statistics must be sorted")
        state.require(values.size and np.isfinite(values).all(), "statistics must be finite")
        return cls(crosses, keys, values)


class _Cross(NamedTuple):
    features: tuple[int, int]
    keys: NDArray[np.int64]
    values: NDArray[np.float32]
    held_out: NDArray[np.float32]
    loss: float
    """The squared error of the held-out rates."""


class _Tally:
    """A row's statistics come from the other folds or, with times, from earlier periods."""

    def __init__(self, examples: Examples, rng: np.random.Generator) -> None:
        codes, groups = examples.codes, examples.groups
        self.weights = np.ones(len(codes)) if examples.weights is None else examples.weights
        # The commonest class's rate follows from the others.
        rated = np.argsort(-np.bincount(codes), kind="stable")[1 : 1 + _MOST_RATES]
        self.truths = codes[:, None] == rated
        self.unseen = np.append(0, self.weights @ self.truths / self.weights.sum())
        self.is_timed = examples.time is not None
        self.reads: Integers
        self.adds: Integers
        if examples.time is None:
            self.reads = self.adds = stratified_folds(codes, groups, _FOLDS, rng) % _FOLDS
            return
        self.reads = np.sort(examples.time).searchsorted(examples.time) * _FOLDS // len(codes)
        # A group counts only once it has ended, so none of its rows reads another's label.
        ends = np.zeros(groups.max() + 1, np.intp)
        np.maximum.at(ends, groups, self.reads)
        self.adds = ends[groups]

    def of(self, digits: Integers, features: tuple[int, int]) -> _Cross:
        first, second = features
        keys, places = np.unique(digits[:, first] * BASE + digits[:, second], return_inverse=True)
        cells, size = self.adds * len(keys) + places, _FOLDS * len(keys)
        totals, others = [], []
        for weights in (self.weights, *(self.weights * self.truths.T)):
            by_part = np.bincount(cells, weights, size).reshape(_FOLDS, -1)
            totals.append(by_part.sum(axis=0))
            outside = (by_part.cumsum(axis=0) if self.is_timed else totals[-1]) - by_part
            others.append(outside[self.reads, places])
        held_out = self._smoothed(others)
        loss = self.weights @ ((held_out[:, 1:] - self.truths) ** 2).sum(axis=1)
        return _Cross(features, keys, self._smoothed(totals), held_out, float(loss))

    def _smoothed(self, sums: list[Floats]) -> NDArray[np.float32]:
        values = np.column_stack(sums)
        values[:, 1:] += _PRIOR_ROWS * self.unseen[1:]
        values[:, 1:] /= values[:, :1] + _PRIOR_ROWS
        return values.astype(np.float32)


def _categories(features: Features) -> list[int]:
    """Those of the most levels first."""
    order = np.argsort(-features.levels, kind="stable")
    return list(order[features.levels[order] > 0].tolist())


def _digits(codes: Floats) -> NDArray[np.int64]:
    return np.fmin(np.fmax(codes + 1, 0), MAX_LEVELS).astype(np.int64)
