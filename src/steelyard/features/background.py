"""A summary of the training rows, from which SHAP estimates draw the values of absent columns."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.archive.state import Reader, State
from steelyard.features.blocks import Features
from steelyard.runtime.arrays import Array, Floats, Integers

BACKGROUND_ROWS = 32
LEAST_BIN_ROWS = 5
SAMPLE_ROWS = 1024
_SAMPLE_CELLS = 2**16
_SPARSE_COLUMNS = 256

Sample = tuple[Array, Features]
"""A random key for each row, and the rows."""


@dataclass(frozen=True)
class Background:
    """Each feature's distribution on its own. Which values shared a row is not kept.

    A feature's sorted values are cut into equal bins. A bin of numbers is kept as its mean, and a
    bin of categories as its middle level. Texts are left out, and so count as empty.
    """

    bins: Floats
    """Bins by features: the dense ones, and then ``sparse_columns``."""
    sparse_columns: NDArray[np.int32]
    """The best filled columns of a sparse block of numbers. The others count as zero."""

    @classmethod
    def of(cls, features: Features, weights: Floats | None = None) -> Self:
        """Rows of no weight are left out. The rest count alike, or a heavy one would fill a bin."""
        most = _SAMPLE_CELLS // (features.dense.shape[1] + 1)
        rows = sample_rows(len(features), weights, most)
        table, columns = features.dense[rows], np.empty(0, np.int32)
        if features.sparse.shape[1] and not features.terms:
            block = features.sparse[rows]
            columns, counts = np.unique(block.indices[block.data != 0], return_counts=True)
            best = np.argsort(-counts, kind="stable")[:_SPARSE_COLUMNS]
            common = counts[best] >= max(LEAST_BIN_ROWS, len(rows) / BACKGROUND_ROWS / 2)
            columns = np.sort(columns[best[common]]).astype(np.int32)
            table = np.hstack([table, block[:, columns].toarray()])
        table.sort(axis=0)
        edges = bin_edges(len(table))
        bins = table[(edges[:-1] + edges[1:]) // 2]
        with np.errstate(over="ignore", invalid="ignore"):
            sums = np.add.reduceat(table, edges[:-1], dtype=np.float64)
            means = sums / np.diff(edges)[:, None]
        # A bin of one value keeps it exactly, and one with missing values keeps its middle.
        is_averaged = np.isfinite(means) & (table[edges[:-1]] < table[edges[1:] - 1])
        is_averaged[:, np.flatnonzero(features.levels)] = False
        return cls(np.where(is_averaged, means, bins), columns)

    def rows(self, levels: NDArray[np.int32], sparse_width: int, terms: bool) -> Features:
        """Made-up rows, in which each feature's bins come in an order of their own."""
        table = np.take_along_axis(self.bins, shuffled_bins(*self.bins.shape), axis=0)
        width = len(levels)
        filled = sp.csr_array(table[:, width:])
        stored = filled.data, self.sparse_columns[filled.indices], filled.indptr
        sparse = sp.csr_array(stored, shape=(len(table), sparse_width))
        dense = np.ascontiguousarray(table[:, :width])
        return Features(dense, levels, sparse, terms)

    def to_state(self) -> State:
        return {"bins": self.bins, "sparse_columns": self.sparse_columns}

    @classmethod
    def from_state(cls, state: Reader, levels: Integers, sparse_width: int) -> Self:
        columns = state.array("sparse_columns", np.int32, (None,))
        in_order = (np.diff(columns.astype(np.int64), prepend=-1, append=sparse_width) > 0).all()
        state.require(in_order, "the background's columns must exist, in order")
        bins = state.array("bins", np.float64, (None, len(levels) + len(columns)))
        state.require(0 < len(bins) <= BACKGROUND_ROWS, "the background has the wrong size")
        codes = bins[:, np.flatnonzero(levels)]
        known = (codes >= 0) & (codes < levels[levels > 0]) & (codes == np.floor(codes))
        state.require((known | np.isnan(codes)).all(), "the background's levels must exist")
        return cls(bins, columns)


def sample_rows(n_rows: int, weights: Floats | None = None, most: int = SAMPLE_ROWS) -> Array:
    """Up to about ``most`` of the rows that have weight, but enough of them to fill the bins."""
    most = min(max(most, BACKGROUND_ROWS * LEAST_BIN_ROWS), SAMPLE_ROWS)
    counted = None if weights is None else np.flatnonzero(weights)
    count = n_rows if counted is None else len(counted)
    rows = np.arange(min(count, most))
    if count > most:
        rows = np.sort(np.random.default_rng(0).choice(count, most, replace=False))
    return rows if counted is None else counted[rows]


def merged_samples(one: Sample, other: Sample) -> Sample:
    """The rows with the least keys, which are an even sample if the keys are random."""
    keys = np.append(one[0], other[0])
    kept = np.argsort(keys)[:SAMPLE_ROWS]
    return keys[kept], one[1].stacked_on([other[1]]).take(kept)


def bin_edges(n_rows: int) -> Array:
    n_bins = min(max(n_rows // LEAST_BIN_ROWS, 1), BACKGROUND_ROWS)
    return np.arange(n_bins + 1) * n_rows // n_bins


def shuffled_bins(n_bins: int, n_columns: int) -> Array:
    # Unlike Generator's, RandomState's numbers are the same in every version of NumPy.
    return np.random.RandomState(0).random_sample((n_columns, n_bins)).argsort(axis=1).T
