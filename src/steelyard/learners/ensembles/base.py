"""The base of the ensembles whose members each see the classes in balance."""

import numpy as np
from numpy.typing import NDArray

from steelyard.archive.state import Reader, State
from steelyard.features.blocks import Features
from steelyard.forest.tree_shap import TreeShap
from steelyard.learners.base import Learner
from steelyard.learners.ensembles.voting import Voter, Voting
from steelyard.learners.reasons import ExplainedByParts
from steelyard.runtime.arrays import Integers
from steelyard.sampling.strategy import ClassCounts, lowered_counts
from steelyard.validation.examples import Examples


class Ensemble(Learner, ExplainedByParts):
    """A subclass has a ``sampling_strategy``, and implements `_fit_members`."""

    def _fit_members(
        self, examples: Examples, wanted: Integers, rng: np.random.Generator
    ) -> Voting:
        """``wanted`` is how many rows of each class a member is to see."""
        raise NotImplementedError

    def _learn(self, examples: Examples, rng: np.random.Generator) -> None:
        if examples.weights is not None:
            examples = examples.take(np.flatnonzero(examples.weights))
        counts = np.bincount(examples.codes, minlength=len(self.classes_))
        wanted = lowered_counts(self.sampling_strategy, ClassCounts(self.classes_, counts))
        self.trained_sizes_ = wanted.astype(np.float64)
        self.voting_ = self._fit_members(examples, wanted, rng)

    def _probabilities(self, features: Features) -> NDArray[np.float64]:
        return self.voting_.probabilities(features, self.n_jobs)

    def _tree_shap(self) -> TreeShap | None:
        trees = self.voting_.trees
        return None if trees is None else TreeShap(trees, logits=self.voting_.boosted)

    def _parts(self) -> list[tuple[float, Voter]]:
        if self.voting_.trees is not None:
            return [(1.0, self.voting_.trees)]
        return list(zip(self.voting_.weights, self.voting_.members, strict=True))

    def fitted_state(self) -> State:
        return super().fitted_state() | {"voting": self.voting_.to_state()}

    def restore(self, state: Reader) -> None:
        super().restore(state)
        self.voting_ = Voting.from_state(state.section("voting"), self)


def row_weights(examples: Examples) -> NDArray[np.float64]:
    return np.ones(len(examples)) if examples.weights is None else examples.weights
