"""The few strong, unlike models among which AutoClassifier chooses, sized to the data."""

from typing import Any, NamedTuple

import numpy as np

from steelyard.features.blocks import Features
from steelyard.forest.classifier import ForestClassifier
from steelyard.learners.boosted import BoostedClassifier
from steelyard.learners.centroid import CentroidClassifier
from steelyard.learners.crossed import CrossedClassifier
from steelyard.learners.kernel import KernelClassifier
from steelyard.learners.linear.classifier import LinearClassifier, is_wide_sparse
from steelyard.runtime.arrays import Integers
from steelyard.sampling.arsa import ARSABM

MANY_CLASSES = 1_000

# Boosting grows a tree for each class in each round, and a kernel model fits a curve for each.
_MOST_BOOSTED_CLASSES = 30
_MOST_KERNEL_CLASSES = 200
_MOST_BOOSTED_STEPS = 1e9
_FEWEST_ROUNDS = 50
# Each split reads a histogram of every term, and the other members see them all.
_BOOSTED_TERMS = 500
_MOST_DRAWS = 200_000
_MOST_KERNEL_ROWS = 30_000
_MOST_LINEAR_CELLS = 20_000_000
_MANY_ROWS = 20_000
_MANY_COLUMNS = 100
# Past this many for each other row, more rows of the largest class teach little.
_COMMON_PER_OTHER = 20
_TREES = 250
# With fewer levels, trees split on a category well enough themselves.
_MANY_LEVELS = 100
_MOST_CROSSED_CLASSES = 30
# On terms, many levels or very many classes, trees are large and others carry most of the blend.
_FEWER_TREES = 100
# Noisy labels want the first and clean ones the second. Held-out rows set the mix.
_COSTS_ON_TERMS = {"strongly": 0.25, "lightly": 4.0}


class Candidates(NamedTuple):
    candidates: list[tuple[str, Any]]
    reason: str


def plan(
    features: Features, sizes: Integers, n_trees: int | None, max_depth: int | None
) -> Candidates:
    """``sizes`` are the classes' rows. The forest comes first."""
    n_rows, n_classes = len(features), len(sizes)
    telling = min(n_rows, max(_MANY_ROWS, _COMMON_PER_OTHER * int(n_rows - sizes.max())))
    crossed = _crossed(features, telling, n_classes)
    if n_trees is None:
        n_trees = _FEWER_TREES if features.terms or crossed or n_classes > MANY_CLASSES else _TREES
    draws = _MOST_DRAWS if n_rows > _MOST_DRAWS else None
    forest = ForestClassifier(n_trees, max_depth=max_depth, max_samples=draws)
    boosted = [_boosted(features, telling, n_classes)] if n_classes <= _MOST_BOOSTED_CLASSES else []
    if is_wide_sparse(features):
        both = [("forest with ARSA-BM", forest.set_params(sampler=ARSABM())), *_svms(features)]
        if features.terms and not len(features.levels):
            return Candidates(both, "Tried a forest and two linear models on the terms.")
        reason = "Tried trees and linear models on the sparse columns."
        return Candidates(both + boosted + crossed, reason)

    candidates: list[tuple[str, Any]] = [("forest", forest), *boosted, *crossed]
    width = features.n_features
    if width > _MANY_COLUMNS or not boosted:
        most = max(_MOST_LINEAR_CELLS // (width + n_classes), 10 * n_classes)
        linear = LinearClassifier(min(1, 30 / width), max_rows=most, class_weight="sqrt")
        candidates.append(("linear model with class weights", linear))
    # Class means are steadier than boundaries on few rare rows, and add nothing on a large table.
    is_small = width <= _MANY_COLUMNS and n_rows <= _MANY_ROWS and not crossed
    if is_small and n_classes <= _MOST_KERNEL_CLASSES:
        candidates.append(
            ("centroid model with class weights", CentroidClassifier(class_weight="sqrt"))
        )
    if n_classes <= _MOST_KERNEL_CLASSES:
        kernel = KernelClassifier(
            n_landmarks=256 if crossed or telling <= _MANY_ROWS else 512,
            max_rows=min(telling, _MOST_KERNEL_ROWS),
            class_weight="sqrt",
        )
        candidates.append(("kernel model with class weights", kernel))
    return Candidates(candidates, f"Tried: {', '.join(dict(candidates))}.")


def spared(candidates: list[tuple[str, Any]]) -> list[int]:
    """Beside target statistics, boosted trees improve the ranking and add little time."""
    kinds = [type(model) for _, model in candidates]
    has_both = BoostedClassifier in kinds and CrossedClassifier in kinds
    return [kinds.index(BoostedClassifier)] if has_both else []


def _svms(features: Features) -> list[tuple[str, Any]]:
    if not features.terms:
        return [("linear SVM with class weights", LinearClassifier(2.0, class_weight="balanced"))]
    return [
        (f"{how} regularised linear SVM", LinearClassifier(cost, class_weight="sqrt"))
        for how, cost in _COSTS_ON_TERMS.items()
    ]


def _crossed(features: Features, n_rows: int, n_classes: int) -> list[tuple[str, Any]]:
    if features.levels.max(initial=0) < _MANY_LEVELS or n_classes > _MOST_CROSSED_CLASSES:
        return []
    model = CrossedClassifier(
        n_rounds=max(240 // n_classes, 20), max_rows=min(n_rows, _MOST_DRAWS), class_weight="sqrt"
    )
    return [("trees on target statistics", model)]


def _boosted(features: Features, n_rows: int, n_classes: int) -> tuple[str, Any]:
    """More rows earn larger trees and more rounds, up to a bound on the work."""
    width = (features.dense.size + features.sparse.nnz) / len(features) + 1
    row_rounds = _MOST_BOOSTED_STEPS / width / (1 if n_classes == 2 else n_classes)
    n_rows = min(n_rows, max(_MANY_ROWS, int(row_rounds / _FEWEST_ROUNDS)))
    rounds = int(np.clip(min(0.75 * n_rows**0.5, row_rounds / n_rows), _FEWEST_ROUNDS, 200))
    model = BoostedClassifier(
        rounds,
        learning_rate=max(9 / rounds, 0.1),
        num_leaves=int(np.clip(n_rows**0.5 / 5, 8, 127)),
        min_child_samples=5 if n_rows <= _MANY_ROWS else 20,
        max_rows=n_rows,
        max_terms=_BOOSTED_TERMS,
        class_weight="sqrt",
    )
    return "boosted trees with class weights", model
