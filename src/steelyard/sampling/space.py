"""The one distance between rows, which does not depend on any column's units.

Numbers are standardised, a flag that differs adds 1 to the squared distance, and a category that
differs adds 2. A missing number stands at its column's mean. The terms of a row are scaled to
length 1, so that short texts are not everyone's neighbours.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.features.blocks import Features
from steelyard.features.numeric import NumericLayout
from steelyard.runtime.arrays import Floats, Integers
from steelyard.runtime.threads import blocks, map_threads
from steelyard.sampling.column_kinds import ColumnKinds
from steelyard.sampling.pool import Pool
from steelyard.sampling.space_kernels import add_moments, fill_tiles
from steelyard.sampling.synthesis_kernels import COPIED, TERM

_BLOCK_CELLS = 2**18
_DENSE_ENOUGH = 8


class ColumnScaling(NamedTuple):
    """Per dense column, its place in a point, and how its values are moved and scaled.

    Numbers come first, padded to a multiple of four. Category codes follow, spaced wider than a
    mismatch, with 0 for a missing one.
    """

    place: Integers
    centre: Floats
    scale: Floats


class Search(NamedTuple):
    """A user's neighbours estimator, and how it is given plain numbers."""

    estimator: Any
    layout: NumericLayout


@dataclass(frozen=True)
class Space:
    features: Features
    layout: ColumnScaling
    sparse_scale: Floats | None
    terms: NDArray[np.bool_] | None
    """Which sparse columns are scaled together, by row."""

    n_jobs: int | None
    search: Search | None = None
    """If set, it finds the neighbours, by its own distance."""

    @classmethod
    def of(cls, pool: Pool, standardize: bool = True) -> Self:
        features, gaps = pool.features, pool.columns.gaps
        block = features.sparse
        sparse_scale, terms = None, None
        if block.shape[1]:
            if features.terms and standardize:
                terms = pool.columns.sparse & TERM > 0
            # Read from the pool alone, since held-out rows must not decide even the rounding.
            block = block if len(pool.rows) == len(features) else block[pool.rows]
            if not features.terms and _is_crowded(block):
                features = _densified(features)
                gaps = ColumnKinds.of(features, pool.rows).gaps
            elif standardize and not (terms is not None and terms.all()):
                sparse_scale = _sparse_scale(block, pool.columns.sparse)
        layout = _layout(features, gaps, pool, standardize)
        return cls(features, layout, sparse_scale, terms, pool.n_jobs)

    @property
    def n_numbers(self) -> int:
        return int(np.count_nonzero(self.features.levels == 0))

    def tiles(self, rows: Integers, size: int, n_jobs: int | None = 1) -> NDArray[np.float32]:
        """The dense block as (tile, place, point). The last row is repeated to fill its tile."""
        width = len(self.layout.place) + -self.n_numbers % 4
        padded = np.concatenate([rows, rows[-1:].repeat(-len(rows) % size)], dtype=np.int64)
        tiles = np.zeros((len(padded) // size, width, size), np.float32)

        def fill(part: slice) -> None:
            fill_tiles(self.features.dense, padded[part.start * size :], self.layout, tiles[part])

        if width:
            map_threads(fill, blocks(len(tiles), max(1, _BLOCK_CELLS // (width * size))), n_jobs)
        return tiles

    def scaled_numbers(self, rows: Integers) -> NDArray[np.float32]:
        return self.tiles(rows, 1)[:, : self.n_numbers, 0]

    def _levels(self, rows: Integers) -> Floats:
        """Category codes, with 0 for a missing one."""
        codes = self.features.dense[np.ix_(rows, np.flatnonzero(self.features.levels))]
        shifted: Floats = np.nan_to_num(codes + 1, nan=0)
        return shifted

    def sparse_part(self, rows: Integers) -> sp.csr_array:
        """The sparse block, and the categories as one-hot columns."""
        block = self._scaled_entries(rows)
        widths = self.features.levels[self.features.levels > 0] + 1
        if not len(widths):
            return block
        columns = (self._levels(rows) + np.cumsum(widths) - widths).astype(np.int32).ravel()
        starts = np.arange(len(rows) + 1, dtype=np.int32) * len(widths)
        entries = (np.ones(len(columns), np.float32), columns, starts)
        one_hot = sp.csr_array(entries, shape=(len(rows), widths.sum()))
        return sp.hstack([block, one_hot], format="csr")

    def matrix(self, rows: Integers) -> Any:
        """Points with this distance as their Euclidean one, for scikit-learn's estimators."""
        numbers = np.ascontiguousarray(self.scaled_numbers(rows))
        if self.n_numbers == self.features.n_features:
            return numbers
        whole = sp.hstack([sp.csr_array(numbers), self.sparse_part(rows)], format="csr")
        return whole.toarray() if _is_crowded(whole) else whole

    def _scaled_entries(self, rows: Integers) -> sp.csr_array:
        block = self.features.sparse[rows]
        block.data[~np.isfinite(block.data)] = 0
        if self.sparse_scale is not None:
            block.data = block.data * self.sparse_scale[block.indices]
        if self.terms is not None:
            is_term = True if self.sparse_scale is None else self.terms[block.indices]
            squares = (block.data**2 * is_term, block.indices, block.indptr)
            lengths = np.sqrt(sp.csr_array(squares, block.shape).sum(axis=1))
            lengths = np.repeat(np.where(lengths > 0, lengths, 1), np.diff(block.indptr))
            np.divide(block.data, lengths, out=block.data, where=is_term)
        return block.astype(np.float32, copy=False)


def _layout(features: Features, gaps: Floats, pool: Pool, standardize: bool) -> ColumnScaling:
    is_number = features.levels == 0
    centre, spread = moments(features.dense, pool.rows, pool.n_jobs)
    if standardize:
        spread = np.where(np.isnan(gaps), spread, gaps)
    else:
        # Any common unit gives the same neighbours; this one keeps squares within float32.
        unit = spread[is_number].max(initial=0)
        spread[:] = unit if unit > 1e12 or unit < 1e-12 else 1
    scale = 1 / np.where(spread > 0, spread, np.inf)
    place = np.argsort(np.argsort(~is_number, kind="stable")) + ~is_number * (-is_number.sum() % 4)
    return ColumnScaling(place, np.where(is_number, centre, -1), np.where(is_number, scale, 2))


def _is_crowded(block: sp.csr_array) -> bool:
    return bool(block.shape[0] * block.shape[1] <= _DENSE_ENOUGH * block.nnz)


def _densified(features: Features) -> Features:
    """A sparse block this full is searched faster as a dense one, in about the same memory."""
    dense = np.hstack([features.dense, features.sparse.toarray()])
    levels = np.pad(features.levels, (0, features.sparse.shape[1]))
    return Features(dense, levels, features.sparse[:, :0], False)


def _row_blocks(n_rows: int, n_columns: int) -> list[slice]:
    return blocks(n_rows, max(64, _BLOCK_CELLS // max(1, n_columns)))


def moments(dense: Floats, rows: Integers, n_jobs: int | None) -> tuple[Floats, Floats]:
    """Each column's mean and standard deviation, over its finite values."""
    if not dense.shape[1]:
        return np.zeros(0), np.zeros(0)
    # Sums about a value of the column itself keep their precision, and are 0 if it is constant.
    head = dense[rows[:: max(1, len(rows) // 64)]].astype(np.float64)
    origin = np.nan_to_num(np.fmin.reduce(np.where(np.isfinite(head), head, np.nan)))

    def sums(block: slice) -> Floats:
        found = np.zeros((3, len(origin)))
        add_moments(dense, rows[block].astype(np.int64, copy=False), origin, found)
        return found

    parts = map_threads(sums, _row_blocks(len(rows), dense.shape[1]), n_jobs)
    count, total, squares = np.sum(parts, axis=0)
    mean = total / count.clip(1)
    # A column whose squares overflow gets no spread, and takes no part in distances.
    with np.errstate(over="ignore", invalid="ignore"):
        variance = np.nan_to_num(squares / count.clip(1) - mean**2, posinf=0)
    return origin + mean, np.sqrt(variance.clip(0))


def extremes(dense: Floats, rows: Integers) -> Floats:
    """Each column's least and greatest value."""
    low, high = np.full((2, dense.shape[1]), np.nan)
    for block in _row_blocks(len(rows), dense.shape[1]):
        values = dense[rows[block]]
        low, high = np.fmin(low, np.fmin.reduce(values)), np.fmax(high, np.fmax.reduce(values))
    return np.array([low, high])


def _sparse_scale(block: sp.csr_array, kinds: Integers) -> Floats:
    n_rows, n_columns = block.shape
    values = np.where(np.isfinite(block.data), block.data, 0).astype(np.float64)
    mean = np.bincount(block.indices, values, n_columns) / n_rows
    squares = np.bincount(block.indices, values**2, n_columns) / n_rows
    with np.errstate(invalid="ignore", divide="ignore"):
        # A flag's one stored value is the ratio of its two moments.
        spread = np.where(kinds == COPIED, np.abs(squares / mean), np.sqrt(squares - mean**2))
        return np.where(kinds & TERM, 1, np.where(spread > 0, 1 / spread, 0))
