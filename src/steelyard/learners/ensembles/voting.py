"""Weak learners: how one is fitted on weighted rows, and how they vote together."""

import itertools
from collections.abc import Iterator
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
    chain_sizes: tuple[int, ...] = ()
    """If the voters come from several chains of boosting, how many from each."""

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

    def voters(self) -> tuple[list[Voter], list[float]]:
        """What `averaging` or `boosting` would join into this."""
        if self.trees is None:
            return list(self.members), self.weights.tolist()
        trees = [self.trees[number] for number in range(len(self.trees))]
        if not self.boosted:
            return list(trees), [1.0] * len(trees)
        weights = [
            next(
                max(node.values.values()) for node in read_nodes(tree, 0) if isinstance(node, Leaf)
            )
            for tree in trees
        ]
        sizes = self.trees.n_features, self.trees.n_outputs
        return [build_trees([_picking(tree, 1.0)], *sizes) for tree in trees], weights

    def chains(self) -> list[tuple[list[Voter], list[float]]]:
        """The voters of each chain. Without boosting, each voter stands alone."""
        voters, weights = self.voters()
        sizes = self.chain_sizes or ((len(voters),) if self.boosted else (1,) * len(voters))
        ends = np.cumsum(sizes).tolist()
        return [(voters[e - n : e], weights[e - n : e]) for e, n in zip(ends, sizes, strict=True)]

    def votes(self, features: Features, n_jobs: int | None) -> NDArray[np.float64]:
        if self.trees is not None:
            return self.trees.totals(features, n_jobs)
        return np.asarray(sum(self._each(list(self.members), self.weights, features, n_jobs)))

    def staged_votes(self, features: Features, n_jobs: int | None) -> Iterator[NDArray[np.float64]]:
        """The votes after each voter in turn."""
        return itertools.accumulate(self._each(*self.voters(), features, n_jobs))

    def _each(
        self, voters: list[Voter], weights: Any, features: Features, n_jobs: int | None
    ) -> Iterator[NDArray[np.float64]]:
        for voter, weight in zip(voters, weights, strict=True):
            said = voter_scores(voter, features, n_jobs)
            picked = said.argmax(axis=1)[:, None] == np.arange(said.shape[1])
            yield weight * (picked if self.boosted else said)

    def probabilities(self, features: Features, n_jobs: int | None) -> NDArray[np.float64]:
        votes = self.votes(features, n_jobs)
        if self.boosted:
            return normalised_exp(votes)
        return np.asarray(votes / votes.sum(axis=1, keepdims=True))

    def margins(self, features: Features, n_jobs: int | None) -> NDArray[np.float64]:
        if self.boosted:
            return boosted_margins(self.votes(features, n_jobs))
        return np.asarray(sum(it.margins(features) for it in self.members) / len(self.members))

    def to_state(self) -> State:
        return {
            "weights": self.weights,
            "boosted": self.boosted,
            "chain_sizes": list(self.chain_sizes),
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
        chains = tuple(state.values("chain_sizes", int)) if "chain_sizes" in state else ()
        whole = not chains or (min(chains) > 0 and sum(chains) == len(trees or members))
        state.require(whole, "the chains must hold every voter")
        return cls(trees, members, weights, state.value("boosted", bool), chains)


def boosted_margins(votes: NDArray[np.float64]) -> NDArray[np.float64]:
    """SAMME's: a voter adds 1 to its pick and takes 1 from the other classes together."""
    n_classes = votes.shape[1]
    margins = (n_classes * votes / votes.sum(axis=1, keepdims=True) - 1) / (n_classes - 1)
    return np.asarray(margins[:, 1] - margins[:, 0] if n_classes == 2 else margins)


def _picking(tree: Trees, weight: float) -> list[Any]:
    return [
        Leaf({max(node.values, key=node.values.__getitem__): weight}, node.weight)
        if isinstance(node, Leaf)
        else node
        for node in read_nodes(tree, 0)
    ]
