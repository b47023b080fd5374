"""Features as the tame matrices that linear and kernel models need."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.archive.state import Reader, State
from steelyard.features.blocks import Features, empty_block
from steelyard.features.encoder import Encoder
from steelyard.features.matrices import csr_parts
from steelyard.features.numeric import NumericLayout
from steelyard.learners.linear.design_kernels import (
    LARGEST_SPARSE,
    Scaling,
    exp_asinh,
    keep_columns,
)
from steelyard.learners.linear.softmax import finite_array
from steelyard.runtime.arrays import Floats, Integers
from steelyard.runtime.limits import check_dense_size
from steelyard.runtime.threads import CELLS_IN_CACHE, blocks

_ROWS_FOR_QUANTILES = 4_000
# Deciles 1 and 9 are 2.56 deviations apart in a normal column, which stays nearly linear.
_LINEAR_RANGE = 1.5 / 2.56
_MOST_COEFFICIENTS = 2**25
_FEW_COEFFICIENTS = 2**22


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
        part = densified(features, chosen)
        layout = NumericLayout.learn(part, sparse_ok=False)
        if not len(chosen):
            return cls(chosen.astype(np.int32), layout, *np.empty((3, 0), np.float32))
        step = -(-len(part) // _ROWS_FOR_QUANTILES)
        sample = layout.matrix(part.take(np.arange(0, len(part), step)))
        means, scales = _standard(layout)
        columns = np.sort(np.subtract(sample.T, means[:, None], order="C") / scales[:, None])
        places = (np.array([0, 0.1, 0.5, 0.9, 1]) * (columns.shape[1] - 1)).round().astype(int)
        least, low, centres, high, most = columns[:, places].T
        is_flag = ((columns == least[:, None]) | (columns == most[:, None])).all(axis=1)
        widths = np.where(high - low > 1e-6, (high - low) * _LINEAR_RANGE, 1.5)
        widths = np.where(is_flag & (most > least), most - least, widths).clip(1e-6)
        unit = cls(
            chosen.astype(np.int32), layout, *np.array([centres, widths, widths**0], np.float32)
        )
        spreads = unit.squashed(sample).std(axis=0, dtype=np.float64)
        # Standardising a rare flag would put its few rows far from all others.
        gains = 1 / np.where(is_flag, np.arcsinh(1), spreads.clip(0.05))
        gains[: len(layout.fills)] *= np.where(is_flag[: len(layout.fills)], np.sqrt(2), 1)
        return unit.scaled(gains)

    @property
    def n_columns(self) -> int:
        return len(self.gains)

    @property
    def sources(self) -> NDArray[np.int32]:
        """For each column, the feature that it comes from."""
        return self.chosen[self.layout.sources]

    def per_feature(self, by_column: Floats, encoder: Encoder) -> NDArray[np.float64]:
        """Each of the encoder's features gets the sum over its columns."""
        return np.bincount(self.sources, by_column, encoder.n_features).astype(np.float64)

    def scaled(self, factors: Floats | float) -> Self:
        return replace(self, gains=(self.gains * factors).astype(np.float32))

    def matrix(self, features: Features) -> NDArray[np.float32]:
        if not self.n_columns:
            return np.empty((len(features), 0), np.float32)
        return self.squashed(self.layout.matrix(densified(features, self.chosen)))

    def tangents(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Per column: the plain value at which it is zero, and its slope there."""
        means, scales = _standard(self.layout)
        return means + self.centres * scales, self.gains / (scales * self.widths)

    def squashed(self, plain: Floats) -> NDArray[np.float32]:
        matrix = np.empty(plain.shape, np.float32)
        if not self.n_columns:
            return matrix
        step = min(CELLS_IN_CACHE // self.n_columns, len(plain)) + 1
        # Repeated, the gains apply in one long run and not in many short ones.
        gains = np.tile(self.gains, (step, 1))
        for rows in blocks(len(plain), step):
            block = matrix[rows]
            exp_asinh(np.require(plain[rows], np.float64, ["C", "W"]), self.scaling, block)
            np.log(block, out=block)
            block *= gains[: len(block)]
        return matrix

    @cached_property
    def scaling(self) -> Scaling:
        means, scales = _standard(self.layout)
        per_deviation = 1 / scales.clip(np.finfo(float).tiny)
        return Scaling(means, per_deviation, self.centres.astype(np.float64), 1 / self.widths)

    def to_state(self) -> State:
        arrays = {name: getattr(self, name) for name in ("chosen", "centres", "widths", "gains")}
        return arrays | {"layout": self.layout.to_state()}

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
    width: int
    """Of the whole sparse block."""

    @classmethod
    def learn(cls, features: Features, n_classes: int) -> Self:
        most = _MOST_COEFFICIENTS // n_classes
        if features.terms:
            # Terms that only one text has help a little, and are kept while the model is small.
            repeated = np.count_nonzero(np.bincount(features.sparse.indices) > 1)
            wanted = max(int(repeated), _FEW_COEFFICIENTS // n_classes)
            chosen = commonest_columns(features.sparse, min(most, wanted))
            return cls(chosen, np.ones(len(chosen), np.float32), True, features.sparse.shape[1])
        chosen = commonest_columns(features.sparse, most)
        block = features.sparse[:, chosen]
        block.data = np.abs(np.nan_to_num(block.data)).clip(max=LARGEST_SPARSE)
        sizes = block.max(axis=0).toarray() if len(chosen) else np.empty(0)
        return cls(
            chosen, (1 / sizes.clip(1e-11)).astype(np.float32), False, features.sparse.shape[1]
        )

    def matrix(self, features: Features) -> sp.csr_array:
        block = features.sparse
        starts = np.empty(len(features) + 1, np.int32)
        columns, values = np.empty(block.nnz + 1, np.int32), np.empty(block.nnz + 1, np.float32)
        out = starts, columns, values
        keep_columns(csr_parts(block), self._places, self.gains, self.unit_rows, out)
        kept = values[: starts[-1]], columns[: starts[-1]], starts
        return sp.csr_array(kept, shape=(len(features), len(self.chosen)))

    @cached_property
    def _places(self) -> NDArray[np.int32]:
        """Per column of the sparse block, its place among the chosen; -1 for none."""
        places = np.full(self.width, -1, np.int32)
        places[self.chosen] = np.arange(len(self.chosen))
        return places

    def to_state(self) -> State:
        return {"chosen": self.chosen, "gains": self.gains, "unit_rows": self.unit_rows}

    @classmethod
    def from_state(cls, state: Reader, encoder: Encoder) -> Self:
        chosen = _rising(state, "chosen", encoder.schema.sparse_width)
        gains = finite_array(state, "gains", chosen.shape)
        return cls(chosen, gains, state.value("unit_rows", bool), encoder.schema.sparse_width)


def commonest_columns(block: sp.csr_array, most: int) -> NDArray[np.int32]:
    counts = np.bincount(block.indices)
    used = np.flatnonzero(counts)
    return used[greatest(counts[used], most)].astype(np.int32)


def greatest(values: NDArray[Any], most: int) -> NDArray[np.intp]:
    """The places of the greatest values, in order of place."""
    if len(values) <= most:
        return np.arange(len(values))
    return np.sort(np.argsort(-values, kind="stable")[:most])


def _standard(layout: NumericLayout) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each column's mean and deviation. A flag's count as 0 and 1."""
    n_flags = layout.n_columns - len(layout.centres)
    return np.append(layout.centres, np.zeros(n_flags)), np.append(layout.scales, np.ones(n_flags))


def densified(features: Features, chosen: Integers) -> Features:
    width = len(features.levels)
    if len(chosen) == width == features.n_features:
        return features
    check_dense_size(len(features), len(chosen))
    dense = features.dense[:, chosen[chosen < width]]
    if len(stored := chosen[chosen >= width] - width):
        dense = np.hstack([dense, features.sparse[:, stored].toarray()])
    return Features(dense, _levels(features, chosen), empty_block(len(features)), False)


def _levels(source: Features | Encoder, chosen: Integers) -> NDArray[np.int32]:
    return np.append(source.levels, np.int32(0)).take(chosen, mode="clip")


def _rising(state: Reader, name: str, limit: int) -> NDArray[np.int32]:
    chosen = state.array(name, np.int32, (None,))
    bounded = np.concatenate([[-1], chosen, [limit]])
    state.require((np.diff(bounded) > 0).all(), "features must exist and be in order")
    return chosen
