"""Samplers that keep only the rows which a nearest-neighbour rule would otherwise get wrong."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from steelyard.runtime.allowed import COUNT, NONE, Allowed
from steelyard.runtime.arrays import Integers
from steelyard.runtime.threads import blocks
from steelyard.sampling.base import Cleaner
from steelyard.sampling.cleaning import Mask, commonest, tomek_links
from steelyard.sampling.neighbours import (
    fitted_search,
    nearest,
    plain_numbers,
    searching,
    squared_distances,
)
from steelyard.sampling.parameters import check_parameters
from steelyard.sampling.pool import Pool
from steelyard.sampling.space import Space

_BLOCK_ROWS = 512
_ROWS_PER_REFIT = 64
_JUDGE = Allowed(
    lambda value: hasattr(value, "predict") and hasattr(value, "n_neighbors"),
    "a KNeighborsClassifier",
)


@dataclass(eq=False, repr=False, kw_only=True)
class CondensedNearestNeighbour(Cleaner):
    """Go through a class, and keep a row if those kept so far and the smallest class misjudge it.

    Parameters not listed here are as for `SMOTE`.

    Parameters
    ----------
    sampling_strategy : str or list
        As for `TomekLinks`.
    n_neighbors : int, estimator or None
        How many neighbours vote, by default 1; or a `KNeighborsClassifier` to judge the rows.
    n_seeds_S : int
        How many random rows of each class are kept to begin with.
    """

    sampling_strategy: Any = "auto"
    random_state: Any = None
    n_neighbors: Any = None
    n_seeds_S: int = 1
    categorical_features: Any = None
    standardize: bool = True
    n_jobs: int | None = -1

    def _check_parameters(self) -> None:
        check_parameters(self.get_params(deep=False), n_neighbors=NONE | COUNT | _JUDGE)

    def _unwanted(self, pool: Pool, cleaned: Mask) -> Integers:
        return self._needless(pool, self._space(pool), cleaned)

    def _needless(self, pool: Pool, space: Space, cleaned: Mask) -> Integers:
        space, k = searching(pool, space, self.n_neighbors or 1, counts_self=False)
        needless = np.zeros(len(pool.codes), bool)
        for code in np.flatnonzero(cleaned & (pool.counts > self.n_seeds_S)):
            if code != pool.sizes.minority:
                rows = pool.members[code]
                seeds = pool.rng.choice(rows, self.n_seeds_S, replace=False)
                store = np.concatenate([pool.members[pool.sizes.minority], seeds])
                rest = rows[~np.isin(rows, seeds)]
                needless[rest] = True
                needless[self._misjudged(pool, space, rest, store, k)] = False
        return np.flatnonzero(needless)

    def _misjudged(
        self, pool: Pool, space: Space, rows: Integers, store: Integers, k: int
    ) -> Integers:
        """Each block is judged by one search, and then by the rows of it that join the store."""
        code, n_stored = pool.codes[rows[0]], len(store)
        if space.search:
            return _misjudged_in_turn(pool, space, rows, store)
        for block in (rows[part] for part in blocks(len(rows), _BLOCK_ROWS)):
            near, distances = nearest(space, block, store, k)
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


def _is_misjudged(pool: Pool, space: Space, rows: Integers, store: Integers) -> Mask:
    judge = fitted_search(space, store, pool.codes[store])
    return np.asarray(judge.predict(plain_numbers(space, rows)) != pool.codes[rows])


def _misjudged_in_turn(pool: Pool, space: Space, rows: Integers, store: Integers) -> Integers:
    """A user's classifier must be fitted again whenever a row joins the store."""
    n_stored = len(store)
    while len(rows):
        wrong = np.flatnonzero(_is_misjudged(pool, space, rows[:_ROWS_PER_REFIT], store))[:1]
        store = np.concatenate([store, rows[wrong]])
        rows = rows[wrong[0] + 1 if len(wrong) else _ROWS_PER_REFIT :]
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

    def _misjudged(
        self, pool: Pool, space: Space, rows: Integers, store: Integers, k: int
    ) -> Integers:
        if space.search:
            return np.asarray(rows[_is_misjudged(pool, space, rows, store)])
        near = nearest(space, rows, store, k).rows
        wrong: Integers = rows[commonest(pool.codes[near]) != pool.codes[rows]]
        return wrong
