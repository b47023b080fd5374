"""Blocks of dense rows down trees."""

from typing import NamedTuple

import numpy as np

from steelyard.forest.layout import BY_LIST, BY_MASK, LIST_LEVELS, Packed
from steelyard.forest.predicting.traversal import Ballot, arrive, goes_left, level_of, next_node
from steelyard.runtime.arrays import Array
from steelyard.runtime.jit import lean_kernel, lean_step
from steelyard.runtime.primitives import LOW_HALF, at, prefetch

_FEWEST_LISTED = 8
"""Shorter lists cost more in mispredicted loops and waits for nodes than in their rows."""


class ListSpace(NamedTuple):
    """What dense rows need on their way down."""

    has_missing: Array
    is_plain: bool
    """Whether every column is of numbers with none missing."""
    lists: Array
    """Two lists of rows, which take turns as the source and the target."""
    stack: Array
    """The right children that wait: each one's place, and the start, stop and side of its rows."""
    is_listed: Array
    """Per level; all zero between uses."""
    strays: Array
    """Two lists of place << 32 | row: those still walking on their own, and those at a leaf."""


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
        root = forest.node_starts[tree]
        place, start, stop, side, height, n_strays = root, 0, n_rows, 0, 0, 0
        while start < stop:
            node, rows = forest.nodes[at(place)], lists[at(side)][start:stop]
            if node.skip == 0 or (space.is_plain and len(rows) < _FEWEST_LISTED):
                if node.skip == 0:
                    arrive(forest, tree, place, rows, ballot)
                else:
                    for slot in range(len(rows)):
                        space.strays[0, at(n_strays + slot)] = (place - root) << 32 | rows[slot]
                    n_strays += len(rows)
                if height == 0:
                    break
                height -= 1
                right = stack[at(height)]
                place, start, stop, side = right[0], right[1], right[2], right[3]
            elif len(rows) == 1:
                place = next_node(forest, tree, place, columns[node.feature, rows[0]])
            else:
                prefetch(forest.nodes, place + node.skip)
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
        _walk_strays(forest, tree, columns, space, n_strays, ballot)


@lean_step
def _walk_strays(
    forest: Packed, tree: int, columns: Array, space: ListSpace, n_strays: int, ballot: Ballot
) -> None:
    """Take each row one step in turn, so that no step waits for the memory of the last."""
    walking, arrived, root = space.strays[0], space.strays[1], forest.node_starts[tree]
    nodes, n_walking, n_arrived = forest.nodes[root:], n_strays, 0
    while n_walking:
        n_left = 0
        for slot in range(n_walking):
            stray = arrived[at(n_arrived)] = walking[at(slot)]
            node = nodes[at(stray >> 32)]
            value, skip = columns[node.feature, at(stray & LOW_HALF)], np.int64(node.skip)
            step = 1 if value <= node.threshold else skip
            prefetch(nodes, (stray >> 32) + step)
            walking[at(n_left)] = stray + (step << 32)
            n_left += skip != 0
            n_arrived += skip == 0
        n_walking = n_left
    for slot in range(n_strays):
        space.lists[0, 0] = arrived[slot] & LOW_HALF
        arrive(forest, tree, root + (arrived[slot] >> 32), space.lists[0, :1], ballot)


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
            n_left += goes_left(threshold, kind, column[row])
    else:
        first = forest.entry_starts[tree] + forest.links[at(place)]
        listed = forest.entries[first : first + forest.entries[at(first)].remaining + 1]
        for slot in range(len(listed)):
            space.is_listed[at(listed[slot].key)] = 1
        for slot in range(len(rows)):
            row = out[at(n_left)] = out[at(last - slot + n_left)] = rows[slot]
            value = column[row]
            n_left += space.is_listed[at(level_of(value, LIST_LEVELS))] | (value != value) & kind
        for slot in range(len(listed)):
            space.is_listed[at(listed[slot].key)] = 0
    return n_left
