"""Sparse rows down trees, one at a time."""

from typing import NamedTuple

import numpy as np

from steelyard.forest.layout import Packed
from steelyard.forest.predicting.traversal import Ballot, arrive, next_node
from steelyard.runtime.arrays import Array
from steelyard.runtime.jit import lean_kernel, lean_step
from steelyard.runtime.primitives import at, count_bits, prefetch

_TREES_IN_CACHE = 32


class RowSpace(NamedTuple):
    """The row on its way down."""

    marks: Array
    """One bit per feature that it holds; the dense ones count as held."""
    firsts: Array
    """Per word of marks: where the values of that word's features begin."""
    reached: Array
    number: Array


def new_row_space(n_features: int) -> RowSpace:
    n_words = n_features // 64 + 1
    marks, firsts = np.zeros(n_words, np.int64), np.empty(n_words, np.int32)
    return RowSpace(marks, firsts, np.empty(_TREES_IN_CACHE, np.int64), np.empty(1, np.uint32))


@lean_kernel
def send_sparse(
    forest: Packed,
    dense: Array,
    indptr: Array,
    indices: Array,
    values: Array,
    space: RowSpace,
    ballot: Ballot,
) -> None:
    """``dense``, features by rows, is the block that lies beside the sparse one."""
    marks, width, n_trees = space.marks, len(dense), len(forest.node_starts) - 1
    for feature in range(width):
        marks[feature >> 6] |= 1 << (feature & 63)
    for first_tree in range(0, n_trees, _TREES_IN_CACHE):
        n_together = min(_TREES_IN_CACHE, n_trees - first_tree)
        for row in range(len(indptr) - 1):
            for entry in range(indptr[row], indptr[row + 1], 8):
                prefetch(values, entry)
            for entry in range(indptr[row + 1] - 1, indptr[row] - 1, -1):
                feature = width + indices[at(entry)]
                marks[at(feature >> 6)] |= 1 << (feature & 63)
                space.firsts[at(feature >> 6)] = entry - max(width - (feature & ~63), 0)
            for slot in range(n_together):
                tree, place = first_tree + slot, -1
                if len(ballot.voters) == 0 or ballot.voters[tree, row]:
                    place = _descend(forest, tree, dense[:, row], values, space)
                    prefetch(forest.links, place)
                space.reached[slot] = place
            space.number[0] = row
            for slot in range(n_together):
                if space.reached[slot] >= 0:
                    arrive(forest, first_tree + slot, space.reached[slot], space.number, ballot)
            for entry in range(indptr[row], indptr[row + 1]):
                feature = width + indices[at(entry)]
                marks[at(feature >> 6)] &= ~(1 << (feature & 63))


@lean_step
def _descend(forest: Packed, tree: int, dense: Array, values: Array, space: RowSpace) -> int:
    """A row lacks most features, so its path is mostly runs of left children: adjacent nodes."""
    place: int = forest.node_starts[tree]
    while True:
        node = forest.nodes[at(place)]
        feature = np.int64(node.feature)
        word, bit = space.marks[at(feature >> 6)], 1 << (feature & 63)
        if word & bit == 0 and node.threshold >= 0:
            place += 1
            continue
        if node.skip == 0:
            return place
        prefetch(forest.nodes, place + node.skip)
        value = 0.0
        if feature < len(dense):
            value = dense[at(feature)]
        elif word & bit:
            value = values[at(space.firsts[at(feature >> 6)] + count_bits(word & (bit - 1)))]
        if feature < len(dense) or value != value:
            place = next_node(forest, tree, place, value)
        else:
            place += 1 if value <= node.threshold else node.skip
