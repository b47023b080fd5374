"""The nodes that rows pass on their way to their leaves."""

import numpy as np
from scipy import sparse as sp

from steelyard.forest.trees import Trees
from steelyard.runtime.arrays import Array
from steelyard.runtime.jit import kernel


def node_depths(trees: Trees) -> Array:
    """Per node, how many splits lie above it."""
    depths = np.zeros(len(trees.packed.nodes), np.int32)
    _fill_depths(trees.packed.nodes, depths)
    return depths


def decision_path(trees: Trees, leaves: Array) -> sp.csr_array:
    """Rows by the nodes of all the trees, given the rows' `Trees.leaves`."""
    nodes, roots = trees.packed.nodes, trees.packed.node_starts[:-1]
    lengths = node_depths(trees)[leaves + roots].sum(axis=1, dtype=np.int64) + len(trees)
    starts = np.append(0, np.cumsum(lengths))
    passed = np.empty(starts[-1], np.int64)
    _list_paths(nodes, roots, leaves, passed)
    return sp.csr_array((np.ones(len(passed), np.int64), passed, starts), (len(leaves), len(nodes)))


@kernel
def _fill_depths(nodes: Array, depths: Array) -> None:
    for node in range(len(nodes)):
        if nodes[node].skip:
            depths[node + 1] = depths[node + nodes[node].skip] = depths[node] + 1


@kernel
def _list_paths(nodes: Array, roots: Array, leaves: Array, passed: Array) -> None:
    """Nodes are in pre-order, so a leaf is on the right if it is not before the right child."""
    end = 0
    for row in range(len(leaves)):
        for tree in range(len(roots)):
            node, leaf = roots[tree], roots[tree] + leaves[row, tree]
            while node < leaf:
                passed[end] = node
                end += 1
                right = node + nodes[node].skip
                node = right if leaf >= right else node + 1
            passed[end] = leaf
            end += 1
