"""Oversamplers that treat every row of a class alike."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from steelyard.features.blocks import Features
from steelyard.runtime.arrays import Integers
from steelyard.runtime.errors import InputError
from steelyard.sampling.balance import Counts
from steelyard.sampling.base import OverSampler, container_of, unread_container
from steelyard.sampling.containers import Container
from steelyard.sampling.parents import (
    draw_evenly,
    note_copies,
    stepped,
    synthesised,
    toward_neighbours,
    within_range,
)
from steelyard.sampling.pool import Pool, Resampled
from steelyard.sampling.space import moments
from steelyard.sampling.synthesis import Targets


@dataclass(eq=False, repr=False, kw_only=True)
class RandomOverSampler(OverSampler):
    """Copy random rows of the smaller classes.

    Parameters
    ----------
    sampling_strategy : str, float, dict or callable
        The classes to fill ("auto" is all but the largest), a ratio to the largest class, a dict of
        counts by class, or a function of y that returns one.
    random_state : int, generator or None
        A seed, or a NumPy generator.
    shrinkage : float, dict or None
        If given, numbers in the copies get Gaussian noise of this many kernel bandwidths, within
        their column's range. A number, or a dict by class.
    """

    _only_selects = True

    sampling_strategy: Any = "auto"
    random_state: Any = None
    shrinkage: Any = None

    def _container(self, X: Any) -> Container:
        return container_of(X) if self.shrinkage not in (None, 0) else unread_container(X)

    def _attributes(self, pool: Pool) -> dict[str, Any]:
        if self.shrinkage is None or isinstance(self.shrinkage, Mapping):
            return {"shrinkage_": self.shrinkage}
        return {"shrinkage_": dict.fromkeys(self.sampling_strategy_, self.shrinkage)}

    def _add(self, pool: Pool, extra: Counts) -> Resampled:
        codes = np.flatnonzero(extra).tolist()
        drawn = [draw_evenly(pool.members[code], extra[code], pool.rng) for code in codes]
        parents = np.concatenate(drawn)
        count = len(parents)
        if self.shrinkage not in (None, 0):
            first, *rest = (self._noisy(pool, *pair) for pair in zip(codes, drawn, strict=True))
            each = np.arange(count)
            targets = Targets.of(first.stacked_on(rest), each, np.ones(count, np.int64))
            new = within_range(
                pool, stepped(pool, parents, targets, each, each * 0 + 1.0, "support")
            )
        else:
            new = pool.features.take(parents)
        return Resampled(pool.rows, new, parents, np.full(count, -1), np.zeros(count))

    def _noisy(self, pool: Pool, code: int, parents: Integers) -> Features:
        """Noise by Silverman's bandwidth. In a sparse block, only stored values get any."""
        shrinkage = self.shrinkage
        if isinstance(shrinkage, Mapping):
            if pool.classes[code] not in shrinkage:
                raise InputError(f"shrinkage has no value for {pool.sizes.named([code])}. Add one.")
            shrinkage = shrinkage[pool.classes[code]]
        width, rows = pool.features.n_features, pool.members[code]
        bandwidth = shrinkage * (4 / ((width + 2) * len(pool.rows))) ** (1 / (width + 4))
        copies = pool.features.take(parents)
        spread = moments(pool.features.dense, rows, pool.n_jobs)[1]
        noise = pool.rng.standard_normal(copies.dense.shape) * (bandwidth * spread)
        if copies.sparse.nnz:
            own, block = pool.features.sparse[rows], copies.sparse
            spread = np.sqrt((own.power(2).mean(axis=0) - own.mean(axis=0) ** 2).clip(0))
            block.data += pool.rng.standard_normal(block.nnz) * bandwidth * spread[block.indices]
        return replace(copies, dense=copies.dense + noise)


@dataclass(eq=False, repr=False, kw_only=True)
class SMOTE(OverSampler):
    """Make rows between a row and one of its nearest neighbours in its class.

    Any mix of columns works: numbers are blended, categories come from the parent, and terms are
    drawn from both rows.

    Parameters
    ----------
    sampling_strategy : str, float, dict or callable
        The classes to fill ("auto" is all but the largest), a ratio to the largest class, a dict of
        counts by class, or a function of y that returns one.
    random_state : int, generator or None
        A seed, or a NumPy generator.
    k_neighbors : int or estimator
        How many nearest rows a partner is drawn from. An estimator such as `NearestNeighbors`
        searches by its own distance, on unscaled numbers, and counts the row itself.
    categorical_features : list or None
        Names, positions or a mask of categories that are stored as numbers.
    standardize : bool
        Whether distances ignore each column's units. False is plain Euclidean.
    n_jobs : int or None
        Threads; -1 is every core.
    """

    sampling_strategy: Any = "auto"
    random_state: Any = None
    k_neighbors: Any = 5
    categorical_features: Any = None
    standardize: bool = True
    n_jobs: int | None = -1

    def _add(self, pool: Pool, extra: Counts) -> Resampled:
        note_copies(pool, extra, self.k_neighbors)
        space, pairs = self._space(pool), []
        for code in np.flatnonzero(extra):
            rows = pool.members[code]
            parents = draw_evenly(rows, extra[code], pool.rng)
            pairs.append(toward_neighbours(pool, space, parents, rows, self.k_neighbors))
        return synthesised(pool, pairs)
