"""Building the sorted columns: once for the real rows, and again around each synthesis."""

from itertools import pairwise

import numpy as np
from scipy import sparse as sp

from steelyard.forest.columns import Columns, copy_kept, count_halves, scatter_rows, sort_halves
from steelyard.forest.layout import Array
from steelyard.runtime.threads import map_threads

_ENTRIES_PER_TASK = 2**18


def index_columns(
    sparse: sp.csr_array, first_feature: int, rng: np.random.Generator, n_jobs: int | None
) -> Columns:
    counts = _half_sizes(sparse)
    used = rng.permutation(np.flatnonzero(counts[:, 0] + counts[:, 1]))
    starts = np.concatenate([[0], np.cumsum(counts[used])])
    table = _empty_columns(starts, int(starts[-1]), first_feature + used, sparse.shape[0])
    _add_rows(table, np.zeros(2 * len(used), np.int64), sparse, 0, first_feature, n_jobs)
    return table


def with_other_rows(
    table: Columns, kept: Array, added: sp.csr_array, first_feature: int
) -> Columns:
    """Some distinct rows of the table, renumbered, and then more rows. Only those need sorting."""
    room = _half_sizes(added)[table.features - first_feature].ravel()
    new_rows = np.full(len(table.prints), -1, np.int32)
    new_rows[kept] = np.arange(len(kept))
    capacity = len(table.rows) + int(room.sum()) + 1
    n_rows = len(kept) + added.shape[0]
    out = _empty_columns(np.empty_like(table.starts), capacity, table.features, n_rows)
    n_kept = np.empty(len(room), np.int64)
    copy_kept(table, new_rows, room, n_kept, out)
    out.prints[: len(kept)] = table.prints[kept]
    _add_rows(out, n_kept, added, len(kept), first_feature, 1)
    return out


def _half_sizes(sparse: sp.csr_array) -> Array:
    counts = np.zeros((sparse.shape[1], 2), np.int64)
    _, indices, values = csr_parts(sparse)
    count_halves(indices, values, counts)
    return counts


def csr_parts(sparse: sp.csr_array) -> tuple[Array, Array, Array]:
    """Row starts, columns and values, in the few types for which kernels are compiled."""
    return (
        np.require(sparse.indptr, np.int32, "CW"),
        np.require(sparse.indices[: sparse.nnz], np.int32, "CW"),
        np.require(sparse.data[: sparse.nnz], None, "CW"),
    )


def _empty_columns(starts: Array, capacity: int, features: Array, n_rows: int) -> Columns:
    rows, halves = np.empty(capacity, np.uint32), np.empty(capacity, np.int32)
    keys, prints = np.empty(capacity, np.int64), np.empty(n_rows, np.int64)
    return Columns(starts, rows, keys, halves, features, prints)


def _add_rows(
    table: Columns,
    n_sorted: Array,
    sparse: sp.csr_array,
    first_row: int,
    first_feature: int,
    n_jobs: int | None,
) -> None:
    """Fill what is left of each half, after its sorted entries, and sort the whole."""
    places = np.full(sparse.shape[1], -1, np.int32)
    places[table.features - first_feature] = np.arange(len(table.features))
    cursors = table._replace(starts=table.starts[:-1] + n_sorted)
    scatter_rows(*csr_parts(sparse), first_row, places, cursors)

    def sort(halves: tuple[int, int]) -> None:
        spare = np.empty(len(table.prints), np.int64), np.empty(len(table.prints), np.uint32)
        sort_halves(table, *halves, n_sorted, *spare)

    cuts = np.searchsorted(table.starts, np.arange(0, table.starts[-1], _ENTRIES_PER_TASK))
    map_threads(sort, pairwise([*cuts.tolist(), len(n_sorted)]), n_jobs)
