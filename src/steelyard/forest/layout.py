"""How fitted trees lie in memory. Growers write this form, and predictors read it."""

from typing import Any, NamedTuple

import numpy as np

from steelyard.runtime.arrays import Array

Record = Any
"""One element of a structured array. A kernel that is handed one can write to it."""

# Nodes are in pre-order: the left child is the next node, and the right is `skip` nodes on.
# A leaf has skip 0 and threshold NaN, so a row that takes one more step stays where it is.
NODE = np.dtype([("threshold", "f8"), ("feature", "u4"), ("skip", "u4")], align=True)

# Runs of a leaf's outputs and their values, or of a wide split's sorted levels.
ENTRY = np.dtype([("value", "f8"), ("key", "i4"), ("remaining", "i4")], align=True)

MISSING_LEFT = 1
BY_MASK = 2
"""The bits of the threshold are the set of levels that go left."""
BY_LIST = 4
"""The levels that go left are a run of entries."""
MASK_LEVELS = 63
LIST_LEVELS = 2**15


class Packed(NamedTuple):
    nodes: Array
    kinds: Array
    """uint8 per node: MISSING_LEFT, BY_MASK and BY_LIST."""
    links: Array
    """int32 per node: where its run starts among its tree's entries; ~class for a pure leaf."""
    worth: Array
    """float32 per node: a leaf's weight or a split's gain, over the weight of the whole tree."""
    entries: Array
    node_starts: Array
    entry_starts: Array
    """Both int64, with one more element than there are trees."""


def empty_packed(n_trees: int, n_nodes: int, n_entries: int) -> Packed:
    return Packed(
        np.empty(n_nodes, NODE),
        np.empty(n_nodes, np.uint8),
        np.empty(n_nodes, np.int32),
        np.empty(n_nodes, np.float32),
        np.empty(n_entries, ENTRY),
        np.zeros(n_trees + 1, np.int64),
        np.zeros(n_trees + 1, np.int64),
    )
