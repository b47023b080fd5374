"""Blocks of dense rows down trees."""

from typing import NamedTuple

import numpy as np

from steelyard.forest.layout import BY_LIST, BY_MASK, LIST_LEVELS, Packed
from steelyard.forest.predicting.bitsets import WORD, add_to_set, divide_set, list_rows
from steelyard.forest.predicting.traversal import Ballot, arrive, goes_left, level_of, next_node
from steelyard.runtime.arrays import Array
from steelyard.runtime.jit import lean_kernel, lean_step
from steelyard.runtime.primitives import LOW_HALF, at, count_bits, prefetch, whole

_FEWEST_LISTED = 8
"""Shorter lists cost more in mispredicted loops and waits for nodes than in their rows."""
_LEAST_SHARE = 16
"""A set costs by the rows of the block and a list by its own, so smaller shares are listed."""
MOST_SETS = 34
"""The smaller side is taken first, so each set that waits is at least the rest together."""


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
    sets: Array
    """Sets of rows, as bits."""
    set_nodes: Array
    """The nodes that wait with a set: each one's row of ``sets``, its place and its size."""
    by_output: Array
    """Outputs by rows. Unless empty it takes the ballot's totals, a whole set at a time."""


@lean_kernel
def send_dense(forest: Packed, columns: Array, space: ListSpace, ballot: Ballot) -> None:
    """Many rows go down as a set of bits, fewer as a list, and the last few each on its own.

    ``columns`` is features by rows.
    """
    by_output = space.by_output
    totals = by_output.T if len(by_output) else ballot.totals
    ballot = Ballot(ballot.voters, totals, ballot.leaves)
    sets, waiting, n_rows = space.sets, space.set_nodes, columns.shape[1]
    fewest = max(n_rows // _LEAST_SHARE, WORD)
    for tree in range(len(forest.node_starts) - 1):
        for height in range(len(waiting)):
            waiting[height, 0] = height
        waiting[0, 1], waiting[0, 2] = (
            forest.node_starts[tree],
            _voting(ballot, tree, n_rows, sets[0]),
        )
        height, n_strays = whole(0), whole(0)
        while height >= 0:
            own, place, size = waiting[height, 0], waiting[height, 1], waiting[height, 2]
            node, kind = forest.nodes[at(place)], forest.kinds[at(place)]
            if size < fewest or node.skip == 0 or kind & BY_LIST:
                if size >= fewest and node.skip == 0 and len(by_output):
                    _add_leaf(forest, tree, place, sets[own], by_output)
                elif size:
                    list_rows(sets[own], space.lists[0])
                    n_strays = _send_list(
                        forest, tree, place, size, columns, space, n_strays, ballot
                    )
                height -= 1
                continue
            other = waiting[height + 1, 0]
            column, gaps = columns[node.feature], space.has_missing[node.feature]
            n_left = divide_set(column, node.threshold, kind, gaps, sets[own], sets[other])
            is_smaller = 2 * n_left < size
            left, right = waiting[height + is_smaller], waiting[height + 1 - is_smaller]
            left[0], left[1], left[2] = other, place + 1, n_left
            right[0], right[1], right[2] = own, place + node.skip, size - n_left
            height += 1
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
def _add_leaf(forest: Packed, tree: int, place: int, rows: Array, by_output: Array) -> None:
    link = forest.links[at(place)]
    if link < 0:
        add_to_set(by_output[~link], 1.0, rows)
        return
    first = forest.entry_starts[tree] + link
    for position in range(first, first + forest.entries[at(first)].remaining + 1):
        entry = forest.entries[at(position)]
        add_to_set(by_output[entry.key], entry.value, rows)


@lean_step
def _voting(ballot: Ballot, tree: int, n_rows: int, rows: Array) -> int:
    """Set the bits of the rows that a tree judges, and count them."""
    size = 0
    for word in range(len(rows)):
        width, bits = min(WORD, n_rows - word * WORD), 0
        if len(ballot.voters):
            for bit in range(width):
                bits |= whole(ballot.voters[tree, at(word * WORD + bit)]) << bit
        else:
            bits = -1 if width == WORD else ~(-1 << width)
        rows[word] = bits
        size += count_bits(bits)
    return size


@lean_step
def _send_list(
    forest: Packed,
    tree: int,
    place: int,
    stop: int,
    columns: Array,
    space: ListSpace,
    n_strays: int,
    ballot: Ballot,
) -> int:
    """Divide the first list at each node, with no branch on any one row; count the strays."""
    lists, stack, root = space.lists, space.stack, forest.node_starts[tree]
    start, side, height = 0, 0, 0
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
