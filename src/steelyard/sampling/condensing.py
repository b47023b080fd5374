"""Samplers that keep only the rows which a nearest-neighbour rule would otherwise get wrong."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from steelyard.runtime.arrays import Integers
from steelyard.runtime.threads import blocks
from steelyard.sampling.base import Cleaner
from steelyard.sampling.cleaning import Mask, commonest, tomek_links
from steelyard.sampling.neighbours import nearest, squared_distances
from steelyard.sampling.pool import Pool
from steelyard.sampling.space import Space

_BLOCK_ROWS = 512


@dataclass(eq=False, repr=False, kw_only=True)
class CondensedNearestNeighbour(Cleaner):
    """Go through a class, and keep a row if those kept so far and the smallest class misjudge it.

    Parameters not listed here are as for `SMOTE`.

    Parameters
    ----------
    sampling_strategy : str or list
        As for `TomekLinks`.
    n_neighbors : int
        How many neighbours vote.
    n_seeds_S : int
        How many random rows of each class are kept to begin with.
    """

    sampling_strategy: Any = "auto"
    random_state: Any = None
    n_neighbors: int = 1
    n_seeds_S: int = 1
    categorical_features: Any = None
    standardize: bool = True
    n_jobs: int | None = -1

    def _unwanted(self, pool: Pool, cleaned: Mask) -> Integers:
        return self._needless(pool, self._space(pool), cleaned)

    def _needless(self, pool: Pool, space: Space, cleaned: Mask) -> Integers:
        needless = np.zeros(len(pool.codes), bool)
        for code in np.flatnonzero(cleaned & (pool.counts > self.n_seeds_S)):
            if code != pool.sizes.minority:
                rows = pool.members[code]
                seeds = pool.rng.choice(rows, self.n_seeds_S, replace=False)
                store = np.concatenate([pool.members[pool.sizes.minority], seeds])
                rest = rows[~np.isin(rows, seeds)]
                needless[rest] = True
                needless[self._misjudged(pool, space, rest, store)] = False
        return np.flatnonzero(needless)

    def _misjudged(self, pool: Pool, space: Space, rows: Integers, store: Integers) -> Integers:
        """Each block is judged by one search, and then by the rows of it that join the store."""
        code, n_stored = pool.codes[rows[0]], len(store)
        for block in (rows[part] for part in blocks(len(rows), _BLOCK_ROWS)):
            near, distances = nearest(space, block, store, self.n_neighbors)
            votes, squares, points = pool.codes[near], distances**2, space.matrix(block)
            joined, start = [], 0
            while len(wrong := np.flatnonzero(commonest(votes[start:]) != code)):
                row = start + int(wrong[0])
                joined.append(block[row])
                to_row = squared_distances(points[row : row + 1], points)[0]
                closer = np.flatnonzero(to_row < squares.max(axis=1))
                worst = squares[closer].argmax(axis=1)
                votes[closer, worst], squares[closer, worst] = code, to_row[closer]
                start = row + 1
            store = np.concatenate([store, np.array(joined, store.dtype)])
        return store[n_stored:]


class OneSidedSelection(CondensedNearestNeighbour):
    """Keep the rows that the seeds and the smallest class misjudge, less their Tomek links.

    The parameters are as for `CondensedNearestNeighbour`.
    """

    def _unwanted(self, pool: Pool, cleaned: Mask) -> Integers:
        space = self._space(pool)
        needless = self._needless(pool, space, cleaned)
        left = pool.narrowed(pool.rows[~np.isin(pool.rows, needless)])
        linked = np.unique(tomek_links(left, space))
        losing = cleaned & (pool.count(linked) < left.counts)
        return np.concatenate([needless, linked[losing[pool.codes[linked]]]])

    def _misjudged(self, pool: Pool, space: Space, rows: Integers, store: Integers) -> Integers:
        near = nearest(space, rows, store, self.n_neighbors).rows
        wrong: Integers = rows[commonest(pool.codes[near]) != pool.codes[rows]]
        return wrong
