"""Logistic regression on a Gaussian kernel, for the smooth boundaries that trees draw badly."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.archive.state import Reader, State
from steelyard.base.explaining import ExplainingClassifier
from steelyard.features.blocks import Features
from steelyard.forest.classifier import ForestClassifier
from steelyard.learners.base import Learner, by_blocks, draw_seed
from steelyard.learners.kernel_predictor import LEAST_EXPONENT, kernel_probabilities, tabled
from steelyard.learners.linear.design import DenseDesign, densified, greatest
from steelyard.learners.linear.softmax import Softmax, finite_array, fit_softmax, inverse_root
from steelyard.learners.reasons import by_feature
from steelyard.runtime.arrays import Floats, Integers
from steelyard.validation.examples import Examples

MOST_FEATURES = 256
_SCOUTING_TREES = 16
_STEPS = 30
_PATH_STEPS = 8


@dataclass(eq=False, repr=False)
class KernelClassifier(Learner, ExplainingClassifier):
    """Logistic regression on each row's closeness to some landmark rows.

    Distances count a feature by its importance to a small forest, so that noise and units do not
    decide them. Only the 256 most important features are used.

    Parameters
    ----------
    C : float
        Smaller is more regularised.
    gamma : float
        Closeness is ``exp(-gamma * distance²)``, where the landmarks have a total variance of one.
    n_landmarks : int
    max_rows : int
        Larger classes are thinned, and weighted up, to fit on about this many rows.
    class_weight : "balanced", "sqrt" or dict, optional
    n_jobs : int
    random_state : int, optional
    """

    C: float = 100.0
    _: KW_ONLY
    gamma: float = 0.2
    n_landmarks: int = 256
    max_rows: int | None = 30_000
    class_weight: Any = None
    n_jobs: int | None = -1
    random_state: Any = None

    def _learn(self, examples: Examples, rng: np.random.Generator) -> None:
        features, codes, weights = self._thinned(examples, self.class_weight, self.max_rows, rng)
        relevance = relevance_of(features, codes, rng, self.n_jobs)
        design = DenseDesign.learn(features, greatest(relevance, MOST_FEATURES))
        design = design.scaled(np.sqrt(relevance[design.sources]))
        matrix = design.matrix(features)
        # Weighted draws without replacement; rare classes get more than their share.
        appeal = np.sqrt(weights / np.bincount(codes, weights)[codes] ** 0.5)
        landmarks = matrix[greatest(appeal / rng.exponential(size=len(codes)), self.n_landmarks)]
        scale = float(np.sqrt(self.gamma / max(landmarks.var(axis=0).sum(), 1e-9)))
        self.design_, self.landmarks_ = design.scaled(scale), landmarks * scale

        basis = inverse_root(closeness(self.landmarks_, self.landmarks_), 1e-3).astype(np.float32)
        embedded = closeness(matrix * scale, self.landmarks_) @ basis
        fitted = fit_softmax(embedded, codes, weights, len(self.classes_), self.C, _STEPS)
        self.softmax_ = Softmax(basis @ fitted.coefficients, fitted.intercepts)
        self._tabled = tabled(self.design_, self.landmarks_, self.softmax_)

    def _probabilities(self, features: Features) -> NDArray[np.float64]:
        def judge(rows: slice) -> Floats:
            chosen = densified(features.part(rows), self.design_.chosen)
            return kernel_probabilities(self._tabled, chosen.dense)

        width = len(self.design_.chosen) + len(self.classes_) + len(self.landmarks_) // 8
        return by_blocks(judge, len(features), width, self.n_jobs)

    def feature_gains(self) -> NDArray[np.float64]:
        """How far the logits move with each feature, on average over the landmarks."""
        moves = sum(self._landmark_moves(code) ** 2 for code in range(len(self.classes_)))
        return self.design_.per_feature(np.mean(moves, axis=0), self.encoder_)

    def class_effects(self, code: int) -> NDArray[np.float64]:
        return self.design_.per_feature(self._landmark_moves(code).mean(axis=0), self.encoder_)

    def contributions(self, features: Features, codes: Integers) -> sp.csr_array:
        """The slopes, summed along the line from the typical row to each row."""
        matrix, pulls = self.design_.matrix(features), self.softmax_.centred_coefficients.T[codes]
        places = (np.arange(_PATH_STEPS, dtype=np.float32) + 0.5) / _PATH_STEPS
        slopes = sum(self._slopes(place * matrix, pulls) for place in places) / _PATH_STEPS
        return by_feature(slopes * matrix, self.design_.sources, features.n_features)

    def _slopes(self, matrix: Floats, pulls: Floats) -> Floats:
        """Rows by columns: of the logit whose coefficients are ``pulls``."""
        forces = 2 * closeness(matrix, self.landmarks_) * pulls
        return np.asarray(forces @ self.landmarks_ - forces.sum(axis=1, keepdims=True) * matrix)

    def _landmark_moves(self, code: int) -> Floats:
        slopes = self._slopes(self.landmarks_, self.softmax_.centred_coefficients[:, code])
        return np.asarray(slopes * self.landmarks_.std(axis=0))

    def fitted_state(self) -> State:
        return super().fitted_state() | {
            "design": self.design_.to_state(),
            "landmarks": self.landmarks_,
            "softmax": self.softmax_.to_state(),
        }

    def restore(self, state: Reader) -> None:
        super().restore(state)
        self.design_ = DenseDesign.from_state(state.section("design"), self.encoder_)
        self.landmarks_ = finite_array(state, "landmarks", (None, self.design_.n_columns))
        state.require(len(self.landmarks_), "there must be a landmark")
        sizes = len(self.landmarks_), len(self.classes_)
        self.softmax_ = Softmax.from_state(state.section("softmax"), *sizes)
        self._tabled = tabled(self.design_, self.landmarks_, self.softmax_)


def relevance_of(
    features: Features, codes: Integers, rng: np.random.Generator, n_jobs: int | None
) -> Floats:
    """Each feature's importance to a small forest, above zero."""
    if codes.min() == codes.max():
        return np.ones(features.n_features)
    scout = ForestClassifier(
        _SCOUTING_TREES,
        min_samples_leaf=3,
        class_weight="balanced",
        n_jobs=n_jobs,
        random_state=draw_seed(rng),
    )
    return np.asarray(scout.fit(features, codes).feature_importances_ + 1e-6)


def closeness(matrix: Floats, landmarks: Floats) -> NDArray[np.float32]:
    """Rows by landmarks: ``exp(-distance²)``."""
    exponents = np.asarray(matrix @ np.ascontiguousarray(2 * landmarks.T), np.float32)
    exponents -= (matrix**2).sum(axis=-1, keepdims=True)
    exponents -= (landmarks**2).sum(axis=1)
    return np.exp(exponents.clip(LEAST_EXPONENT, 0, out=exponents), out=exponents)
