"""SMOTE for tables with categories, and the distance between rows that are all categories."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from steelyard.runtime.allowed import COUNT, check_allowed
from steelyard.runtime.arrays import Floats, Integers
from steelyard.runtime.errors import InputError
from steelyard.runtime.threads import blocks, map_threads
from steelyard.sampling.balance import Counts
from steelyard.sampling.base import container_of
from steelyard.sampling.containers import Container
from steelyard.sampling.neighbours import neighbour_count
from steelyard.sampling.over import SMOTE
from steelyard.sampling.parents import draw_evenly, note_copies
from steelyard.sampling.pool import Pool, Resampled

_BLOCK_CELLS = 2**18
_CANDIDATES_IN_LEARNER = 2048


@dataclass(eq=False, repr=False, kw_only=True)
class ValueDifferenceMetric(BaseEstimator):
    """A distance in which two levels are close if their rows fall into the classes alike.

    Parameters
    ----------
    n_categories : "auto" or list of int
        How many levels each column has. X holds their codes, from 0.
    k : int
        The order of the norm between two levels' class shares.
    r : int
        The power of each column's distance in the sum.
    """

    n_categories: Any = "auto"
    k: int = 1
    r: int = 2

    def fit(self, X: Any, y: Any) -> Self:
        """Find `proba_per_class_`: for each column, the class shares of each level."""
        check_allowed(vars(self), {"k": COUNT, "r": COUNT})
        X, y = validate_data(self, X, y, dtype=np.int32)
        check_non_negative(X, "ValueDifferenceMetric.fit")
        found = X.max(axis=0) + 1
        is_auto = isinstance(self.n_categories, str) and self.n_categories == "auto"
        self.n_categories_ = found if is_auto else np.asarray(self.n_categories)
        if self.n_categories_.shape != found.shape or (self.n_categories_ < found).any():
            raise InputError(f"n_categories must have a count for each column, at least {found}.")
        classes, codes = np.unique(y, return_inverse=True)
        self.proba_per_class_ = []
        for column, n_levels in zip(X.T.astype(np.intp), self.n_categories_, strict=True):
            counts = np.bincount(column * len(classes) + codes, minlength=n_levels * len(classes))
            counts = counts.reshape(n_levels, len(classes))
            self.proba_per_class_.append(counts / counts.sum(axis=1, keepdims=True).clip(1))
        return self

    def pairwise(self, X: Any, Y: Any = None) -> Floats:
        """The rows of X by those of Y, or by themselves."""
        check_is_fitted(self)
        X, Y = (
            validate_data(self, rows, reset=False, dtype=np.int32, ensure_non_negative=True)
            for rows in (X, X if Y is None else Y)
        )
        if (np.maximum(X.max(axis=0), Y.max(axis=0)) >= self.n_categories_).any():
            raise InputError("A code is past those seen in fit. Count it in n_categories.")
        return self._distances(X, Y)

    def _distances(self, X: Integers, Y: Integers) -> Floats:
        total = np.zeros((len(X), len(Y)))
        for shares, own, others in zip(self.proba_per_class_, X.T, Y.T, strict=True):
            levels, places = np.unique(own, return_inverse=True)
            total += (cdist(shares[levels], shares[others], "minkowski", p=self.k) ** self.r)[
                places
            ]
        return total

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = tags.target_tags.required = True
        return tags


class _Nominal(SMOTE):
    categorical_encoder: Any

    def resample(self, pool: Pool) -> Resampled:
        if pool.in_learner and self.categorical_encoder is not None:
            raise InputError("A learner encodes categories itself. Leave categorical_encoder out.")
        return super().resample(pool)

    def _container(self, X: Any) -> Container:
        container = container_of(X, self.categorical_features)
        container.encoder = self.categorical_encoder
        return container

    def _prepare(self, X: Any, y: Any) -> tuple[Container, Pool]:
        container, pool = super()._prepare(X, y)
        self.categorical_encoder_ = container.encoder
        self.categorical_features_ = np.flatnonzero(container.holds_levels)
        self.continuous_features_ = np.flatnonzero(~container.holds_levels)
        return container, pool


class SMOTENC(_Nominal):
    """`SMOTE`, with `categorical_features` as its first parameter.

    Parameters
    ----------
    categorical_encoder : encoder or None
        One of scikit-learn's, fitted on the category columns. Values that it does not tell apart,
        such as infrequent ones, count as one level in distances.
    """

    def __init__(
        self,
        categorical_features: Any = "auto",
        *,
        categorical_encoder: Any = None,
        sampling_strategy: Any = "auto",
        random_state: Any = None,
        k_neighbors: Any = 5,
        standardize: bool = True,
        n_jobs: int | None = -1,
    ) -> None:
        super().__init__(
            sampling_strategy=sampling_strategy,
            random_state=random_state,
            k_neighbors=k_neighbors,
            categorical_features=categorical_features,
            standardize=standardize,
            n_jobs=n_jobs,
        )
        self.categorical_encoder = categorical_encoder


class SMOTEN(_Nominal):
    """For tables of categories: a row's neighbours vote on each column of a new row.

    Neighbours are by `ValueDifferenceMetric`, and the nearest voter breaks a tie. The parameters
    are as for `SMOTENC`.
    """

    def __init__(
        self,
        categorical_encoder: Any = None,
        *,
        sampling_strategy: Any = "auto",
        random_state: Any = None,
        k_neighbors: Any = 5,
        n_jobs: int | None = -1,
    ) -> None:
        super().__init__(
            sampling_strategy=sampling_strategy,
            random_state=random_state,
            k_neighbors=k_neighbors,
            categorical_features="all",
            n_jobs=n_jobs,
        )
        self.categorical_encoder = categorical_encoder

    def _add(self, pool: Pool, extra: Counts) -> Resampled:
        dense, k = pool.features.dense, neighbour_count(self.k_neighbors)
        if not dense.shape[1]:
            return super()._add(pool, extra)
        note_copies(pool, extra, k, steps=False)
        levels = np.zeros(dense.shape, np.int32)
        for column in range(dense.shape[1]):
            levels[pool.rows, column] = np.unique(dense[pool.rows, column], return_inverse=True)[1]
        metric = ValueDifferenceMetric().fit(levels[pool.rows], pool.codes[pool.rows])
        drawn, voted = [], []
        for code in np.flatnonzero(extra):
            among = pool.members[code]
            drawn.append(draw_evenly(among, extra[code], pool.rng))
            if pool.in_learner and len(among) > _CANDIDATES_IN_LEARNER:
                among = pool.rng.choice(among, _CANDIDATES_IN_LEARNER, replace=False)
            used, places = np.unique(drawn[-1], return_inverse=True)
            winners = _winning_rows(metric, levels, used, among, k, pool.n_jobs)
            voted.append(np.take_along_axis(dense, winners, axis=0)[places])
        parents = np.concatenate(drawn)
        new = replace(pool.features.take(parents), dense=np.concatenate(voted))
        return Resampled(pool.rows, new, parents, np.full(len(new), -1), np.zeros(len(new)))


def _winning_rows(
    metric: ValueDifferenceMetric,
    levels: Integers,
    rows: Integers,
    among: Integers,
    k: int,
    n_jobs: int | None,
) -> Integers:
    """Rows by columns: the nearest voter that has the commonest level."""
    k, candidates = max(min(k, len(among) - 1), 1), np.asfortranarray(levels[among])

    def vote(block: slice) -> Integers:
        own = rows[block]
        distances = metric._distances(levels[own], candidates)
        distances[own[:, None] == among] = np.inf
        near = np.argpartition(distances, k - 1, axis=1)[:, :k]
        order = np.take_along_axis(distances, near, axis=1).argsort(axis=1, kind="stable")
        voters = among[np.take_along_axis(near, order, axis=1)]
        votes = levels[voters]
        support = sum(votes == votes[:, [place]] for place in range(k))
        return np.take_along_axis(voters, np.argmax(support, axis=1), axis=1)

    size = max(16, _BLOCK_CELLS // max(len(among), k * levels.shape[1]))
    return np.concatenate(map_threads(vote, blocks(len(rows), size), n_jobs))
