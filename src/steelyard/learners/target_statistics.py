"""Counts, class rates and linear effects of the levels of categories, alone and in pairs."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.archive.state import Reader, State
from steelyard.features.blocks import Features
from steelyard.learners.base import mean_one
from steelyard.learners.key_index import find_keys, index_keys
from steelyard.learners.linear.svm import fit_svm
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
_SVM_FOLDS = 5
_SVM_COST = 0.5
# Effects are multiples of this, so that their sums are exact in any order, here and in ONNX.
_GRAIN = 2.0**-10


@dataclass(frozen=True)
class TargetStatistics:
    """One sorted table for all crosses. A missing or unseen level is a level of its own.

    A row's statistics are each cross's count and rates; each pair's count as a share of either of
    its levels' counts; and for each rated class, the margin of a linear SVM on all the crosses.
    """

    crosses: NDArray[np.int32]
    """Crosses by two features. A category alone is crossed with itself."""

    keys: NDArray[np.int64]
    values: NDArray[np.float32]
    """For each key, and last for any other: its count, then a smoothed rate for some classes."""

    effects: NDArray[np.float32]
    """Likewise: what the key adds to each rated class's margin."""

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
        starts = np.cumsum([0, *map(len, keys)])
        places = np.array([start + it.places for start, it in zip(starts, kept, strict=False)])
        effects, margins = tally.linear(places.reshape(-1, len(features)).T, starts[-1] + 1, rng)
        self = cls(
            np.array([it.features for it in kept], np.int32).reshape(-1, 2),
            np.concatenate([np.empty(0, np.int64), *keys]),
            np.vstack([*(it.values for it in kept), tally.unseen], dtype=np.float32),
            effects,
        )
        nothing = np.empty((len(features), 0), np.float32)
        return self, self._joined(np.hstack([nothing, *(it.held_out for it in kept)]), margins)

    def __call__(self, dense: Floats) -> NDArray[np.float32]:
        places = self.places(dense)
        found = self.values.take(places.T, axis=0)
        margins = self.effects.take(places, axis=0).sum(axis=0)
        return self._joined(found.reshape(len(dense), self.n_looked_up), margins)

    def places(self, dense: Floats) -> NDArray[np.intp]:
        """Crosses by rows: where each key is in the table."""
        first, second = _digits(dense.T[self.crosses.T])
        return find_keys(self.keys, self._slots, self.offsets[:, None] + first * BASE + second)

    @cached_property
    def _slots(self) -> NDArray[np.int32]:
        return index_keys(self.keys)

    def _joined(self, found: Floats, margins: Floats) -> NDArray[np.float32]:
        parts, wholes = self.share_columns
        shares = (found[:, parts] + 0.5) / (found[:, wholes] + 1)
        return np.hstack([found, shares, margins], dtype=np.float32)

    @cached_property
    def offsets(self) -> NDArray[np.int64]:
        return np.arange(len(self.crosses), dtype=np.int64) * BASE**2

    @cached_property
    def share_columns(self) -> NDArray[np.intp]:
        """Two rows by shares: the column of a pair's count, and that of one of its levels'."""
        crosses = self.crosses.tolist()
        alone = {first: number for number, (first, second) in enumerate(crosses) if first == second}
        shares = [
            (number, alone[feature])
            for number, pair in enumerate(crosses)
            for feature in pair
            if pair[0] != pair[1]
        ]
        return np.array(shares, np.intp).reshape(-1, 2).T * np.intp(self.values.shape[1])

    @property
    def n_looked_up(self) -> int:
        return len(self.crosses) * int(self.values.shape[1])

    @property
    def sources(self) -> NDArray[np.intp]:
        """The cross behind each statistic but the margins."""
        columns = np.append(np.arange(self.n_looked_up), self.share_columns[0])
        return np.asarray(columns // self.values.shape[1])

    @property
    def n_columns(self) -> int:
        return self.n_looked_up + int(self.share_columns.shape[1] + self.effects.shape[1])

    def strengths(self, places: Integers) -> NDArray[np.float32]:
        """How far each of these keys moves the margins."""
        return np.asarray(np.abs(self.effects[places] - self.effects[-1]).sum(axis=-1))

    def to_state(self) -> State:
        # Steps between keys compress far better than the keys do.
        steps = np.diff(self.keys, prepend=0)
        tables = {"values": self.values, "effects": self.effects}
        return {"crosses": self.crosses, "key_steps": steps} | tables

    @classmethod
    def from_state(cls, state: Reader, levels: Integers) -> Self:
        crosses = state.array("crosses", np.int32, (None, 2))
        keys = state.array("key_steps", np.int64, (None,)).cumsum()
        values = state.array("values", np.float32, (len(keys) + 1, None))
        effects = state.array("effects", np.float32, (len(values), None))
        alone = crosses[crosses[:, 0] == crosses[:, 1]]
        known = np.isin(alone, np.flatnonzero(levels)).all() and np.isin(crosses, alone).all()
        state.require(known, "only categories are crossed, and each also stands alone")
        ordered = (keys[1:] > keys[:-1]).all() and len(keys) >= len(crosses)
        state.require(ordered, "the keys of the statistics must be sorted")
        usable = values.size and ((values >= 0) & (values < np.inf)).all()
        state.require(usable and (np.abs(effects) < 1e6).all(), "statistics are out of range")
        return cls(crosses, keys, values, effects)


class _Cross(NamedTuple):
    features: tuple[int, int]
    keys: NDArray[np.int64]
    values: NDArray[np.float32]
    places: NDArray[np.int32]
    """Of each row's key."""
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
        sizes = np.bincount(codes, self.weights)[codes]
        self.costs = _SVM_COST * mean_one(self.weights / np.sqrt(sizes))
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
        values = self._smoothed(totals)
        return _Cross(features, keys, values, places.astype(np.int32), held_out, float(loss))

    def linear(
        self, places: Integers, n_keys: int, rng: np.random.Generator
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """The keys' effects, and each row's held-out margins: NaN where no other row is known."""
        (n_rows, n_crosses), truths = places.shape, sp.csr_array(self.truths)
        n_rated = self.truths.shape[1] if n_crosses else 0
        margins = np.full((n_rows, n_rated), np.nan, np.float32)
        if not n_rated:
            return np.zeros((n_keys, 0), np.float32), margins
        # Each row has length one.
        entries = np.full(places.size, n_crosses**-0.5, np.float32)
        starts = np.arange(n_rows + 1) * n_crosses
        matrix = sp.csr_array((entries, places.ravel(), starts), (n_rows, n_keys))

        def effects_from(rows: Integers) -> NDArray[np.float32]:
            svm = fit_svm(matrix[rows], truths[rows], self.costs[rows], n_rated, n_keys, rng, 1)
            effects = svm.coefficients * entries[0] + svm.intercepts / n_crosses
            return np.asarray(np.round(effects / _GRAIN) * _GRAIN, np.float32)

        for fold in range(_SVM_FOLDS):
            if self.is_timed:
                own = self.reads * _SVM_FOLDS // _FOLDS == fold
                known = self.adds * _SVM_FOLDS // _FOLDS < fold
            else:
                own = self.reads % _SVM_FOLDS == fold
                known = ~own
            if own.any() and known.any():
                margins[own] = effects_from(np.flatnonzero(known))[places[own]].sum(axis=1)
        return effects_from(np.arange(n_rows)), margins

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
