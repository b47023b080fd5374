"""Out-of-bag votes for every row, summed up where the rows are."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pyspark import RDD

from steelyard.decisions.amounts import read_amounts
from steelyard.forest.classifier import ForestClassifier
from steelyard.forest.growing.bags import held_out
from steelyard.forest.training import hold_outs_of
from steelyard.metrics.evaluator import Evaluator
from steelyard.runtime import progress
from steelyard.runtime.arrays import Floats
from steelyard.spark.blocks import Block, salt_for, uniform
from steelyard.spark.statistics import DatasetStatistics
from steelyard.spark.tasks import merged, shipped
from steelyard.validation.by_class import class_cap
from steelyard.validation.held_out import HeldOut

MOST_SCORES = 400_000
_MOST_ROWS = 80_000
_MOST_CELLS = 1_000_000
_FEWEST_PER_CLASS = 20
_LEAST_INTEREST = 1e-3


@dataclass(frozen=True)
class PrioritySample:
    """A priority sample of each class (Duffield, Lund and Thorup), favouring badly scored rows."""

    votes: HeldOut
    priorities: NDArray[np.float64]

    def joined(self, other: Self, most: int) -> Self:
        """One more than ``most`` are kept, since the next priority sets the others' weights."""
        priorities = np.append(self.priorities, other.priorities)
        return type(self)(self.votes.joined(other.votes), priorities).best(most + 1)

    def best(self, most: int) -> Self:
        order = np.lexsort((-self.priorities, self.votes.codes))
        codes = self.votes.codes[order]
        kept = order[np.arange(len(codes)) - codes.searchsorted(codes) < most]
        return type(self)(self.votes.take(kept), self.priorities[kept])

    def weighted(self, most: int) -> HeldOut:
        """The best entries, weighted to stand for all."""
        codes, n_classes = self.votes.codes, self.votes.scores.shape[1]
        bars = np.full(n_classes, np.inf)
        np.minimum.at(bars, codes, self.priorities)
        bars[np.bincount(codes, minlength=n_classes) <= most] = 0
        kept = self.best(most).votes
        return replace(
            kept, weights=kept.weights * np.maximum(1, bars[kept.codes] / _interest(kept))
        )


def _interest(votes: HeldOut) -> Floats:
    return np.asarray((1 - votes.scores[np.arange(len(votes)), votes.codes]) ** 2 + _LEAST_INTEREST)


def out_of_bag(
    forest: ForestClassifier,
    blocks: RDD[Block],
    statistics: DatasetStatistics,
    amount: str | int | None = None,
) -> tuple[Evaluator, HeldOut]:
    """A tree votes on the rows that it held out, or would have if they had been in its share."""
    classes, seed, few = forest.classes_, forest.random_state, statistics.few
    hold_outs = hold_outs_of(forest.settings(), np.arange(len(forest.trees_)))
    budget = min(_MOST_ROWS, _MOST_CELLS // len(classes))
    most = max(_FEWEST_PER_CLASS, class_cap(statistics.counts, budget))
    weighted = statistics.weighted
    model = shipped(blocks.context, forest)

    def voted(block: Block) -> PrioritySample:
        oob_folds, own = few.oob_folds(block.groups, seed), model.value
        features = own.encoder_.transform(block.parsed)
        votes = own.trees_.totals(
            features, 1, lambda rows: held_out(oob_folds[rows], seed, hold_outs)
        )
        scored = votes.any(axis=1)
        block, scores = block.take(scored), votes[scored] / votes[scored].sum(1, keepdims=True)
        amounts = {} if amount is None else {str(amount): read_amounts(block.parsed, amount)}
        entries = HeldOut.of(scores, block.codes, block.weights, block.groups, amounts)
        draws = 1 - uniform(block.ids, salt_for(seed, "votes"))
        return PrioritySample(entries, _interest(entries) / draws)

    def summed(own_blocks: Iterable[Block]) -> Iterator[tuple[Evaluator, PrioritySample]]:
        evaluator, sample = Evaluator(classes=classes, max_scores=MOST_SCORES), None
        for part in map(voted, own_blocks):
            weights = part.votes.weights if weighted else None
            evaluator.add(
                classes[part.votes.codes], scores=part.votes.scores, sample_weight=weights
            )
            sample = part.best(most + 1) if sample is None else sample.joined(part, most)
        if sample is not None:
            yield evaluator, sample

    def joined(first: Any, second: Any) -> tuple[Evaluator, PrioritySample]:
        return first[0].merge(second[0]), first[1].joined(second[1], most)

    with progress.task("Scoring out-of-bag rows"):
        evaluator, sample = merged(blocks.mapPartitions(summed), joined)
    model.unpersist()
    return evaluator, sample.weighted(most)
