"""Features to one plain matrix of numbers, for models that know no categories or gaps."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.archive.state import Reader, State
from steelyard.features.blocks import Features
from steelyard.runtime.arrays import Floats
from steelyard.runtime.limits import check_dense_size
from steelyard.runtime.threads import blocks

_DENSE_FLAGS = 256
"""One-hot columns that a dense result may have, or two per category if that is more."""
_CELLS_AT_ONCE = 2**18
_LARGEST = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class NumericLayout:
    """Columns in order: numbers, a flag per number that had gaps, one-hot levels, sparse block.

    A missing number is replaced by its ``fill``. A missing, unseen or left-out level sets no flag.
    """

    levels: NDArray[np.int32]
    """As in Features."""
    fills: NDArray[np.float64]
    centres: NDArray[np.float64]
    scales: NDArray[np.float64]
    flagged: NDArray[np.bool_]
    """These four have an entry per number column. The middle two are for those who standardise."""
    hot: NDArray[np.bool_]
    """Per level of each category column in turn, whether it has a flag."""
    sparse_width: int

    @classmethod
    def learn(cls, features: Features, impute: bool = True, sparse_ok: bool = True) -> Self:
        """Learn from training rows.

        With ``sparse_ok``, many levels give a sparse matrix. Without it only the commonest get
        flags, so that memory stays bounded. A sparse block always gives a sparse matrix.
        """
        dense, levels = features.dense, features.levels
        numbers = np.flatnonzero(levels == 0)
        parts = blocks(len(numbers), _CELLS_AT_ONCE // len(dense) + 1) or [slice(0)]
        fills, centres, scales, gaps = np.hstack([_summarise(dense[:, numbers[p]]) for p in parts])
        if not impute:
            fills[:], gaps[:] = np.nan, 0
        sparse_width = features.sparse.shape[1]
        hot = _choose_levels(features, bounded=not (sparse_ok or sparse_width))
        return cls(levels, fills, centres, scales, gaps > 0, hot, sparse_width)

    @property
    def n_columns(self) -> int:
        return int(len(self.fills) + self.flagged.sum() + self.hot.sum() + self.sparse_width)

    @property
    def sources(self) -> NDArray[np.intp]:
        """For each column of the matrix, the feature that it comes from."""
        numbers, width = np.flatnonzero(self.levels == 0), len(self.levels)
        flags = np.arange(width).repeat(self.levels)[self.hot]
        sparse = np.arange(width, width + self.sparse_width)
        return np.concatenate([numbers, numbers[self.flagged], flags, sparse])

    def matrix(self, features: Features) -> Any:
        """An array or a CSR array. It may share memory with the features."""
        if not len(self.levels):
            return self._sparse_block(features.sparse)
        numbers = self._numbers(features.dense)
        if not (self.sparse_width or len(self.hot)):
            return numbers
        flags = self._flags(features.dense)
        if not self.sparse_width and flags.shape[1] <= _dense_flags(self.levels):
            check_dense_size(len(numbers), self.n_columns)
            return np.hstack([numbers, flags.toarray()])
        blocks = [sp.csr_array(numbers), flags, self._sparse_block(features.sparse)]
        return sp.hstack(blocks, format="csr")

    def _numbers(self, dense: Floats) -> Floats:
        numbers = dense[:, self.levels == 0] if len(self.hot) else dense
        missing = np.isnan(numbers)
        if missing.any():
            numbers = np.where(missing, self.fills, numbers)
        return np.hstack([numbers, missing[:, self.flagged]]) if self.flagged.any() else numbers

    def _flags(self, dense: Floats) -> sp.csr_array:
        counts = self.levels[self.levels > 0]
        codes = dense[:, self.levels > 0]
        known = (codes >= 0) & (codes < counts)
        slots = np.where(known, codes, 0).astype(np.int32) + (counts.cumsum() - counts)
        known &= self.hot[slots]
        columns = (self.hot.cumsum(dtype=np.int32) - 1)[slots[known]]
        starts = np.append(0, known.sum(axis=1).cumsum()).astype(np.int32)
        ones = np.ones(len(columns), np.float32)
        return sp.csr_array((ones, columns, starts), shape=(len(dense), self.hot.sum()))

    def _sparse_block(self, block: sp.csr_array) -> sp.csr_array:
        """Here a missing value counts as zero, the value of most of its column."""
        if np.isfinite(block.data).all():
            return block
        values = np.nan_to_num(block.data, posinf=_LARGEST, neginf=-_LARGEST)
        return sp.csr_array((values, block.indices, block.indptr), shape=block.shape)

    def to_state(self) -> State:
        return {
            "fills": self.fills,
            "centres": self.centres,
            "scales": self.scales,
            "flagged": self.flagged,
            "hot": self.hot,
        }

    @classmethod
    def from_state(cls, state: Reader, levels: NDArray[np.int32], sparse_width: int) -> Self:
        """``levels`` and ``sparse_width`` are those of the Features that it will be given."""
        per_number = (int(np.count_nonzero(levels == 0)),)
        fills, centres, scales = (
            state.array(name, np.float64, per_number) for name in ("fills", "centres", "scales")
        )
        flagged = state.array("flagged", np.bool_, per_number)
        hot = state.array("hot", np.bool_, (int(levels.sum()),))
        usable = np.isfinite(centres).all() and (scales > 0).all()
        state.require(usable, "centres must be finite and scales above zero")
        return cls(levels, fills, centres, scales, flagged, hot, sparse_width)


def _summarise(dense: Floats) -> NDArray[np.float64]:
    """Per column: the value to fill gaps with, the mean, the deviation, and whether it has gaps."""
    values = np.array(dense.T, np.float64, order="C")
    missing = np.isnan(values)
    counts = values.shape[1] - np.count_nonzero(missing, axis=1)
    values[counts == 0] = missing[counts == 0] = 0
    gaps = (counts > 0) & (counts < values.shape[1])
    medians = [np.median(values[column, ~missing[column]]) for column in np.flatnonzero(gaps)]
    low, high = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    # Squares of the values themselves could overflow.
    sizes = np.maximum(-low, high) + ((low == 0) & (high == 0))
    values /= sizes[:, None]
    values[missing] = 0
    means = values.sum(axis=1) / counts.clip(1)
    values -= means[:, None]
    values[missing] = 0
    spreads = np.sqrt(np.einsum("ij,ij->i", values, values) / counts.clip(1)) * sizes
    fills = means * sizes
    fills[gaps] = medians
    return np.array(
        [fills, means * sizes, np.where((low < high) & (spreads > 0), spreads, 1), gaps]
    )


def _dense_flags(levels: NDArray[np.int32]) -> int:
    return max(_DENSE_FLAGS, 2 * int(np.count_nonzero(levels)))


def _choose_levels(features: Features, bounded: bool) -> NDArray[np.bool_]:
    counts = [np.empty(0, np.intp)]
    for column in np.flatnonzero(features.levels):
        codes = features.dense[:, column]
        present = codes[~np.isnan(codes)].astype(np.intp)
        counts.append(np.bincount(present, minlength=features.levels[column]))
    frequency = np.concatenate(counts)
    hot = frequency > 0
    if bounded:
        hot[np.argsort(-frequency, kind="stable")[_dense_flags(features.levels) :]] = False
    return hot
