"""Trees on sparse features, with or without dense ones, grown a level at a time.

All the nodes of a round share one draw of sparse features, so a column is read once for them
all. No row meets two nodes of a round, so along its path the draws are as random as ever.
"""

import numpy as np

from steelyard.forest.binning.bins import Binned
from steelyard.forest.binning.sorted_columns import MISSING_KEY, SortedColumns
from steelyard.forest.growing.dense_grower import split_dense
from steelyard.forest.growing.dense_search import forget_tree, search_dense
from steelyard.forest.growing.draws import Bag, draw_samples, tree_seed
from steelyard.forest.growing.mixing import raise_bar
from steelyard.forest.growing.open_nodes import close, divide, may_split, open_node, pack, plant
from steelyard.forest.growing.sparse_search import (
    RoundSpace,
    find_items,
    group_items,
    search_sparse,
)
from steelyard.forest.growing.sweep import is_unbeatable
from steelyard.forest.growing.workspace import BinSpace, Growth, Search
from steelyard.forest.layout import MISSING_LEFT, Packed, Record
from steelyard.runtime.arrays import Array
from steelyard.runtime.jit import lean_kernel, lean_step
from steelyard.runtime.primitives import LOW_HALF, at, between, from_bits, whole


@lean_kernel
def grow_sparse(
    numbers: Array,
    bag: Bag,
    table: SortedColumns,
    dense: Binned | None,
    growth: Growth,
    search: Search,
    space: RoundSpace,
    bin_space: BinSpace,
    out: Packed,
) -> None:
    state, open_nodes, waiting = growth.states[0], growth.open_nodes, growth.waiting
    state.first_entry = state.n_entries = 0
    for tree in range(len(numbers)):
        n_samples = draw_samples(bag, numbers[tree], state.class_bits, growth)
        plant(state, growth, n_samples, tree_seed(bag.seed, numbers[tree]))
        _reset(state, growth.samples[:n_samples], space)
        forget_tree(bin_space)
        _adopt(growth.samples, whole(0), n_samples, space)
        _wait_or_finish(state, whole(0), False, growth, space, out.entries)
        while state.n_waiting:
            if growth.stop[0]:
                return
            n_round, stop = state.n_waiting, whole(0)
            group_items(growth, n_round, space, find_items(state, growth, table, space))
            for place in range(n_round):
                node = open_nodes[at(waiting[place])]
                start, stop = stop, space.ends[at(node.start)]
                varies, state.feature = False, -1
                if start < stop or dense is not None:
                    open_node(state, node, growth, search)
                    varies = search_sparse(state, growth, search, table, space, start, stop)
                if dense is not None:
                    varies |= _search_beside(state, node, growth, search, bin_space, dense, table)
                if state.feature < 0:
                    # A node in which nothing drawn varies waits for the next round's features.
                    is_done = varies or _all_alike(growth, node, table)
                    _wait_or_finish(
                        state, whole(waiting[place]), is_done, growth, space, out.entries
                    )
                    continue
                _split(state, node, growth, space, bin_space, dense, table, out.entries)
                for child in range(state.n_nodes - 2, state.n_nodes):
                    _wait_or_finish(state, child, False, growth, space, out.entries)
            state.n_waiting -= n_round
            for place in range(state.n_waiting):
                waiting[place] = waiting[at(n_round + place)]
        pack(state, open_nodes, out, tree)


@lean_step
def _search_beside(
    state: Record,
    node: Record,
    growth: Growth,
    search: Search,
    space: BinSpace,
    dense: Binned,
    table: SortedColumns,
) -> bool:
    """Try dense features too, and say whether there is nothing to gain by waiting for terms."""
    is_last_resort = state.undrawn_share == 0 or _all_alike(growth, node, table)
    if not is_last_resort:
        raise_bar(state, node)
    if is_unbeatable(state):
        return False
    node.n_constant = 0
    return search_dense(state, node, growth, search, space, dense, dense.bins) and is_last_resort


@lean_step
def _split(
    state: Record,
    node: Record,
    growth: Growth,
    space: RoundSpace,
    bin_space: BinSpace,
    dense: Binned | None,
    table: SortedColumns,
    entries: Array,
) -> None:
    middle, first_is_left = whole(-1), True
    if dense is not None:  # noqa: SIM102 (Numba drops dead code only in this form)
        if state.feature < len(dense.levels):
            middle = split_dense(state, node, growth, bin_space, dense, dense.bins, entries)
            _adopt(growth.samples, whole(node.start), middle, space)
            _adopt(growth.samples, middle, whole(node.stop), space)
    if middle < 0:
        first_is_left = _record_threshold(state, node, space.grouped, table.items)
        middle = _move_to_end(state, node, growth.samples, space)
    divide(state, growth, node, middle, first_is_left)


@lean_step
def _reset(state: Record, samples: Array, space: RoundSpace) -> None:
    state.n_waiting = state.blocks_used = 0
    for row in range(len(space.owners)):
        space.owners[row] = len(space.owners)
    for sample in samples:
        space.tags[at(sample & LOW_HALF)] = sample >> 32
    for block in range(len(space.blocks)):
        space.blocks[block] = block


@lean_step
def _adopt(samples: Array, start: int, stop: int, space: RoundSpace) -> None:
    for place in range(start, stop):
        row = at(samples[at(place)] & LOW_HALF)
        space.owners[row], space.places[row] = start, place


@lean_step
def _wait_or_finish(
    state: Record, number: int, is_done: bool, growth: Growth, space: RoundSpace, entries: Array
) -> None:
    node = growth.open_nodes[at(number)]
    if not is_done and may_split(state, node):
        growth.waiting[at(state.n_waiting)] = number
        state.n_waiting += 1
        return
    close(state, node, growth.tallies, entries)
    for place in range(node.start, node.stop):
        space.owners[at(growth.samples[at(place)] & LOW_HALF)] = len(space.owners)


@lean_step
def _all_alike(growth: Growth, node: Record, table: SortedColumns) -> bool:
    first = table.prints[at(growth.samples[at(node.start)] & LOW_HALF)]
    for place in range(node.start + 1, node.stop):
        if table.prints[at(growth.samples[at(place)] & LOW_HALF)] != first:
            return False
    return True


@lean_step
def _record_threshold(state: Record, node: Record, grouped: Array, items: Array) -> bool:
    """Note the best split in the node, and say whether the rows that stay go left."""
    last, stays = items[grouped[at(state.above - 1)].entry], 0.0
    if state.above < state.half_end:
        stays = from_bits(items[grouped[at(state.above)].entry].key)
    moves = from_bits(last.key)
    is_positive = last.half & 1 == 0
    if last.key == MISSING_KEY:
        node.threshold, is_positive = np.inf, True
    else:
        node.threshold = between(stays, moves) if is_positive else between(-moves, -stays)
    node.kind, node.link = MISSING_LEFT * (state.missing_moves != is_positive), 0
    return bool(is_positive)


@lean_step
def _move_to_end(state: Record, node: Record, samples: Array, space: RoundSpace) -> int:
    """Only the rows that hold the feature move, so a lopsided split costs little."""
    middle = node.stop - (state.above - state.below)
    for rank in range(state.above - state.below):
        row = space.grouped[at(state.below + rank)].row
        source, target = space.places[row], at(middle + rank)
        samples[source], samples[target] = samples[target], samples[source]
        space.places[at(samples[source] & LOW_HALF)] = source
        space.places[row], space.owners[row] = target, middle
    return int(middle)
