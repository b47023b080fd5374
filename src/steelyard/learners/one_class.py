"""One-class learning: model what is normal, and treat the rarest class as what departs from it."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from steelyard.archive.state import Reader, State
from steelyard.features.blocks import Features
from steelyard.learners.base import Learner, by_blocks, mean_one
from steelyard.learners.isolation import Isolation
from steelyard.learners.kernel import closeness
from steelyard.learners.linear.design import DenseDesign, commonest_columns
from steelyard.learners.linear.softmax import Softmax, finite_array, fit_softmax
from steelyard.runtime.arrays import Floats
from steelyard.validation.by_class import rows_by_class
from steelyard.validation.examples import Examples

_MOST_SPARSE_COLUMNS = 500
_MOST_ROWS = 10_000
_MOST_DETECTOR_ROWS = 2_000


@dataclass(eq=False, repr=False)
class OneClassClassifier(Learner):
    """Learns what the common class looks like, and flags the rows that are unlike it.

    It suits a class too rare or too varied to learn. Its rows only set how unusual a row must be,
    by a logistic curve that counts the classes equally. With more classes, each but the rarest
    gets a detector.

    Parameters
    ----------
    detector : "isolation" or "svm"
        An isolation forest, or scikit-learn's one-class SVM kept as plain arrays.
    n_estimators : int
        Trees in an isolation forest.
    nu : float
        The share of normal rows that the SVM may leave outside.
    n_jobs : int
    random_state : int, optional
    """

    detector: str = "isolation"
    _: KW_ONLY
    n_estimators: int = 100
    nu: float = 0.5
    n_jobs: int | None = -1
    random_state: Any = None

    def normality(self, X: Any) -> NDArray[np.float64]:
        """Rows by detectors, commonest class first: higher where a row is usual for that class."""
        features = self._encode(X)
        return self._normality(self.design_.matrix(features))

    def _learn(self, examples: Examples, rng: np.random.Generator) -> None:
        features, codes, weights = self._thinned(examples, "balanced", _MOST_ROWS, rng)
        width = len(features.levels)
        stored = commonest_columns(features.sparse, _MOST_SPARSE_COLUMNS) + width
        chosen = np.concatenate([np.arange(width), stored])
        self.design_ = DenseDesign.learn(features, chosen if len(chosen) else np.arange(1))
        matrix = self.design_.matrix(features)

        members = sorted(rows_by_class(codes, len(self.classes_)), key=len, reverse=True)
        unseen = np.ones(len(codes), bool)
        self.detectors_: list[Isolation | Support] = []
        for own in filter(len, members[:-1]):
            # The curve is fitted on other rows, since a detector favours those that it has seen.
            shown = rng.choice(own, min(-(-len(own) // 2), _MOST_DETECTOR_ROWS), replace=False)
            unseen[shown] = len(shown) == len(own)
            if self.detector == "svm":
                self.detectors_.append(Support.fit(matrix[shown], self.nu))
            else:
                self.detectors_.append(Isolation.fit(matrix[shown], self.n_estimators, rng))
        codes, weights = codes[unseen], weights[unseen]
        weights = mean_one(weights / np.bincount(codes, weights)[codes])
        scores = self._normality(matrix[unseen])
        self.softmax_ = fit_softmax(scores, codes, weights, len(self.classes_), 1.0)

    def _normality(self, matrix: Floats) -> NDArray[np.float64]:
        return np.column_stack([detector(matrix, self.n_jobs) for detector in self.detectors_])

    def _probabilities(self, features: Features) -> NDArray[np.float64]:
        return self.softmax_(self._normality(self.design_.matrix(features)))

    def fitted_state(self) -> State:
        return super().fitted_state() | {
            "design": self.design_.to_state(),
            "detectors": [detector.to_state() for detector in self.detectors_],
            "softmax": self.softmax_.to_state(),
        }

    def restore(self, state: Reader) -> None:
        super().restore(state)
        self.design_ = DenseDesign.from_state(state.section("design"), self.encoder_)
        kind = Support if self.detector == "svm" else Isolation
        width = self.design_.n_columns
        self.detectors_ = [kind.from_state(part, width) for part in state.sections("detectors")]
        state.require(self.detectors_, "there must be a detector")
        sizes = len(self.detectors_), len(self.classes_)
        self.softmax_ = Softmax.from_state(state.section("softmax"), *sizes)


@dataclass(frozen=True)
class Support:
    """A one-class SVM: the log of a weighted sum of Gaussians around its support vectors."""

    scale: float
    vectors: NDArray[np.float32]
    """Already times the scale."""
    weights: NDArray[np.float32]

    @classmethod
    def fit(cls, matrix: Floats, nu: float) -> Self:
        from sklearn.svm import OneClassSVM

        scale = max(float(matrix.var(axis=0).sum()), 1e-2) ** -0.5
        vectors = (matrix * scale).astype(np.float32)
        # One matrix product gives the kernel several times sooner than LIBSVM computes it.
        svm = OneClassSVM(kernel="precomputed", nu=nu).fit(closeness(vectors, vectors))
        return cls(scale, vectors[svm.support_], svm.dual_coef_[0].astype(np.float32))

    def __call__(self, matrix: Floats, n_jobs: int | None) -> NDArray[np.float64]:
        def density(rows: slice) -> Floats:
            return closeness(matrix[rows] * self.scale, self.vectors) @ self.weights

        densities = by_blocks(density, len(matrix), len(self.vectors), n_jobs)
        return np.asarray(np.log(densities), np.float64)

    def to_state(self) -> State:
        return {"scale": self.scale, "vectors": self.vectors, "weights": self.weights}

    @classmethod
    def from_state(cls, state: Reader, width: int) -> Self:
        vectors, scale = finite_array(state, "vectors", (None, width)), state.value("scale", float)
        weights = finite_array(state, "weights", vectors.shape[:1])
        usable = len(weights) and (weights > 0).all() and 0 < scale < 1e6
        state.require(usable, "support vectors need weights above zero")
        return cls(scale, vectors, weights)
