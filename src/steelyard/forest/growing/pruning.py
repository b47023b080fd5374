"""A grown tree, cut back by ``min_impurity_decrease``, ``max_leaf_nodes`` and ``ccp_alpha``.

A node's split does not depend on the order of growth, so taking a grown tree's splits best first
gives a best-first tree. This is a kernel of its own, so only forests that use it compile it.
"""

import heapq
from typing import NamedTuple

import numpy as np

from steelyard.forest.growing.constraints import second_share
from steelyard.forest.growing.open_nodes import (
    add_entry,
    add_tally,
    class_of,
    close,
    pack,
    weight_of,
)
from steelyard.forest.growing.workspace import Growth
from steelyard.forest.layout import BY_LIST, Packed, Record
from steelyard.runtime.arrays import Array
from steelyard.runtime.jit import kernel, lean_step, step

_ROUNDING = 1e-6
"""Gains are float32, and one that equals the least allowed must pass."""


class Pruning(NamedTuple):
    """Gains and costs are per unit of the tree's weight."""

    most_leaves: int
    least_gain: float
    leaf_cost: float


@kernel
def prune(rules: Pruning, growth: Growth, grown_entries: Array, out: Packed) -> None:
    """Write to ``out`` what stays of the one tree that was just grown."""
    state = growth.states[0]
    nodes, weight = growth.open_nodes[: state.n_nodes], 0
    for sample in growth.samples[: nodes[0].stop]:
        weight += weight_of(sample, state.class_bits)
    splits = _best_first(nodes, rules.most_leaves, rules.least_gain * weight * (1 - _ROUNDING))
    if rules.leaf_cost > 0:
        _drop_weak_branches(nodes, splits, rules.leaf_cost * weight)

    stays = np.zeros(len(nodes), np.bool_)
    stays[0] = True
    for number in range(len(nodes)):
        if stays[number] and splits[number]:
            stays[nodes[number].left] = stays[nodes[number].right] = True
    renumbered = np.cumsum(stays) - 1
    state.first_entry = state.n_entries = 0
    for number in range(len(nodes)):
        if not stays[number]:
            continue
        node = nodes[number]
        if splits[number]:
            node.left, node.right = renumbered[node.left], renumbered[node.right]
            if node.kind & BY_LIST:
                _copy_levels(state, node, grown_entries, out.entries)
        else:
            _make_leaf(state, node, number, growth, out.entries)
        nodes[renumbered[number]] = node
    state.n_nodes = renumbered[-1] + 1
    pack(state, growth.open_nodes, out, 0)


@step
def _best_first(nodes: Array, most_leaves: int, least_gain: float) -> Array:
    """Per node, whether it is split when the open node of greatest gain always goes next."""
    splits, n_leaves = np.zeros(len(nodes), np.bool_), 1
    waiting = [(-np.float64(nodes[0].worth), np.int64(0))]
    while waiting and n_leaves < most_leaves:
        number = heapq.heappop(waiting)[1]
        node = nodes[number]
        if node.left and node.worth >= least_gain:
            splits[number] = True
            n_leaves += 1
            for child in (node.left, node.right):
                heapq.heappush(waiting, (-np.float64(nodes[child].worth), np.int64(child)))
    return splits


@step
def _drop_weak_branches(nodes: Array, splits: Array, leaf_cost: float) -> None:
    """Unmark each split that, with the best of its branch, gains no more than its leaves cost."""
    net_gains = np.zeros(len(nodes))
    for number in range(len(nodes) - 1, -1, -1):
        node = nodes[number]
        if splits[number]:
            net = node.worth - leaf_cost + net_gains[node.left] + net_gains[node.right]
            splits[number], net_gains[number] = net > 0, max(net, 0.0)


@lean_step
def _copy_levels(state: Record, node: Record, grown_entries: Array, entries: Array) -> None:
    first, node.link = node.link, state.n_entries
    for place in range(first, first + grown_entries[first].remaining + 1):
        add_entry(state, entries, grown_entries[place].key, 0.0, grown_entries[place].remaining)


@lean_step
def _make_leaf(state: Record, node: Record, number: int, growth: Growth, entries: Array) -> None:
    counts, samples, class_bits = growth.counts, growth.samples, state.class_bits
    if node.left:
        # Its children's tallies took the place of its own.
        node.left = node.n_classes = 0
        for place in range(node.start, node.stop):
            counts[class_of(samples[place], class_bits)] += weight_of(samples[place], class_bits)
        for label in range(len(counts)):
            add_tally(growth.tallies, node, label, counts[label])
            counts[label] = 0
    first_entry = state.n_entries
    close(state, node, growth.tallies, entries)
    if state.is_monotonic:
        share, bounds = second_share(node, growth.tallies), growth.bounds[number]
        clipped = min(max(share, bounds.lower), bounds.upper)
        if clipped != share:
            node.link = state.n_entries = first_entry
            add_entry(state, entries, 0, 1 - clipped, 1)
            add_entry(state, entries, 1, clipped, 0)
