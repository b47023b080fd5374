"""How much to trust each of several models, learned from their held-out probabilities."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy
from numpy.typing import NDArray

from steelyard.archive.state import Reader, State
from steelyard.runtime.arrays import Floats
from steelyard.runtime.pooling import log_pool
from steelyard.validation.held_out import HeldOut

# On a few rare rows, free weights overfit; this pulls them toward one another.
_PULL_TO_EQUAL = 5.0
_PULL_OF_BIASES = 1.0


@dataclass(frozen=True)
class Stack:
    """``softmax(sum(weight * log(probabilities + floor) for each model) + biases)``."""

    weights: NDArray[np.float64]
    floors: NDArray[np.float64]
    biases: NDArray[np.float64]

    @classmethod
    def even(cls, floors: Floats, n_classes: int) -> Self:
        weights = np.full(len(floors), 1 / len(floors))
        return cls(weights, floors.astype(np.float64), np.zeros(n_classes))

    @classmethod
    def fit(
        cls,
        held_out: HeldOut,
        floors: Floats,
        emphasis: float = 0,
        class_sizes: Floats | None = None,
    ) -> Self:
        """``emphasis`` is 0 for rows to count equally, and 1 for classes to.

        Give ``class_sizes`` if the rows miss most classes. The biases then follow those alone.
        """
        scores, codes = held_out.scores, held_out.codes
        row_weights = emphasised(held_out, emphasis)
        n_models, n_rows, n_classes = scores.shape
        sizes = np.bincount(codes, row_weights, n_classes)
        known = sizes if class_sizes is None else class_sizes
        rarity = np.log(known + known[known > 0].min())
        rarity -= rarity.mean()
        logs = np.log(
            np.ascontiguousarray(scores.transpose(0, 2, 1))
            + floors.astype(np.float32)[:, None, None]
        )
        own = logs[:, codes, np.arange(n_rows)] @ row_weights
        logs = logs.reshape(n_models, -1).astype(np.float64)

        # The biases follow the classes' sizes, which pools the evidence of small classes.
        def loss(values: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
            weights, trend, quirks = np.split(values, [n_models, n_models + 1])
            biases = trend * rarity + quirks
            odds = np.einsum("m,mc->c", weights, logs).reshape(n_classes, -1) + biases[:, None]
            top = odds.max(axis=0)
            odds -= top
            total = np.exp(odds, out=odds).sum(axis=0)
            odds *= row_weights / total
            misfit = row_weights @ (np.log(total) + top) - own @ weights - sizes @ biases
            excess, uneven, scale = (
                odds.sum(axis=1) - sizes,
                weights - weights.mean(),
                weights.sum() - 1,
            )
            penalty = _PULL_TO_EQUAL * uneven @ uneven + scale**2 + trend @ trend
            penalty += _PULL_OF_BIASES * quirks @ quirks / 2
            gradient = [
                np.einsum("mc,c->m", logs, odds.ravel())
                - own
                + 2 * (_PULL_TO_EQUAL * uneven + scale),
                excess @ rarity + 2 * trend,
                excess + _PULL_OF_BIASES * quirks,
            ]
            return misfit + penalty, np.concatenate(gradient)

        start = np.append(np.full(n_models, 1 / n_models), np.zeros(n_classes + 1))
        quirk = (None, None) if class_sizes is None else (0, 0)
        bounds = [(0, None)] * n_models + [(None, None)] + [quirk] * n_classes
        options = {"ftol": 1e-6, "maxiter": 60}
        found = scipy.optimize.minimize(
            loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options
        ).x
        weights, trend, quirks = np.split(found, [n_models, n_models + 1])
        # Where no model shows skill, they must still rank the rows.
        weights = weights if weights.sum() > 0.01 else np.full(n_models, 0.01 / n_models)
        return cls(weights, floors.astype(np.float64), trend * rarity + quirks)

    @property
    def shares(self) -> NDArray[np.float64]:
        return np.asarray(self.weights / self.weights.sum())

    def __call__(self, scores: Floats | list[NDArray[np.float64]]) -> NDArray[np.float64]:
        return log_pool(scores, self.weights, self.floors, self.biases)

    def to_state(self) -> State:
        return {"weights": self.weights, "floors": self.floors, "biases": self.biases}

    @classmethod
    def from_state(cls, state: Reader, n_models: int, n_classes: int) -> Self:
        weights = state.array("weights", np.float64, (n_models,))
        floors = state.array("floors", np.float64, (n_models,))
        biases = state.array("biases", np.float64, (n_classes,))
        bounded = (np.abs(np.concatenate([weights, floors, biases])) < 1e6).all()
        usable = bounded and (weights >= 0).all() and weights.any() and (floors > 0).all()
        state.require(usable, "the blend's weights are out of range")
        return cls(weights, floors, biases)


def emphasised(held_out: HeldOut, emphasis: float) -> NDArray[np.float64]:
    """The rows' weights, moved that far toward equal classes. Their total stays."""
    codes, weights = held_out.codes, held_out.weights
    moved = weights * np.bincount(codes, weights)[codes] ** -emphasis
    return np.asarray(moved * (weights.sum() / moved.sum()))
