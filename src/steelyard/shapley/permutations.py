"""SHAP values of any model, estimated from random orders of the columns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.features.blocks import Features, empty_block
from steelyard.runtime.arrays import Array, Integers
from steelyard.runtime.limits import check_limit
from steelyard.runtime.native_threads import single_threaded_blas
from steelyard.runtime.threads import at_most, blocks, map_threads

_LEAST_WALKS, _MOST_WALKS = 64, 256
_STEPS_PER_ROW = 2_048
_CELLS_AT_ONCE = 2**21
_MOST_PLAYERS = 10_000
_ROWS_PER_TASK = 4


@dataclass(frozen=True)
class PermutationShap:
    """A walk turns a background row into the explained row, one column at a time, and credits each
    column with the change that it makes. So the credits sum exactly, however few the walks are.
    """

    predict: Callable[[Features], NDArray[np.float64]]
    background: Features
    players: Integers
    """For each feature, its column of the input."""
    n_players: int

    def expected(self) -> NDArray[np.float64]:
        return np.asarray(self._starts.mean(axis=0))

    def values(
        self, features: Features, repeats: int, seed: int, n_jobs: int | None
    ) -> NDArray[np.float64]:
        """Rows by players by classes. A row's walks depend on the seed and on that row alone."""
        values = np.zeros((len(features), self.n_players, self._starts.shape[1]))
        if not len(features):
            return values
        ends, n_starts = self.predict(features), len(self.background)
        if (self.players == self.players[0]).all():
            values[:, self.players[0]] = ends - self.expected()
            return values
        n_walks = min(max(_STEPS_PER_ROW // self.n_players, _LEAST_WALKS), _MOST_WALKS)
        # Every background row starts equally many, so that the values start from their mean.
        n_pairs = -(-n_walks // (2 * n_starts)) * n_starts

        def fill(rows: slice) -> None:
            with at_most(1):
                for row in range(rows.start, rows.stop):
                    own = features.part(slice(row, row + 1))
                    for repeat in range(repeats):
                        self._add_walks(own, ends[row], n_pairs, (seed, repeat), values[row])

        with single_threaded_blas():
            map_threads(fill, blocks(len(features), _ROWS_PER_TASK), n_jobs)
        values /= 2 * n_pairs * repeats
        return values

    @cached_property
    def _starts(self) -> NDArray[np.float64]:
        return self.predict(self.background)

    def _add_walks(
        self, row: Features, end: Array, n_pairs: int, seed: tuple[int, int], credits: Array
    ) -> None:
        active, differs = self._differences(row)
        orders, ranks = _orders(n_pairs, len(active), seed)
        origins = np.arange(2 * n_pairs) // 2 % len(differs)
        # A column that is the same in both rows changes nothing, and needs no step.
        walks, steps = np.nonzero(differs[origins[:, None], orders])
        is_first, is_last = np.diff(walks, prepend=-1) > 0, np.diff(walks, append=len(orders)) > 0
        stored = row.sparse.nnz + self.background.sparse.nnz // len(differs)
        previous = end
        for part in blocks(len(walks), _CELLS_AT_ONCE // (len(row.levels) + stored + len(end)) + 1):
            walk, step = walks[part], steps[part]
            after, inner = np.tile(end, (len(walk), 1)), ~is_last[part]
            if inner.any():
                mixed = self._mixed(row, active, ranks, origins, walk[inner], step[inner])
                after[inner] = self.predict(mixed)
            before = np.vstack([previous, after[:-1]])
            before[is_first[part]] = self._starts[origins[walk[is_first[part]]]]
            np.add.at(credits, active[orders[walk, step]], after - before)
            previous = after[-1]

    def _differences(self, row: Features) -> tuple[Array, Array]:
        """The players that may differ from some background row, and from which rows they may."""
        dense, sparse = self.background.dense, self.background.sparse.tocoo()
        width = dense.shape[1]
        origins, unequal = np.nonzero(
            (dense != row.dense) & ~(np.isnan(dense) & np.isnan(row.dense))
        )
        origins = np.append(origins, sparse.row[sparse.data != 0])
        theirs = self.players[np.append(unequal, width + sparse.col[sparse.data != 0])]
        own = self.players[width + row.sparse.indices[row.sparse.data != 0]]
        active = np.union1d(theirs, own)
        differs = np.zeros((len(dense), len(active)), np.bool_)
        differs[origins, active.searchsorted(theirs)] = True
        differs[:, active.searchsorted(own)] = True
        check_limit(
            int(differs.sum(axis=1).max()),
            _MOST_PLAYERS,
            "columns to estimate SHAP values for in one row",
            "Select fewer, or use a forest or boosted trees, whose values are exact.",
        )
        return active, differs

    def _mixed(
        self, row: Features, active: Array, ranks: Array, origins: Array, walks: Array, steps: Array
    ) -> Features:
        """For each step of a walk: the background row, with the columns so far from ``row``."""
        width = len(row.levels)

        def places(features: Array) -> Array:
            # An inactive player is the same in both rows, so any place will do.
            return active.searchsorted(self.players[features]).clip(max=len(active) - 1)

        def kept(block: sp.csr_array, once_taken: bool) -> sp.csr_array:
            entries = np.repeat(np.arange(len(walks)), np.diff(block.indptr))
            taken = ranks[walks[entries], places(width + block.indices)] <= steps[entries]
            block.data[taken != once_taken] = 0
            return block

        taken = ranks[:, places(np.arange(width))][walks] <= steps[:, None]
        dense = np.where(taken, row.dense, self.background.dense[origins[walks]])
        sparse = empty_block(len(walks))
        if row.sparse.shape[1]:
            own, theirs = row.sparse[np.zeros_like(walks)], self.background.sparse[origins[walks]]
            sparse = kept(own, True) + kept(theirs, False)
        return replace(row, dense=dense, sparse=sparse)


@lru_cache(maxsize=4)
def _orders(n_pairs: int, n_players: int, seed: tuple[int, int]) -> tuple[Array, Array]:
    """Walks by steps, the player of each; and walks by players, the step of each.

    Each order is followed by its reverse, which makes the pair exact for interactions of two.
    """
    forward = np.random.RandomState(seed).random_sample((n_pairs, n_players)).argsort(axis=1)
    orders = np.stack([forward, forward[:, ::-1]], axis=1).reshape(2 * n_pairs, n_players)
    return orders.astype(np.int32), orders.argsort(axis=1).astype(np.int32)
