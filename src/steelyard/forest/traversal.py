"""Rows down trees, to the leaves whose outputs they add up."""

from typing import NamedTuple

import numpy as np

from steelyard.forest.layout import (
    BY_LIST,
    BY_MASK,
    LIST_LEVELS,
    MASK_LEVELS,
    MISSING_LEFT,
    Array,
    Packed,
)
from steelyard.forest.primitives import as_bits, at, count_bits
from steelyard.runtime.jit import lean_kernel, lean_step

_TREES_IN_CACHE = 32


class Ballot(NamedTuple):
    """Who votes on a block of rows, and where the results go. Each part may be empty."""

    voters: Array
    """Trees by rows: whether the tree judges the row. If empty, all do."""
    totals: Array
    """Rows by outputs."""
    leaves: Array
    """Rows by trees."""


class ListSpace(NamedTuple):
    """What dense rows need on their way down."""

    has_missing: Array
    lists: Array
    """Two lists of rows, which take turns as the source and the target."""
    stack: Array
    """The right children that wait: each one's place, and the start, stop and side of its rows."""
    is_listed: Array
    """Per level; all zero between uses."""


@lean_step
def _level(value: float, limit: int) -> int:
    """The value as a level, or the limit if it is missing or out of range."""
    return int(value if (value >= 0) & (value < limit) else float(limit))


@lean_step
def _arrive(forest: Packed, tree: int, place: int, rows: Array, ballot: Ballot) -> None:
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
def _goes_left(threshold: float, kind: int, value: float) -> int:
    """For a split by threshold or by mask, and for a missing value at any split."""
    by_mask = as_bits(threshold) >> _level(value, MASK_LEVELS) & (kind >= BY_MASK)
    by_threshold = (value <= threshold) & (kind < BY_MASK)
    return by_mask | by_threshold | (value != value) & kind & MISSING_LEFT  # type: ignore[return-value]


@lean_step
def next_node(forest: Packed, tree: int, place: int, value: float) -> int:
    """One step down, from any kind of split."""
    node, kind = forest.nodes[at(place)], forest.kinds[at(place)]
    goes_left = _goes_left(node.threshold, kind, value)
    if kind & BY_LIST and value == value:
        low = forest.entry_starts[tree] + forest.links[at(place)]
        high = low + forest.entries[at(low)].remaining
        while low < high:
            middle = (low + high) >> 1
            low, high = (
                (middle + 1, high) if forest.entries[at(middle)].key < value else (low, middle)
            )
        goes_left = forest.entries[at(low)].key == value
    return place + (1 if goes_left else node.skip)  # type: ignore[no-any-return]


@lean_kernel
def send_dense(forest: Packed, columns: Array, space: ListSpace, ballot: Ballot) -> None:
    """Divide the list of rows at each node, with no branch on any one row.

    ``columns`` is features by rows.
    """
    lists, stack = space.lists, space.stack
    for tree in range(len(forest.node_starts) - 1):
        n_rows = 0
        for row in range(columns.shape[1]):
            lists[0, at(n_rows)] = row
            n_rows += len(ballot.voters) == 0 or ballot.voters[tree, row]
        place, start, stop, side, height = forest.node_starts[tree], 0, n_rows, 0, 0
        while start < stop:
            node, rows = forest.nodes[at(place)], lists[at(side)][start:stop]
            if node.skip == 0:
                _arrive(forest, tree, place, rows, ballot)
                if height == 0:
                    break
                height -= 1
                right = stack[at(height)]
                place, start, stop, side = right[0], right[1], right[2], right[3]
            elif len(rows) == 1:
                place = next_node(forest, tree, place, columns[node.feature, rows[0]])
            else:
                side = 1 - side
                target = lists[at(side)][start:stop]
                middle = start + _divide(forest, tree, place, columns, space, rows, target)
                if middle == start:
                    place += node.skip
                    continue
                right = stack[at(height)]
                right[0], right[1], right[2], right[3] = place + node.skip, middle, stop, side
                height += middle < stop
                place, stop = place + 1, middle


@lean_step
def _divide(
    forest: Packed, tree: int, place: int, columns: Array, space: ListSpace, rows: Array, out: Array
) -> int:
    """Rows that go left fill ``out`` from its front, and the others from its back."""
    node, kind = forest.nodes[at(place)], forest.kinds[at(place)]
    threshold, column = node.threshold, columns[node.feature]
    n_left, last = 0, len(rows) - 1
    if kind < BY_MASK and not space.has_missing[node.feature]:
        for slot in range(len(rows)):
            row = out[at(n_left)] = out[at(last - slot + n_left)] = rows[slot]
            n_left += column[row] <= threshold
    elif kind < BY_LIST:
        for slot in range(len(rows)):
            row = out[at(n_left)] = out[at(last - slot + n_left)] = rows[slot]
            n_left += _goes_left(threshold, kind, column[row])
    else:
        first = forest.entry_starts[tree] + forest.links[at(place)]
        listed = forest.entries[first : first + forest.entries[at(first)].remaining + 1]
        for slot in range(len(listed)):
            space.is_listed[at(listed[slot].key)] = 1
        for slot in range(len(rows)):
            row = out[at(n_left)] = out[at(last - slot + n_left)] = rows[slot]
            value = column[row]
            n_left += space.is_listed[at(_level(value, LIST_LEVELS))] | (value != value) & kind
        for slot in range(len(listed)):
            space.is_listed[at(listed[slot].key)] = 0
    return n_left


@lean_kernel
def send_sparse(
    forest: Packed,
    dense: Array,
    indptr: Array,
    indices: Array,
    values: Array,
    marks: Array,
    firsts: Array,
    alone: Array,
    ballot: Ballot,
) -> None:
    """A row lacks most features, so its path is mostly runs of left children: adjacent nodes.

    ``marks`` is scratch space of one bit per feature, zero; ``firsts`` has one number per word.
    """
    nodes, width, n_trees = forest.nodes, len(dense), len(forest.node_starts) - 1
    for feature in range(width):
        marks[feature >> 6] |= 1 << (feature & 63)
    for first_tree in range(0, n_trees, _TREES_IN_CACHE):
        for row in range(len(indptr) - 1):
            alone[0] = row
            for entry in range(indptr[row + 1] - 1, indptr[row] - 1, -1):
                feature = width + indices[at(entry)]
                marks[at(feature >> 6)] |= 1 << (feature & 63)
                firsts[at(feature >> 6)] = entry - max(width - (feature & ~63), 0)
            for tree in range(first_tree, min(first_tree + _TREES_IN_CACHE, n_trees)):
                if len(ballot.voters) and not ballot.voters[tree, row]:
                    continue
                place = forest.node_starts[tree]
                while True:
                    node = nodes[at(place)]
                    feature = np.int64(node.feature)
                    word, bit = marks[at(feature >> 6)], 1 << (feature & 63)
                    if word & bit == 0 and node.threshold >= 0:
                        place += 1
                        continue
                    if node.skip == 0:
                        break
                    value = 0.0
                    if feature < width:
                        value = dense[at(feature), row]
                    elif word & bit:
                        value = values[at(firsts[at(feature >> 6)] + count_bits(word & (bit - 1)))]
                    place = next_node(forest, tree, place, value)
                _arrive(forest, tree, place, alone, ballot)
            for entry in range(indptr[row], indptr[row + 1]):
                feature = width + indices[at(entry)]
                marks[at(feature >> 6)] &= ~(1 << (feature & 63))
