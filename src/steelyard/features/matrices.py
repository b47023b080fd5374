"""Users' arrays and sparse matrices to checked blocks, copied only when they must be."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.features.blocks import Features, empty_block
from steelyard.runtime.arrays import Array, Floats
from steelyard.runtime.errors import InputError
from steelyard.runtime.limits import (
    MAX_ROWS,
    MAX_SPARSE_COLUMNS,
    check_dense_size,
    check_limit,
)

_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))
_ONE_EMPTY_ROW = empty_block(1)
_SURELY_TERMS = 1000
_MAYBE_TERMS = 100
_EVEN_ROWS = 0.1
_MAX_ENTRIES = np.iinfo(np.int32).max


def dense_block(array: NDArray[Any]) -> Floats:
    check_dense_size(*array.shape)
    if array.dtype not in _FLOATS:
        return array.astype(_float_type(array))
    if array.flags.forc and array.flags.aligned:
        return array
    return array.copy(order="K")


def sparse_block(matrix: Any) -> sp.csr_array:
    """Canonical CSR with 32-bit indices. The user's matrix is never changed."""
    check_two_dimensional(matrix.shape)
    check_limit(matrix.shape[0], MAX_ROWS, "rows", "Use a sample, or Spark.")
    check_limit(matrix.shape[1], MAX_SPARSE_COLUMNS, "columns", "Hash them into fewer.")
    check_limit(matrix.nnz, _MAX_ENTRIES, "stored entries", "Use a sample, or Spark.")
    if matrix.format in ("csr", "csc"):
        _check_indices(matrix)
    if matrix.dtype not in _FLOATS:
        # Converted first, or duplicate entries of a small integer type could overflow.
        matrix = matrix if matrix.format in ("csr", "csc", "coo") else matrix.tocsr()
        matrix = matrix.astype(_float_type(matrix.data))
    rows = matrix.tocsr()
    indices, starts = (np.ascontiguousarray(part, np.int32) for part in (rows.indices, rows.indptr))
    block = sp.csr_array((np.ascontiguousarray(rows.data), indices, starts), shape=rows.shape)
    if not block.has_canonical_format:
        block = block.copy()
        block.sum_duplicates()
    return block


def number_features(dense: Floats) -> Features:
    return Features(dense, _no_levels(dense.shape[1]), side_by_side([], len(dense)), False)


@functools.lru_cache(maxsize=16)
def _no_levels(width: int) -> NDArray[np.int32]:
    return np.zeros(width, np.int32)


def sparse_features(block: sp.csr_array, terms: bool) -> Features:
    return Features(np.empty((block.shape[0], 0), np.float32), _no_levels(0), block, terms)


def side_by_side(blocks: list[sp.csr_array], n_rows: int) -> sp.csr_array:
    if not blocks:
        return _ONE_EMPTY_ROW if n_rows == 1 else empty_block(n_rows)
    return blocks[0] if len(blocks) == 1 else sp.hstack(blocks, format="csr")


def holds_terms(block: sp.csr_array) -> bool:
    """Wide and non-negative. A narrower matrix must also not look like an encoded table."""
    n_rows, width = block.shape
    if width < _MAYBE_TERMS or not block.nnz or not block.data.min() >= 0:
        return False
    # Texts differ in length, while a row of one-hot columns has an entry for each category.
    lengths = np.diff(block.indptr)
    if lengths.std() <= _EVEN_ROWS * lengths.mean() and _holds_flags(block):
        return False
    if width >= _SURELY_TERMS:
        return bool(block.nnz < 0.5 * n_rows * width)
    has_full_column = np.bincount(block.indices).max() > 0.9 * n_rows
    is_one_hot = np.ptp(lengths) == 0 and np.ptp(block.data) == 0
    return not (has_full_column or is_one_hot or block.nnz > 0.25 * n_rows * width)


def _holds_flags(block: sp.csr_array) -> bool:
    """Whether the columns hold only ones, but for well-filled ones, as measurements are."""
    numeric = np.unique(block.indices[block.data != 1])
    filled = np.bincount(block.indices)[numeric]
    return not len(numeric) or bool(np.median(filled) > block.shape[0] / 4)


def check_two_dimensional(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise InputError(
            f"Expected a 2D array of rows and columns, got shape {shape}. Reshape your data: "
            "X.reshape(-1, 1) for one column, or X.reshape(1, -1) for one row."
        )


def _float_type(values: NDArray[Any]) -> type[np.floating[Any]]:
    """float32 wherever it holds every value exactly."""
    if values.dtype.kind == "c":
        raise InputError("Complex data not supported. Pass real and imaginary parts as columns.")
    if values.dtype.itemsize <= 2 or not values.size:
        return np.float32
    small = values.dtype.kind in "iu" and values.min() >= -(2**24) and values.max() <= 2**24
    return np.float32 if small else np.float64


def _check_indices(matrix: Any) -> None:
    """SciPy takes indices on trust, and so do our kernels."""
    indices, starts = matrix.indices, matrix.indptr
    width = matrix.shape[matrix.format == "csr"]
    in_range = not len(indices) or (indices.min() >= 0 and indices.max() < width)
    if not in_range or starts[0] or starts[-1] > len(indices) or (starts[1:] < starts[:-1]).any():
        raise InputError("The sparse matrix has indices outside its shape. Build it again.")


def csr_parts(sparse: sp.csr_array) -> tuple[Array, Array, Array]:
    """Row starts, columns and values, in the few types for which kernels are compiled."""
    return (
        np.ascontiguousarray(sparse.indptr, np.int32),
        np.ascontiguousarray(sparse.indices, np.int32),
        np.ascontiguousarray(sparse.data),
    )
