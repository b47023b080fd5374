"""The life of a node in either grower: made, opened, divided or closed, and packed."""

import numpy as np

from steelyard.forest.growing.constraints import bound_children
from steelyard.forest.growing.workspace import Growth, Search
from steelyard.forest.layout import Packed, Record
from steelyard.runtime.arrays import Array
from steelyard.runtime.jit import lean_step
from steelyard.runtime.primitives import LOW_HALF, at, random_bits, scaled_below


@lean_step
def draw_below(state: Record, limit: int) -> int:
    state.n_random += 1
    return scaled_below(random_bits(state.seed, state.n_random), limit)


@lean_step
def class_of(sample: int, class_bits: int) -> int:
    return (sample >> 32) & ((1 << class_bits) - 1)


@lean_step
def weight_of(sample: int, class_bits: int) -> int:
    return sample >> (32 + class_bits)


@lean_step
def count_classes(samples: Array, start: int, stop: int, class_bits: int, counts: Array) -> None:
    for place in range(start, stop):
        sample = samples[at(place)]
        counts[at(class_of(sample, class_bits))] += weight_of(sample, class_bits)


@lean_step
def new_node(state: Record, open_nodes: Array, start: int, stop: int, depth: int) -> Record:
    node = open_nodes[at(state.n_nodes)]
    node.start, node.stop, node.depth, node.place = start, stop, depth, state.n_nodes
    state.n_nodes += 1
    node.left = node.n_classes = node.n_constant = node.promise = 0
    return node


@lean_step
def add_tally(tallies: Array, node: Record, label: int, weight: int) -> None:
    if weight > 0:
        tally = tallies[at(node.start + node.n_classes)]
        tally.label, tally.weight = label, weight
        node.n_classes += 1


@lean_step
def plant(state: Record, growth: Growth, n_samples: int, seed: int) -> None:
    """Begin a tree, whose root holds all the samples. `counts` has their classes' weights."""
    state.seed = seed
    state.n_random = state.n_nodes = 0
    state.first_entry += state.n_entries
    state.n_entries = 0
    root, weight = new_node(state, growth.open_nodes, 0, n_samples, 0), 0
    for label in range(len(growth.counts)):
        add_tally(growth.tallies, root, label, growth.counts[label])
        weight += growth.counts[label]
        growth.counts[label] = 0
    state.min_leaf_weight = np.ceil(state.min_leaf_share * weight)
    if state.is_monotonic:
        growth.bounds[0].lower, growth.bounds[0].upper = 0.0, 1.0


@lean_step
def may_split(state: Record, node: Record) -> bool:
    big_enough = node.stop - node.start >= state.min_split
    return bool((node.n_classes > 1) & (node.depth < state.max_depth) & big_enough)


@lean_step
def x_log_x(weight: int, logs: Array) -> float:
    return logs[at(weight)] if weight < len(logs) else weight * np.log(weight)  # type: ignore[no-any-return]


@lean_step
def open_node(state: Record, node: Record, growth: Growth, search: Search) -> None:
    """Make this the node whose split is sought."""
    weight, squares, logged = 0, 0, 0.0
    for label in range(node.n_classes):
        tally = growth.tallies[at(node.start + label)]
        search.labels[at(tally.label)] = label
        search.totals[label] = tally.weight
        weight += tally.weight
        squares += tally.weight * tally.weight
        if state.entropy:
            logged += x_log_x(tally.weight, search.logs)
    state.n_classes = node.n_classes
    state.label_bits = 1
    while 1 << state.label_bits < node.n_classes:
        state.label_bits += 1
    state.mass = (node.stop - node.start) << 32 | weight
    state.squares = squares
    state.impurity = (
        x_log_x(weight, search.logs) - logged if state.entropy else weight - squares / weight
    )
    state.merit = -np.inf
    state.feature = -1
    if state.is_monotonic:
        bounds = growth.bounds[at(node.place)]
        state.lower, state.upper = bounds.lower, bounds.upper


@lean_step
def divide(state: Record, growth: Growth, node: Record, middle: int, first_is_left: bool) -> None:
    """Give the open node its two children, whose samples lie either side of ``middle``."""
    node.feature, node.worth = state.feature, state.gain
    node.left = state.n_nodes + 1 - first_is_left
    node.right = state.n_nodes + first_is_left
    first = new_node(state, growth.open_nodes, node.start, middle, node.depth + 1)
    second = new_node(state, growth.open_nodes, middle, node.stop, node.depth + 1)
    first.n_constant = second.n_constant = node.n_constant
    first.promise = second.promise = node.promise

    # Only the smaller child is counted. The parent's tallies are set aside first, since the
    # children's take their place.
    count_first = middle - node.start < node.stop - middle
    start, stop = (node.start, middle) if count_first else (middle, node.stop)
    count_classes(growth.samples, start, stop, state.class_bits, growth.counts)
    for place in range(node.n_classes):
        tally = growth.tallies[at(node.start + place)]
        growth.spare[place] = tally.label << 32 | tally.weight
    for place in range(node.n_classes):
        label, total = growth.spare[place] >> 32, growth.spare[place] & LOW_HALF
        counted = growth.counts[at(label)]
        growth.counts[at(label)] = 0
        in_first = counted if count_first else total - counted
        add_tally(growth.tallies, first, label, in_first)
        add_tally(growth.tallies, second, label, total - in_first)
    if state.is_monotonic:
        bound_children(growth, node)


@lean_step
def add_entry(state: Record, entries: Array, key: int, value: float, remaining: int) -> None:
    entry = entries[at(state.first_entry + state.n_entries)]
    entry.key, entry.value, entry.remaining = key, value, remaining
    state.n_entries += 1


@lean_step
def close(state: Record, node: Record, tallies: Array, entries: Array) -> None:
    """Make the node a leaf, which gives the shares of its classes."""
    weight = 0
    for place in range(node.start, node.start + node.n_classes):
        weight += tallies[at(place)].weight
    node.threshold, node.feature, node.kind, node.worth = np.nan, 0, 0, weight
    if node.n_classes == 1:
        node.link = ~tallies[at(node.start)].label
        return
    node.link = state.n_entries
    for place in range(node.n_classes):
        tally = tallies[at(node.start + place)]
        add_entry(state, entries, tally.label, tally.weight / weight, node.n_classes - 1 - place)


@lean_step
def pack(state: Record, open_nodes: Array, out: Packed, tree: int) -> None:
    """Write the nodes out in pre-order. A child is always made after its parent."""
    weight = 0.0
    for number in range(state.n_nodes - 1, -1, -1):
        # Until its parent places it, a node's `place` is the size of its subtree.
        node = open_nodes[at(number)]
        if node.left:
            node.place = 1 + open_nodes[at(node.left)].place + open_nodes[at(node.right)].place
        else:
            node.place = 1
            weight += node.worth
    open_nodes[0].place = 0
    for number in range(state.n_nodes):
        node = open_nodes[number]
        skip = 0
        if node.left:
            skip = 1 + open_nodes[at(node.left)].place
            open_nodes[at(node.left)].place = node.place + 1
            open_nodes[at(node.right)].place = node.place + skip
        place = at(out.node_starts[tree] + node.place)
        packed = out.nodes[place]
        packed.threshold, packed.feature, packed.skip = node.threshold, node.feature, skip
        out.kinds[place], out.links[place] = node.kind, node.link
        out.worth[place] = node.worth / weight
    out.node_starts[tree + 1] = out.node_starts[tree] + state.n_nodes
    out.entry_starts[tree + 1] = state.first_entry + state.n_entries
