"""Kernels that follow rows down trees to see what each feature did for them."""

from typing import NamedTuple

from steelyard.forest.layout import Packed
from steelyard.forest.predicting.traversal import next_node
from steelyard.runtime.arrays import Array
from steelyard.runtime.jit import lean_kernel, lean_step
from steelyard.runtime.primitives import at, random_bits, scaled_below


class RowValues(NamedTuple):
    """Both blocks of some rows, as float64."""

    dense: Array
    indptr: Array
    indices: Array
    values: Array


@lean_step
def _spread(rows: RowValues, row: int, values: Array) -> None:
    """Write a row into an array of all the features, whose sparse part is zero."""
    width = rows.dense.shape[1]
    for feature in range(width):
        values[feature] = rows.dense[row, feature]
    for entry in range(rows.indptr[row], rows.indptr[row + 1]):
        values[at(width + rows.indices[entry])] = rows.values[entry]


@lean_step
def _wipe(rows: RowValues, row: int, values: Array) -> None:
    for entry in range(rows.indptr[row], rows.indptr[row + 1]):
        values[at(rows.dense.shape[1] + rows.indices[entry])] = 0.0


@lean_step
def _leaf_value(forest: Packed, tree: int, place: int, output: int) -> float:
    link = forest.links[at(place)]
    if link < 0:
        return 1.0 if ~link == output else 0.0
    first, value = forest.entry_starts[tree] + link, 0.0
    for entry in forest.entries[first : first + forest.entries[first].remaining + 1]:
        value += entry.value * (entry.key == output)
    return value


@lean_step
def _reach(forest: Packed, tree: int, place: int, values: Array) -> int:
    while forest.nodes[at(place)].skip:
        place = next_node(forest, tree, place, values[forest.nodes[at(place)].feature])
    return place


@lean_kernel
def fill_means(forest: Packed, output: int, weights: Array, means: Array, effects: Array) -> None:
    """Each node's weight and mean output, and per feature what going right adds on the whole."""
    for tree in range(len(forest.node_starts) - 1):
        for place in range(forest.node_starts[tree + 1] - 1, forest.node_starts[tree] - 1, -1):
            node = forest.nodes[at(place)]
            if node.skip == 0:
                weights[at(place)] = forest.worth[at(place)]
                means[at(place)] = _leaf_value(forest, tree, place, output)
                continue
            left, right = at(place + 1), at(place + node.skip)
            weight = weights[left] + weights[right]
            share = weights[right] / weight if weight > 0 else 0.5
            weights[at(place)] = weight
            means[at(place)] = means[left] + share * (means[right] - means[left])
            effects[node.feature] += weights[right] * (means[right] - means[at(place)])


@lean_kernel
def list_contributions(
    forest: Packed, means: Array, rows: RowValues, skip_absent: bool, scratch: Array, out: RowValues
) -> None:
    """Credit each change in the mean along a row's paths to the feature that was split on.

    ``scratch`` is three zeroed arrays of all the features, and is left so. ``out`` takes CSR.
    """
    values, sums, is_listed = scratch[0], scratch[1], scratch[2]
    n_listed = 0
    for row in range(len(rows.dense)):
        _spread(rows, row, values)
        for tree in range(len(forest.node_starts) - 1):
            place = forest.node_starts[tree]
            while forest.nodes[at(place)].skip:
                feature = forest.nodes[at(place)].feature
                child = next_node(forest, tree, place, values[feature])
                if not (skip_absent and values[feature] == 0 and feature >= rows.dense.shape[1]):
                    sums[feature] += means[at(child)] - means[at(place)]
                    if not is_listed[feature]:
                        is_listed[feature], out.indices[n_listed] = 1.0, feature
                        n_listed += 1
                place = child
        out.indptr[row + 1] = n_listed
        for entry in range(out.indptr[row], n_listed):
            listed = out.indices[entry]
            out.values[entry] = sums[listed]
            sums[listed] = is_listed[listed] = 0.0
        _wipe(rows, row, values)


@lean_kernel
def add_swap_losses(
    forest: Packed,
    rows: RowValues,
    donors: RowValues,
    votes: Array,
    output: int,
    seed: int,
    scratch: Array,
) -> None:
    """Add up the output that rows lose when a feature takes its value from a random donor.

    ``votes``, trees by rows, weighs each pair. A swap matters only where it turns the row off its
    path, so the cost does not grow with the number of features. ``scratch`` is four zeroed arrays
    of all the features, the last of which takes the sums.
    """
    values, swapped, last_turned, losses = scratch[0], scratch[1], scratch[2], scratch[3]
    pair = 0
    for row in range(len(rows.dense)):
        _spread(rows, row, values)
        for tree in range(len(votes)):
            if votes[tree, row] == 0:
                continue
            pair += 1
            donor = scaled_below(random_bits(seed, pair), len(donors.dense))
            _spread(donors, donor, swapped)
            place = forest.node_starts[tree]
            whole = _leaf_value(forest, tree, _reach(forest, tree, place, values), output)
            while forest.nodes[at(place)].skip:
                feature = forest.nodes[at(place)].feature
                own = values[feature]
                child = next_node(forest, tree, place, own)
                other = next_node(forest, tree, place, swapped[feature])
                if other != child and last_turned[feature] != pair:
                    last_turned[feature], values[feature] = pair, swapped[feature]
                    left = _leaf_value(forest, tree, _reach(forest, tree, other, values), output)
                    losses[feature] += (whole - left) * votes[tree, row]
                    values[feature] = own
                place = child
            _wipe(donors, donor, swapped)
        _wipe(rows, row, values)
