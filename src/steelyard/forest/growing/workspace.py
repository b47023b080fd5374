"""What a grower works with. Python allocates all of it, and kernels allocate nothing."""

from typing import NamedTuple

import numpy as np

from steelyard.forest.binning.bins import Binned
from steelyard.runtime.arrays import Array

# A *sample* is one int64: a row's weight and class in the high half, and its number in the low.
# A *mass* is one int64 too: a number of rows in the high half, and their weight in the low.
ONE_ROW = 1 << 32
MAX_WEIGHT = 2**30
"""Of a whole tree, so that sums of squared weights fit 64 bits."""

LANES = 4
"""Features whose histograms are filled in one pass over a node's rows."""
FEW_CLASSES = 16
_MOST_CELLS = 2**17
_MOST_MEMO_CELLS = 2**20
_NEARBY_CELLS = 2**20
_TABULATED_LOGS = 2**14


def _record(**fields: str) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


STATE = _record(
    # The rules of growth.
    max_depth="i8",
    min_split="i8",
    min_leaf="i8",
    dense_draws="i8",
    sparse_draws="i8",
    undrawn_share="f8",
    class_bits="i8",
    entropy="?",
    min_leaf_share="f8",
    is_monotonic="?",
    is_constrained="?",  # by either of those two
    has_missing="?",  # among the sparse values
    # The tree.
    min_leaf_weight="i8",
    seed="i8",
    n_random="i8",
    n_nodes="i8",
    n_entries="i8",
    first_entry="i8",
    n_waiting="i8",
    blocks_used="i8",
    # The open node. Its impurity is for all its weight, not for a unit of it.
    n_classes="i8",
    label_bits="i8",
    mass="i8",
    squares="i8",
    impurity="f8",
    draws_left="i8",
    undrawn_constants="i8",
    first_drawn="i8",
    # With monotonic constraints: the node's bounds on the share of the second class, and whether
    # the rows that the feature being tried moves must have the lower share (1) or the higher (-1).
    lower="f8",
    upper="f8",
    direction="i8",
    # Its best split so far. Merit is gain less any handicap. `below` and `above` are the bins
    # either side of a threshold; for a category, `below` is how many of `n_levels` move; for a
    # sparse feature, they bound the items that move, in a half that ends at `half_end`.
    merit="f8",
    gain="f8",
    feature="i8",
    below="i8",
    above="i8",
    missing_moves="?",
    moved_rows="i8",
    n_levels="i8",
    half_end="i8",
)

# A node while its tree grows. Its samples are those from `start` to `stop`. Until the tree is
# packed, `place` is its number.
OPEN_NODE = _record(
    threshold="f8",
    feature="i4",
    link="i4",
    worth="f4",
    promise="f4",
    left="i4",
    right="i4",
    start="i4",
    stop="i4",
    depth="i4",
    n_classes="i4",
    n_constant="i4",
    place="i4",
    kind="u1",
)

MEMO_NODE = _record(start="i4", stop="i4", n_classes="i4")

BOUNDS = _record(lower="f8", upper="f8")

RANK = _record(marks="i8", before="i8")

TALLY = _record(label="i4", weight="i4")

# All of a node's rows that share a value and a class: `code` is value << label_bits | label.
CELL = _record(code="i8", mass="i8")


class Growth(NamedTuple):
    """One tree, while it grows."""

    states: Array
    stop: Array
    """One flag, which another thread raises to abandon the work."""
    weights: Array
    samples: Array
    spare: Array
    open_nodes: Array
    waiting: Array
    """Numbers of the nodes that are yet to be split."""
    tallies: Array
    """The classes in a node and their weights lie here, from the node's own `start`."""
    counts: Array
    """Per class; all zero between uses."""
    bounds: Array
    """Per node, the range that monotonic constraints allow the share of the second class."""
    directions: Array
    """int8 per feature: its monotonic constraint. Both are empty if there are none."""


class Search(NamedTuple):
    """One node, while its best split is sought. Its own classes are numbered from 0: labels."""

    labels: Array
    totals: Array
    moved: Array
    cells: Array
    logs: Array


class BinSpace(NamedTuple):
    """What the search among dense features needs besides."""

    features: Array
    histograms: Array
    """Masses by code and then lane; all zero between uses."""
    memos: Array
    """Per feature, its histogram in the last large node that drew it..."""
    memo_nodes: Array
    """...and which node that was."""
    lanes: Array
    nearby: Array
    """Features by rows: the bins of one node of a large table, gathered to fit the cache."""
    marks: Array
    ranks: Array
    order: Array
    levels: Array
    """The bins of the best split by category: first those that move, then those that stay."""
    moves: Array


def new_growth(state: Array, stop: Array, n_rows: int, n_classes: int, directions: Array) -> Growth:
    return Growth(
        state.copy(),
        stop,
        np.empty(n_rows, np.int32),
        np.empty(n_rows + 1, np.int64),
        np.empty(n_rows + 1, np.int64),
        np.empty(2 * n_rows, OPEN_NODE),
        np.empty(2 * n_rows + 2, np.int32),
        np.empty(n_rows + 1, TALLY),
        np.zeros(n_classes, np.int64),
        np.empty(2 * n_rows if len(directions) else 0, BOUNDS),
        directions,
    )


def new_search(n_rows: int, n_classes: int, entropy: bool) -> Search:
    weights = np.arange(_TABULATED_LOGS if entropy else 1)
    return Search(
        np.zeros(n_classes, np.uint32),
        np.zeros(n_classes, np.int64),
        np.zeros(max(n_classes, FEW_CLASSES), np.int64),
        np.empty(2 * n_rows + 2, CELL),
        weights * np.log(np.maximum(weights, 1)),
    )


def new_bin_space(table: Binned, n_classes: int) -> BinSpace:
    n_features, most_bins = len(table.bins), table.most_bins
    # An odd length keeps the columns from competing for the same lines of the cache.
    n_nearby = min(_NEARBY_CELLS // max(n_features, 1), len(table.by_row) // 8) | 65
    n_codes = most_bins << class_bits(n_classes)
    return BinSpace(
        np.empty(n_features, np.int32),
        np.zeros(LANES * min(n_codes, _MOST_CELLS), np.int64),
        np.empty((n_features, min(n_codes, _MOST_MEMO_CELLS // max(n_features, 1))), np.int64),
        np.empty(n_features, MEMO_NODE),
        np.empty(LANES, np.int32),
        np.empty((n_features, n_nearby if len(table.by_row) else 0), table.bins.dtype),
        np.zeros(n_codes // 64 + 1, np.int64),
        np.empty(n_codes // 64 + 1, RANK),
        np.empty(most_bins, np.int64),
        np.empty(most_bins, np.int64),
        np.zeros(most_bins, np.uint8),
    )


def class_bits(n_classes: int) -> int:
    return (n_classes - 1).bit_length()
