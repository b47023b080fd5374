"""The steps that oversamplers share: drawing parents, finding partners, and making the rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from steelyard.features.blocks import Features
from steelyard.runtime.arrays import Floats, Integers
from steelyard.sampling.balance import Counts
from steelyard.sampling.neighbours import nearest, neighbour_count, regions, searching
from steelyard.sampling.pool import Pool, Resampled
from steelyard.sampling.space import Space, extremes
from steelyard.sampling.synthesis import Targets, distinct, synthesise

_REGION_ROWS = 512
_LEAST_CANDIDATES = 16_384


class Pairs(NamedTuple):
    """Per new row: where it starts, the row that it steps toward, and how far."""

    parents: Integers
    partners: Integers
    steps: Floats


def draw_evenly(rows: Integers, count: int, rng: np.random.Generator) -> Integers:
    """Random rows, none drawn twice more than another, which spares a learner needless noise."""
    rounds, rest = divmod(count, len(rows))
    return np.concatenate([np.tile(rows, rounds), rng.choice(rows, rest, replace=False)])


def neighbourhoods(pool: Pool, space: Space, rows: Integers, among: Integers, k: Any) -> Integers:
    """The nearest others of each of the sorted `rows`. A row that has none is its own.

    An exact search takes time in the square of the rows, so a learner looks within regions.
    """
    space, k = searching(pool, space, k)
    size = max(_REGION_ROWS, k + 1)
    if not pool.in_learner or len(among) < 2 * size:
        found = nearest(space, rows, among, k).rows
        return found if found.shape[1] else rows[:, None]
    others = pool.rng.choice(among, min(len(among), _LEAST_CANDIDATES), replace=False)
    found, wanted = np.empty((len(rows), k), np.int64), np.zeros(len(pool.codes), bool)
    wanted[rows] = True
    for region in regions(space, pool.rng.permutation(np.union1d(rows, others)), size):
        own = region[wanted[region]]
        found[rows.searchsorted(own)] = nearest(space, own, region, k).rows
    return found


def toward_neighbours(
    pool: Pool, space: Space, parents: Integers, among: Integers, k: Any, reach: float = 1.0
) -> Pairs:
    """Pair each parent with one of its `k` nearest rows, at a random step of at most `reach`."""
    used, position = distinct(parents, len(pool.codes))
    near = neighbourhoods(pool, space, used, among, k)
    partners = near.take(
        position * near.shape[1] + pool.rng.integers(near.shape[1], size=len(parents))
    )
    return Pairs(parents, partners, pool.rng.random(len(parents)) * reach)


def synthesised(pool: Pool, pairs: Sequence[Pairs], sparse_step: str = "sampled") -> Resampled:
    """All the real rows, and a new row for each pair."""
    parents, partners, steps = (np.concatenate(parts) for parts in zip(*pairs, strict=True))
    used, target_of = distinct(partners, len(pool.codes))
    targets = Targets.of(pool.features, used, np.ones(len(used), np.int64))
    new = stepped(pool, parents, targets, target_of, steps, sparse_step)
    return Resampled(pool.rows, new, parents, partners, steps)


def stepped(
    pool: Pool,
    parents: Integers,
    targets: Targets,
    target_of: Integers,
    steps: Floats,
    sparse_step: str,
) -> Features:
    return synthesise(
        pool.features,
        pool.columns,
        parents,
        targets,
        target_of,
        steps,
        pool.rng,
        sparse_step=sparse_step,
        n_jobs=pool.n_jobs,
        out=pool.room(len(parents)),
    )


def within_range(pool: Pool, new: Features) -> Features:
    """Clip, in place, rows that went past their parents to the values that each column spans."""
    low, high = extremes(pool.features.dense, pool.rows)
    # A column that is all missing has NaN bounds, and nothing but NaN to clip.
    np.clip(new.dense, low, high, out=new.dense)
    if new.sparse.nnz:
        real, columns = pool.features.sparse[pool.rows], new.sparse.indices
        low, high = real.nanmin(axis=0).toarray(), real.nanmax(axis=0).toarray()
        np.clip(new.sparse.data, low[columns], high[columns], out=new.sparse.data)
        new.sparse.eliminate_zeros()
    return new


def note_copies(pool: Pool, extra: Counts, k: Any = 0, steps: bool = True) -> None:
    """Say where there is too little to step between, or fewer than `k` neighbours."""
    k = k and neighbour_count(k)
    lone = (extra > 0) & (pool.counts == 1)
    few = (extra > 0) & (pool.counts > 1) & (pool.counts <= k)
    if lone.any():
        pool.note(f"There is only one row of {pool.sizes.named(lone)}, so its new rows are copies.")
    if few.any():
        pool.note(
            f"There are too few rows of {pool.sizes.named(few)} for {k} neighbours: used fewer."
        )
    if steps and pool.columns.all_copied:
        pool.note("No column holds numbers to step between, so the new rows are copies.")
