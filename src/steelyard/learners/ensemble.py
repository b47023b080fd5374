"""The base of the ensembles whose members each see the classes in balance."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from steelyard.archive.state import Reader, State
from steelyard.data.classifier import Training
from steelyard.data.features import Features, Integers
from steelyard.data.matrices import number_features
from steelyard.learners.base import Learner
from steelyard.learners.committee import Committee, Voter
from steelyard.learners.examples import Examples
from steelyard.learners.members import encoded_examples
from steelyard.learners.reasons import ExplainedByParts
from steelyard.sampling.pool import Pool
from steelyard.sampling.strategy import lowered_counts


class Ensemble(Learner, ExplainedByParts):
    """A subclass has a ``sampling_strategy``, and implements `_convene`."""

    def _convene(self, examples: Examples, wanted: Integers, rng: np.random.Generator) -> Committee:
        """``wanted`` is how many rows of each class a member is to see."""
        raise NotImplementedError

    def _learn(self, training: Training, rng: np.random.Generator) -> None:
        examples = encoded_examples(training, self.classes_)
        if examples.weights is not None:
            examples = examples.take(np.flatnonzero(examples.weights))
        wanted = undersampled_counts(self.sampling_strategy, examples.codes, self.classes_)
        self.trained_sizes_ = wanted.astype(np.float64)
        self.committee_ = self._convene(examples, wanted, rng)

    def _probabilities(self, features: Features) -> NDArray[np.float64]:
        return self.committee_.probabilities(features, self.n_jobs)

    def _parts(self) -> list[tuple[float, Voter]]:
        committee = self.committee_
        if committee.trees is not None:
            return [(1.0, committee.trees)]
        return list(zip(committee.weights, committee.members, strict=True))

    def fitted_state(self) -> State:
        return super().fitted_state() | {"committee": self.committee_.to_state()}

    def restore(self, state: Reader) -> None:
        super().restore(state)
        self.committee_ = Committee.from_state(state.section("committee"), self)


def undersampled_counts(strategy: Any, codes: Integers, classes: NDArray[Any]) -> Integers:
    no_columns = number_features(np.empty((len(codes), 0)))
    pool = Pool(no_columns, codes, classes, np.arange(len(codes)), np.random.default_rng(0), 1)
    return lowered_counts(strategy, pool)


def row_weights(examples: Examples) -> NDArray[np.float64]:
    return np.ones(len(examples)) if examples.weights is None else examples.weights
