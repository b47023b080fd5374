"""A bounded sample of held-out (row, label) pairs, on which to calibrate and set thresholds."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.archive.state import Reader, State
from steelyard.metrics.confusion import Values
from steelyard.runtime.arrays import Floats, Integers

_FEWEST_KEPT = 60
_MOST_KEPT = 3_000


@dataclass(frozen=True, eq=False)
class HeldOutPairs:
    """Ordered by label."""

    labels: NDArray[np.int32]
    truth: NDArray[np.bool_]
    weights: Values
    probabilities: Values
    support: Values
    """Per label: how many independent rows have it."""

    @classmethod
    def sample(
        cls,
        scores: Floats,
        truth: sp.csr_array,
        weights: Floats,
        groups: Integers,
        rng: np.random.Generator,
    ) -> tuple[Self, NDArray[np.intp]]:
        """The pairs, with no probabilities yet, and the row of each.

        A label keeps all its rows and the top-scored others. Further down, a row is kept with a
        chance that falls with its rank, and is weighted to stand for those that are not.
        """
        by_label, parts, support = truth.tocsc(), [], []
        for label in range(truth.shape[1]):
            own = by_label.indices[by_label.indptr[label] : by_label.indptr[label + 1]]
            others = np.delete(np.arange(len(scores)), own)
            others = others[np.argsort(-scores[:, label][others])]
            whole = np.clip(2 * len(own), _FEWEST_KEPT, _MOST_KEPT)
            chances = np.minimum(whole / np.arange(1, len(others) + 1), 1)
            kept = np.flatnonzero(np.diff(np.floor(chances.cumsum() + rng.random()), prepend=0))
            rows = np.append(own, others[kept])
            factors = np.append(np.ones(len(own)), 1 / chances[kept])
            parts.append(
                (rows, np.full(len(rows), label), np.arange(len(rows)) < len(own), factors)
            )
            totals = np.bincount(np.unique(groups[own], return_inverse=True)[1], weights[own])
            support.append(totals.sum() ** 2 / (totals @ totals) if totals.any() else 0.0)
        rows, labels, is_true, factors = map(np.concatenate, zip(*parts, strict=True))
        weighted, unknown = factors * weights[rows], np.zeros(len(rows))
        return cls(labels.astype(np.int32), is_true, weighted, unknown, np.array(support)), rows

    def of_label(self, label: int) -> Self:
        own = slice(*np.searchsorted(self.labels, [label, label + 1]))
        names = "labels", "truth", "weights", "probabilities"
        return replace(self, **{name: getattr(self, name)[own] for name in names})

    def total(self, values: NDArray[Any]) -> Values:
        """Per label, the weighted sum."""
        return np.bincount(self.labels, self.weights * values, len(self.support)).astype(np.float64)

    def to_state(self) -> State:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: Reader, n_labels: int) -> Self:
        labels = state.array("labels", np.int32, (None,))
        bounded = np.concatenate([[0], labels, [n_labels - 1]])
        state.require((np.diff(bounded) >= 0).all(), "held-out labels must exist and be in order")
        weights = state.array("weights", np.float64, labels.shape)
        probabilities = state.array("probabilities", np.float64, labels.shape)
        support = state.array("support", np.float64, (n_labels,))
        for values, most in ((weights, 1e18), (support, 1e18), (probabilities, 1)):
            state.require(((values >= 0) & (values <= most)).all(), "held-out values are amiss")
        truth = state.array("truth", np.bool_, labels.shape)
        return cls(labels, truth, weights, probabilities, support)
