"""Building the sorted columns: once for the real rows, and again around each synthesis."""

from itertools import pairwise

import numpy as np
from scipy import sparse as sp

from steelyard.features.matrices import csr_parts
from steelyard.forest.binning.sorted_columns import (
    ITEM,
    SLOTS_PER_ITEM,
    SortedColumns,
    copy_kept,
    count_halves,
    scatter_rows,
    sort_halves,
)
from steelyard.runtime.arrays import Array
from steelyard.runtime.limits import check_limit
from steelyard.runtime.threads import blocks, map_threads, worker_count

_ENTRIES_PER_TASK = 2**18
_MOST_ITEMS = 2**31 - 1


def index_columns(
    sparse: sp.csr_array, first_feature: int, rng: np.random.Generator, n_jobs: int | None
) -> SortedColumns:
    # Each part of the rows needs a count for every column, so very wide matrices get few parts.
    n_parts = min(worker_count(n_jobs), sparse.nnz // max(sparse.shape[1], _ENTRIES_PER_TASK) + 1)
    parts = blocks(sparse.shape[0], -(-sparse.shape[0] // n_parts))
    sizes = map_threads(lambda rows: _half_sizes(sparse, rows), parts, n_jobs)
    totals = sum(sizes[1:], sizes[0])
    used = rng.permutation(np.flatnonzero(totals[0] | totals[1]))
    starts = np.concatenate([[0], np.cumsum(totals.take(used, axis=1).T, dtype=np.int64)])
    features, has_missing = first_feature + used, _has_missing(sparse)
    table = _empty_columns(starts, int(starts[-1]), features, sparse.shape[0], has_missing)
    cursors = [_cursors(starts[:-1], used, sparse.shape[1])]
    for size in sizes[:-1]:
        cursors.append(cursors[-1] + size)
    work = zip(parts, cursors, strict=True)
    map_threads(lambda part: _scatter(sparse, *part, 0, table), work, n_jobs)
    _sort(table, np.zeros(2 * len(used), np.int64), n_jobs)
    return table


def with_other_rows(
    table: SortedColumns, kept: Array, added: sp.csr_array, first_feature: int, n_jobs: int | None
) -> SortedColumns:
    """Some distinct rows of the table, renumbered, and then more rows. Only those need sorting."""
    used, every_row = table.features - first_feature, slice(0, added.shape[0])
    room = _half_sizes(added, every_row).take(used, axis=1).T.ravel()
    new_rows = np.full(len(table.prints), -1, np.int32)
    new_rows[kept] = np.arange(len(kept))
    capacity = len(table.rows) + int(room.sum()) + 1
    n_rows, has_missing = len(kept) + added.shape[0], table.has_missing or _has_missing(added)
    out = _empty_columns(np.empty_like(table.starts), capacity, table.features, n_rows, has_missing)
    n_kept = np.empty(len(room), np.int64)
    copy_kept(table, new_rows, room, n_kept, out)
    out.prints[: len(kept)] = table.prints[kept]
    cursors = _cursors(out.starts[:-1] + n_kept, used, added.shape[1])
    _scatter(added, every_row, cursors, len(kept), out)
    _sort(out, n_kept, n_jobs)
    return out


def _has_missing(sparse: sp.csr_array) -> bool:
    return bool(np.isnan(sparse.data.max(initial=0)))


def _half_sizes(sparse: sp.csr_array, rows: slice) -> Array:
    counts = np.zeros((2, sparse.shape[1]), np.int32)
    indptr, indices, values = csr_parts(sparse)
    entries = slice(indptr[rows.start], indptr[rows.stop])
    count_halves(indices[entries], values[entries], counts)
    return counts


def _empty_columns(
    starts: Array, capacity: int, features: Array, n_rows: int, has_missing: bool
) -> SortedColumns:
    check_limit(capacity, _MOST_ITEMS, "stored values", "Use a sample, or Spark.")
    items, rows = np.empty(capacity, ITEM), np.empty(capacity, np.uint32)
    return SortedColumns(starts, items, rows, features, np.empty(n_rows, np.int64), has_missing)


def _cursors(positions: Array, used: Array, width: int) -> Array:
    """From a position for each half, in their order, to a table of signs by columns."""
    cursors = np.full((2, width), -1, np.int32)
    cursors[0, used], cursors[1, used] = positions[0::2], positions[1::2]
    return cursors


def _scatter(
    sparse: sp.csr_array, rows: slice, cursors: Array, offset: int, out: SortedColumns
) -> None:
    indptr, indices, values = csr_parts(sparse)
    starts = indptr[rows.start : rows.stop + 1]
    scatter_rows(starts, indices, values, offset + rows.start, cursors, out)


def _sort(table: SortedColumns, n_sorted: Array, n_jobs: int | None) -> None:
    def sort(halves: tuple[int, int]) -> None:
        room = len(table.prints) + 1
        sort_halves(
            table,
            *halves,
            n_sorted,
            np.empty(room, ITEM),
            np.empty(SLOTS_PER_ITEM * room, np.uint32),
        )

    cuts = np.searchsorted(table.starts, np.arange(0, table.starts[-1], _ENTRIES_PER_TASK))
    map_threads(sort, pairwise([*cuts.tolist(), len(n_sorted)]), n_jobs)
