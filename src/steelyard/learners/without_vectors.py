"""A classifier kept from the vectors, which would crowd out the terms that it is there for."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.archive.state import Reader, State
from steelyard.base.explaining import ExplainingClassifier
from steelyard.features.blocks import Features
from steelyard.features.parsing import parse
from steelyard.learners.base import Learner
from steelyard.learners.reasons import by_feature
from steelyard.runtime.arrays import Integers
from steelyard.runtime.errors import InputError
from steelyard.runtime.threads import at_most
from steelyard.sampling.foreign import seeded_clone
from steelyard.validation.examples import Examples


@dataclass(eq=False, repr=False)
class WithoutVectors(Learner, ExplainingClassifier):
    """One of steelyard's learners, fitted on all but the vectors: a blend's member for the terms.

    Parameters
    ----------
    estimator : classifier
    n_jobs : int
    random_state : int, optional
    """

    estimator: Any
    _: KW_ONLY
    n_jobs: int | None = -1
    random_state: Any = None

    def _learn(self, examples: Examples, rng: np.random.Generator) -> None:
        if not isinstance(self.estimator, ExplainingClassifier):
            raise InputError(f"{self.estimator!r:.60} is not one of steelyard's learners.")
        rest = examples.features.without_vectors()
        if not rest.n_features:
            raise InputError("There is nothing to learn from but vectors. Use another classifier.")
        rows = replace(examples, X=parse(rest), encoded=rest, known_groups=examples.groups)
        with at_most(self.n_jobs):
            self.estimator_ = rows.fit(seeded_clone(self.estimator, rng))
        self.trained_sizes_ = self.estimator_.trained_sizes_

    def _probabilities(self, features: Features) -> NDArray[np.float64]:
        return np.asarray(self.estimator_.predict_proba(self._rest(features)))

    def feature_gains(self) -> NDArray[np.float64]:
        return self._per_feature(self.estimator_.feature_gains())

    def class_effects(self, code: int) -> NDArray[np.float64]:
        return self._per_feature(self.estimator_.class_effects(code))

    def contributions(self, features: Features, codes: Integers) -> sp.csr_array:
        found = self.estimator_.contributions(self._rest(features), codes)
        return by_feature(found, self._sources(), features.n_features)

    def _rest(self, features: Features) -> Features:
        n_hidden = len(features.levels) - len(self.estimator_.encoder_.levels)
        return replace(features, vectors=(n_hidden,)).without_vectors()

    def _sources(self) -> NDArray[np.intp]:
        """For each of the estimator's features, its number among ours."""
        hidden = slice(len(self.estimator_.encoder_.levels), len(self.encoder_.levels))
        return np.delete(np.arange(self.encoder_.n_features), hidden)

    def _per_feature(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.bincount(self._sources(), values, self.encoder_.n_features).astype(np.float64)

    def fitted_state(self) -> State:
        return super().fitted_state() | {"estimator": self.estimator_}

    def restore(self, state: Reader) -> None:
        super().restore(state)
        self.estimator_ = state.model("estimator", ExplainingClassifier)
        own, inner = self.encoder_, self.estimator_.encoder_
        suits = np.array_equal(own.levels[: len(inner.levels)], inner.levels)
        suits &= own.schema.sparse_width == inner.schema.sparse_width
        suits &= np.array_equal(self.classes_, self.estimator_.classes_)
        state.require(suits, "the estimator must suit the model that holds it")


def unwrapped(estimator: Any) -> Any:
    """The learner inside a `WithoutVectors`, fitted if that is; any other estimator as it is."""
    if not isinstance(estimator, WithoutVectors):
        return estimator
    return getattr(estimator, "estimator_", estimator.estimator)
