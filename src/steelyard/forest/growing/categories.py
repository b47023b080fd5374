"""Splits that send any set of a category's levels one way, and the rest the other."""

from steelyard.forest.growing.open_nodes import add_entry, draw_below
from steelyard.forest.growing.sweep import sweep
from steelyard.forest.growing.workspace import BinSpace, Search
from steelyard.forest.layout import BY_LIST, BY_MASK, MASK_LEVELS, MISSING_LEFT, Record
from steelyard.runtime.arrays import Array
from steelyard.runtime.jit import lean_step
from steelyard.runtime.primitives import LOW_HALF, at, from_bits, shell_sort, whole

_LUCK_PER_LEVEL = 0.8
"""What the best set of levels gains by luck, in units of the node's impurity per row."""


@lean_step
def sweep_levels(state: Record, search: Search, space: BinSpace, n_cells: int) -> bool:
    """Order the levels by their share of one class and sweep them. Say if that beat the best.

    For two classes the best of all sets lies along this order. For more, the class is drawn.
    """
    cells, order, label_bits = search.cells, space.order, state.label_bits
    cells[at(n_cells)].code = -1
    n_levels = _order_levels(cells, n_cells, label_bits, _draw_label(state, search.totals), order)
    end = n_cells + 1
    for rank in range(n_levels):
        place = order[rank] & LOW_HALF
        order[rank] = cells[at(place)].code >> label_bits
        while cells[at(place)].code >> label_bits == order[rank]:
            cells[at(end)].code, cells[at(end)].mass = cells[at(place)].code, cells[at(place)].mass
            end += 1
            place += 1

    # With many levels some set looks good by luck, and would crowd out features that tell.
    luck = _LUCK_PER_LEVEL * (n_levels - 2) * state.impurity / (state.mass >> 32)
    cut = sweep(state, search, n_cells + 1, end, luck)
    if cut:
        state.n_levels = n_levels
        for rank in range(n_levels):
            space.levels[rank] = order[rank]
            if order[rank] == cells[at(cut)].code >> label_bits:
                state.below = rank
    return cut > 0


@lean_step
def _draw_label(state: Record, totals: Array) -> int:
    left, label = draw_below(state, state.mass & LOW_HALF) - totals[0], 0
    while left >= 0:
        label += 1
        left -= totals[at(label)]
    return label


@lean_step
def _order_levels(cells: Array, n_cells: int, label_bits: int, label: int, order: Array) -> int:
    """List where each level's cells begin, sorted by the label's share of that level."""
    n_levels: int = whole(0)
    first = weight = chosen = 0
    for place in range(n_cells):
        cell = cells[place]
        weight += cell.mass & LOW_HALF
        chosen += (cell.mass & LOW_HALF) * (cell.code & ((1 << label_bits) - 1) == label)
        order[at(n_levels)] = int(chosen / weight * 2**30) << 32 | first
        ends = (cell.code ^ cells[place + 1].code) >> label_bits != 0
        n_levels += ends
        first, weight, chosen = (place + 1, 0, 0) if ends else (first, weight, chosen)
    shell_sort(order, n_levels)
    return n_levels


@lean_step
def record_levels(state: Record, node: Record, space: BinSpace, entries: Array) -> None:
    """Note the best split's smaller side in the node and in `space.moves`; it goes left.

    So levels that this node never saw, and missing values if it saw none, follow the majority.
    """
    levels, listed = space.levels, space.order
    first, last = 0, state.below
    if 2 * state.moved_rows > state.mass >> 32:
        first, last = state.below, state.n_levels
    node.kind = node.link = n_listed = mask = highest = whole(0)
    for rank in range(state.n_levels):
        level, goes_left = levels[rank] - 1, first <= rank < last
        space.moves[at(level + 1)] = goes_left
        if goes_left and level < 0:
            node.kind = MISSING_LEFT
        elif goes_left:
            listed[at(n_listed)] = level
            n_listed += 1
            mask |= 1 << (level & 63)
            highest = max(highest, level)
    if highest < MASK_LEVELS:
        node.kind |= BY_MASK
        node.threshold = from_bits(mask)
        return
    node.kind |= BY_LIST
    node.threshold, node.link = 0.0, state.n_entries
    shell_sort(listed, n_listed)
    for place in range(n_listed):
        add_entry(state, entries, listed[place], 0.0, n_listed - 1 - place)
