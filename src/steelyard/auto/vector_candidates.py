"""The candidates for rows that have vectors: the usual ones, and two that read vectors whole."""

from collections.abc import Callable
from typing import Any

import numpy as np

from steelyard.auto.candidates import Candidates
from steelyard.auto.choice import Choice
from steelyard.auto.stacking import Stack
from steelyard.features.blocks import Features
from steelyard.learners.linear.classifier import LinearClassifier
from steelyard.learners.vectors import DiscriminantClassifier, KernelRidgeClassifier
from steelyard.learners.without_vectors import WithoutVectors
from steelyard.runtime.arrays import Floats

_KERNEL_ROWS = 10_000
_MOST_LINEAR_CELLS = 40_000_000
_LEAST_SHARE_OF_TERMS = 0.05


def plan_with_vectors(features: Features, plan: Callable[[Features], Candidates]) -> Candidates:
    """``plan`` gives the usual candidates. In a table they also see the vectors, as columns."""
    if not features.vectors:
        return plan(features)
    added: list[tuple[str, Any]] = [
        (
            "kernel ridge on the vectors",
            KernelRidgeClassifier(max_rows=_KERNEL_ROWS, class_weight="balanced"),
        ),
        ("linear discriminant on the vectors", DiscriminantClassifier()),
    ]
    if not features.terms:
        usual = plan(features).candidates
    else:
        of_terms = plan(features.without_vectors()).candidates
        usual = [(name, WithoutVectors(estimator)) for name, estimator in of_terms]
        if len(features) > 2 * _KERNEL_ROWS:
            # The kernel sees only a sample of so many rows.
            most = _MOST_LINEAR_CELLS // len(features.levels)
            linear = LinearClassifier(max_rows=most, class_weight="sqrt")
            added.append(("linear SVM on the terms and vectors", linear))
    return Candidates(usual + added, f"Tried: {', '.join(dict(usual + added))}.")


def keeping_terms(choice: Choice, candidates: list[tuple[str, Any]], floors: Floats) -> Choice:
    """A blend of vectors alone could name no word, so a member for the terms always stays."""
    of_terms = [place for place, (_, it) in enumerate(candidates) if isinstance(it, WithoutVectors)]
    if not of_terms or np.isin(of_terms, choice.kept).any():
        return choice
    linear = (it for it in of_terms if isinstance(candidates[it][1].estimator, LinearClassifier))
    kept, weights = np.append(next(linear, of_terms[0]), choice.kept), choice.stack.weights
    weights = np.append(
        _LEAST_SHARE_OF_TERMS * weights.sum(), (1 - _LEAST_SHARE_OF_TERMS) * weights
    )
    return Choice(kept, Stack(weights, floors[kept].astype(np.float64), choice.stack.biases))
