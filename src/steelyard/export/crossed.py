"""The trees on target statistics, as steps of a graph."""

import numpy as np

from steelyard.export.graph import ML, Tensor, side_by_side
from steelyard.export.inputs import FeatureTensor
from steelyard.export.trees import tree_totals
from steelyard.learners.crossed import VOTE_FLOOR, CrossedClassifier
from steelyard.learners.target_statistics import BASE, TargetStatistics


def crossed_probabilities(model: CrossedClassifier, rows: FeatureTensor) -> Tensor:
    parts = [_looked_up(model.statistics_, rows.matrix)] if model.statistics_.n_columns else []
    plain = np.setdiff1d(np.arange(model.encoder_.n_features), np.flatnonzero(rows.levels))
    if len(plain):
        parts.append(rows.matrix.columns(plain))
    derived = FeatureTensor(side_by_side(parts), np.zeros(0, np.int32))
    votes = tree_totals(model.forest_, derived) / len(model.forest_)
    logits = (votes + VOTE_FLOOR).apply("Log") + tree_totals(model.boosted_, derived)
    return (logits / 2).softmax()


def _looked_up(statistics: TargetStatistics, matrix: Tensor) -> Tensor:
    graph, n_keys = matrix.graph, len(statistics.keys)
    first, second = ((matrix.columns(side) + 1).filled(0) for side in statistics.crosses.T)
    places = graph.step(
        "LabelEncoder",
        [(first * BASE + second + statistics.offsets).astype(np.int64)],
        np.int64,
        domain=ML,
        keys_int64s=statistics.keys.tolist(),
        values_int64s=list(range(n_keys)),
        default_int64=n_keys,
    )
    found = graph.constant(statistics.values, np.float32).apply("Gather", places).apply("Flatten")
    columns, (parts, wholes) = [found], statistics.share_columns
    if len(parts):
        columns.append((found.columns(parts) + 0.5) / (found.columns(wholes) + 1))
    if statistics.effects.size:
        effects = graph.constant(statistics.effects, np.float32).apply("Gather", places)
        columns.append(effects.row_sums().apply("Flatten"))
    return side_by_side(columns).astype(np.float64)
