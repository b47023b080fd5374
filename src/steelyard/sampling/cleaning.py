"""Samplers that drop rows by their neighbours: noise, overlap, or what is far from any border."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steelyard.runtime.arrays import Integers
from steelyard.sampling.base import Cleaner
from steelyard.sampling.foreign import resample_with
from steelyard.sampling.neighbours import nearest, searching
from steelyard.sampling.pool import Pool
from steelyard.sampling.space import Space
from steelyard.sampling.strategy import cleaned_classes

Mask = NDArray[np.bool_]

_SAMPLE_STRIDE = 32


def commonest(votes: Integers) -> Integers:
    """The commonest value in each row; of equals, the least."""
    ordered = np.sort(votes, axis=1)
    support = sum(ordered == ordered[:, [place]] for place in range(votes.shape[1]))
    winners: Integers = ordered[np.arange(len(votes)), np.argmax(support, axis=1)]
    return winners


def tomek_links(pool: Pool, space: Space) -> Integers:
    """Rows of different classes that are each other's nearest neighbour.

    Every link has an end outside the largest class, so the search can start from those rows.
    """
    ends = pool.rows[pool.codes[pool.rows] != pool.counts.argmax()]
    closest = np.full(len(pool.codes), -1)
    closest[ends] = nearest(space, ends, pool.rows, 1).rows[:, 0]
    ends = ends[pool.codes[closest[ends]] != pool.codes[ends]]
    unknown = np.unique(closest[ends][closest[closest[ends]] < 0])
    closest[unknown] = nearest(space, unknown, pool.rows, 1).rows[:, 0]
    ends = ends[closest[closest[ends]] == ends]
    return np.concatenate([ends, closest[ends]])


def _voters(pool: Pool, space: Space, rows: Integers, k: int) -> Integers:
    """For each row, `k` rows of the same classes as its nearest neighbours, in order.

    In many dimensions a search is nearly brute force. But a row of the dominant class needs none
    if a small sample of its class already has `k` rows nearer than any row of another class.
    """
    largest = pool.counts.argmax()
    sample = pool.members[largest][::_SAMPLE_STRIDE]
    if (
        pool.features.n_features <= 8
        or pool.counts[largest] < 0.8 * len(pool.rows)
        or len(sample) <= k
    ):
        return nearest(space, rows, pool.rows, k).rows
    common = np.flatnonzero(pool.codes[rows] == largest)
    friends = nearest(space, rows[common], sample, k)
    enemy = nearest(space, rows[common], pool.rows[pool.codes[pool.rows] != largest], 1)
    found, unsure = np.empty((len(rows), k), np.int64), np.ones(len(rows), bool)
    found[common], unsure[common] = friends.rows, friends.distances[:, -1] >= enemy.distances[:, 0]
    found[unsure] = nearest(space, rows[unsure], pool.rows, k).rows
    return found


def _outvoted(own: Integers, votes: Integers, kind: str) -> Mask:
    differs = votes != own[:, None] if kind == "all" else (commonest(votes) != own)[:, None]
    return np.asarray(differs.any(axis=1))


@dataclass(eq=False, repr=False, kw_only=True)
class TomekLinks(Cleaner):
    """Drop rows whose nearest neighbour is of another class, and has them as its own.

    Parameters not listed here are as for `SMOTE`.

    Parameters
    ----------
    sampling_strategy : str or list
        The classes that may lose rows: a list, or a word. "auto" is all but the smallest.
    """

    sampling_strategy: Any = "auto"
    categorical_features: Any = None
    standardize: bool = True
    n_jobs: int | None = -1

    @staticmethod
    def is_tomek(y: Any, nn_index: Any, class_type: Any) -> Mask:
        """Which rows of the classes in `class_type` end a link, given each row's nearest."""
        y, closest = np.asarray(y), np.asarray(nn_index)
        mutual = closest[closest] == np.arange(len(y))
        return np.asarray(mutual & (y[closest] != y) & np.isin(y, list(class_type)))

    def _unwanted(self, pool: Pool, cleaned: Mask) -> Integers:
        linked = tomek_links(pool, self._space(pool))
        return linked[cleaned[pool.codes[linked]]]


@dataclass(eq=False, repr=False, kw_only=True)
class EditedNearestNeighbours(Cleaner):
    """Drop the rows whose neighbours disagree with them.

    Parameters not listed here are as for `SMOTE`.

    Parameters
    ----------
    sampling_strategy : str or list
        As for `TomekLinks`.
    n_neighbors : int or estimator
        How many neighbours vote.
    kind_sel : str
        "all" keeps a row only if all of them agree, and "mode" if most do.
    """

    allow_minority = False

    sampling_strategy: Any = "auto"
    n_neighbors: Any = 3
    kind_sel: str = "all"
    categorical_features: Any = None
    standardize: bool = True
    n_jobs: int | None = -1

    def _rounds(self, most: int) -> Iterable[int]:
        """How many neighbours vote in each round."""
        return [most]

    def _unwanted(self, pool: Pool, cleaned: Mask) -> Integers:
        """After the first round, only a row that has lost a neighbour is searched for again."""
        (space, most), left = searching(pool, self._space(pool), self.n_neighbors), pool
        gone = np.zeros(len(pool.codes) + 1, bool)
        gone[-1] = True
        near = np.full((len(pool.codes), min(most, len(pool.rows) - 1)), -1)
        others = (np.arange(len(cleaned)) != pool.sizes.minority) & (pool.counts > 0)
        for number, voting in enumerate(self._rounds(most), 1):
            pool.findings["n_iter_"] = number
            rows = left.rows[cleaned[pool.codes[left.rows]]]
            k = min(voting, len(left.rows) - 1)
            stale = rows[gone[near[rows, :k]].any(axis=1)]
            found = _voters(left, space, stale, most)
            near[stale, : found.shape[1]] = found
            dropped = rows[_outvoted(pool.codes[rows], pool.codes[near[rows, :k]], self.kind_sel)]
            emptied = (pool.count(dropped) == left.counts) & (left.counts > 0)
            if left is not pool:
                dropped = dropped[~emptied[pool.codes[dropped]]]
            gone[dropped] = True
            left = pool.narrowed(left.rows[~gone[left.rows]])
            overtaken = (left.counts[others] < pool.counts[pool.sizes.minority]).any()
            settled = not len(dropped) and k >= min(most, len(left.rows) - 1)
            if settled or emptied.any() or (overtaken and not self.allow_minority):
                break
            if self.allow_minority:
                cleaned = cleaned_classes(self.sampling_strategy, left.sizes)
        return np.flatnonzero(gone[:-1])


class RepeatedEditedNearestNeighbours(EditedNearestNeighbours):
    """`EditedNearestNeighbours`, until nothing changes or a class falls below the smallest.

    Parameters
    ----------
    max_iter : int
        The most rounds.
    """

    def __init__(
        self,
        *,
        sampling_strategy: Any = "auto",
        n_neighbors: Any = 3,
        max_iter: int = 100,
        kind_sel: str = "all",
        categorical_features: Any = None,
        standardize: bool = True,
        n_jobs: int | None = -1,
    ) -> None:
        self.sampling_strategy = sampling_strategy
        self.n_neighbors = n_neighbors
        self.max_iter = max_iter
        self.kind_sel = kind_sel
        self.categorical_features = categorical_features
        self.standardize = standardize
        self.n_jobs = n_jobs

    def _rounds(self, most: int) -> Iterable[int]:
        return (most for _ in range(self.max_iter))


class AllKNN(EditedNearestNeighbours):
    """`EditedNearestNeighbours` with 1 neighbour, then 2, and so on up to `n_neighbors`.

    Parameters
    ----------
    allow_minority : bool
        Whether to go on once a class has fallen below the smallest.
    """

    def __init__(
        self,
        *,
        sampling_strategy: Any = "auto",
        n_neighbors: Any = 3,
        kind_sel: str = "all",
        allow_minority: bool = False,
        categorical_features: Any = None,
        standardize: bool = True,
        n_jobs: int | None = -1,
    ) -> None:
        self.sampling_strategy = sampling_strategy
        self.n_neighbors = n_neighbors
        self.kind_sel = kind_sel
        self.allow_minority = allow_minority
        self.categorical_features = categorical_features
        self.standardize = standardize
        self.n_jobs = n_jobs

    def _rounds(self, most: int) -> Iterable[int]:
        return range(1, most + 1)


@dataclass(eq=False, repr=False, kw_only=True)
class NeighbourhoodCleaningRule(Cleaner):
    """Drop outvoted rows, and the neighbours that outvote a row of the smallest class.

    Parameters not listed here are as for `SMOTE`.

    Parameters
    ----------
    sampling_strategy : str or list
        As for `TomekLinks`.
    edited_nearest_neighbours : sampler or None
        The sampler of the first step. The default edits by the mode.
    n_neighbors : int or estimator
        How many neighbours vote.
    threshold_cleaning : float
        The second step spares classes of at most this many times the smallest.
    """

    sampling_strategy: Any = "auto"
    edited_nearest_neighbours: Any = None
    n_neighbors: Any = 3
    threshold_cleaning: float = 0.5
    categorical_features: Any = None
    standardize: bool = True
    n_jobs: int | None = -1

    def _unwanted(self, pool: Pool, cleaned: Mask) -> Integers:
        editor = self.edited_nearest_neighbours or EditedNearestNeighbours(
            sampling_strategy=self.sampling_strategy,
            n_neighbors=self.n_neighbors,
            kind_sel="mode",
            standardize=self.standardize,
        )
        edited = pool.rows[~np.isin(pool.rows, resample_with(editor, pool).kept)]
        rare = pool.members[pool.sizes.minority]
        space, k = searching(pool, self._space(pool), self.n_neighbors, counts_self=False)
        near = nearest(space, rare, pool.rows, k).rows
        # As in imbalanced-learn, a rare row is one of its own voters.
        voters = np.column_stack([rare, near])[:, :k]
        blamed = near[commonest(pool.codes[voters]) != pool.sizes.minority].ravel()
        large = cleaned & (pool.counts > self.threshold_cleaning * len(rare))
        pool.findings["edited_nearest_neighbours_"] = editor
        pool.findings["classes_to_clean_"] = pool.classes[large].tolist()
        return np.concatenate([edited, blamed[large[pool.codes[blamed]]]])
