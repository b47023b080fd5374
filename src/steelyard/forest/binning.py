"""Where the edges of bins go, so that a rare class is seen as sharply as a common one."""

import numpy as np

from steelyard.data.features import Features, Floats, Integers
from steelyard.forest.bins import EDGE_SLOTS, MAX_EDGES, Binned, fill_bins, place_edges
from steelyard.forest.layout import Array
from steelyard.runtime.threads import blocks, map_threads

_SAMPLE_ROWS = 2**15
_BLOCK_CELLS = 2**17


def bin_features(
    features: Features, codes: Integers, rng: np.random.Generator, n_jobs: int | None
) -> Binned:
    dense, levels = features.dense, np.array(features.levels, np.int32)
    edges = np.full((len(levels), EDGE_SLOTS), np.inf)
    n_edges = np.zeros(len(levels), np.int64)
    rows = _edge_sample(codes, rng)

    def find_edges(columns: slice) -> None:
        sample = np.array(dense[rows, columns].T, order="C")
        sample.sort()
        place_edges(sample.astype(np.float64, copy=False), edges[columns], n_edges[columns])
        if len(dense) <= _SAMPLE_ROWS:
            return
        # Where values are few each deserves a bin, and the sample can miss some.
        for column in range(columns.start, columns.stop):
            if n_edges[column] < MAX_EDGES and not levels[column]:
                values = np.unique(dense[:, column]).astype(np.float64)
                if len(values) > MAX_EDGES + 1:
                    seen = sample[column - columns.start]
                    values = np.sort(np.concatenate([_thinned(values), seen]))
                one = slice(column, column + 1)
                place_edges(values[None], edges[one], n_edges[one])

    map_threads(find_edges, blocks(len(levels), max(2 * _BLOCK_CELLS // len(rows), 1)), n_jobs)
    n_bins = np.where(levels, levels + 1, n_edges + 2)
    most_bins, mean_bins = int(n_bins.max(initial=1)), int(n_bins.sum()) // max(len(levels), 1)
    no_rows = np.empty((len(levels), 0), np.uint8 if most_bins <= 256 else np.uint16)
    return with_rows(Binned(no_rows, edges, n_bins, levels, mean_bins, most_bins), dense, n_jobs)


def with_rows(table: Binned, dense: Floats, n_jobs: int | None) -> Binned:
    """The table followed by more rows, binned by the same edges."""
    width, known = table.bins.shape
    longer = table._replace(bins=np.empty((width, known + len(dense)), table.bins.dtype))
    longer.bins[:, :known] = table.bins

    def fill(rows: slice) -> None:
        fill_bins(np.array(dense[rows].T, np.float64, order="C"), known + rows.start, longer)

    if width:
        map_threads(fill, blocks(len(dense), max(_BLOCK_CELLS // width, 64)), n_jobs)
    return longer


def _edge_sample(codes: Integers, rng: np.random.Generator) -> Array:
    """Row numbers, half spread over all rows and half shared equally among the classes."""
    counts = np.bincount(codes)
    copies = min(1.0, _SAMPLE_ROWS / len(codes))
    per_class = copies * len(codes) / np.count_nonzero(counts)
    rates = (copies + per_class / np.maximum(counts, 1))[codes]
    return np.repeat(np.arange(len(codes)), (rates + rng.random(len(codes))).astype(np.intp))


def _thinned(values: Array) -> Array:
    return values[:: len(values) // _SAMPLE_ROWS + 1]
