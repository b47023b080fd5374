"""What each column's values allow: a blend, a whole number, or only a parent's own value."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.features.blocks import Features
from steelyard.runtime.arrays import Floats, Integers
from steelyard.sampling.space_kernels import scan_columns
from steelyard.sampling.synthesis_kernels import COPIED, COUNT, TERM, WHOLE

Kinds = NDArray[np.uint8]

_GLANCE_ROWS = 256
_BLOCK_CELLS = 2**20


@dataclass(frozen=True)
class ColumnKinds:
    """Per column, the bits COPIED, WHOLE, TERM and COUNT. With none set, it is a real number.

    A term that is drawn twice adds up if it is a COUNT, and else keeps its first value.

    Categories and two-valued columns are COPIED, all from the same parent, so that one-hot groups
    and nested categories stay consistent without having to be found.
    """

    dense: Kinds
    sparse: Kinds
    gaps: Floats
    """Per dense column, how far apart its values are if it has just two, and else NaN."""

    @classmethod
    def of(cls, features: Features, rows: Integers) -> Self:
        dense, gaps = _dense_kinds(features, rows)
        if not features.sparse.shape[1]:
            return cls(dense, np.zeros(0, np.uint8), gaps)
        block = features.sparse if len(rows) == len(features) else features.sparse[rows]
        return cls(dense, _sparse_kinds(block, features.terms), gaps)

    def with_copied(self, sparse: NDArray[np.bool_]) -> Self:
        return replace(self, sparse=np.where(sparse, np.uint8(COPIED), self.sparse))

    @property
    def all_copied(self) -> bool:
        return bool((self.dense == COPIED).all() and (self.sparse == COPIED).all())


def _dense_kinds(features: Features, rows: Integers) -> tuple[Kinds, Floats]:
    """Columns leave the scan once they are known to be real numbers, most of them at a glance."""
    is_number = features.levels == 0
    whole, paired = is_number.copy(), is_number.copy()
    pairs = np.full((2, len(is_number)), np.nan)
    start = 0
    while start < len(rows) and len(open_ := np.flatnonzero(whole | paired)):
        stop = start + _GLANCE_ROWS + (_BLOCK_CELLS // len(open_) if start else 0)
        part = np.asarray(rows[start:stop], np.int64)
        scan_columns(features.dense, part, open_.astype(np.uint64), pairs, paired, whole)
        start = stop
    kinds = np.where(paired | ~is_number, COPIED, whole * WHOLE).astype(np.uint8)
    return kinds, np.where(paired, np.abs(pairs[0] - pairs[1]), np.nan)


def _sparse_kinds(block: sp.csr_array, terms: bool) -> Kinds:
    n_rows, n_columns = block.shape
    columns, values = block.indices, block.data

    def none_where(entries: NDArray[np.bool_]) -> NDArray[np.bool_]:
        clear = np.ones(n_columns, bool)
        clear[columns[entries]] = False
        return clear

    whole = none_where(np.floor(values) < values)
    filled = np.bincount(columns, minlength=n_columns)
    if terms:
        # Numbers and one-hot groups are often stacked beside the terms of a text.
        kinds: Integers = whole * WHOLE | (filled < n_rows) * TERM
        if (kinds[columns[values > 1]] == WHOLE | TERM).any():
            kinds[whole] |= COUNT
        if np.count_nonzero(values == 1) * 2 >= n_rows:
            kinds[_in_one_hot_group(block, none_where(values != 1), filled)] = COPIED
        return kinds.astype(np.uint8)
    high, low = np.full((2, n_columns), np.nan)
    np.fmax.at(high, columns, values)
    np.fmin.at(low, columns, values)
    low[filled < n_rows] = np.fmin(low[filled < n_rows], 0)
    high[filled < n_rows] = np.fmax(high[filled < n_rows], 0)
    paired = none_where((values > low[columns]) & (values < high[columns]))
    paired &= (filled == n_rows) | (low == 0) | (high == 0)
    return np.where(paired, COPIED, whole * WHOLE).astype(np.uint8)


def _in_one_hot_group(
    block: sp.csr_array, flags: NDArray[np.bool_], filled: Integers
) -> NDArray[np.bool_]:
    """Columns in a run of flags of which no row has two, and at least half the rows have one."""
    n_rows, n_columns = block.shape
    row_of = np.repeat(np.arange(n_rows), np.diff(block.indptr))
    follows = np.flatnonzero(row_of[1:] == row_of[:-1])
    ends = np.where(flags, n_columns, np.arange(n_columns))
    np.minimum.at(ends, block.indices[follows], block.indices[follows + 1].astype(ends.dtype))
    ends = np.minimum.accumulate(ends[::-1])[::-1]
    before = np.concatenate([[0], np.cumsum(filled)])
    starts_group = (before[ends] - before[:-1]) * 2 >= n_rows
    inside: NDArray[np.bool_] = np.maximum.accumulate(ends * starts_group) > np.arange(n_columns)
    return inside
