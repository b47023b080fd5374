"""Trees grown by tasks, each on all the rows if they fit, or else on a stratified share."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pyspark import RDD
from sklearn.base import clone

from steelyard.features.blocks import Features
from steelyard.features.row_keys import Keys
from steelyard.forest.classifier import ForestClassifier
from steelyard.forest.growing.draws import N_FOLDS
from steelyard.forest.settings import Settings
from steelyard.forest.training import ForestTrainer, hold_outs_of
from steelyard.forest.trees import Trees
from steelyard.runtime import progress
from steelyard.runtime.allowed import is_count
from steelyard.runtime.errors import InputError
from steelyard.spark.blocks import Block, salt_for, uniform
from steelyard.spark.resampling import wanted_counts
from steelyard.spark.statistics import DatasetStatistics
from steelyard.validation.by_class import class_cap

TASK_MEGABYTES = 256
_FEWEST_PER_CLASS = 50


class _Piece(NamedTuple):
    features: Features
    codes: NDArray[np.int32]
    weights: NDArray[np.float64]
    keys: Keys
    oob_folds: NDArray[np.uint32]


@dataclass(frozen=True)
class Shares:
    """Every share has all of the small classes, and its own stretch of each large one."""

    count: int
    rates: NDArray[np.float64]
    """The part of each class that one share has."""

    @classmethod
    def of(cls, statistics: DatasetStatistics, megabytes: float, n_trees: int) -> Self:
        counts = statistics.counts
        budget = int(megabytes * 2**20 * counts.sum() / statistics.n_bytes)
        rates = np.minimum(max(class_cap(counts, budget), _FEWEST_PER_CLASS) / counts.clip(1), 1)
        return cls(min(math.ceil(1 / rates.min()), max(n_trees // N_FOLDS, 1)), rates)

    def members(self, block: Block, seed: int) -> Iterator[NDArray[np.intp]]:
        places, rates = uniform(block.ids, salt_for(seed, "shares")), self.rates[block.codes]
        for share in range(self.count):
            yield np.flatnonzero((places - share / self.count) % 1 <= rates)


def grow_forest(
    forest: ForestClassifier,
    blocks: RDD[Block],
    statistics: DatasetStatistics,
    classes: NDArray[Any],
    megabytes: float = TASK_MEGABYTES,
) -> ForestClassifier:
    """A fitted clone of ``forest``. How many tasks grow it makes no difference to it."""
    if not is_count(forest.n_estimators):
        raise InputError(f"The number of trees must be at least 1, not {forest.n_estimators!r}.")
    if not megabytes > 0:
        raise InputError(f"A task's memory must be above 0, not {megabytes!r}.")
    seed, encoder = forest.random_state, statistics.encoder()
    settings = forest.settings().for_features(encoder, len(classes))
    shares = Shares.of(statistics, megabytes, forest.n_estimators)
    tasks = _tasks(settings, forest.n_estimators, shares.count, blocks.context.defaultParallelism)
    factors = _class_factors(settings.sampler, classes, statistics.counts, shares.rates)
    few = statistics.few

    def deal(block: Block) -> Iterator[tuple[int, _Piece]]:
        features = encoder.transform(block.parsed)
        weights, oob_folds = block.weights * factors[block.codes], few.oob_folds(block.groups, seed)
        for share, rows in enumerate(shares.members(block, seed)):
            others = block.codes[rows], weights[rows], block.keys[rows], oob_folds[rows]
            piece = _Piece(features.take(rows), *others)
            yield from ((task, piece) for task, (own, _) in enumerate(tasks) if own == share)

    def grow(task: int, pieces: Iterable[_Piece]) -> Iterator[Trees]:
        features, codes, weights, keys, oob_folds = _in_one_order(list(pieces))
        trainer = ForestTrainer(
            features, codes, classes, settings, seed, lambda: keys, weights, 1, oob_folds=oob_folds
        )
        yield trainer.grow(tasks[task][1])

    with progress.task("Growing trees on Spark"):
        dealt = blocks.flatMap(deal).partitionBy(len(tasks), int).values()
        parts = dealt.mapPartitionsWithIndex(grow).collect()
    trees = [part[tree] for part in parts for tree in range(len(part))]
    order = np.argsort(np.concatenate([numbers for _, numbers in tasks]))
    joined = Trees.join([trees[place] for place in order])
    treated = wanted_counts(settings.sampler, classes, statistics.counts) / statistics.counts.clip(
        1
    )
    return clone(forest).adopt(joined, classes, encoder, statistics.sizes * treated)  # type: ignore[no-any-return]


def _tasks(
    settings: Settings, n_trees: int, n_shares: int, n_cores: int
) -> list[tuple[int, NDArray[np.intp]]]:
    """Each task's share and tree numbers. Trees that share a synthesis stay together."""
    numbers = np.arange(n_trees)
    hold_outs = hold_outs_of(settings, numbers)
    # In each round of trees a row is held out once, so a share wastes none of its rows.
    by_round = numbers[np.argsort(hold_outs // N_FOLDS, kind="stable")]
    return [
        (share, part)
        for share, own in enumerate(np.array_split(by_round, n_shares))
        for part in np.array_split(
            own[np.argsort(hold_outs[own], kind="stable")], -(-n_cores // n_shares)
        )
        if len(part)
    ]


def _class_factors(
    sampler: Any, classes: NDArray[Any], counts: NDArray[np.int64], rates: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Weights with which a share, once treated, has the proportions of all the rows, treated."""
    in_share = np.ceil(counts * rates).astype(np.int64)
    whole, part = (wanted_counts(sampler, classes, sizes).clip(1) for sizes in (counts, in_share))
    return np.asarray(whole / part)


def _in_one_order(pieces: list[_Piece]) -> _Piece:
    """A shuffle delivers pieces in any order, and a tree depends on the order of its rows."""
    features = pieces[0].features.stacked_on([piece.features for piece in pieces[1:]])
    columns = [
        np.concatenate(parts) for parts in zip(*(piece[1:] for piece in pieces), strict=True)
    ]
    pieces.clear()
    codes, weights, keys, oob_folds = columns
    order = np.lexsort((oob_folds, weights, codes, keys))
    return _Piece(features.take(order), *(part[order] for part in columns))
