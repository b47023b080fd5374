"""The best split of each waiting node among the sparse features drawn for one round."""

from typing import NamedTuple

import numpy as np

from steelyard.forest.binning.sorted_columns import MISSING_KEY, ROW_BITS, SortedColumns
from steelyard.forest.growing.open_nodes import draw_below
from steelyard.forest.growing.sweep import clear_moved, is_unbeatable, sweep_with_missing
from steelyard.forest.growing.workspace import ONE_ROW, Growth, Search
from steelyard.forest.layout import Record
from steelyard.runtime.arrays import Array
from steelyard.runtime.jit import lean_step
from steelyard.runtime.primitives import LOW_HALF, at, prefetch, whole

_READ_AHEAD = 512
_ROWS_PER_LINE = 16
_BLOCKS_AHEAD = 2

# An item in a waiting node. Its `code` counts halves in its high bits, and values in its low ones.
_FOUND = np.dtype([("code", "i8"), ("row", "u4"), ("entry", "u4")], align=True)


class RoundSpace(NamedTuple):
    """A node is known here by its `start`, which it hands down to the child whose rows stay."""

    block_starts: Array
    """Columns are drawn in blocks of neighbours, whose items are read in one sweep of memory."""
    blocks: Array
    owners: Array
    """Per row: its node; or the number of rows, if it is in a leaf or out of the bag."""
    places: Array
    """Per row: where its sample is."""
    tags: Array
    """Per row: its weight and class, as in its sample."""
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
        np.empty(n_rows, np.uint32),
        np.empty(n_rows, np.uint32),
        np.empty(n_entries + 1, _FOUND),
        np.empty(n_entries + 1, _FOUND),
        np.zeros(n_rows + 1, np.int64),
    )


@lean_step
def find_items(state: Record, growth: Growth, table: SortedColumns, space: RoundSpace) -> int:
    """Draw blocks that this tree has not lately drawn, and list their items in waiting nodes."""
    n_used = state.blocks_used * (state.blocks_used + state.sparse_draws <= len(space.blocks))
    state.blocks_used = n_used + state.sparse_draws
    blocks, starts, found, rows = space.blocks, space.block_starts, space.found, table.rows
    for drawn in range(n_used, state.blocks_used):
        pick = drawn + draw_below(state, len(blocks) - drawn)
        blocks[drawn], blocks[pick] = blocks[pick], blocks[drawn]
        prefetch(rows, starts[blocks[drawn]])
    for place in range(state.n_waiting):
        space.ends[at(growth.open_nodes[at(growth.waiting[place])].start)] = 0
    n_found, code, nobody = 0, 0, len(space.owners)
    for drawn in range(n_used, state.blocks_used):
        following = blocks[min(drawn + _BLOCKS_AHEAD, state.blocks_used - 1)]
        ahead = starts[following]
        for entry in range(ahead, min(starts[following + 1], ahead + _READ_AHEAD), _ROWS_PER_LINE):
            prefetch(rows, entry)
        for entry in range(starts[blocks[drawn]], starts[blocks[drawn] + 1]):
            row, step = rows[at(entry)] & (1 << ROW_BITS) - 1, rows[at(entry)] >> ROW_BITS
            # NEW_VALUE adds one to the low half, and NEW_HALF one to the high.
            code += step * 0x80000001 & 0x100000001
            item = found[at(n_found)]
            item.code, item.row, item.entry = code, row, entry
            owner = space.owners[at(row)]
            space.ends[owner] += 1
            n_found += owner != nobody
    return n_found


@lean_step
def group_items(growth: Growth, n_waiting: int, space: RoundSpace, n_found: int) -> None:
    """Sort the items by node. Within a node they stay in order of column and value."""
    owners, found, ends = space.owners, space.found, space.ends
    total = 0
    for place in range(n_waiting):
        owner = at(growth.open_nodes[at(growth.waiting[place])].start)
        ends[owner], total = total, total + ends[owner]
    for place in range(n_found):
        code, row, entry = found[place].code, found[place].row, found[place].entry
        end = ends[owners[row]]
        ends[owners[row]], item = end + 1, space.grouped[at(end)]
        item.code, item.row, item.entry = code, row, entry


@lean_step
def _skip_losers(state: Record, search: Search, space: RoundSpace, start: int, stop: int) -> int:
    """Where the first half begins in which a cut may beat the best gain in Gini impurity.

    Cuts between equal values count too, which misses no split and takes half the work of a sweep.
    """
    grouped, tags, labels, moved, totals = (
        space.grouped,
        space.tags,
        search.labels,
        search.moved,
        search.totals,
    )
    weight, bits, bar = float(state.mass & LOW_HALF), state.class_bits, state.merit * (1 - 1e-6)
    purity, twice = (state.squares / weight + bar) / weight, 2 / weight
    while start < stop:
        place, end, excess = start, grouped[at(start)].code | LOW_HALF, 0.0
        near = squares = overlap = 0
        while place < stop and grouped[at(place)].code <= end:
            tag = tags[grouped[at(place)].row]
            more, label = whole(tag >> bits), labels[at(tag & (1 << bits) - 1)]
            squares += more * (2 * moved[label] + more)
            moved[label] += more
            near, overlap, place = near + more, overlap + more * totals[label], place + 1
            surplus = squares - near * (bar + twice * overlap - purity * near)
            excess = surplus if surplus > excess else excess
        clear_moved(state, moved)
        if excess > 0:
            break
        start = place
    return start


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
    state.half_end = 0
    label_bits, varies = state.label_bits, False
    is_screened = not (state.entropy or state.has_missing)
    while start < stop and not is_unbeatable(state):
        if is_screened and state.merit > 0:
            start = _skip_losers(state, search, space, start, stop)
            if start == stop:
                break
        first, half, n_cells = start, grouped[at(start)].code >> 32, 0
        while start < stop and grouped[at(start)].code >> 32 == half:
            item = grouped[at(start)]
            tag, value, cell = space.tags[item.row], (item.code & LOW_HALF) + 1, cells[at(n_cells)]
            cell.code = value << label_bits | search.labels[at(tag & (1 << class_bits) - 1)]
            cell.mass = ONE_ROW | tag >> class_bits
            start, n_cells = start + 1, n_cells + 1
        varies |= n_cells < state.mass >> 32
        varies |= (cells[0].code ^ cells[at(n_cells - 1)].code) >> label_bits != 0
        for place in range(n_cells if state.has_missing else 0):
            if table.items[grouped[at(first + place)].entry].key != MISSING_KEY:
                break
            cells[place].code &= (1 << label_bits) - 1
        if state.is_monotonic:
            # In the positive half, the rows that move have the higher values.
            half = table.items[grouped[at(first)].entry].half
            direction = growth.directions[at(table.features[at(half >> 1)])]
            state.direction = direction if half & 1 else -direction
        cut = sweep_with_missing(state, search, n_cells)
        if cut:
            state.below, state.above = first + cut - state.moved_rows, first + cut
            state.half_end = start
            prefetch(table.items, grouped[at(state.above - 1)].entry)
    if state.half_end:
        half = table.items[grouped[at(state.above - 1)].entry].half
        state.feature = table.features[at(half >> 1)]
    return varies
