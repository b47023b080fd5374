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
    """Many rows go down as a list, and the last few each on its own.

    ``columns`` is features by rows.
    """
    for tree in range(len(forest.node_starts) - 1):
        size = 0
        for row in range(columns.shape[1]):
            space.lists[0, at(size)] = row
            size += len(ballot.voters) == 0 or ballot.voters[tree, row]
        n_strays = _send_list(forest, tree, size, columns, space, ballot)
        _walk_strays(forest, tree, columns, space, n_strays, ballot)


@lean_kernel
def send_rows(forest: Packed, dense: Array, space: Array, ballot: Ballot) -> None:
    """For a few rows. Each takes one step in every tree in turn, so that waits for nodes overlap.

    ``space`` has two lists, each with a place for every tree.
    """
    places, walking, n_trees = space[0], space[1], len(forest.node_starts) - 1
    for row in range(len(dense)):
        for tree in range(n_trees):
            places[tree], walking[tree] = forest.node_starts[tree], tree
        n_walking = n_trees
        while n_walking:
            n_left = 0
            for slot in range(n_walking):
                tree = walking[at(n_left)] = walking[at(slot)]
                node = forest.nodes[at(places[at(tree)])]
                places[at(tree)] = _step(forest, tree, places[at(tree)], dense[row, node.feature])
                n_left += node.skip != 0
            n_walking = n_left
        for tree in range(n_trees):
            prefetch(forest.entries, forest.entry_starts[tree] + forest.links[at(places[tree])])
        walking[0] = row
        for tree in range(n_trees):
            arrive(forest, tree, places[tree], walking[:1], ballot)


@lean_step
def _step(forest: Packed, tree: int, place: int, value: float) -> int:
    """To the next node, whose memory is asked for at once. A leaf is its own next node."""
    node, kind = forest.nodes[at(place)], forest.kinds[at(place)]
    if kind & BY_LIST and node.skip:
        place = next_node(forest, tree, place, value)
    else:
        skip = np.int64(node.skip)
        place += skip + ((1 - skip) & -(goes_left(node.threshold, kind, value) & (skip != 0)))
    prefetch(forest.nodes, place)
    prefetch(forest.kinds, place)
    return place


@lean_step
def _send_list(
    forest: Packed, tree: int, stop: int, columns: Array, space: ListSpace, ballot: Ballot
) -> int:
    """Divide the first list at each node, with no branch on any one row; count the strays."""
    lists, stack, root = space.lists, space.stack, forest.node_starts[tree]
    place, start, side, height, n_strays = root, 0, 0, 0, 0
    while True:
        node, rows = forest.nodes[at(place)], lists[at(side)][start:stop]
        if node.skip == 0 or len(rows) < _FEWEST_LISTED:
            if node.skip == 0:
                arrive(forest, tree, place, rows, ballot)
            else:
                for slot in range(len(rows)):
                    space.strays[0, at(n_strays + slot)] = (place - root) << 32 | rows[slot]
                n_strays += len(rows)
            if height == 0:
                return n_strays
            height -= 1
            right = stack[at(height)]
            place, start, stop, side = right[0], right[1], right[2], right[3]
            continue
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
            place = stray >> 32
            node = nodes[at(place)]
            value, skip = columns[node.feature, at(stray & LOW_HALF)], np.int64(node.skip)
            if space.is_plain:
                step = 1 if value <= node.threshold else skip
                prefetch(nodes, place + step)
            else:
                step = _step(forest, tree, root + place, value) - (root + place)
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
