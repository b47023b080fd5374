"""ARSA-BM: adaptive random sampling based on balance maximisation (Dong and others, 2018)."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from steelyard.runtime.arrays import Integers
from steelyard.sampling.balance import Counts, balanced_counts
from steelyard.sampling.base import OverSampler
from steelyard.sampling.parents import (
    draw_evenly,
    neighbourhoods,
    note_copies,
    stepped,
    synthesised,
    toward_neighbours,
)
from steelyard.sampling.pool import Pool, Resampled
from steelyard.sampling.strategy import ClassCounts
from steelyard.sampling.synthesis import Targets, distinct
from steelyard.sampling.texts import (
    class_overlap,
    drop_lone_terms,
    spread_rows,
    telling_pools,
    vary_weights,
)


@dataclass(eq=False, repr=False)
class ARSABM(OverSampler):
    """Add rows to the smallest class, one at a time, until the classes are balanced enough.

    A new row is `x + u * (target - x)`, for a random row x of the class and a random step u.

    Parameters
    ----------
    threshold : float
        The `balance_degree` at which to stop. At 1, all classes end equal.
    target : str
        "centre" (the class's mean), "neighbour" (one of x's nearest rows in its class), "local"
        (their mean), or "auto": the centre for text, and else a neighbour.
    sparse_step : str
        How terms step. "sampled" draws them from x and the target, and "shared" then drops most
        that only one text of the class has, which suits trees. "support" suits linear models, and
        "literal" gives each row its target's whole vocabulary. "auto" is "sampled" outside a
        learner. Inside, it is "shared", and where the classes overlap it
        favours telling terms, varies weights, and gives the large classes some of the new rows.
    max_step : float
        The bound on u.
    k_neighbors : int
        The size of a neighbourhood, for "neighbour" and "local".
    categorical_features : list or None
        Names, positions or a mask of categories that are stored as numbers.
    random_state : int, generator or None
        A seed, or a NumPy generator.
    n_jobs : int or None
        Threads; -1 is every core.
    """

    threshold: float = 1.0
    _: KW_ONLY
    target: str = "auto"
    sparse_step: str = "auto"
    max_step: float = 1.0
    k_neighbors: int = 5
    categorical_features: Any = None
    random_state: Any = None
    n_jobs: int | None = -1

    def wanted_counts(self, sizes: ClassCounts) -> Counts:
        return balanced_counts(sizes.counts, self.threshold)

    def _resample(self, pool: Pool) -> Resampled:
        result = super()._resample(pool)
        if not self._adapts(pool):
            return result
        filled = pool.counts + pool.count(result.parents)
        return replace(result, shortfall=self.wanted_counts(pool.sizes).clip(1) / filled.clip(1))

    def _adapts(self, pool: Pool) -> bool:
        return self.sparse_step == "auto" and pool.in_learner and pool.features.terms

    def _add(self, pool: Pool, extra: Counts) -> Resampled:
        form, adapts = self.sparse_step, self._adapts(pool)
        overlap = class_overlap(pool) if adapts else 0.0
        extra = spread_rows(pool.counts, extra, overlap)
        step = "sampled" if form in ("auto", "shared") else form
        result = self._create_new(pool, extra, step, overlap)
        if adapts or (form == "shared" and pool.features.terms):
            drop_lone_terms(pool, result.new.sparse, extra, overlap)
        if overlap:
            vary_weights(pool, result.new.sparse, overlap)
        return result

    def _create_new(self, pool: Pool, extra: Counts, sparse_step: str, overlap: float) -> Resampled:
        target = self.target
        if target == "auto":
            target = "centre" if pool.features.terms else "neighbour"
        note_copies(pool, extra, 0 if target == "centre" else self.k_neighbors)
        classes = [pool.members[code] for code in np.flatnonzero(extra)]
        drawn = [
            draw_evenly(rows, count, pool.rng)
            for rows, count in zip(classes, extra[extra > 0], strict=True)
        ]
        if target == "neighbour":
            space = self._space(pool)
            pairs = [
                toward_neighbours(pool, space, parents, rows, self.k_neighbors, self.max_step)
                for parents, rows in zip(drawn, classes, strict=True)
            ]
            return synthesised(pool, pairs, sparse_step)
        if target == "local":
            targets, target_of = self._local_centres(pool, drawn, classes)
        else:
            targets = Targets.of(pool.features, np.concatenate(classes), pool.counts[extra > 0])
            target_of = np.repeat(np.arange(len(classes)), extra[extra > 0])
            if overlap:
                targets = replace(targets, given_pools=telling_pools(pool, targets.pools, overlap))
        parents = np.concatenate(drawn)
        steps = pool.rng.random(len(parents)) * self.max_step
        new = stepped(pool, parents, targets, target_of, steps, sparse_step)
        return Resampled(pool.rows, new, parents, np.full(len(parents), -1), steps)

    def _local_centres(
        self, pool: Pool, drawn: list[Integers], classes: list[Integers]
    ) -> tuple[Targets, Integers]:
        space = self._space(pool)
        members, sizes, target_of = [], [], []
        n_targets = 0
        for parents, rows in zip(drawn, classes, strict=True):
            used, position = distinct(parents, len(pool.codes))
            near = neighbourhoods(pool, space, used, rows, self.k_neighbors)
            members.append(near.ravel())
            sizes.append(np.full(*near.shape))
            target_of.append(position + n_targets)
            n_targets += len(used)
        targets = Targets.of(pool.features, np.concatenate(members), np.concatenate(sizes))
        return targets, np.concatenate(target_of)
