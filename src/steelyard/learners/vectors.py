"""Learners for vectors, such as embeddings, whose numbers mean something only together."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import scipy
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.archive.state import Reader, State
from steelyard.base.explaining import ExplainingClassifier
from steelyard.features.blocks import Features
from steelyard.learners.base import Learner, by_blocks
from steelyard.learners.linear.softmax import Softmax, finite_array
from steelyard.runtime.allowed import SHARE, check_allowed
from steelyard.runtime.arrays import Floats, Integers
from steelyard.runtime.errors import InputError
from steelyard.runtime.limits import check_limit
from steelyard.runtime.threads import blocks
from steelyard.validation.examples import Examples

LARGEST = float(np.finfo(np.float32).max)
"""A number this large counts as missing."""

_ROWS_AT_ONCE = 4096
_ROWS_FOR_GAINS = 256
_MOST_KERNEL_ROWS = 30_000
_MOST_COVARIANCE_WIDTH = 4096
_LEAST_RIDGE = 1e-3
# These bring each learner's scores to about the size of logits.
_LOGIT_PER_FIT = 8.0
_LOGIT_PER_DISCRIMINANT = 0.25


@dataclass(frozen=True)
class Directions:
    """Each vector less the training mean, at unit length. A missing or zero vector gives zeros."""

    widths: tuple[int, ...]
    centre: NDArray[np.float32]

    @classmethod
    def learn(cls, features: Features) -> Self:
        widths = features.vectors
        if not widths and (features.levels.any() or features.sparse.shape[1]):
            raise InputError(
                "This classifier needs vectors. Pass a dense matrix of them (not a sparse one), a "
                "table with a vector column, or texts through parse(X, embeddings='auto')."
            )
        widths = widths or (len(features.levels),)
        blank = cls(widths, np.zeros(sum(widths), np.float32))
        totals, counts = np.zeros((2, sum(widths)))
        for rows in blocks(len(features), _ROWS_AT_ONCE):
            values = blank._values(features.part(rows))
            totals += np.nansum(values, axis=0)
            counts += (~np.isnan(values)).sum(axis=0)
        return cls(widths, (totals / counts.clip(1)).astype(np.float32))

    @property
    def spans(self) -> list[slice]:
        stops = np.cumsum(self.widths).tolist()
        return [slice(stop - width, stop) for stop, width in zip(stops, self.widths, strict=True)]

    def matrix(self, features: Features) -> NDArray[np.float32]:
        """The vectors side by side, scaled so that together they have unit length."""
        matrix = np.empty((len(features), len(self.centre)), np.float32)
        for rows in blocks(len(features), _ROWS_AT_ONCE):
            values = np.nan_to_num(self._values(features.part(rows)) - self.centre)
            for span in self.spans:
                lengths = np.linalg.norm(values[:, span], axis=1, keepdims=True).clip(1e-30)
                matrix[rows, span] = values[:, span] / (lengths * len(self.widths) ** 0.5)
        return matrix

    def _values(self, features: Features) -> NDArray[np.float64]:
        values = features.dense[:, -len(self.centre) :].astype(np.float64, order="C")
        values[~(np.abs(values) < LARGEST)] = np.nan
        for span in self.spans:
            values[~values[:, span].any(axis=1), span] = np.nan
        return values

    def to_state(self) -> State:
        return {"widths": list(self.widths), "centre": self.centre}

    @classmethod
    def from_state(cls, state: Reader, dense_width: int) -> Self:
        widths = tuple(state.values("widths", int))
        fits = min(widths, default=0) > 0 and sum(widths) <= dense_width
        state.require(fits, "the vectors must lie within the dense block")
        centre = state.array("centre", np.float32, (sum(widths),))
        state.require(np.isfinite(centre).all(), "the vectors' centre must be finite")
        return cls(widths, centre)


class _VectorLearner(Learner, ExplainingClassifier):
    """A softmax over `_basis`. A subclass implements that and `_solve`."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags

    def _solve(self, matrix: Floats, codes: Integers, weights: Floats) -> Softmax:
        raise NotImplementedError

    def _basis(self, matrix: Floats) -> Floats:
        raise NotImplementedError

    def _learn_from(self, features: Features, codes: Integers, weights: Floats) -> None:
        self.directions_ = Directions.learn(features)
        matrix = self.directions_.matrix(features)
        self.softmax_ = self._solve(matrix, codes, weights)
        sample = slice(None, None, len(matrix) // _ROWS_FOR_GAINS + 1)
        self.gains_ = np.abs(self._effects(matrix[sample], codes[sample])).mean(axis=0)

    def _probabilities(self, features: Features) -> NDArray[np.float64]:
        def judge(rows: slice) -> Floats:
            return self.softmax_(self._basis(self.directions_.matrix(features.part(rows))))

        return by_blocks(judge, len(features), len(self.softmax_.coefficients), self.n_jobs)

    def feature_gains(self) -> NDArray[np.float64]:
        return np.asarray(self.gains_ @ self._spreading())

    def class_effects(self, code: int) -> NDArray[np.float64]:
        """No single number of a vector speaks for a class."""
        return np.zeros(self.encoder_.n_features)

    def contributions(self, features: Features, codes: Integers) -> sp.csr_array:
        effects = self._effects(self.directions_.matrix(features), codes)
        return sp.csr_array(effects) @ self._spreading()

    def _effects(self, matrix: Floats, codes: Integers) -> NDArray[np.float32]:
        """Rows by vectors: how far the logit of each row's class falls without that vector."""
        pulls = self.softmax_.centred_coefficients.T[codes]
        whole, effects = self._basis(matrix), []
        for span in self.directions_.spans:
            without = matrix.copy()
            without[:, span] = 0
            effects.append(((whole - self._basis(without)) * pulls).sum(axis=1))
        return np.column_stack(effects).astype(np.float32)

    def _spreading(self) -> sp.csr_array:
        """Vectors by features, to share a vector's weight evenly among its numbers."""
        widths = np.array(self.directions_.widths)
        owners = np.arange(len(widths)).repeat(widths)
        columns = np.arange(-len(owners), 0) + len(self.encoder_.levels)
        shape = len(widths), self.encoder_.n_features
        return sp.csr_array((1 / widths[owners], (owners, columns)), shape=shape)

    def fitted_state(self) -> State:
        return super().fitted_state() | {
            "directions": self.directions_.to_state(),
            "gains": self.gains_,
            "softmax": self.softmax_.to_state(),
        }

    def restore(self, state: Reader) -> None:
        super().restore(state)
        width = len(self.encoder_.levels)
        self.directions_ = Directions.from_state(state.section("directions"), width)
        self.gains_ = finite_array(state, "gains", (len(self.directions_.widths),))


@dataclass(eq=False, repr=False)
class KernelRidgeClassifier(_VectorLearner):
    """Least squares on a Gaussian kernel of the angles between vectors.

    It reads a table's vector columns and embeddings alone, or a dense matrix as one vector a row.

    Parameters
    ----------
    C : float
        Smaller is more regularised.
    gamma : float
        Closeness is ``exp(gamma * (cosine - 1))``, after the mean vector is subtracted.
    max_rows : int
        Larger classes are thinned, and weighted up, to fit on about this many rows. The model
        keeps their vectors, and its memory in training grows with the square of their number.
    class_weight : "balanced", "sqrt" or dict, optional
    n_jobs : int
    random_state : int, optional
    """

    C: float = 2.0
    _: KW_ONLY
    gamma: float = 2.0
    max_rows: int | None = 10_000
    class_weight: Any = None
    n_jobs: int | None = -1
    random_state: Any = None

    def _learn(self, examples: Examples, rng: np.random.Generator) -> None:
        self._learn_from(*self._thinned(examples, self.class_weight, self.max_rows, rng))

    def _solve(self, matrix: Floats, codes: Integers, weights: Floats) -> Softmax:
        check_limit(len(matrix), _MOST_KERNEL_ROWS, "rows for a kernel", "Lower max_rows.")
        self.landmarks_ = matrix
        targets = np.zeros((len(codes), len(self.classes_)), np.float32)
        targets[np.arange(len(codes)), codes] = _LOGIT_PER_FIT
        means = np.average(targets, axis=0, weights=weights).astype(np.float32)
        kernel = self._basis(matrix)
        # The least ridge absorbs float32 rounding, which copies of a row would expose.
        kernel.flat[:: len(kernel) + 1] += (1 / (self.C * weights)).clip(_LEAST_RIDGE, 1e12)
        factor = scipy.linalg.cho_factor(kernel.T, overwrite_a=True, check_finite=False)
        return Softmax(
            np.ascontiguousarray(
                scipy.linalg.cho_solve(factor, targets - means, check_finite=False)
            ),
            means,
        )

    def _basis(self, matrix: Floats) -> Floats:
        exponents = (matrix * np.float32(self.gamma)) @ self.landmarks_.T
        exponents -= np.float32(self.gamma)
        return np.asarray(np.exp(exponents, out=exponents))

    def fitted_state(self) -> State:
        return super().fitted_state() | {"landmarks": self.landmarks_}

    def restore(self, state: Reader) -> None:
        super().restore(state)
        self.landmarks_ = finite_array(state, "landmarks", (None, len(self.directions_.centre)))
        is_unit = (np.linalg.norm(self.landmarks_, axis=1) < 1.01).all()
        state.require(len(self.landmarks_) and is_unit, "landmarks must have unit length")
        sizes = len(self.landmarks_), len(self.classes_)
        self.softmax_ = Softmax.from_state(state.section("softmax"), *sizes)


@dataclass(eq=False, repr=False)
class DiscriminantClassifier(_VectorLearner):
    """Linear discriminant analysis of vectors' directions, with classes equally likely.

    A class is only its mean, so a few rows describe it. It reads what `KernelRidgeClassifier` does.

    Parameters
    ----------
    shrinkage : float
        How far the covariance within classes is drawn toward a sphere; above 0, and at most 1.
    n_jobs : int
    """

    shrinkage: float = 0.75
    _: KW_ONLY
    n_jobs: int | None = -1

    random_state = 0

    def _learn(self, examples: Examples, rng: np.random.Generator) -> None:
        check_allowed(vars(self), {"shrinkage": SHARE})
        self._learn_from(*self._thinned(examples, None, None, rng))

    def _solve(self, matrix: Floats, codes: Integers, weights: Floats) -> Softmax:
        n_classes, width = len(self.classes_), matrix.shape[1]
        totals = np.bincount(codes, weights, n_classes)
        shares = (weights / totals[codes]).astype(np.float32)
        means = (
            sp.csr_array((shares, (codes, np.arange(len(codes)))), (n_classes, len(codes))) @ matrix
        )
        residuals = matrix - means[codes]
        residuals *= np.sqrt(weights / weights.sum()).astype(np.float32)[:, None]
        variance = max(float(np.linalg.norm(residuals)) ** 2, 1e-3) / width
        if width > _MOST_COVARIANCE_WIDTH:
            coefficients = means.T / variance
        else:
            covariance = (1 - self.shrinkage) * (residuals.T @ residuals).astype(np.float64)
            covariance.flat[:: width + 1] += self.shrinkage * variance
            coefficients = np.linalg.solve(covariance, means.T)
        intercepts = np.where(totals > 0, -(means.T * coefficients).sum(axis=0) / 2, -1e9)
        parts = (_LOGIT_PER_DISCRIMINANT * part for part in (coefficients, intercepts))
        return Softmax(*(np.ascontiguousarray(part, np.float32) for part in parts))

    def _basis(self, matrix: Floats) -> Floats:
        return matrix

    def restore(self, state: Reader) -> None:
        super().restore(state)
        sizes = len(self.directions_.centre), len(self.classes_)
        self.softmax_ = Softmax.from_state(state.section("softmax"), *sizes)
