"""Weak learners: how one is recruited on weighted rows, and how they vote together."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import has_fit_parameter

from steelyard.archive.state import Reader, State
from steelyard.base.classifier import Classifier
from steelyard.features.blocks import Features
from steelyard.forest.nodes import Leaf, build_trees, read_nodes
from steelyard.forest.settings import Settings
from steelyard.forest.training import ForestTrainer
from steelyard.forest.trees import Trees
from steelyard.learners.base import draw_seed, mean_one
from steelyard.learners.members import Member
from steelyard.runtime.arrays import Floats, Integers, normalised_exp
from steelyard.sampling.foreign import seeded_clone
from steelyard.validation.examples import Examples

Voter = Trees | Member


class VoterFitter:
    """Fits one voter after another on the same rows. Without an estimator they are our trees,
    for which the rows are binned once."""

    def __init__(
        self, estimator: Any, max_depth: int | None, examples: Examples, rng: np.random.Generator
    ) -> None:
        self.estimator, self.examples = estimator, examples
        if estimator is None:
            settings = Settings(max_depth=max_depth, max_features=None, bootstrap=False)
            rows = examples.features, examples.codes, examples.classes
            self._trainer = ForestTrainer(
                *rows, settings, draw_seed(rng), lambda: examples.groups, n_jobs=1
            )

    def fit_voter(self, rows: Integers, weights: Floats, rng: np.random.Generator) -> Voter:
        """``weights`` are those of the ``rows``, which may repeat."""
        examples, weights = self.examples, mean_one(weights)
        if self.estimator is None:
            by_row = np.bincount(rows, weights, len(examples))
            return self._trainer.grow_weighted(draw_seed(rng), by_row)
        estimator = seeded_clone(self.estimator, rng)
        if np.ptp(weights) == 0:
            return Member.fit(estimator, replace(examples.take(rows), weights=None))
        if has_fit_parameter(estimator, "sample_weight"):
            return Member.fit(estimator, replace(examples.take(rows), weights=weights))
        drawn = rng.choice(rows, len(rows), p=weights / weights.sum())
        # One row of each class stays, however light.
        firsts = rows[np.unique(examples.codes[rows], return_index=True)[1]]
        return Member.fit(estimator, replace(examples.take(np.append(drawn, firsts)), weights=None))


def voter_scores(voter: Voter, features: Features, n_jobs: int | None) -> NDArray[np.float64]:
    if isinstance(voter, Trees):
        return voter.totals(features, n_jobs)
    return voter.probabilities(features)


@dataclass(frozen=True)
class Voting:
    """Boosted voters add their weight to the logit of their pick; others add probabilities.

    Our own trees are joined in ``trees``, with their weights in the leaves.
    """

    trees: Trees | None
    members: list[Member]
    weights: NDArray[np.float64]
    boosted: bool

    @classmethod
    def averaging(cls, voters: list[Voter]) -> Self:
        trees = [voter for voter in voters if isinstance(voter, Trees)]
        members = [voter for voter in voters if isinstance(voter, Member)]
        return cls(Trees.join(trees) if trees else None, members, np.ones(len(members)), False)

    @classmethod
    def boosting(cls, voters: list[Voter], weights: list[float]) -> Self:
        members = [voter for voter in voters if isinstance(voter, Member)]
        if members:
            return cls(None, members, np.array(weights), True)
        trees = [voter for voter in voters if isinstance(voter, Trees)]
        picking = [_picking(tree, weight) for tree, weight in zip(trees, weights, strict=True)]
        joined = build_trees(picking, trees[0].n_features, trees[0].n_outputs)
        return cls(joined, [], np.empty(0), True)

    def probabilities(self, features: Features, n_jobs: int | None) -> NDArray[np.float64]:
        votes: Any = 0 if self.trees is None else self.trees.totals(features, n_jobs)
        for member, weight in zip(self.members, self.weights, strict=True):
            said = member.probabilities(features)
            picked = said.argmax(axis=1)[:, None] == np.arange(said.shape[1])
            votes = votes + weight * (picked if self.boosted else said)
        if self.boosted:
            return normalised_exp(votes)
        return np.asarray(votes / votes.sum(axis=1, keepdims=True))

    def to_state(self) -> State:
        return {
            "weights": self.weights,
            "boosted": self.boosted,
            "trees": self.trees and self.trees.to_state(),
            "members": [member.to_state() for member in self.members],
        }

    @classmethod
    def from_state(cls, state: Reader, owner: Classifier) -> Self:
        sizes = owner.encoder_.n_features, len(owner.classes_)
        trees = Trees.from_state(state.section("trees"), *sizes) if "trees" in state else None
        members = [Member.from_state(section, owner) for section in state.sections("members")]
        weights = state.array("weights", np.float64, (len(members),))
        usable = (trees is None) == bool(members) and ((weights > 0) & (weights < 1e6)).all()
        state.require(usable, "an ensemble needs trees or weighted members")
        return cls(trees, members, weights, state.value("boosted", bool))


def _picking(tree: Trees, weight: float) -> list[Any]:
    return [
        Leaf({max(node.values, key=node.values.__getitem__): weight}, node.weight)
        if isinstance(node, Leaf)
        else node
        for node in read_nodes(tree, 0)
    ]
