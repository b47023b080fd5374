"""Trees on dense features, grown depth first so that a node's rows are still in cache."""

import numpy as np

from steelyard.forest.binning.bins import Binned
from steelyard.forest.growing.categories import record_levels
from steelyard.forest.growing.dense_search import forget_tree, search_dense
from steelyard.forest.growing.draws import Bag, draw_samples, tree_seed
from steelyard.forest.growing.open_nodes import close, divide, may_split, open_node, pack, plant
from steelyard.forest.growing.workspace import BinSpace, Growth, Search
from steelyard.forest.layout import MISSING_LEFT, Packed, Record
from steelyard.runtime.arrays import Array
from steelyard.runtime.jit import lean_kernel, lean_step
from steelyard.runtime.primitives import LOW_HALF, at, between, prefetch

_ROWS_AHEAD = 16


@lean_kernel
def grow_dense(
    numbers: Array,
    bag: Bag,
    table: Binned,
    growth: Growth,
    search: Search,
    space: BinSpace,
    out: Packed,
) -> None:
    state = growth.states[0]
    state.first_entry = state.n_entries = 0
    for tree in range(len(numbers)):
        n_samples = draw_samples(bag, numbers[tree], state.class_bits, growth)
        plant(state, growth, n_samples, tree_seed(bag.seed, numbers[tree]))
        forget_tree(space)
        growth.waiting[0], n_waiting = 0, 1
        bins, n_outside = table.bins, -1
        while n_waiting:
            if growth.stop[0]:
                return
            n_waiting -= 1
            node = growth.open_nodes[at(growth.waiting[at(n_waiting)])]
            if n_waiting < n_outside:
                bins, n_outside = table.bins, -1
            state.feature = -1
            if may_split(state, node):
                if n_outside < 0 and node.stop - node.start <= space.nearby.shape[1]:
                    _gather(growth.samples[node.start : node.stop], table.by_row, space)
                    bins, n_outside = space.nearby, n_waiting
                open_node(state, node, growth, search)
                search_dense(state, node, growth, search, space, table, bins)
            if state.feature < 0:
                close(state, node, growth.tallies, out.entries)
                continue
            middle = split_dense(state, node, growth, space, table, bins, out.entries)
            divide(state, growth, node, middle, True)
            # The larger child goes first, while the memos are still those of its ancestors.
            right_first = middle - node.start < node.stop - middle
            growth.waiting[at(n_waiting + right_first)] = node.right
            growth.waiting[at(n_waiting + 1 - right_first)] = node.left
            n_waiting += 2
        pack(state, growth.open_nodes, out, tree)


@lean_step
def _gather(samples: Array, by_row: Array, space: BinSpace) -> None:
    """Copy a node's bins to `nearby` and renumber its rows, for it and all the nodes below it."""
    width = by_row.shape[1]
    for place in range(len(samples)):
        prefetch(by_row, (samples[min(place + _ROWS_AHEAD, len(samples) - 1)] & LOW_HALF) * width)
        row = by_row[at(samples[place] & LOW_HALF)]
        for feature in range(width):
            space.nearby[feature, place] = row[feature]
        samples[place] = samples[place] & ~LOW_HALF | place
    for feature in range(width):
        space.memo_nodes[feature].n_classes = 0


@lean_step
def split_dense(
    state: Record,
    node: Record,
    growth: Growth,
    space: BinSpace,
    table: Binned,
    bins: Array,
    entries: Array,
) -> int:
    """Note the best split in the node, put its left rows first, and say where they end."""
    if state.n_levels:
        record_levels(state, node, space, entries)
    else:
        _record_threshold(state, node, table.edges[at(state.feature)])
    samples, spare, column = growth.samples, growth.spare, bins[at(state.feature)]
    by_level, lowest = state.n_levels > 0, 1 - state.missing_moves
    span = at(state.below - lowest)

    # Stable, so that rows stay in the order of memory, and with no branch to mispredict.
    middle, n_right = int(node.start), 0
    for place in range(node.start, node.stop):
        sample = samples[at(place)]
        held = column[at(sample & LOW_HALF)]
        goes_left = space.moves[held] != 0 if by_level else at(held - lowest) <= span
        samples[at(middle)] = spare[at(n_right)] = sample
        middle += goes_left
        n_right += 1 - goes_left
    for place in range(n_right):
        samples[at(middle + place)] = spare[place]
    return middle


@lean_step
def _record_threshold(state: Record, node: Record, edges: Array) -> None:
    """The edge nearest the middle of the gap, so that each empty bin goes to the nearer side.

    With only edges for thresholds, a forest has few distinct ones, and predicts sooner.
    """
    node.kind, node.link = MISSING_LEFT * state.missing_moves, 0
    if state.below == 0:
        node.threshold = -np.inf
    elif state.above < 0:
        # Every number moved, and only missing values stayed.
        node.threshold = np.inf
    else:
        low, high = state.below - 1, state.above - 2
        middle = between(edges[at(low)], edges[at(high)])
        while low < high:
            half = (low + high) >> 1
            is_past = edges[at(half)] / 2 + edges[at(half + 1)] / 2 > middle
            low, high = (low, half) if is_past else (half + 1, high)
        node.threshold = edges[at(low)]
