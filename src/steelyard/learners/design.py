"""Features as the tame matrices that linear and kernel models need."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.archive.state import Reader, State
from steelyard.data.encoder import Encoder
from steelyard.data.features import Features, Floats, Integers, empty_block
from steelyard.data.limits import check_dense_size
from steelyard.data.numeric import NumericLayout
from steelyard.learners.softmax import finite_array

_ROWS_FOR_QUANTILES = 4_000
# Deciles 1 and 9 are 2.56 deviations apart in a normal column, which stays nearly linear.
_LINEAR_RANGE = 1.5 / 2.56
_MOST_COEFFICIENTS = 2**25
_FEW_TERMS = 2_000


@dataclass(frozen=True)
class DenseDesign:
    """The chosen features as numbers and flags, each then ``gain * asinh((x - centre) / width)``.

    That is linear across the bulk of a column, and logarithmic in a long tail.
    """

    chosen: NDArray[np.int32]
    layout: NumericLayout
    centres: NDArray[np.float32]
    widths: NDArray[np.float32]
    gains: NDArray[np.float32]

    @classmethod
    def learn(cls, features: Features, chosen: Integers) -> Self:
        part = _densified(features, chosen)
        layout = NumericLayout.learn(part, sparse_ok=False)
        if not len(chosen):
            return cls(chosen.astype(np.int32), layout, *np.empty((3, 0), np.float32))
        step = -(-len(part) // _ROWS_FOR_QUANTILES)
        columns = np.sort(layout.matrix(part.take(np.arange(0, len(part), step))).T)
        places = (np.array([0, 0.1, 0.5, 0.9, 1]) * (columns.shape[1] - 1)).round().astype(int)
        least, low, centres, high, most = columns[:, places].T
        is_flag = ((columns == least[:, None]) | (columns == most[:, None])).all(axis=1)
        widths = np.where(high - low > 1e-6, (high - low) * _LINEAR_RANGE, 1.5)
        widths = np.where(is_flag & (most > least), most - least, widths).clip(1e-6)
        spreads = np.arcsinh((columns - centres[:, None]) / widths[:, None]).std(axis=1)
        # Standardising a rare flag would put its few rows far from all others.
        gains = 1 / np.where(is_flag, np.arcsinh(1), spreads.clip(0.05))
        gains[: len(layout.fills)] *= np.where(is_flag[: len(layout.fills)], np.sqrt(2), 1)
        return cls(chosen.astype(np.int32), layout, *np.array([centres, widths, gains], np.float32))

    @property
    def n_columns(self) -> int:
        return len(self.gains)

    @property
    def sources(self) -> NDArray[np.int32]:
        """For each column, the feature that it comes from."""
        return self.chosen[self.layout.sources]

    def scaled(self, factors: Floats | float) -> Self:
        return replace(self, gains=(self.gains * factors).astype(np.float32))

    def matrix(self, features: Features) -> NDArray[np.float32]:
        if not self.n_columns:
            return np.empty((len(features), 0), np.float32)
        plain = self.layout.matrix(_densified(features, self.chosen))
        matrix: NDArray[np.float32] = np.subtract(plain, self.centres).astype(np.float32)
        matrix /= self.widths
        np.arcsinh(matrix, out=matrix)
        matrix *= self.gains
        return matrix

    def to_state(self) -> State:
        return vars(self) | {"layout": self.layout.to_state()}

    @classmethod
    def from_state(cls, state: Reader, encoder: Encoder) -> Self:
        chosen = _rising(state, "chosen", encoder.n_features)
        layout = NumericLayout.from_state(state.section("layout"), _levels(encoder, chosen), 0)
        shape = (layout.n_columns,)
        parts = [finite_array(state, name, shape) for name in ("centres", "widths", "gains")]
        state.require((parts[1] > 0).all(), "widths must be above zero")
        return cls(chosen, layout, *parts)


@dataclass(frozen=True)
class SparseDesign:
    """The chosen columns of the sparse block, times their gains. Rows of terms get length one."""

    chosen: NDArray[np.int32]
    gains: NDArray[np.float32]
    unit_rows: bool

    @classmethod
    def learn(cls, features: Features, n_classes: int) -> Self:
        most = _MOST_COEFFICIENTS // n_classes
        if features.terms:
            # A term that only one text has would only serve to remember that text.
            repeated = np.count_nonzero(np.bincount(features.sparse.indices) > 1)
            chosen = commonest_columns(features.sparse, min(most, max(int(repeated), _FEW_TERMS)))
            return cls(chosen, np.ones(len(chosen), np.float32), True)
        chosen = commonest_columns(features.sparse, most)
        block = _finite(features.sparse[:, chosen])
        sizes = abs(block).max(axis=0).toarray() if len(chosen) else np.empty(0)
        return cls(chosen, (1 / sizes.clip(1e-11)).astype(np.float32), False)

    def matrix(self, features: Features) -> sp.csr_array:
        block = _finite(features.sparse[:, self.chosen])
        block.data *= self.gains[block.indices]
        if self.unit_rows:
            lengths = np.sqrt(block.power(2, np.float64).sum(axis=1)).clip(1e-30)
            block.data /= np.repeat(lengths.astype(np.float32), np.diff(block.indptr))
        else:
            block.data.clip(-1e6, 1e6, out=block.data)
        return block

    def to_state(self) -> State:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: Reader, encoder: Encoder) -> Self:
        chosen = _rising(state, "chosen", encoder.schema.sparse_width)
        gains = finite_array(state, "gains", chosen.shape)
        return cls(chosen, gains, state.value("unit_rows", bool))


def commonest_columns(block: sp.csr_array, most: int) -> NDArray[np.int32]:
    counts = np.bincount(block.indices)
    used = np.flatnonzero(counts)
    return used[greatest(counts[used], most)].astype(np.int32)


def greatest(values: NDArray[Any], most: int) -> NDArray[np.intp]:
    """The places of the greatest values, in order of place."""
    if len(values) <= most:
        return np.arange(len(values))
    return np.sort(np.argsort(-values, kind="stable")[:most])


def _finite(block: sp.csr_array) -> sp.csr_array:
    """A missing value counts as zero, the value of most of its column."""
    values = np.nan_to_num(block.data).clip(-1e18, 1e18).astype(np.float32)
    return sp.csr_array((values, block.indices, block.indptr), shape=block.shape)


def _densified(features: Features, chosen: Integers) -> Features:
    width = len(features.levels)
    dense = features.dense
    if not np.array_equal(chosen, np.arange(width)):
        check_dense_size(len(features), len(chosen))
        stored = features.sparse[:, chosen[chosen >= width] - width].toarray()
        dense = np.hstack([dense[:, chosen[chosen < width]], stored])
    return Features(dense, _levels(features, chosen), empty_block(len(features)), False)


def _levels(source: Features | Encoder, chosen: Integers) -> NDArray[np.int32]:
    return np.append(source.levels, np.int32(0)).take(chosen, mode="clip")


def _rising(state: Reader, name: str, limit: int) -> NDArray[np.int32]:
    chosen = state.array(name, np.int32, (None,))
    bounded = np.concatenate([[-1], chosen, [limit]])
    state.require((np.diff(bounded) > 0).all(), "features must exist and be in order")
    return chosen
