"""From a model's scores to probabilities that mean what they say."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy

from steelyard.archive.state import Reader, State
from steelyard.metrics.confusion import Values
from steelyard.runtime.arrays import Floats, Integers
from steelyard.runtime.pooling import log_pool

# The first term suits log-odds; the second votes, which can be exactly 0; the third is near linear.
FLOORS = (1e-12, 0.01, 1.0)
_USUAL_SLOPES = np.array([0.2, 1.0, 0.0])
_SLOPE_SPREADS = np.array([1.0, 2.0, 4.0])
# Above zero, so that calibration never ties rows that the model told apart.
_LEAST_SLOPES = np.array([1e-3, 0, 0])
_SHARE_SPREAD = 2.0
_BIAS_SPREAD = 1.0
_MOST_STEPS = 40
_NEGLIGIBLE_GAIN = 0.01


@dataclass(frozen=True)
class Calibration:
    """``softmax(sum(slope * log(scores + floor) for each floor) + biases)``.

    One rising curve serves every class, so a class of three rows needs none of its own.
    """

    slopes: Values
    biases: Values
    floors: tuple[float, ...] = FLOORS

    @classmethod
    def fit(cls, scores: Floats, codes: Integers, weights: Floats | None = None) -> Self:
        """The likeliest curve for held-out scores. A weight counts as that many rows."""
        weights = np.ones(len(codes)) if weights is None else weights
        n_classes = scores.shape[1]
        sizes = np.bincount(codes, weights, n_classes).astype(np.float64)
        log_shares = np.log((sizes + 1) / (sizes + 1).sum())
        terms = np.empty((1 + len(FLOORS), *scores.shape))
        terms[0] = log_shares
        for term, floor in zip(terms[1:], FLOORS, strict=True):
            np.log(np.add(scores, floor, dtype=np.float64), out=term)
        # Seen from each row's own class, where they are then 0.
        terms -= terms[:, np.arange(len(codes)), codes][:, :, None]
        found = _Posterior(terms, weights, sizes).mode()
        return cls(found[n_classes + 1 :], found[:n_classes] + found[n_classes] * log_shares)

    @classmethod
    def identity(cls, n_classes: int) -> Self:
        return cls(np.array([1.0, 0, 0]), np.zeros(n_classes))

    def shifted(self, factors: Floats) -> Self:
        """For a population in which each class is this many times as common."""
        return replace(self, biases=self.biases + np.log(factors))

    def __call__(self, scores: Floats) -> Values:
        return log_pool([scores] * len(self.floors), self.slopes, self.floors, self.biases)

    def to_state(self) -> State:
        return {"slopes": self.slopes, "biases": self.biases, "floors": list(self.floors)}

    @classmethod
    def from_state(cls, state: Reader, n_classes: int) -> Self:
        floors = tuple(state.values("floors", float))
        state.require(
            all(0 < floor < 1e6 for floor in floors), "calibration floors must be above 0"
        )
        slopes = state.array("slopes", np.float64, (len(floors),))
        biases = state.array("biases", np.float64, (n_classes,))
        state.require((np.abs(np.append(slopes, biases)) < 1e6).all(), "calibration is not finite")
        return cls(slopes, biases, floors)


class _Posterior:
    """Over each class's bias, the power of the class shares, and the slopes, in that order."""

    def __init__(self, terms: Values, weights: Floats, sizes: Floats) -> None:
        self.terms, self.weights, self.sizes = terms, weights, sizes
        self.usual = np.concatenate([np.zeros(len(sizes) + 1), _USUAL_SLOPES])
        spreads = np.concatenate([[_BIAS_SPREAD] * len(sizes), [_SHARE_SPREAD], _SLOPE_SPREADS])
        self.firmness = 1 / spreads**2

    def mode(self) -> Values:
        """By Newton's method, from the class shares alone."""
        values = np.concatenate([np.zeros(len(self.sizes)), [1], _LEAST_SLOPES])
        loss, fitted = self._loss(values)
        for _ in range(_MOST_STEPS):
            gradient, hessian = self._derivatives(values, fitted)
            step = _bounded_step(gradient, hessian, _LEAST_SLOPES - values[-len(FLOORS) :])
            while True:
                if not -gradient @ step > _NEGLIGIBLE_GAIN:
                    return values
                lower, fitted = self._loss(values + step)
                if lower < loss:
                    break
                step /= 2
            values, loss = values + step, lower
        return values

    def _loss(self, values: Values) -> tuple[float, Values]:
        biases, shared = np.split(values, [len(self.sizes)])
        odds = np.einsum("t,trc->rc", shared, self.terms)
        odds += biases
        top = odds.max(axis=1)
        odds -= top[:, None]
        total = np.exp(odds, out=odds).sum(axis=1)
        odds /= total[:, None]
        misfit = (self.weights * (np.log(total) + top)).sum() - (biases * self.sizes).sum()
        return misfit + (self.firmness * (values - self.usual) ** 2).sum() / 2, odds

    def _derivatives(self, values: Values, fitted: Values) -> tuple[Values, Values]:
        n_classes = len(self.sizes)
        weighted = fitted * self.weights[:, None]
        moments = self.terms * weighted
        means = np.column_stack([fitted, np.einsum("trc,rc->rt", self.terms, fitted)])
        expected = np.einsum("r,rp->p", self.weights, means)
        mixed = np.einsum("trc->tc", moments)
        squares = np.einsum("trc,urc->tu", moments, self.terms)
        hessian = np.block([[np.diag(expected[:n_classes]), mixed.T], [mixed, squares]])
        means *= np.sqrt(self.weights)[:, None]
        hessian += np.diag(self.firmness) - means.T @ means
        expected[:n_classes] -= self.sizes
        return expected + self.firmness * (values - self.usual), hessian


def _bounded_step(gradient: Values, hessian: Values, least: Values) -> Values:
    """The least of the quadratic, where its last few coordinates are at least ``least``."""
    root = scipy.linalg.cholesky(hessian)
    target = scipy.linalg.solve_triangular(root, -gradient, trans="T")
    corner, tail = root[-len(least) :, -len(least) :], target[-len(least) :]
    # In a triangular system, the others can make up for any choice of the last few.
    tail[:] = corner @ (least + scipy.optimize.nnls(corner, tail - corner @ least)[0])
    return np.asarray(scipy.linalg.solve_triangular(root, target))
