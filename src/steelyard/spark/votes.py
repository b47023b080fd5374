"""Out-of-bag votes for every row, summed up where the rows are."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pyspark import RDD

from steelyard.data.by_class import class_cap
from steelyard.data.row_keys import Keys
from steelyard.forest.bags import held_out
from steelyard.forest.classifier import ForestClassifier
from steelyard.forest.training import turns_of
from steelyard.learners.amounts import read_amounts
from steelyard.learners.evidence import Evidence
from steelyard.metrics.evaluator import Evaluator
from steelyard.runtime import progress
from steelyard.spark.blocks import Block, salt_for, uniform
from steelyard.spark.census import Census
from steelyard.spark.tasks import merged, shipped

MOST_SCORES = 400_000
_MOST_ROWS = 80_000
_MOST_CELLS = 1_000_000
_FEWEST_PER_CLASS = 20
_LEAST_INTEREST = 1e-3


@dataclass(frozen=True)
class VoteSample:
    """A priority sample of each class (Duffield, Lund and Thorup), favouring badly scored rows."""

    scores: NDArray[np.float64]
    codes: NDArray[np.int32]
    weights: NDArray[np.float64]
    units: Keys
    amounts: NDArray[np.float64]
    interest: NDArray[np.float64]
    priorities: NDArray[np.float64]

    def joined(self, other: Self, most: int) -> Self:
        """One more than ``most`` are kept, since the next priority sets the others' weights."""
        both = {
            name: np.concatenate([part, vars(other)[name]]) for name, part in vars(self).items()
        }
        return type(self)(**both).best(most + 1)

    def best(self, most: int) -> Self:
        order = np.lexsort((-self.priorities, self.codes))
        codes = self.codes[order]
        kept = order[np.arange(len(codes)) - codes.searchsorted(codes) < most]
        return type(self)(**{name: part[kept] for name, part in vars(self).items()})

    def evidence(self, most: int, amount: str | int | None) -> Evidence:
        n_classes = self.scores.shape[1]
        bars = np.full(n_classes, np.inf)
        np.minimum.at(bars, self.codes, self.priorities)
        bars[np.bincount(self.codes, minlength=n_classes) <= most] = 0
        kept = self.best(most)
        weights = kept.weights * np.maximum(1, bars[kept.codes] / kept.interest)
        groups = np.unique(kept.units, return_inverse=True)[1]
        columns = {} if amount is None else {str(amount): kept.amounts}
        return Evidence.of(kept.scores, kept.codes, weights, groups, columns)


def out_of_bag(
    forest: ForestClassifier,
    blocks: RDD[Block],
    census: Census,
    amount: str | int | None = None,
) -> tuple[Evaluator, Evidence]:
    """A tree votes on the rows that it held out, or would have if they had been in its share."""
    classes, seed, few = forest.classes_, forest.random_state, census.few
    turns = turns_of(forest.settings(), np.arange(len(forest.trees_)))
    budget = min(_MOST_ROWS, _MOST_CELLS // len(classes))
    most = max(_FEWEST_PER_CLASS, class_cap(census.counts, budget))
    weighted = census.weighted
    model = shipped(blocks.context, forest)

    def voted(block: Block) -> VoteSample:
        seats, own = few.seats(block.units, seed), model.value
        features = own.encoder_.transform(block.parsed)
        votes = own.trees_.totals(features, 1, lambda rows: held_out(seats[rows], seed, turns))
        scored = votes.any(axis=1)
        block, scores = block.take(scored), votes[scored] / votes[scored].sum(1, keepdims=True)
        interest = (1 - scores[np.arange(len(scores)), block.codes]) ** 2 + _LEAST_INTEREST
        amounts = np.zeros(len(scores)) if amount is None else read_amounts(block.parsed, amount)
        luck = 1 - uniform(block.ids, salt_for(seed, "votes"))
        return VoteSample(
            scores, block.codes, block.weights, block.units, amounts, interest, interest / luck
        )

    def summed(own_blocks: Iterable[Block]) -> Iterator[tuple[Evaluator, VoteSample]]:
        evaluator, sample = Evaluator(classes=classes, max_scores=MOST_SCORES), None
        for part in map(voted, own_blocks):
            weights = part.weights if weighted else None
            evaluator.add(classes[part.codes], scores=part.scores, sample_weight=weights)
            sample = part.best(most + 1) if sample is None else sample.joined(part, most)
        if sample is not None:
            yield evaluator, sample

    def joined(first: Any, second: Any) -> tuple[Evaluator, VoteSample]:
        return first[0].merge(second[0]), first[1].joined(second[1], most)

    with progress.task("Scoring out-of-bag rows"):
        evaluator, sample = merged(blocks.mapPartitions(summed), joined)
    model.unpersist()
    return evaluator, sample.evidence(most, amount)
