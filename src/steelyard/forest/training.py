"""From encoded rows to numbered trees and their out-of-bag votes.

A tree depends only on the rows, the settings, the seed and its own number. So separate processes
can each grow some of the numbers, and `Trees.join` and a sum of votes give the whole forest.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steelyard.data.features import Features, Integers
from steelyard.forest.bags import bootstrap_bag, held_out, never_held, seat_rows, whole_bag
from steelyard.forest.binning import bin_features, with_rows
from steelyard.forest.column_index import index_columns, with_other_rows
from steelyard.forest.draws import N_FOLDS, Bag
from steelyard.forest.grower import Grower
from steelyard.forest.layout import Array
from steelyard.forest.settings import Settings, rows_meant
from steelyard.forest.trees import Trees, Voters
from steelyard.runtime import progress
from steelyard.runtime.threads import map_threads, worker_count
from steelyard.sampling.balance import balance_of
from steelyard.sampling.bounded import balance_for_learner

SYNTHESES = 12
"""With a sampler, trees whose numbers are equal modulo this share a hold-out and a synthesis."""
_SYNTHESES_AT_ONCE = 4
_CELLS_WORTH_THREADS = 2**16


class ForestTrainer:
    """Rows made ready to grow trees on.

    ``groups`` gives, when called, a number from 0 for each row: rows of one number are out of bag
    together (see `steelyard.data.splits.leak_groups`). A class may have no rows.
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
    ) -> None:
        self.features, self.codes, self.classes = features, codes, classes
        self.settings, self.seed, self.n_jobs = settings, seed, n_jobs
        # A power of two keeps the ratios exact, and sums of huge weights finite.
        self.weights = np.ones(len(codes)) if weights is None else _near_one(weights)
        self._balances: dict[int, float] = {}

        def seat() -> Array:
            if not settings.bootstrap:
                return never_held(len(codes))
            return seat_rows(codes, groups(), self.weights, self._rng(0))

        def index() -> tuple[Any, Any]:
            dense = bin_features(features, codes, self._rng(1), n_jobs)
            if not features.sparse.shape[1]:
                return dense, None
            return dense, index_columns(features.sparse, len(dense.levels), self._rng(2), n_jobs)

        is_large = features.dense.size + features.sparse.nnz >= _CELLS_WORTH_THREADS
        jobs: list[Callable[[], Any]] = [seat, index]
        self.seats, (self._dense, self._sparse) = map_threads(
            lambda job: job(), jobs, n_jobs if is_large else 1
        )

    def grow(self, numbers: Iterable[int]) -> Trees:
        """The trees of those numbers, in that order."""
        wanted = np.fromiter(numbers, np.int64)
        with progress.task("Growing trees", len(wanted)) as advance:
            sizes = len(self.codes), self.features.n_features, len(self.classes)
            grower = Grower(self.settings, *sizes, np.zeros(1, np.bool_), advance)
            if self.settings.sampler is not None:
                return self._grow_balanced(grower, wanted)
            bag = self._bag(0, self.codes, self.weights, self.seats)
            return Trees.join(grower.grow(wanted, bag, self._dense, self._sparse, self.n_jobs))

    @property
    def balance(self) -> float:
        """The balance of the classes that the trees grown so far were trained on."""
        return float(np.mean([self._balances[turn] for turn in sorted(self._balances)]))

    def oob_votes(self, trees: Trees, numbers: Iterable[int]) -> NDArray[np.float64]:
        """Rows by classes: summed probabilities from the trees that held each row out."""
        return trees.totals(self.features, self.n_jobs, self.voters(numbers))

    def voters(self, numbers: Iterable[int]) -> Voters:
        turns = self._turns(np.fromiter(numbers, np.int64))
        return lambda rows: held_out(self.seats[rows], self.seed, turns)

    def _turns(self, numbers: Array) -> Array:
        if not self.settings.bootstrap:
            return np.zeros_like(numbers)
        return numbers if self.settings.sampler is None else numbers % SYNTHESES

    def _grow_balanced(self, grower: Grower, numbers: Array) -> Trees:
        turns = self._turns(numbers)
        distinct = np.unique(turns).tolist()
        workers = worker_count(self.n_jobs)
        at_once = min(workers, len(distinct), _SYNTHESES_AT_ONCE)

        def grow_turn(turn: int) -> list[Trees]:
            return self._grow_turn(grower, turn, numbers[turns == turn], -(-workers // at_once))

        grown = map_threads(grow_turn, distinct, at_once, grower.abandon)
        trees = [part[tree] for parts in grown for part in parts for tree in range(len(part))]
        places = np.argsort(np.argsort(turns, kind="stable"))
        return Trees.join([trees[place] for place in places])

    def _grow_turn(self, grower: Grower, turn: int, numbers: Array, n_jobs: int) -> list[Trees]:
        """Hold rows out, balance the rest, and grow trees on the result."""
        rows = np.flatnonzero(~held_out(self.seats, self.seed, np.array([turn], np.int64))[0])
        balanced = balance_for_learner(
            self.settings.sampler,
            self.features,
            self.codes,
            rows,
            len(self.classes),
            self._rng(3, turn),
            self.weights,
            classes=self.classes,
            n_jobs=n_jobs,
        )
        kept, copies = np.unique(balanced.kept, return_counts=True)
        sources, new = np.concatenate([kept, balanced.synthetic_parents]), balanced.synthetic
        codes = np.concatenate([self.codes[kept], balanced.synthetic_codes])
        weights = self.weights[sources] * balanced.class_weights[codes]
        weights[: len(kept)] *= copies
        bag = self._bag(turn, codes, weights, never_held(len(codes)))
        dense = with_rows(self._dense._replace(bins=self._dense.bins[:, kept]), new.dense, n_jobs)
        sparse = self._sparse
        if sparse is not None:
            sparse = with_other_rows(sparse, kept, new.sparse, len(dense.levels))
        del balanced, new
        return grower.grow(numbers, bag, dense, sparse, n_jobs)

    def _bag(self, turn: int, codes: Integers, weights: Array, seats: Array) -> Bag:
        settings, n_classes = self.settings, len(self.classes)
        totals = np.bincount(codes, weights, n_classes)
        factors = settings.class_factors(self.classes, totals)
        self._balances[turn] = balance_of(totals * factors / factors.max())
        if settings.class_weight is not None:
            weights = weights * _near_one(factors)[codes]
        if not settings.bootstrap:
            return whole_bag(self.seed, codes, weights, n_classes)
        n_draws: float = len(codes)
        if settings.max_samples is not None:
            n_draws = rows_meant(settings.max_samples, len(codes))
            if settings.sampler is not None:
                n_draws *= (N_FOLDS - 1) / N_FOLDS
        return bootstrap_bag(self.seed, codes, weights, seats, n_draws)

    def _rng(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *purpose])


def _near_one(weights: Array) -> Array:
    is_moderate = 2.0**-20 < weights.max() < 2.0**20
    return weights if is_moderate else np.ldexp(weights, -np.frexp(weights.max())[1])
