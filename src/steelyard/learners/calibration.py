"""From a model's scores to probabilities that mean what they say."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import softmax

from steelyard.archive.state import Reader, State
from steelyard.data.features import Floats, Integers

# The first term suits log-odds; the second votes, which can be exactly 0; the third is near linear.
FLOORS = (1e-12, 0.01, 1.0)
_USUAL_SLOPES = np.array([0.2, 1.0, 0.0])
_SLOPE_SPREADS = np.array([1.0, 2.0, 4.0])
# Above zero, so that calibration never ties rows that the model told apart.
_LEAST_SLOPE = 1e-3
_SHARE_SPREAD = 2.0
_BIAS_SPREAD = 1.0


@dataclass(frozen=True)
class Calibration:
    """``softmax(sum(slope * log(scores + floor) for each floor) + biases)``.

    One rising curve serves every class, so a class of three rows borrows it from the others.
    """

    slopes: NDArray[np.float64]
    biases: NDArray[np.float64]

    @classmethod
    def fit(cls, scores: Floats, codes: Integers, weights: Floats | None = None) -> Self:
        """The likeliest curve for held-out scores. A weight counts as that many rows."""
        weights = np.ones(len(codes)) if weights is None else weights
        n_classes = scores.shape[1]
        sizes = np.bincount(codes, weights, n_classes)
        log_shares = np.log((sizes + 1) / (sizes + 1).sum())
        terms = np.stack([np.log(scores + floor, dtype=np.float64) for floor in FLOORS])
        terms = np.concatenate([terms, np.broadcast_to(log_shares, (1, *scores.shape))])
        # Seen from each row's own class, whose logit is then 0.
        terms -= terms[:, np.arange(len(codes)), codes][:, :, None]
        usual = np.concatenate([_USUAL_SLOPES, [0], np.zeros(n_classes)])
        spreads = np.concatenate([_SLOPE_SPREADS, [_SHARE_SPREAD], [_BIAS_SPREAD] * n_classes])
        shared = len(terms)

        def loss(values: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
            biases = values[shared:]
            odds = np.einsum("t,trc->rc", values[:shared], terms) + biases
            top = odds.max(axis=1)
            odds -= top[:, None]
            total = np.exp(odds, out=odds).sum(axis=1)
            odds *= (weights / total)[:, None]
            misfit = (weights * (np.log(total) + top - biases[codes])).sum()
            gradient = np.append(np.einsum("rc,trc->t", odds, terms), odds.sum(axis=0) - sizes)
            surprise = (values - usual) / spreads
            return misfit + (surprise**2).sum() / 2, gradient + surprise / spreads

        lowest = np.full(len(usual), -np.inf)
        lowest[: len(FLOORS)] = [_LEAST_SLOPE, 0, 0]
        found = minimize(
            loss, usual, jac=True, method="L-BFGS-B", bounds=[(v, None) for v in lowest]
        ).x
        return cls(found[: len(FLOORS)], found[shared:] + found[len(FLOORS)] * log_shares)

    @classmethod
    def identity(cls, n_classes: int) -> Self:
        return cls(np.array([1.0, 0, 0]), np.zeros(n_classes))

    def shifted(self, factors: Floats) -> Self:
        """For a population in which each class is this many times as common."""
        return type(self)(self.slopes, self.biases + np.log(factors))

    def __call__(self, scores: Floats) -> NDArray[np.float64]:
        scores = np.asarray(scores, np.float64)
        logits = np.tile(self.biases, (len(scores), 1))
        for slope, floor in zip(self.slopes, FLOORS, strict=True):
            if slope:
                logits += slope * np.log(scores + floor)
        return np.asarray(softmax(logits, axis=1))

    def to_state(self) -> State:
        return {"slopes": self.slopes, "biases": self.biases}

    @classmethod
    def from_state(cls, state: Reader, n_classes: int) -> Self:
        slopes = state.array("slopes", np.float64, (len(FLOORS),))
        biases = state.array("biases", np.float64, (n_classes,))
        state.require((np.abs(np.append(slopes, biases)) < 1e6).all(), "calibration is not finite")
        return cls(slopes, biases)
