"""One step down a tree, and the arrival at a leaf."""

from typing import NamedTuple

from steelyard.forest.layout import BY_LIST, BY_MASK, MASK_LEVELS, MISSING_LEFT, Packed
from steelyard.runtime.arrays import Array
from steelyard.runtime.jit import lean_step
from steelyard.runtime.primitives import as_bits, at


class Ballot(NamedTuple):
    """Who votes on a block of rows, and where the results go. Each part may be empty."""

    voters: Array
    """Trees by rows: whether the tree judges the row. If empty, all do."""
    totals: Array
    """Rows by outputs."""
    leaves: Array
    """Rows by trees."""


@lean_step
def level_of(value: float, limit: int) -> int:
    """The value as a level, or the limit if it is missing or out of range."""
    return int(value if (value >= 0) & (value < limit) else float(limit))


@lean_step
def arrive(forest: Packed, tree: int, place: int, rows: Array, ballot: Ballot) -> None:
    link = forest.links[at(place)]
    if len(ballot.leaves):
        for row in rows:
            ballot.leaves[row, tree] = place - forest.node_starts[tree]
    elif link < 0:
        for row in rows:
            ballot.totals[row, at(~link)] += 1.0
    else:
        first = forest.entry_starts[tree] + link
        for position in range(first, first + forest.entries[at(first)].remaining + 1):
            key, value = at(forest.entries[at(position)].key), forest.entries[at(position)].value
            for row in rows:
                ballot.totals[row, key] += value


@lean_step
def goes_left(threshold: float, kind: int, value: float) -> int:
    """For a split by threshold or by mask, and for a missing value at any split."""
    by_mask = as_bits(threshold) >> level_of(value, MASK_LEVELS) & (kind >= BY_MASK)
    by_threshold = (value <= threshold) & (kind < BY_MASK)
    return by_mask | by_threshold | (value != value) & kind & MISSING_LEFT


@lean_step
def next_node(forest: Packed, tree: int, place: int, value: float) -> int:
    """One step down, from any kind of split."""
    node, kind = forest.nodes[at(place)], forest.kinds[at(place)]
    is_left = goes_left(node.threshold, kind, value)
    if kind & BY_LIST and value == value:
        low = forest.entry_starts[tree] + forest.links[at(place)]
        high = low + forest.entries[at(low)].remaining
        while low < high:
            middle = (low + high) >> 1
            low, high = (
                (middle + 1, high) if forest.entries[at(middle)].key < value else (low, middle)
            )
        is_left = forest.entries[at(low)].key == value
    return place + (1 if is_left else node.skip)
