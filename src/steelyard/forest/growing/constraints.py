"""The cuts that ``min_weight_fraction_leaf`` and ``monotonic_cst`` rule out.

A split on a monotonic feature gives its children the ranges below and above the midpoint of their
shares of the second class. Leaves are clipped to their ranges, so the whole tree is monotonic.
"""

from steelyard.forest.growing.workspace import Growth, Search
from steelyard.forest.layout import Record
from steelyard.runtime.arrays import Array
from steelyard.runtime.jit import lean_step
from steelyard.runtime.primitives import at


@lean_step
def is_allowed(state: Record, search: Search, moved: int, staying: int) -> bool:
    """Whether the open node may be cut where the sweep stands, into sides of these weights."""
    if min(moved, staying) < state.min_leaf_weight:
        return False
    if state.direction == 0:
        return True
    low, high = search.moved[1] / moved, (search.totals[1] - search.moved[1]) / staying
    if state.direction < 0:
        low, high = high, low
    return bool(state.lower <= low <= high <= state.upper)


@lean_step
def second_share(node: Record, tallies: Array) -> float:
    """The share of the second of two classes."""
    weight = second = 0
    for place in range(node.start, node.start + node.n_classes):
        tally = tallies[at(place)]
        weight += tally.weight
        second += tally.weight * tally.label
    return second / weight


@lean_step
def bound_children(growth: Growth, node: Record) -> None:
    """Hand the node's range down to its new children."""
    own, direction = growth.bounds[at(node.place)], growth.directions[at(node.feature)]
    left, right = growth.bounds[at(node.left)], growth.bounds[at(node.right)]
    left.lower = right.lower = own.lower
    left.upper = right.upper = own.upper
    if direction == 0:
        return
    left_share = second_share(growth.open_nodes[at(node.left)], growth.tallies)
    right_share = second_share(growth.open_nodes[at(node.right)], growth.tallies)
    # Shares come first, since a split of missing values from the rest has no direction.
    if left_share < right_share or (left_share == right_share and direction > 0):
        left.upper = right.lower = (left_share + right_share) / 2
    else:
        left.lower = right.upper = (left_share + right_share) / 2
