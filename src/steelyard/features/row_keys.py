"""A 64-bit key for each row, equal for rows of equal values."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.features.blocks import Features
from steelyard.runtime.arrays import Floats
from steelyard.runtime.threads import blocks, map_threads

Keys = NDArray[np.uint64]

_BLOCK_CELLS = 2**16
_BLOCKS_WORTH_THREADS = 16


def row_keys(features: Features, n_jobs: int | None = -1) -> Keys:
    """The sum of a hash of each cell with its column. Zeros add nothing, stored or not."""
    dense, sparse = features.dense, features.sparse
    width = dense.shape[1]
    salts = _salts(np.arange(width))
    keys = np.zeros(len(features), np.uint64)

    def fill(rows: slice) -> None:
        if width:
            keys[rows] = np.einsum("ij,j->i", _scrambled(dense[rows]), salts)
        if sparse.nnz:
            keys[rows] += _sparse_keys(sparse, rows, width)

    cells_per_row = width + sparse.nnz // max(len(keys), 1) + 1
    work = blocks(len(keys), max(_BLOCK_CELLS // cells_per_row, 16))
    map_threads(fill, work, n_jobs if len(work) >= _BLOCKS_WORTH_THREADS else 1)
    return keys


def combined(keys: Keys) -> Keys:
    """One key for each row of keys, which depends on their order."""
    total: Keys = keys @ _salts(np.arange(keys.shape[1]))
    return total


def _sparse_keys(sparse: sp.csr_array, rows: slice, first_column: int) -> Keys:
    starts = sparse.indptr[rows.start : rows.stop + 1]
    entries = slice(starts[0], starts[-1])
    hashes = _scrambled(sparse.data[entries]) * _salts(sparse.indices[entries] + first_column)
    totals = np.zeros(len(hashes) + 1, np.uint64)
    hashes.cumsum(out=totals[1:])
    keys: Keys = np.diff(totals[starts - starts[0]])
    return keys


def _scrambled(values: Floats) -> Keys:
    # Adding zero makes -0.0 into 0.0, and NaN has many bit patterns too.
    plain = np.add(values, 0.0, dtype=np.float64)
    plain[np.isnan(plain)] = np.nan
    return _mix(plain.view(np.uint64))


def _salts(columns: NDArray[np.integer]) -> Keys:
    return _mix(columns.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)) | np.uint64(1)


def _mix(bits: Keys) -> Keys:
    """SplitMix64's finish, in place."""
    bits ^= bits >> np.uint64(30)
    bits *= np.uint64(0xBF58476D1CE4E5B9)
    bits ^= bits >> np.uint64(27)
    bits *= np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return bits
