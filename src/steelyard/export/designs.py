"""The matrices that linear and kernel models make of the features, step for step."""

import numpy as np

from steelyard.export.graph import Tensor, side_by_side
from steelyard.export.inputs import FeatureTensor
from steelyard.features.numeric import NumericLayout
from steelyard.learners.linear.design import DenseDesign, SparseDesign
from steelyard.learners.linear.design_kernels import FURTHEST, LARGEST_SPARSE
from steelyard.runtime.arrays import Floats


def dense_matrix(design: DenseDesign, rows: FeatureTensor) -> Tensor:
    """As ``DenseDesign.matrix``."""
    plain = _plain_numbers(design.layout, rows.matrix.columns(design.chosen))
    centred = (plain - design.centres).astype(np.float32)
    return (centred / design.widths).apply("Asinh") * design.gains


def _plain_numbers(layout: NumericLayout, features: Tensor) -> Tensor:
    """As ``NumericLayout.matrix`` for a dense block, with the numbers then standardised."""
    parts = []
    if len(layout.fills):
        numbers = features.columns(np.flatnonzero(layout.levels == 0))
        standard = (numbers.filled(layout.fills) - layout.centres) / layout.scales
        parts.append(standard.apply("Clip", -FURTHEST, FURTHEST))
        if layout.flagged.any():
            gaps = numbers.columns(np.flatnonzero(layout.flagged)).test("IsNaN")
            parts.append(gaps.astype(np.float64))
    if layout.hot.any():
        owners = np.arange(len(layout.levels)).repeat(layout.levels)[layout.hot]
        codes = np.concatenate([np.arange(count) for count in layout.levels])[layout.hot]
        parts.append(features.columns(owners).test("Equal", codes).astype(np.float64))
    return side_by_side(parts)


def sparse_matrix(design: SparseDesign, rows: FeatureTensor) -> Tensor:
    """As ``SparseDesign.matrix``."""
    chosen = rows.matrix.columns(design.chosen + len(rows.levels))
    block = (
        chosen.filled(0).apply("Clip", -LARGEST_SPARSE, LARGEST_SPARSE).astype(np.float32)
        * design.gains
    )
    if not design.unit_rows:
        return block.apply("Clip", -FURTHEST, FURTHEST)
    wide = block.astype(np.float64)
    return block / (wide * wide).row_sums().apply("Sqrt").apply("Max", 1e-30).astype(np.float32)


def closeness(matrix: Tensor, landmarks: Floats) -> Tensor:
    """As ``steelyard.learners.kernel.closeness``."""
    return squared_distances(matrix, landmarks).apply("Neg").apply("Clip", -30, 0).apply("Exp")


def squared_distances(matrix: Tensor, points: Floats) -> Tensor:
    """Rows by points. Rounding can leave one just under zero."""
    distances: Tensor = (matrix * matrix).row_sums() - matrix @ (2 * points.T) + (points**2).sum(1)
    return distances
