"""The few strong, unlike models among which AutoClassifier chooses, sized to the data."""

from typing import Any, NamedTuple

import numpy as np

from steelyard.data.features import Features
from steelyard.forest.classifier import ForestClassifier
from steelyard.learners.boosted import BoostedClassifier
from steelyard.learners.kernel import KernelClassifier
from steelyard.learners.linear import LinearClassifier, is_wide_sparse
from steelyard.sampling.arsa import ARSABM

# Boosting grows a tree for each class in each round, and a kernel model fits a curve for each.
_MOST_BOOSTED_CLASSES = 30
_MOST_KERNEL_CLASSES = 200
_MOST_BOOSTED_CELLS = 1e9
_MOST_DRAWS = 200_000


class Plan(NamedTuple):
    candidates: list[tuple[str, Any]]
    reason: str


def plan(features: Features, n_classes: int, trees: int | None, max_depth: int | None) -> Plan:
    n_rows = len(features)
    forest = ForestClassifier(
        trees or 250, max_depth=max_depth, max_samples=_MOST_DRAWS if n_rows > _MOST_DRAWS else None
    )
    if not is_wide_sparse(features):
        candidates: list[tuple[str, Any]] = [("forest", forest)]
        reason = "A table: trees find thresholds and interactions, and a kernel smooth trends."
        if n_classes <= _MOST_BOOSTED_CLASSES:
            candidates.append(_boosted(features, n_classes))
        if n_classes <= _MOST_KERNEL_CLASSES:
            landmarks = 256 if n_rows < 20_000 else 512
            kernel = KernelClassifier(n_landmarks=landmarks, class_weight="sqrt")
            candidates.append(("kernel model with class weights", kernel))
        return Plan(candidates, reason)

    candidates = [
        ("forest with ARSA-BM", forest.set_params(sampler=ARSABM())),
        ("linear SVM with class weights", LinearClassifier(2.0, class_weight="balanced")),
    ]
    if features.terms and not len(features.levels):
        return Plan(
            candidates, "Texts: a linear model adds up many weak terms, a forest a few strong."
        )
    if n_classes <= _MOST_BOOSTED_CLASSES:
        candidates.append(_boosted(features, n_classes))
    return Plan(
        candidates, "Wide sparse data: a linear model for the many columns, trees for the few."
    )


def _boosted(features: Features, n_classes: int) -> tuple[str, Any]:
    """More rows earn larger trees and more rounds, up to a bound on the work."""
    n_rows, trees_per_round = len(features), 1 if n_classes == 2 else n_classes
    cells = (features.dense.size + features.sparse.nnz) * trees_per_round
    rounds = int(np.clip(min(0.75 * n_rows**0.5, _MOST_BOOSTED_CELLS / max(cells, 1)), 50, 200))
    model = BoostedClassifier(
        rounds,
        learning_rate=max(9 / rounds, 0.1),
        num_leaves=int(np.clip(n_rows**0.5 / 5, 8, 127)),
        min_child_samples=5 if n_rows < 20_000 else 20,
        class_weight="sqrt",
    )
    return "boosted trees with class weights", model
