"""The one engine that makes new rows: parents, each stepping toward a target."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.features.blocks import Features, empty_block
from steelyard.runtime.arrays import Floats, Integers
from steelyard.runtime.errors import InputError
from steelyard.runtime.threads import blocks, map_threads
from steelyard.sampling.column_kinds import ColumnKinds
from steelyard.sampling.synthesis_kernels import (
    CsrRows,
    Moves,
    sample_terms,
    step_dense,
    step_sparse,
)

MOST_NEW_ENTRIES = 500_000_000
_BLOCK_CELLS = 2**19


class TermPools(NamedTuple):
    """What the sampled step draws terms from."""

    entries: sp.csr_array
    """A row per target, sorted by column, with repeats."""
    n_texts: NDArray[np.float64]
    """How many texts' worth of entries each has."""


@dataclass(frozen=True)
class Targets:
    """Each target is a set of rows: a whole class, a neighbourhood, or one neighbour."""

    features: Features
    members: sp.csr_array
    """A row per target and a column per row of `features`, with 1 where that row belongs."""
    given_pools: TermPools | None = None
    """To draw from in place of the members' own entries."""

    @classmethod
    def of(cls, features: Features, rows: Integers, sizes: Integers) -> Self:
        """Targets whose members are consecutive runs of `rows`, of the given sizes."""
        used, position = distinct(rows, len(features))
        starts = np.concatenate([[0], np.cumsum(sizes)])
        members = (np.ones(len(rows)), position, starts)
        return cls(features.take(used), sp.csr_array(members, shape=(len(sizes), len(used))))

    @cached_property
    def sizes(self) -> NDArray[np.float64]:
        return np.asarray(np.diff(self.members.indptr), np.float64)

    @cached_property
    def dense_centres(self) -> NDArray[np.float64]:
        """The mean of the finite values, or NaN where there are none."""
        finite = np.isfinite(self.features.dense)
        counts = self.sizes[:, None] if finite.all() else self.members @ finite.astype(np.float64)
        with np.errstate(invalid="ignore"):
            totals = self.members @ np.where(finite, self.features.dense, 0)
            return np.ascontiguousarray(totals / counts, np.float64)

    @cached_property
    def sparse_centres(self) -> sp.csr_array:
        """The mean, in which a missing value counts as absent."""
        block = self.features.sparse.copy()
        block.data[~np.isfinite(block.data)] = 0
        centres = sp.csr_array(self.members / self.sizes.clip(1)[:, None]) @ block
        centres.sort_indices()
        return centres

    @cached_property
    def pools(self) -> TermPools:
        """All the entries of each target's members."""
        if self.given_pools is not None:
            return self.given_pools
        block = self.features.sparse[self.members.indices]
        if (self.sizes == 1).all():
            return TermPools(block, self.sizes)
        by_column = block.tocsc()
        target_of = np.repeat(np.arange(len(self.sizes), dtype=np.int32), self.sizes.astype(int))
        entries = (by_column.data, target_of[by_column.indices], by_column.indptr)
        shape = len(self.sizes), block.shape[1]
        return TermPools(sp.csc_array(entries, shape=shape).tocsr(), self.sizes)


def synthesise(
    features: Features,
    columns: ColumnKinds,
    parents: Integers,
    targets: Targets,
    target_of: Integers,
    steps: Floats,
    rng: np.random.Generator,
    *,
    sparse_step: str = "sampled",
    n_jobs: int | None = -1,
    out: Floats | None = None,
) -> Features:
    """New row i goes `steps[i]` of the way from row `parents[i]` to target `target_of[i]`.

    Terms take `sparse_step`, and numbers the literal step however they are stored. The dense
    block is written to `out`, if that is given.
    """
    used, position = distinct(parents, len(features))
    own = features.take(used)
    seeds = rng.bit_generator.random_raw(len(parents))
    moves = Moves(position, np.asarray(target_of, np.int64), np.asarray(steps, np.float64), seeds)
    sparse = empty_block(len(parents))
    if own.sparse.shape[1]:
        form = sparse_step if own.terms else "literal"
        sparse = _new_sparse(own.sparse, targets, columns, moves, form, n_jobs)
    dense = np.empty((len(parents), own.dense.shape[1]), own.dense.dtype) if out is None else out
    if dense.size:
        _fill_dense(dense, own.dense, targets, columns, moves, n_jobs)
    return replace(features, dense=dense, sparse=sparse)


def distinct(rows: Integers, n_rows: int) -> tuple[Integers, NDArray[np.int64]]:
    """As `np.unique` with the inverse, without the sort."""
    seen = np.zeros(n_rows, bool)
    seen[rows] = True
    used = np.flatnonzero(seen)
    position = np.empty(n_rows, np.int64)
    position[used] = np.arange(len(used))
    return used, position.take(rows)


def _part(moves: Moves, block: slice) -> Moves:
    return Moves(*(field[block] for field in moves))


def _fill_dense(
    new: Floats,
    own: Floats,
    targets: Targets,
    columns: ColumnKinds,
    moves: Moves,
    n_jobs: int | None,
) -> None:
    parents, centres = np.ascontiguousarray(own, np.float64), targets.dense_centres
    kinds, special = columns.dense, np.flatnonzero(columns.dense)
    map_threads(
        lambda rows: step_dense(parents, centres, kinds, special, _part(moves, rows), new[rows]),
        blocks(len(new), max(1, _BLOCK_CELLS // own.shape[1])),
        n_jobs,
    )


def as_rows(block: sp.csr_array) -> CsrRows:
    return CsrRows(
        block.indptr.astype(np.int64),
        block.indices.astype(np.int32, copy=False),
        block.data.astype(np.float64, copy=False),
    )


def _new_sparse(
    own: sp.csr_array,
    targets: Targets,
    columns: ColumnKinds,
    moves: Moves,
    form: str,
    n_jobs: int | None,
) -> sp.csr_array:
    if not len(moves.parent):
        return own
    parents = as_rows(own)
    toward = as_rows(targets.pools.entries if form == "sampled" else targets.sparse_centres)
    added = np.diff(toward.starts)[moves.target] * (form != "support")
    if form == "sampled":
        added = np.ceil(added * np.abs(moves.step) / targets.pools.n_texts[moves.target]) + 1
    room = np.diff(parents.starts)[moves.parent] + added.astype(np.int64)
    if room.sum() > MOST_NEW_ENTRIES:
        raise InputError(
            f"The new rows could hold {room.sum():,} stored values, and the limit is "
            f"{MOST_NEW_ENTRIES:,}. Ask for fewer rows, or step toward neighbours."
        )

    def make(block: slice) -> sp.csr_array:
        part, size = _part(moves, block), room[block].sum() + 1
        starts = np.zeros(len(part.parent) + 1, np.int32)
        new = CsrRows(starts, np.empty(size, np.int32), np.empty(size, own.dtype))
        if form == "sampled":
            sample_terms(parents, toward, targets.pools.n_texts, columns.sparse, part, new)
        else:
            step_sparse(parents, toward, columns.sparse, part, form == "support", new)
        entries = (new.values[: starts[-1]], new.columns[: starts[-1]], starts)
        return sp.csr_array(entries, shape=(len(part.parent), own.shape[1]))

    per_block = max(1, int(_BLOCK_CELLS // (room.mean() + 1)))
    return sp.vstack(map_threads(make, blocks(len(room), per_block), n_jobs), format="csr")
