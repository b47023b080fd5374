"""Forms of SMOTE that choose their parents: near the boundary, or where a class is thin."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse as sp

from steelyard.runtime.arrays import Floats, Integers
from steelyard.runtime.errors import InputError
from steelyard.runtime.threads import map_threads
from steelyard.sampling.balance import Counts
from steelyard.sampling.base import OverSampler
from steelyard.sampling.clusters import cluster_labels
from steelyard.sampling.foreign import seeded_clone
from steelyard.sampling.neighbours import nearest, neighbour_count, searching
from steelyard.sampling.parents import (
    Pairs,
    draw_evenly,
    note_copies,
    synthesised,
    toward_neighbours,
    within_range,
)
from steelyard.sampling.pool import Pool, Resampled
from steelyard.sampling.space import Space

_SVM_ROWS_PER_CLASS = 1000


def _hostility(pool: Pool, space: Space, rows: Integers, neighbours: Any) -> Floats:
    """The share of each row's nearest neighbours that are of another class."""
    space, k = searching(pool, space, neighbours)
    near = nearest(space, rows, pool.rows, k).rows
    return np.asarray((pool.codes[near] != pool.codes[rows, None]).mean(axis=1))


def _or_all(pool: Pool, chosen: Integers, code: int, what: str) -> Integers:
    if len(chosen):
        return chosen
    pool.note(f"No row of {pool.sizes.named([code])} is {what}, so all its rows serve as parents.")
    return pool.members[code]


def _apportion(weights: Floats, total: int, rng: np.random.Generator) -> Integers:
    """Whole shares that sum to `total`, each its exact share rounded up or down."""
    edges = np.floor(np.cumsum(weights) / weights.sum() * total + rng.random()).clip(max=total)
    edges[-1] = total
    return np.asarray(np.diff(edges, prepend=0), np.int64)


@dataclass(eq=False, repr=False, kw_only=True)
class BorderlineSMOTE(OverSampler):
    """`SMOTE` from the rows of which half or more, but not all, neighbours are of other classes.

    Parameters not listed here are as for `SMOTE`.

    Parameters
    ----------
    m_neighbors : int or estimator
        How many neighbours decide that.
    kind : str
        "borderline-1" steps toward the row's own class. "borderline-2" steps toward neighbours of
        any class, and at most half way to another class's.
    """

    sampling_strategy: Any = "auto"
    random_state: Any = None
    k_neighbors: Any = 5
    m_neighbors: Any = 10
    kind: str = "borderline-1"
    categorical_features: Any = None
    standardize: bool = True
    n_jobs: int | None = -1

    def _add(self, pool: Pool, extra: Counts) -> Resampled:
        space, pairs = self._space(pool), []
        note_copies(pool, extra, self.k_neighbors)
        for code in np.flatnonzero(extra).tolist():
            rows = pool.members[code]
            hostility = _hostility(pool, space, rows, self.m_neighbors)
            border = _or_all(pool, rows[(hostility >= 0.5) & (hostility < 1)], code, "on a border")
            pool.findings.setdefault("in_danger_indices", {})[pool.classes[code]] = border
            among = pool.rows if self.kind == "borderline-2" and len(rows) > 1 else rows
            parents = draw_evenly(border, extra[code], pool.rng)
            pair = toward_neighbours(pool, space, parents, among, self.k_neighbors)
            pair.steps[pool.codes[pair.partners] != code] /= 2
            pairs.append(pair)
        return synthesised(pool, pairs)


@dataclass(eq=False, repr=False, kw_only=True)
class ADASYN(OverSampler):
    """`SMOTE` in which a row has offspring in proportion to its neighbours of other classes.

    Parameters not listed here are as for `SMOTE`.

    Parameters
    ----------
    n_neighbors : int or estimator
        How many neighbours are counted, and how many a partner is drawn from.
    """

    sampling_strategy: Any = "auto"
    random_state: Any = None
    n_neighbors: Any = 5
    categorical_features: Any = None
    standardize: bool = True
    n_jobs: int | None = -1

    def _add(self, pool: Pool, extra: Counts) -> Resampled:
        space, pairs = self._space(pool), []
        note_copies(pool, extra, self.n_neighbors)
        for code in np.flatnonzero(extra).tolist():
            rows = pool.members[code]
            hostility = _hostility(pool, space, rows, self.n_neighbors)
            chosen = _or_all(pool, rows[hostility > 0], code, "near another class")
            weights = hostility[hostility > 0] if hostility.any() else np.ones(len(rows))
            parents = np.repeat(chosen, _apportion(weights, extra[code], pool.rng))
            pairs.append(toward_neighbours(pool, space, parents, rows, self.n_neighbors))
        return synthesised(pool, pairs)


@dataclass(eq=False, repr=False, kw_only=True)
class SVMSMOTE(OverSampler):
    """`SMOTE` from support vectors. Those in safe ground step away from their neighbours.

    Parameters not listed here are as for `SMOTE`.

    Parameters
    ----------
    m_neighbors : int or estimator
        How many neighbours decide whether a row is safe, on a border, or noise.
    svm_estimator : estimator or None
        An estimator with `support_`, which is fitted on all rows. The default is an RBF machine,
        fitted in parts of at most 1,000 rows a class.
    out_step : float
        The longest step outward. New values stay within their column's range.
    """

    sampling_strategy: Any = "auto"
    random_state: Any = None
    k_neighbors: Any = 5
    m_neighbors: Any = 10
    svm_estimator: Any = None
    out_step: float = 0.5
    categorical_features: Any = None
    standardize: bool = True
    n_jobs: int | None = -1

    def _add(self, pool: Pool, extra: Counts) -> Resampled:
        space, pairs = self._space(pool), []
        note_copies(pool, extra, self.k_neighbors)
        support = self._support_vectors(pool, space, int(pool.counts[extra > 0].max()))
        hostility = np.full(len(pool.codes), 0.5)
        for code in np.flatnonzero(extra).tolist():
            own = support[pool.codes[support] == code]
            hostility[own] = _hostility(pool, space, own, self.m_neighbors)
            own = _or_all(pool, own[hostility[own] < 1], code, "a support vector clear of noise")
            parents = draw_evenly(own, extra[code], pool.rng)
            pair = toward_neighbours(pool, space, parents, pool.members[code], self.k_neighbors)
            pair.steps[hostility[parents] < 0.5] *= -self.out_step
            pairs.append(pair)
        result = synthesised(pool, pairs)
        within_range(pool, result.new)
        return result

    def _support_vectors(self, pool: Pool, space: Space, largest_to_fill: int) -> Integers:
        from sklearn.svm import SVC

        machine, parts = self.svm_estimator, [pool.rows]
        if machine is None:
            # A kernel machine takes time in the square of its rows.
            shares = [
                np.array_split(pool.rng.permutation(rows), -(-len(rows) // _SVM_ROWS_PER_CLASS))
                for rows in pool.members
                if len(rows)
            ]
            machine = SVC()
            parts = [
                np.concatenate([own[part % len(own)] for own in shares])
                for part in range(-(-largest_to_fill // _SVM_ROWS_PER_CLASS))
            ]

        def support_of(work: tuple[Integers, Any]) -> Integers:
            rows, fitted = work
            fitted.fit(space.matrix(rows), pool.codes[rows])
            if not hasattr(fitted, "support_"):
                raise InputError("svm_estimator must have `support_` once fitted, as SVC has.")
            return np.asarray(rows[fitted.support_])

        work = [(rows, seeded_clone(machine, pool.rng)) for rows in parts]
        return np.unique(np.concatenate(map_threads(support_of, work, pool.n_jobs)))


@dataclass(eq=False, repr=False, kw_only=True)
class KMeansSMOTE(OverSampler):
    """`SMOTE` within the clusters that a class holds, with more rows for the thinner ones.

    Parameters not listed here are as for `SMOTE`.

    Parameters
    ----------
    kmeans_estimator : int, estimator or None
        A number of clusters (8 by default), or an estimator with `fit_predict`.
    cluster_balance_threshold : float or "auto"
        The least share of a cluster that the class must have. "auto" is half of the class's share
        of all the new rows.
    density_exponent : float or "auto"
        The power of a cluster's spread in its weight; "auto" grows with its size.
    """

    sampling_strategy: Any = "auto"
    random_state: Any = None
    k_neighbors: Any = 2
    kmeans_estimator: Any = None
    cluster_balance_threshold: Any = "auto"
    density_exponent: Any = "auto"
    categorical_features: Any = None
    standardize: bool = True
    n_jobs: int | None = -1

    def _add(self, pool: Pool, extra: Counts) -> Resampled:
        space, pairs = self._space(pool), list[Pairs]()
        note_copies(pool, extra, self.k_neighbors)
        clusterer = 8 if self.kmeans_estimator is None else self.kmeans_estimator
        cluster = np.zeros(len(pool.codes), np.int64)
        cluster[pool.rows] = cluster_labels(pool, space, pool.rows, clusterer)
        sizes = np.bincount(cluster[pool.rows])
        for code in np.flatnonzero(extra).tolist():
            rows, least = pool.members[code], self.cluster_balance_threshold
            least = extra[code] / extra.sum() / 2 if least == "auto" else least
            held = np.bincount(cluster[rows], minlength=len(sizes))
            good = np.flatnonzero(
                (held >= least * sizes) & (held > neighbour_count(self.k_neighbors))
            )
            homes = [rows[cluster[rows] == number] for number in good]
            homes = homes or [_or_all(pool, rows[:0], code, "in a cluster that it holds")]
            thinness = np.array([self._log_thinness(space, home) for home in homes])
            shares = _apportion(np.exp(thinness - thinness.max()), extra[code], pool.rng)
            for home, share in zip(homes, shares, strict=True):
                parents = draw_evenly(home, share, pool.rng)
                pairs.append(toward_neighbours(pool, space, parents, home, self.k_neighbors))
        return synthesised(pool, pairs)

    def _attributes(self, pool: Pool) -> dict[str, Any]:
        least = self.cluster_balance_threshold
        return {"cluster_balance_threshold_": None if least == "auto" else least}

    def _log_thinness(self, space: Space, rows: Integers) -> float:
        """The log of spread ** exponent / size, with the root mean square distance as spread."""
        points = space.matrix(rows).astype(np.float64)
        squares = points.power(2) if sp.issparse(points) else points**2
        variance = squares.sum() / len(rows) - (points.mean(axis=0) ** 2).sum()
        exponent = self.density_exponent
        if exponent == "auto":
            exponent = 0.16 * math.log(len(rows), 1.6) ** 1.8
        return float(exponent * math.log(max(2 * variance, 1e-30)) / 2 - math.log(len(rows)))
