"""Where the edges of bins go, so that a rare class is seen as sharply as a common one."""

import numpy as np

from steelyard.features.blocks import Features
from steelyard.forest.binning.bins import (
    EDGE_SLOTS,
    MAX_EDGES,
    SET_SLOTS,
    Binned,
    collect_distinct,
    fill_bins,
    place_edges,
)
from steelyard.runtime.arrays import Array, Floats, Integers, aligned_zeros
from steelyard.runtime.limits import MAX_LEVELS, check_limit
from steelyard.runtime.threads import blocks, map_threads, worker_count

_SAMPLE_ROWS = 2**15
_BLOCK_CELLS = 2**17
_COPIED_CELLS = 2**14
_CELLS_IN_CACHE = 2**23


def bin_features(
    features: Features, codes: Integers, rng: np.random.Generator, n_jobs: int | None
) -> Binned:
    dense, levels = features.dense, np.array(features.levels, np.int32)
    rows = _edge_sample(codes, rng)
    width = max(_BLOCK_CELLS // len(rows), min(-(-len(levels) // worker_count(n_jobs)), 8), 1)
    found = map_threads(
        lambda part: _find_edges(dense[:, part], levels[part], rows),
        blocks(len(levels), width),
        n_jobs,
    )
    check_limit(int(levels.max(initial=0)), MAX_LEVELS, "levels in a column", "Merge rare ones.")
    edges = np.concatenate([np.empty((0, EDGE_SLOTS)), *found])
    n_edges = np.count_nonzero(edges < np.inf, axis=1)
    n_bins = np.where(levels, levels + 1, n_edges + 2)
    most_bins, mean_bins = int(n_bins.max(initial=1)), int(n_bins.sum()) // max(len(levels), 1)
    no_rows = np.empty((len(levels), 0), np.uint8 if most_bins <= 256 else np.uint16)
    return with_rows(
        Binned(no_rows, no_rows, edges, n_bins, levels, mean_bins, most_bins), dense, n_jobs
    )


def _find_edges(dense: Floats, levels: Array, sampled: Array) -> Array:
    """A column of few values gives each a bin. Any other is cut by the sampled rows."""
    sets = np.full((len(levels), SET_SLOTS), np.nan)
    sizes = np.where(levels, SET_SLOTS, 0)
    for rows in blocks(len(dense), _COPIED_CELLS // 4):
        if sizes.min() <= MAX_EDGES + 1:
            collect_distinct(by_column(dense[rows]), sets, sizes)
    few = sizes <= MAX_EDGES + 1
    many = ~few & (levels == 0)
    edges = np.full((len(levels), EDGE_SLOTS), np.inf)
    edges[few] = _edges_of(sets[few])
    if many.any():
        edges[many] = _edges_of(by_column(dense[sampled])[many])
    return edges


def _edges_of(values: Array) -> Array:
    edges = np.full((len(values), EDGE_SLOTS), np.inf)
    values.sort()
    place_edges(values, edges)
    return edges


def with_rows(table: Binned, dense: Floats, n_jobs: int | None) -> Binned:
    """The table followed by more rows, binned by the same edges."""
    width, known = table.bins.shape
    bins = np.empty((width, known + len(dense)), table.bins.dtype)
    bins[:, :known] = table.bins
    by_row = np.empty((bins.shape[1] * (bins.size > _CELLS_IN_CACHE), width), bins.dtype)
    longer, size = table._replace(bins=bins, by_row=by_row), max(_BLOCK_CELLS // max(width, 1), 64)

    def fill(rows: slice) -> None:
        fill_bins(by_column(dense[rows]), known + rows.start, longer)

    def turn(rows: slice) -> None:
        by_row[rows] = bins[:, rows].T

    if width:
        map_threads(fill, blocks(len(dense), size), n_jobs)
        map_threads(turn, blocks(len(by_row), size), n_jobs)
    return longer


def by_column(dense: Floats) -> Array:
    """A float64 copy, features by rows."""
    columns = aligned_zeros(dense.shape[::-1])
    # NumPy reads the source once per column, which is quick only while it stays in cache.
    for rows in blocks(len(dense), max(_COPIED_CELLS // max(dense.shape[1], 1), 64)):
        columns[:, rows] = dense[rows].T
    return columns


def _edge_sample(codes: Integers, rng: np.random.Generator) -> Array:
    """Row numbers, with those of small classes repeated up to the size of an average class."""
    counts = np.bincount(codes)
    copies = min(1.0, _SAMPLE_ROWS / len(codes))
    per_class = copies * len(codes) / np.count_nonzero(counts)
    rates = np.maximum(copies, per_class / np.maximum(counts, 1))[codes]
    return np.repeat(np.arange(len(codes)), (rates + rng.random(len(codes))).astype(np.intp))
