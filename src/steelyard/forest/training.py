"""From encoded rows to numbered trees and their out-of-bag votes.

A tree depends only on the rows, the settings, the seed and its own number. So separate processes
can each grow some of the numbers, and `Trees.join` and a sum of votes give the whole forest.
"""

from collections.abc import Callable, Iterable
from operator import call
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steelyard.features.blocks import Features
from steelyard.forest.binning.column_index import index_columns, with_other_rows
from steelyard.forest.binning.edges import bin_features, with_rows
from steelyard.forest.growing.bags import (
    among_all,
    bootstrap_bag,
    held_out,
    never_held,
    oob_folds_of,
    thinned_rates,
    whole_bag,
)
from steelyard.forest.growing.draws import N_FOLDS, Bag
from steelyard.forest.growing.grower import Grower
from steelyard.forest.settings import Settings
from steelyard.forest.trees import Trees, Voters
from steelyard.runtime import progress
from steelyard.runtime.arrays import Array, Integers
from steelyard.runtime.threads import map_threads, worker_count
from steelyard.sampling.bounded import balance_for_learner

SYNTHESES = 12
"""With a sampler, trees whose numbers are equal modulo this share a hold-out and a synthesis."""
_SYNTHESES_AT_ONCE = 4
_CELLS_WORTH_THREADS = 2**18


class ForestTrainer:
    """Rows made ready to grow trees on.

    ``groups`` gives, when called, a number from 0 for each row: rows of one number are out of bag
    together (see `leak_groups`). ``oob_folds`` (see `bags.oob_folds_of`), if
    given, decide that instead. A class may have no rows.
    """

    def __init__(
        self,
        features: Features,
        codes: Integers,
        classes: NDArray[Any],
        settings: Settings,
        seed: int,
        groups: Callable[[], Integers],
        weights: Array | None = None,
        n_jobs: int | None = -1,
        oob_folds: Array | None = None,
    ) -> None:
        self.features, self.codes, self.classes = features, codes, classes
        self.settings, self.seed, self.n_jobs = settings, seed, n_jobs
        # A power of two keeps the ratios exact, and sums of huge weights finite.
        self.weights = np.ones(len(codes)) if weights is None else _near_one(weights)
        self._sizes: dict[int, Array] = {}
        self.bag: Bag | None = None
        """What `grow` drew from, unless a sampler gave each hold-out its own."""

        if features.dense.size + features.sparse.nnz < _CELLS_WORTH_THREADS:
            n_jobs = 1

        def oob_fold() -> Array:
            if not settings.bootstrap:
                return never_held(len(codes))
            if oob_folds is not None:
                return oob_folds
            return oob_folds_of(codes, groups(), self.weights, self._rng(0))

        def index() -> tuple[Any, Any]:
            dense = bin_features(features, codes, self._rng(1), n_jobs)
            if not features.sparse.shape[1]:
                return dense, None
            return dense, index_columns(features.sparse, len(dense.levels), self._rng(2), n_jobs)

        jobs: list[Callable[[], Any]] = [oob_fold, index]
        self.oob_folds, (self._dense, self._sparse) = map_threads(call, jobs, n_jobs)

    def grow(self, numbers: Iterable[int]) -> Trees:
        """The trees of those numbers, in that order."""
        wanted = np.fromiter(numbers, np.int64)
        with progress.task("Growing trees", len(wanted)) as advance:
            grower = self._grower(advance)
            if self.settings.sampler is not None:
                return self._grow_balanced(grower, wanted)
            bag, sizes = self._bag(self.codes, self.weights, self.oob_folds)
            self.bag = bag
            self._sizes[0] = sizes / self.weights.mean()
            return Trees.join(grower.grow(wanted, bag, self._dense, self._sparse, self.n_jobs))

    def grow_weighted(self, number: int, weights: Array) -> Trees:
        """One tree on rows weighted afresh, as boosting asks. Rows of weight 0 take no part."""
        bag, _ = self._bag(self.codes, _near_one(weights), self.oob_folds)
        grower = self._grower(lambda done: None)
        return grower.grow(np.array([number], np.int64), bag, self._dense, self._sparse, 1)[0]

    @property
    def trained_sizes(self) -> NDArray[np.float64]:
        """Per class, the weighted rows that trees trained on, as if none had been held out."""
        sizes: Array = np.mean([self._sizes[hold_out] for hold_out in sorted(self._sizes)], axis=0)
        return sizes

    def oob_votes(self, trees: Trees, numbers: Iterable[int]) -> NDArray[np.float64]:
        """Rows by classes: summed probabilities from the trees that held each row out."""
        return trees.totals(self.features, self.n_jobs, self.voters(numbers))

    def voters(self, numbers: Iterable[int]) -> Voters:
        hold_outs = hold_outs_of(self.settings, np.fromiter(numbers, np.int64))
        return lambda rows: held_out(self.oob_folds[rows], self.seed, hold_outs)

    def _grower(self, advance: progress.Advance) -> Grower:
        sizes = len(self.codes), self.features.n_features, len(self.classes)
        return Grower(self.settings, *sizes, np.zeros(1, np.bool_), advance)

    def _grow_balanced(self, grower: Grower, numbers: Array) -> Trees:
        hold_outs = hold_outs_of(self.settings, numbers)
        distinct = np.unique(hold_outs).tolist()
        workers = worker_count(self.n_jobs)
        at_once = min(workers, len(distinct), _SYNTHESES_AT_ONCE)

        def grow_hold_out(hold_out: int) -> list[Trees]:
            return self._grow_hold_out(
                grower, hold_out, numbers[hold_outs == hold_out], -(-workers // at_once)
            )

        grown = map_threads(grow_hold_out, distinct, at_once, grower.abandon)
        trees = [part[tree] for parts in grown for part in parts for tree in range(len(part))]
        places = np.argsort(np.argsort(hold_outs, kind="stable"))
        return Trees.join([trees[place] for place in places])

    def _grow_hold_out(
        self, grower: Grower, hold_out: int, numbers: Array, n_jobs: int
    ) -> list[Trees]:
        """Hold rows out, balance the rest, and grow trees on the result."""
        rows = np.flatnonzero(
            ~held_out(self.oob_folds, self.seed, np.array([hold_out], np.int64))[0]
        )
        balanced = balance_for_learner(
            self.settings.sampler,
            self.features,
            self.codes,
            rows,
            len(self.classes),
            self._rng(3, hold_out),
            self.weights,
            classes=self.classes,
            n_jobs=n_jobs,
        )
        kept, copies = np.unique(balanced.kept, return_counts=True)
        sources, new = np.concatenate([kept, balanced.parents]), balanced.new
        codes = self.codes[sources]
        weights = self.weights[sources] * np.asarray(balanced.shortfall)[codes]
        weights[: len(kept)] *= copies
        bag, sizes = self._bag(codes, weights, never_held(len(codes)))
        self._sizes[hold_out] = sizes * (len(self.codes) / self.weights[rows].sum())
        if self._sparse is not None and not len(new) and 2 * len(kept) > len(self.codes):
            # Sorted columns are the largest thing in memory, and with no new rows need no copy.
            return grower.grow(
                numbers, among_all(bag, kept, self.codes), self._dense, self._sparse, n_jobs
            )
        dense = with_rows(self._dense._replace(bins=self._dense.bins[:, kept]), new.dense, n_jobs)
        sparse = self._sparse
        if sparse is not None:
            sparse = with_other_rows(sparse, kept, new.sparse, len(dense.levels), n_jobs)
        del balanced, new
        return grower.grow(numbers, bag, dense, sparse, n_jobs)

    def _bag(self, codes: Integers, weights: Array, oob_folds: Array) -> tuple[Bag, Array]:
        """The bag, and the rows' total weight shared among the classes as the bag shares it."""
        settings, n_classes = self.settings, len(self.classes)
        totals = np.bincount(codes, weights, n_classes)
        if settings.bootstrap:
            draws = settings.class_draws(self.classes, np.bincount(codes, None, n_classes), totals)
            if settings.sampler is not None and settings.max_samples is not None:
                draws = draws * (N_FOLDS - 1) / N_FOLDS
            rates = weights * (draws / np.where(totals > 0, totals, 1))[codes]
            if settings.sampler is None:
                rates = thinned_rates(rates)
            bag = bootstrap_bag(self.seed, codes, rates, oob_folds)
            if settings.balances_each_tree:
                bag, draws = bag._replace(balances=True), (draws > 0) * 1.0
        else:
            factors = _near_one(settings.class_factors(self.classes, totals))
            bag, draws = (
                whole_bag(self.seed, codes, weights * factors[codes], n_classes),
                totals * factors,
            )
        return bag, draws * (totals.sum() / draws.sum())

    def _rng(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *purpose])


def hold_outs_of(settings: Settings, numbers: Array) -> Array:
    """For each tree, the number of its hold-out."""
    if not settings.bootstrap:
        return np.zeros_like(numbers)
    return numbers if settings.sampler is None else numbers % SYNTHESES


def _near_one(weights: Array) -> Array:
    is_moderate = 2.0**-20 < weights.max() < 2.0**20
    return weights if is_moderate else np.ldexp(weights, -np.frexp(weights.max())[1])
