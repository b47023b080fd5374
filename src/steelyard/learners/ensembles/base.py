"""The base of the ensembles whose members each see the classes in balance."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steelyard.archive.state import Reader, State
from steelyard.features.blocks import Features
from steelyard.forest.classifier import ForestClassifier
from steelyard.forest.tree_shap import TreeShap
from steelyard.forest.trees import Trees
from steelyard.learners.base import Learner
from steelyard.learners.ensembles.voting import Voter, Voting
from steelyard.learners.reasons import ExplainedByParts
from steelyard.runtime.arrays import Integers
from steelyard.sampling.strategy import ClassCounts, lowered_counts, targeted_classes
from steelyard.sampling.under import RandomUnderSampler
from steelyard.validation.examples import Examples


class Draws(NamedTuple):
    """How a member's rows are drawn."""

    wanted: Integers
    """Per class, how many rows."""
    replaced: NDArray[np.bool_]
    """Per class, whether they are drawn with replacement."""
    origins: Integers
    """For each example, its position in the input."""

    def rows(self, members: list[Any], rng: np.random.Generator) -> Integers:
        """A draw from each class's ``members``, in order."""
        parts = [
            rows
            if count >= len(rows) and not again
            else rng.choice(rows, count, again, shuffle=False)
            for rows, count, again in zip(members, self.wanted, self.replaced, strict=True)
        ]
        return np.sort(np.concatenate(parts))


class Ensemble(Learner, ExplainedByParts):
    """A subclass has a ``sampling_strategy``, and implements `_fit_members`."""

    def _fit_members(self, examples: Examples, draws: Draws, rng: np.random.Generator) -> Voting:
        raise NotImplementedError

    def _learn(self, examples: Examples, rng: np.random.Generator) -> None:
        origins = np.flatnonzero(row_weights(examples))
        if len(origins) < len(examples):
            examples = examples.take(origins)
        sizes = ClassCounts(self.classes_, np.bincount(examples.codes, None, len(self.classes_)))
        wanted, replaced = self._plan(sizes)
        self.trained_sizes_ = wanted.astype(np.float64)
        self.voting_ = self._fit_members(examples, Draws(wanted, replaced, origins), rng)

    def _plan(self, sizes: ClassCounts) -> tuple[Integers, NDArray[np.bool_]]:
        wanted = lowered_counts(self.sampling_strategy, sizes)
        targeted = targeted_classes(self.sampling_strategy, "not minority", sizes)
        return wanted, targeted & self._sampler().replacement

    def _sampler(self) -> Any:
        replacement = getattr(self, "replacement", False)
        return RandomUnderSampler(sampling_strategy=self.sampling_strategy, replacement=replacement)

    @property
    def n_classes_(self) -> int:
        return len(self.classes_)

    @property
    def estimators_(self) -> list[Any]:
        """The fitted members. One of our trees is a `ForestClassifier` of that tree alone."""
        return [self._voter_as_classifier(voter) for voter in self.voting_.voters()[0]]

    @property
    def estimator_(self) -> Any:
        """The unfitted classifier that the members are made from."""
        self._fitted_encoder()
        if self.estimator is not None:
            return self.estimator
        return ForestClassifier(1, max_depth=self._depth(), max_features=None, bootstrap=False)

    def _depth(self) -> int | None:
        """Of the default tree."""
        return None

    def __len__(self) -> int:
        return len(self.estimators_)

    def __getitem__(self, index: int) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)

    def __bool__(self) -> bool:
        """True even before fitting, when there is no length."""
        return True

    def _voter_as_classifier(self, voter: Voter) -> Any:
        if isinstance(voter, Trees):
            forest = ForestClassifier(1, n_jobs=self.n_jobs)
            return forest.adopt(voter, self.classes_, self.encoder_, self.trained_sizes_)
        return voter.innermost.model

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
