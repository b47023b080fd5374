"""Rows down trees. A table of leaves, trees by rows, says which pairs to skip: those below 0."""

import numpy as np

from steelyard.forest.layout import BY_LIST, BY_MASK, MASK_LEVELS, MISSING_LEFT, Array, Packed
from steelyard.forest.primitives import LOW_HALF, as_bits, at, count_bits
from steelyard.runtime.jit import lean_kernel, lean_step

IN_FLIGHT = 256
_STEPS_PER_PASS = 3
_TREES_IN_CACHE = 32


@lean_step
def next_node(forest: Packed, tree: int, place: int, value: float) -> int:
    """One step down, from any kind of node."""
    node, kind = forest.nodes[at(place)], forest.kinds[at(place)]
    is_missing = value != value
    level = np.int64(value if (value >= 0) & (value < MASK_LEVELS) else float(MASK_LEVELS))
    by_mask = as_bits(node.threshold) >> level & (kind // BY_MASK) & 1
    by_threshold = (value <= node.threshold) & (kind < BY_MASK)
    goes_left = (kind & MISSING_LEFT) if is_missing else by_mask | by_threshold
    if kind & BY_LIST and not is_missing:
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
def dense_leaves(
    forest: Packed, values: Array, is_plain: bool, active: Array, leaves: Array
) -> None:
    """Many rows take a step in turn, so that none waits for memory and no branch is guessed.

    ``is_plain`` promises no missing values and no splits by category.
    """
    n_rows = len(values)
    for tree in range(len(leaves)):
        root, found = forest.node_starts[tree], leaves[tree]
        nodes = forest.nodes[root:]
        for first in range(0, n_rows, IN_FLIGHT):
            n_active = 0
            for row in range(first, min(first + IN_FLIGHT, n_rows)):
                active[at(n_active)] = row << 32
                n_active += found[at(row)] >= 0
            while n_active:
                n_left = 0
                for slot in range(n_active):
                    row, place = active[slot] >> 32, active[slot] & LOW_HALF
                    if is_plain:
                        for _ in range(_STEPS_PER_PASS):
                            node = nodes[at(place)]
                            goes_right = not values[at(row), node.feature] <= node.threshold
                            place += 1 + ((node.skip - 1) & -np.int64(goes_right))
                    else:
                        value = values[at(row), nodes[at(place)].feature]
                        place = next_node(forest, tree, root + place, value) - root
                    found[at(row)] = place
                    active[at(n_left)] = row << 32 | place
                    n_left += nodes[at(place)].skip != 0
                n_active = n_left


@lean_kernel
def sparse_leaves(
    forest: Packed,
    dense: Array,
    indptr: Array,
    indices: Array,
    values: Array,
    marks: Array,
    firsts: Array,
    leaves: Array,
) -> None:
    """A row lacks most features, so its path is mostly runs of left children: adjacent nodes.

    ``marks`` is scratch space of one bit per feature, zero; ``firsts`` has one number per word.
    """
    nodes, width = forest.nodes, dense.shape[1]
    for feature in range(width):
        marks[feature >> 6] |= 1 << (feature & 63)
    for first_tree in range(0, len(leaves), _TREES_IN_CACHE):
        for row in range(len(dense)):
            for entry in range(indptr[row + 1] - 1, indptr[row] - 1, -1):
                feature = width + indices[at(entry)]
                marks[at(feature >> 6)] |= 1 << (feature & 63)
                firsts[at(feature >> 6)] = entry - max(width - (feature & ~63), 0)
            for tree in range(first_tree, min(first_tree + _TREES_IN_CACHE, len(leaves))):
                if leaves[tree, row] < 0:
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
                        value = dense[row, at(feature)]
                    elif word & bit:
                        value = values[at(firsts[at(feature >> 6)] + count_bits(word & (bit - 1)))]
                    place = next_node(forest, tree, place, value)
                leaves[tree, row] = place - forest.node_starts[tree]
            for entry in range(indptr[row], indptr[row + 1]):
                feature = width + indices[at(entry)]
                marks[at(feature >> 6)] &= ~(1 << (feature & 63))


@lean_kernel
def add_outputs(forest: Packed, leaves: Array, totals: Array) -> None:
    for tree in range(len(leaves)):
        links = forest.links[forest.node_starts[tree] :]
        entries = forest.entries[forest.entry_starts[tree] :]
        for row in range(leaves.shape[1]):
            if leaves[tree, row] < 0:
                continue
            link = links[at(leaves[tree, row])]
            if link < 0:
                totals[row, at(~link)] += 1.0
                continue
            for place in range(link, link + entries[at(link)].remaining + 1):
                totals[row, at(entries[at(place)].key)] += entries[at(place)].value
