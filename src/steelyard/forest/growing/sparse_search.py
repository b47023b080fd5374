"""The best split of each waiting node among the sparse features drawn for one round."""

from typing import NamedTuple

import numpy as np

from steelyard.forest.binning.sorted_columns import ITEM, MISSING_KEY, SortedColumns, copy_item
from steelyard.forest.growing.open_nodes import class_of, draw_below, weight_of
from steelyard.forest.growing.sweep import is_unbeatable, sweep_with_missing
from steelyard.forest.growing.workspace import ONE_ROW, Growth, Search
from steelyard.forest.layout import Record
from steelyard.runtime.arrays import Array
from steelyard.runtime.jit import lean_step
from steelyard.runtime.primitives import at, prefetch

_READ_AHEAD = 512
_ROWS_PER_LINE = 16
_ITEMS_AHEAD = 24


class RoundSpace(NamedTuple):
    """A node is known here by its `start`, which it hands down to the child whose rows stay."""

    block_starts: Array
    """Columns are drawn in blocks of neighbours, whose items are read in one sweep of memory."""
    blocks: Array
    owners: Array
    """Per row: its node."""
    is_waiting: Array
    """Per row: false if it is in a leaf or out of the bag."""
    places: Array
    """Per row: where its sample is."""
    found: Array
    grouped: Array
    ends: Array
    """Per node: where its items end in `grouped`."""


def new_round_space(table: SortedColumns, block_size: int) -> RoundSpace:
    n_rows, n_entries = len(table.prints), int(table.starts[-1])
    block_starts = np.append(table.starts[: -1 : 2 * block_size], n_entries)
    return RoundSpace(
        block_starts,
        np.empty(len(block_starts) - 1, np.int32),
        np.empty(n_rows, np.uint32),
        np.empty(n_rows, np.uint8),
        np.empty(n_rows, np.uint32),
        np.empty(n_entries + 1, np.uint32),
        np.empty(n_entries + 1, ITEM),
        np.empty(n_rows, np.int64),
    )


@lean_step
def find_items(state: Record, table: SortedColumns, space: RoundSpace) -> int:
    """Draw blocks that this tree has not lately drawn, and list their items in waiting nodes."""
    n_used = state.blocks_used * (state.blocks_used + state.sparse_draws <= len(space.blocks))
    state.blocks_used = n_used + state.sparse_draws
    blocks, starts, found, rows = space.blocks, space.block_starts, space.found, table.rows
    n_found = 0
    for drawn in range(n_used, n_used + state.sparse_draws):
        pick = drawn + draw_below(state, len(blocks) - drawn)
        blocks[drawn], blocks[pick] = blocks[pick], blocks[drawn]
    last = n_used + state.sparse_draws - 1
    for drawn in range(n_used, last + 1):
        following = blocks[min(drawn + 1, last)]
        ahead = starts[following]
        for entry in range(ahead, min(starts[following + 1], ahead + _READ_AHEAD), _ROWS_PER_LINE):
            prefetch(rows, entry)
        for entry in range(starts[blocks[drawn]], starts[blocks[drawn] + 1]):
            found[at(n_found)] = entry
            n_found += space.is_waiting[rows[at(entry)]]
    return n_found


@lean_step
def group_items(
    growth: Growth, n_waiting: int, table: SortedColumns, space: RoundSpace, n_found: int
) -> None:
    """Sort the items by node. Within a node they stay in order of column and value."""
    owners, found, ends = space.owners, space.found, space.ends
    for place in range(n_waiting):
        ends[at(growth.open_nodes[at(growth.waiting[place])].start)] = 0
    for place in range(n_found):
        prefetch(table.items, np.int64(found[min(place + _ITEMS_AHEAD, n_found)]))
        ends[owners[table.items[found[place]].row]] += 1
    total = 0
    for place in range(n_waiting):
        owner = at(growth.open_nodes[at(growth.waiting[place])].start)
        ends[owner], total = total, total + ends[owner]
    for place in range(n_found):
        item = table.items[found[place]]
        owner = at(owners[item.row])
        copy_item(item, space.grouped[at(ends[owner])])
        ends[owner] += 1


@lean_step
def search_sparse(
    state: Record,
    growth: Growth,
    search: Search,
    table: SortedColumns,
    space: RoundSpace,
    start: int,
    stop: int,
) -> bool:
    """Try each half among the open node's grouped items, and say whether any of them varies."""
    grouped, cells, class_bits = space.grouped, search.cells, state.class_bits
    samples, varies = growth.samples, False
    while start < stop and not is_unbeatable(state):
        half = grouped[at(start)].half
        n_cells, value, key = 0, 0, MISSING_KEY
        while start + n_cells < stop and grouped[at(start + n_cells)].half == half:
            item = grouped[at(start + n_cells)]
            value += item.key != key
            key = item.key
            sample = samples[space.places[item.row]]
            cell = cells[at(n_cells)]
            cell.code = value << state.label_bits | search.labels[at(class_of(sample, class_bits))]
            cell.mass = ONE_ROW | weight_of(sample, class_bits)
            n_cells += 1
        varies |= (n_cells < state.mass >> 32) | (cells[0].code >> state.label_bits != value)
        if state.is_monotonic:
            # In the positive half, the rows that move have the higher values.
            direction = growth.directions[at(table.features[at(half >> 1)])]
            state.direction = direction if half & 1 else -direction
        cut = sweep_with_missing(state, search, n_cells)
        if cut:
            state.feature = table.features[at(half >> 1)]
            state.below, state.above = start + cut - state.moved_rows, start + cut
            state.half_end = start + n_cells
        start += n_cells
    return varies
