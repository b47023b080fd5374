"""Runs the growing kernels on threads, a batch of trees at a time."""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from steelyard.forest.binning.bins import Binned
from steelyard.forest.binning.sorted_columns import SortedColumns
from steelyard.forest.growing.dense_grower import grow_dense
from steelyard.forest.growing.draws import Bag
from steelyard.forest.growing.pruning import Pruning, prune
from steelyard.forest.growing.sparse_grower import grow_sparse
from steelyard.forest.growing.sparse_search import new_round_space
from steelyard.forest.growing.workspace import (
    STATE,
    class_bits,
    new_bin_space,
    new_growth,
    new_search,
)
from steelyard.forest.layout import MASK_LEVELS, Packed, empty_packed
from steelyard.forest.settings import Settings, rows_meant
from steelyard.forest.trees import Trees
from steelyard.runtime.arrays import Array
from steelyard.runtime.errors import InputError
from steelyard.runtime.progress import Advance
from steelyard.runtime.threads import blocks, map_threads, worker_count

_ROWS_PER_BATCH = 2**15
_BATCHES_A_WORKER = 10
_BLOCKS_PER_DRAW = 32
_NO_LIMIT = 2**31
_VALUES_WORTH_THREADS = 2**13
_VALUES_IN_A_MOMENT = 2**17
"""With fewer, a batch ends so soon that Ctrl-C can wait for it."""


@dataclass(frozen=True)
class Grower:
    """What stays the same for all the trees of a forest."""

    settings: Settings
    n_rows: int
    n_features: int
    n_classes: int
    stop: Array
    advance: Advance

    def abandon(self) -> None:
        self.stop[0] = True

    def grow(
        self,
        numbers: Array,
        bag: Bag,
        dense: Binned,
        sparse: SortedColumns | None,
        n_jobs: int | None,
    ) -> list[Trees]:
        """The trees of those numbers, in batches. A tree depends on its number, and on no other."""
        n_values = dense.bins.size + (0 if sparse is None else len(sparse.rows))
        if len(bag.codes) * len(numbers) < _ROWS_PER_BATCH and n_values < _VALUES_WORTH_THREADS:
            n_jobs = 1
        share, size = (
            -(-len(numbers) // worker_count(n_jobs)),
            _ROWS_PER_BATCH // len(bag.codes) + 1,
        )
        # A batch costs some time in Python, but few large ones would leave a worker idle.
        size = min(max(size, min(4 * size, share // _BATCHES_A_WORKER)), share)
        if self._pruning is not None:
            size = 1
        per_thread = threading.local()

        def grow_batch(batch: slice) -> Trees:
            if not hasattr(per_thread, "grow"):
                per_thread.grow = self._equipped_kernel(size, bag, dense, sparse)
            count = batch.stop - batch.start
            out = per_thread.grow(numbers[batch])
            if self.stop[0]:
                raise InterruptedError
            if np.isnan(out.worth[out.node_starts[:count]]).any():
                raise InputError("A tree was left with no rows of any weight. Add more rows.")
            self.advance(count)
            filled = out._replace(
                node_starts=out.node_starts[: count + 1], entry_starts=out.entry_starts[: count + 1]
            )
            return Trees.join([Trees(filled, self.n_features, self.n_classes)])

        on_abort = self.abandon if n_values > _VALUES_IN_A_MOMENT else None
        return map_threads(grow_batch, blocks(len(numbers), size), n_jobs, on_abort)

    def _equipped_kernel(
        self, n_trees: int, bag: Bag, dense: Binned, sparse: SortedColumns | None
    ) -> Callable[[Array], Packed]:
        """A kernel with its own scratch space. Memory that it never touches costs nothing."""
        n_rows, width = len(bag.codes), len(dense.levels)
        state = self._rules(width)
        # Only the smaller side lists its levels, and a row is on it log2(rows) times at most.
        entries_per_row = 1 + n_rows.bit_length() * int(dense.levels.max(initial=0) > MASK_LEVELS)
        out = empty_packed(n_trees, 2 * n_rows * n_trees, entries_per_row * n_rows * n_trees)
        search = new_search(n_rows, self.n_classes, bool(state["entropy"][0]))
        bin_space = new_bin_space(dense, self.n_classes)
        if sparse is not None:
            sparse_width, n_used = self.n_features - width, len(sparse.features)
            drawn = self.settings.features_drawn(n_used, sparse_width, self.n_features)
            block_size = max(drawn // _BLOCKS_PER_DRAW, 1)
            space = new_round_space(sparse, block_size)
            state["sparse_draws"] = -(-drawn // block_size)
            state["undrawn_share"] = 1 - drawn / max(n_used, 1)
            state["has_missing"] = sparse.has_missing
        growth = new_growth(state, self.stop, n_rows, self.n_classes, self._directions)
        if (pruning := self._pruning) is not None:
            # A clipped leaf of one row has two entries.
            pruned = empty_packed(1, len(out.nodes), len(out.entries) + n_rows)

        def grow(numbers: Array) -> Packed:
            if sparse is None:
                grow_dense(numbers, bag, dense, growth, search, bin_space, out)
            else:
                also = dense if width else None
                grow_sparse(numbers, bag, sparse, also, growth, search, space, bin_space, out)
            if pruning is None or self.stop[0] or np.isnan(out.worth[0]):
                return out
            prune(pruning, growth, out.entries, pruned)
            return pruned

        return grow

    @cached_property
    def _directions(self) -> Array:
        given = self.settings.monotonic_cst
        return np.array(given if given is not None and np.any(given) else [], np.int8)

    @cached_property
    def _pruning(self) -> Pruning | None:
        """None if trees are used as they are grown. Only pruning clips leaves to their bounds."""
        settings = self.settings
        # Entropy is given in bits, and the growers use natural logarithms.
        unit = 1.0 if settings.criterion == "gini" else math.log(2)
        pruning = Pruning(
            min(int(settings.max_leaf_nodes or _NO_LIMIT), _NO_LIMIT),
            float(settings.min_impurity_decrease) * unit,
            float(settings.ccp_alpha) * unit,
        )
        return pruning if pruning != (_NO_LIMIT, 0, 0) or len(self._directions) else None

    def _rules(self, dense_width: int) -> Array:
        settings, state = self.settings, np.zeros(1, STATE)
        min_leaf = min(rows_meant(settings.min_samples_leaf, self.n_rows), _NO_LIMIT)
        min_split = min(rows_meant(settings.min_samples_split, self.n_rows), _NO_LIMIT)
        depths = settings.max_depth, settings.max_leaf_nodes
        state["max_depth"] = min(_NO_LIMIT, *(depth or _NO_LIMIT for depth in depths))
        state["min_leaf"], state["min_split"] = min_leaf, max(min_split, 2 * min_leaf)
        state["dense_draws"] = settings.features_drawn(dense_width, dense_width, self.n_features)
        state["class_bits"] = class_bits(self.n_classes)
        state["entropy"] = settings.criterion != "gini"
        state["min_leaf_share"] = settings.min_weight_fraction_leaf
        state["is_monotonic"] = len(self._directions) > 0
        state["is_constrained"] = state["is_monotonic"] | (state["min_leaf_share"] > 0)
        return state
