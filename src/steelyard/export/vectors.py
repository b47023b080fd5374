"""What the learners for vectors make of the features, step for step."""

import numpy as np

from steelyard.export.graph import Tensor, side_by_side
from steelyard.export.inputs import FeatureTensor
from steelyard.learners.vectors import (
    LARGEST,
    Directions,
    DiscriminantClassifier,
    KernelRidgeClassifier,
)


def vector_basis(
    model: KernelRidgeClassifier | DiscriminantClassifier, rows: FeatureTensor
) -> Tensor:
    """What the model's softmax is applied to."""
    matrix = _directions(model.directions_, rows)
    if isinstance(model, DiscriminantClassifier):
        return matrix
    return ((matrix * model.gamma) @ model.landmarks_.T - model.gamma).apply("Exp")


def _directions(directions: Directions, rows: FeatureTensor) -> Tensor:
    """As ``Directions.matrix``."""
    places, parts = np.arange(len(rows.levels))[-len(directions.centre) :], []
    for span in directions.spans:
        values = rows.matrix.columns(places[span]).astype(np.float64)
        values = values.replaced(values.apply("Abs").test("GreaterOrEqual", LARGEST), np.nan)
        is_zero = values.filled(1).apply("Abs").row_sums().test("Equal", 0)
        centred = (values - directions.centre[span]).filled(0).replaced(is_zero, 0)
        lengths = (centred * centred).row_sums().apply("Sqrt").apply("Max", 1e-30)
        parts.append((centred / (lengths * len(directions.widths) ** 0.5)).astype(np.float32))
    return side_by_side(parts)
