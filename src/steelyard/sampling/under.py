"""Undersamplers that bring each class down to an exact count."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse as sp
from sklearn.base import clone

from steelyard.runtime.arrays import Floats, Integers
from steelyard.runtime.errors import InputError
from steelyard.runtime.threads import blocks, map_threads
from steelyard.sampling.base import UnderSampler, unread_container
from steelyard.sampling.clusters import cluster_labels
from steelyard.sampling.containers import Container, label_vector
from steelyard.sampling.neighbours import nearest, searching, squared_distances
from steelyard.sampling.parents import stepped
from steelyard.sampling.pool import Pool, Resampled
from steelyard.sampling.space import Space
from steelyard.sampling.synthesis import Targets


def lowest(rows: Integers, scores: Floats, count: int) -> Integers:
    """The rows of lowest score; of equals, the first."""
    edge = np.partition(scores, count - 1)[count - 1]
    return np.concatenate([rows[scores < edge], rows[scores == edge]])[:count]


@dataclass(eq=False, repr=False, kw_only=True)
class RandomUnderSampler(UnderSampler):
    """Keep random rows of the larger classes.

    Parameters
    ----------
    sampling_strategy : str, float, dict or callable
        The classes to cut ("auto" is all but the smallest), the smallest class's ratio to them, a
        dict of counts by class, or a function of y that returns one.
    random_state : int, generator or None
        A seed, or a NumPy generator.
    replacement : bool
        Whether a row may be drawn more than once.
    """

    sampling_strategy: Any = "auto"
    random_state: Any = None
    replacement: bool = False

    def _container(self, X: Any) -> Container:
        return unread_container(X)

    def _changing(self, pool: Pool) -> dict[int, int]:
        return self._plan(pool) if self.replacement else super()._changing(pool)

    def _choose(self, pool: Pool, wanted: dict[int, int]) -> list[Integers]:
        return [
            pool.rng.choice(pool.members[code], count, replace=self.replacement)
            for code, count in wanted.items()
        ]


def make_imbalance(
    X: Any,
    y: Any,
    *,
    sampling_strategy: Any = None,
    random_state: Any = None,
    verbose: bool = False,
    **kwargs: Any,
) -> tuple[Any, Any]:
    """Cut classes at random to the counts in a dict, or in one that a function of y returns.

    That function is also given the `kwargs`. With `verbose`, the counts are printed.
    """
    if callable(sampling_strategy):
        sampling_strategy = sampling_strategy(y, **kwargs)
    elif kwargs:
        raise InputError(f"Only a function as sampling_strategy can take {', '.join(kwargs)}.")
    if not isinstance(sampling_strategy, Mapping):
        raise InputError("sampling_strategy must be a dict of counts by class, or return one.")
    sampler = RandomUnderSampler(sampling_strategy=sampling_strategy, random_state=random_state)
    X_cut, y_cut = sampler.fit_resample(X, y)
    if verbose:
        for when, labels in (("before", y), ("after", y_cut)):
            print(f"Rows {when}: {dict(Counter(np.asarray(label_vector(labels)).tolist()))}")
    return X_cut, y_cut


@dataclass(eq=False, repr=False, kw_only=True)
class NearMiss(UnderSampler):
    """Keep the rows of the larger classes by their distance from the smallest class.

    Parameters not listed here are as for `SMOTE`.

    Parameters
    ----------
    sampling_strategy : str, float, dict or callable
        As for `RandomUnderSampler`.
    version : int
        1 keeps the rows closest to their nearest rows of the smallest class, and 2 those closest to
        their farthest. 3 lists the rows nearest to each row of the smallest class, and keeps the
        most distant of them; a short list is filled as in version 1.
    n_neighbors : int or estimator
        How many rows a distance is summed over.
    n_neighbors_ver3 : int or estimator
        How many rows each row adds to version 3's list.
    """

    sampling_strategy: Any = "auto"
    version: int = 1
    n_neighbors: Any = 3
    n_neighbors_ver3: Any = 3
    categorical_features: Any = None
    standardize: bool = True
    n_jobs: int | None = -1

    def _choose(self, pool: Pool, wanted: dict[int, int]) -> list[Integers]:
        space, rare = self._space(pool), pool.members[pool.sizes.minority]
        list_space, n_listed = searching(pool, space, self.n_neighbors_ver3, counts_self=False)
        space, k = searching(pool, space, self.n_neighbors, counts_self=False)
        measure = partial(self._to_farthest if self.version == 2 else self._to_nearest, k=k)
        kept = []
        for code, count in wanted.items():
            rows = pool.members[code]
            if self.version == 3:
                listed = np.unique(nearest(list_space, rare, rows, n_listed).rows)
                kept.append(lowest(listed, -measure(space, listed, rare), min(count, len(listed))))
                rows, count = rows[~np.isin(rows, listed)], count - len(listed)
            if count > 0:
                kept.append(lowest(rows, measure(space, rows, rare), count))
        return kept

    def _to_nearest(self, space: Space, rows: Integers, rare: Integers, k: int) -> Floats:
        totals: Floats = np.einsum("ij->i", nearest(space, rows, rare, k).distances)
        return totals

    def _to_farthest(self, space: Space, rows: Integers, rare: Integers, k: int) -> Floats:
        k, points = min(k, len(rare)), space.matrix(rare)

        def measure(block: slice) -> Any:
            if space.search:
                return nearest(space, rows[block], rare, len(rare)).distances[:, -k:].sum(axis=1)
            squares = squared_distances(space.matrix(rows[block]), points)
            return np.sqrt(np.partition(squares, -k)[:, -k:]).sum(axis=1)

        parts = blocks(len(rows), max(64, 2**19 // len(rare)))
        return np.concatenate(map_threads(measure, parts, space.n_jobs))


@dataclass(eq=False, repr=False, kw_only=True)
class ClusterCentroids(UnderSampler):
    """Let the centres of k-means clusters stand for the larger classes.

    Parameters not listed here are as for `SMOTE`.

    Parameters
    ----------
    sampling_strategy : str, float, dict or callable
        As for `RandomUnderSampler`.
    estimator : estimator or None
        A clusterer with `n_clusters`. The default is a quick k-means.
    voting : str
        "soft" makes a new row at each centre, with the categories of the row nearest to it. "hard"
        keeps that row. "auto" is hard for sparse data and soft for the rest.
    """

    _only_selects = False

    sampling_strategy: Any = "auto"
    random_state: Any = None
    estimator: Any = None
    voting: str = "auto"
    categorical_features: Any = None
    standardize: bool = True
    n_jobs: int | None = -1

    def _resample(self, pool: Pool) -> Resampled:
        wanted, space = self._changing(pool), self._space(pool)
        kept = [rows for code, rows in enumerate(pool.members) if code not in wanted]
        medoids, members, sizes = [], [], []
        for code, count in wanted.items():
            rows = pool.members[code]
            if self.estimator is not None and "n_clusters" not in self.estimator.get_params():
                raise InputError("estimator must have the parameter n_clusters, as KMeans has.")
            clusterer = self.estimator and clone(self.estimator).set_params(n_clusters=count)
            labels = cluster_labels(pool, space, rows, clusterer or count)
            sizes.append(np.bincount(labels))
            members.append(rows[np.lexsort((_off_centre(space.matrix(rows), labels), labels))])
            medoids.append(members[-1][np.cumsum(sizes[-1]) - sizes[-1]])
            # Repeated rows can make fewer clusters than were asked for.
            others = rows[~np.isin(rows, medoids[-1])]
            kept.append(pool.rng.choice(others, count - len(sizes[-1]), replace=False))
        sparse = pool.features.sparse.shape[1] > 0
        voting = ("hard" if sparse else "soft") if self.voting == "auto" else self.voting
        pool.findings["voting_"] = voting
        if not wanted or voting == "hard":
            return Resampled.selection(pool, np.sort(np.concatenate(kept + medoids)))
        parents = np.concatenate(medoids)
        targets = Targets.of(pool.features, np.concatenate(members), np.concatenate(sizes))
        each, steps = np.arange(len(parents)), np.ones(len(parents))
        new = stepped(pool, parents, targets, each, steps, "literal")
        real = Resampled.selection(pool, np.sort(np.concatenate(kept)))
        return replace(real, new=new, parents=parents, partners=each * 0 - 1, steps=steps)


def _off_centre(points: Any, labels: Integers) -> Any:
    """Each point's squared distance from its cluster's centre, less a constant per cluster."""
    shares = (1 / np.bincount(labels)[labels]).astype(points.dtype)
    centres = sp.csr_array((shares, (labels, np.arange(len(labels))))) @ points
    if sp.issparse(points):
        entries, centres = points.tocoo(), sp.csr_array(centres)
        centres.sort_indices()
        toward = centres[labels[entries.row], entries.col] if entries.nnz else 0
        return np.bincount(entries.row, entries.data * (entries.data - 2 * toward), len(labels))
    return np.einsum("ij,ij->i", points, points - 2 * centres[labels])
