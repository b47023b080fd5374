"""From trees on dense features to their circuit."""

from typing import NamedTuple

import numpy as np

from steelyard.forest.layout import (
    BY_LIST,
    BY_MASK,
    LIST_LEVELS,
    MASK_LEVELS,
    MISSING_LEFT,
    Packed,
    Record,
)
from steelyard.forest.predicting.circuit import (
    FAN_OUT,
    GATE,
    INPUT,
    NARROW,
    ONES,
    TREE,
    WIDE,
    ZEROS,
    Circuit,
    level_size,
    top_stride,
)
from steelyard.runtime.arrays import Array, aligned_zeros
from steelyard.runtime.jit import lean_kernel, lean_step
from steelyard.runtime.primitives import as_bits, at, count_bits, random_bits, trailing_zeros, whole

_MOST_GATES = 2**14
"""Of an average tree. Larger ones are quicker to walk."""
_MOST_OUTPUTS = 64
_MOST_COUNTED = 2**16 - 2
"""Wires, and the leaves of a tree, are counted in 16 bits."""
_VALUES_PER_NODE = 8
_UNION = 2
"""The wire on which a split's levels are joined."""
_MOST_BITS = 16

_SUBTREE = np.dtype([(name, "i8") for name in ("depth", "fixed", "varying", "wire")])


class _Space(NamedTuple):
    wires: Array
    """Per node of the forest: the wire of its threshold, if it has one."""
    starts: Array
    sizes: Array
    """Both are features by 2: the first wire and the count of its thresholds, and of its levels."""
    subtrees: Array
    """Per node of one tree: the bits of its leaves' numbers, as in ``TREE``."""
    splits: Array
    levels: Array
    is_listed: Array
    """Per level; all false between uses."""


def build_circuit(forest: Packed, n_features: int, n_outputs: int) -> Circuit | None:
    """None if it would be slower than a walk, or take far more memory than the trees."""
    n_nodes, n_trees = len(forest.nodes), len(forest.node_starts) - 1
    largest = int(np.diff(forest.node_starts).max())
    is_large = n_nodes > 2 * _MOST_GATES * n_trees or largest // 2 + n_outputs >= _MOST_COUNTED
    if is_large or n_outputs > _MOST_OUTPUTS:
        return None
    sizes, firsts = np.zeros((n_features, 2), np.int64), np.full(n_nodes, -1, np.int32)
    levels = np.empty(len(forest.entries) + LIST_LEVELS + 4, np.int64)
    _find_tests(forest, np.zeros(1 << n_nodes.bit_length(), np.int32), levels, firsts, sizes)
    spans = np.where(sizes, sizes + 2, 0)
    starts, first_free = (
        _UNION + 1 + spans.cumsum().reshape(-1, 2) - spans,
        _UNION + 1 + spans.sum(),
    )
    if first_free > _MOST_COUNTED:
        return None
    inputs, edges, wires = _inputs(forest.nodes, firsts, starts, sizes)
    per_node = np.zeros(largest, _SUBTREE), np.empty(largest, np.int64)
    is_listed = np.zeros(sizes[:, 1].max() + 2, np.bool_)
    space = _Space(wires, starts, sizes, *per_node, levels, is_listed)
    gates = np.empty(min(_MOST_GATES * n_trees, _MOST_BITS * n_nodes + len(levels)), GATE)
    values = np.zeros(_VALUES_PER_NODE * n_nodes + n_trees * (n_outputs + 1) * (n_outputs + WIDE))
    trees = np.empty(n_trees, TREE)
    n_wires, n_values = _build(
        forest, space, first_free, Circuit(inputs, edges, gates, trees, values)
    )
    if not 0 < n_wires <= _MOST_COUNTED:
        return None
    kept = aligned_zeros((n_values,))
    kept[:] = values[:n_values]
    return Circuit(inputs, edges, gates[: trees["stop"][-1]].copy(), trees, kept, n_wires)


def _inputs(nodes: Array, firsts: Array, starts: Array, sizes: Array) -> tuple[Array, Array, Array]:
    """The circuit's inputs and edges, and the wire of each node's threshold."""
    distinct = np.flatnonzero(firsts == np.arange(len(nodes), dtype=np.int32))
    distinct = distinct[np.lexsort((nodes["threshold"][distinct], nodes["feature"][distinct]))]
    ranks, wires = sizes[:, 0].cumsum() - sizes[:, 0], np.zeros(len(nodes), np.int32)
    wires[distinct] = np.arange(len(distinct)) + (starts[:, 0] - ranks).repeat(sizes[:, 0])
    used, by_level = np.nonzero(sizes)
    inputs = np.empty(len(used), INPUT)
    inputs["feature"], inputs["edges"] = used, np.where(by_level, -1, ranks[used])
    inputs["wire"], inputs["size"] = starts[sizes > 0], sizes[sizes > 0]
    edges = aligned_zeros((2 * len(distinct) + 4 * FAN_OUT * len(inputs),))
    _write_search_trees(inputs, nodes["threshold"][distinct], edges)
    return inputs, edges, wires[firsts]


@lean_step
def _list_levels(forest: Packed, tree: int, place: int, levels: Array) -> int:
    """Write the levels that go left, and count them."""
    count = 0
    if forest.kinds[at(place)] & BY_LIST:
        first = forest.entry_starts[tree] + forest.links[at(place)]
        count = forest.entries[at(first)].remaining + 1
        for slot in range(count):
            levels[slot] = forest.entries[at(first + slot)].key
        return int(count)
    mask = as_bits(forest.nodes[at(place)].threshold) & ~(-1 << MASK_LEVELS)
    while mask:
        levels[at(count)], mask, count = trailing_zeros(mask), mask & (mask - 1), count + 1
    return count


@lean_kernel
def _find_tests(forest: Packed, table: Array, levels: Array, firsts: Array, sizes: Array) -> None:
    """Fill ``sizes``, and give each split by threshold the first node with the same test.

    ``table`` is a hash set of those nodes, counted from 1.
    """
    for tree in range(len(forest.node_starts) - 1):
        for place in range(forest.node_starts[tree], forest.node_starts[tree + 1]):
            node = forest.nodes[at(place)]
            if node.skip == 0:
                continue
            size = sizes[node.feature]
            if forest.kinds[at(place)] >= BY_MASK:
                size[1] = max(size[1], 1)
                for slot in range(_list_levels(forest, tree, place, levels)):
                    size[1] = max(size[1], levels[slot] + 1)
                continue
            bits = as_bits(node.threshold)
            slot = random_bits(bits, whole(node.feature)) & len(table) - 1
            while table[at(slot)]:
                other = forest.nodes[at(table[at(slot)] - 1)]
                if other.feature == node.feature and as_bits(other.threshold) == bits:
                    break
                slot = slot + 1 & len(table) - 1
            if not table[at(slot)]:
                table[at(slot)] = place + 1
                size[0] += 1
            firsts[at(place)] = table[at(slot)] - 1


@lean_kernel
def _write_search_trees(inputs: Array, edges: Array, out: Array) -> None:
    """Lay each input's sorted edges out as a B-tree, and point the input to that."""
    end = 0
    for source in inputs:
        if source.edges >= 0:
            own, stride, source.edges = edges[source.edges :], top_stride(source.size), end
            while stride:
                for slot in range(level_size(source.size, stride)):
                    rank = (slot + 1) * stride - 1
                    out[end], end = own[rank] if rank < source.size else np.inf, end + 1
                stride //= FAN_OUT


@lean_kernel
def _build(forest: Packed, space: _Space, first_wire: int, out: Circuit) -> tuple[int, int]:
    """Fill the gates, trees and values. Gives the wires and values used; zeros if out of room.

    Gates go by depth, so that none waits for the one before it. Even and odd depths write to
    alternate runs of ``_MOST_BITS`` wires.
    """
    n_gates, n_values, n_wires, subtrees = whole(0), whole(0), first_wire, space.subtrees
    for tree in range(len(out.trees)):
        n_values = _number_leaves(forest, tree, n_values, subtrees, out)
        if n_values < 0:
            return 0, 0
        first, depth, n_used = forest.node_starts[tree], -1, 0
        for rank in range(_list_splits(forest.nodes[first:], space) - 1, -1, -1):
            place = space.splits[rank]
            own, skip = subtrees[at(place)], forest.nodes[at(first + place)].skip
            left, right = subtrees[at(place + 1)], subtrees[at(place + skip)]
            if own.depth != depth:
                depth, n_used = own.depth, 0
            if n_gates + _MOST_BITS + len(space.is_listed) > len(out.gates):
                return 0, 0
            test, other, n_gates, is_flipped = _test(
                forest, tree, first + place, space, n_gates, out
            )
            left, right = (right, left) if is_flipped else (left, right)
            own.varying = remaining = left.varying | right.varying | left.fixed ^ right.fixed
            own.fixed, count = left.fixed & ~remaining, count_bits(remaining)
            if n_used % _MOST_BITS + count > _MOST_BITS:
                n_used += -n_used % _MOST_BITS
            own.wire = first_wire + n_used + (n_used // _MOST_BITS + depth % 2) * _MOST_BITS
            for wire in range(own.wire, own.wire + count):
                bit = remaining & -remaining
                gate = out.gates[at(n_gates)]
                _set_gate(gate, test, other, _wire_of(left, bit), _wire_of(right, bit), wire)
                remaining, n_gates = remaining ^ bit, n_gates + 1
            n_used, n_wires = n_used + count, max(n_wires, own.wire + count)
        built, root = out.trees[tree], subtrees[0]
        built.stop, built.fixed, built.varying = n_gates, root.fixed, root.varying
        built.wire = root.wire
    return n_wires, n_values


@lean_step
def _list_splits(nodes: Array, space: _Space) -> int:
    """List a tree's splits breadth first, and count them."""
    splits, subtrees, rank, count = space.splits, space.subtrees, 0, whole(nodes[0].skip > 0)
    splits[0] = subtrees[0].depth = 0
    while rank < count:
        place, rank = splits[at(rank)], rank + 1
        for child in (place + 1, place + nodes[at(place)].skip):
            splits[at(count)], subtrees[at(child)].depth = child, subtrees[at(place)].depth + 1
            count += nodes[at(child)].skip > 0
    return int(count)


@lean_step
def _wire_of(subtree: Record, bit: int) -> int:
    constant = whole(subtree.fixed & bit > 0)
    wire = subtree.wire + count_bits(subtree.varying & (bit - 1))
    return int(wire if subtree.varying & bit else constant)


@lean_step
def _test(
    forest: Packed, tree: int, place: int, space: _Space, n_gates: int, out: Circuit
) -> tuple[int, int, int, bool]:
    """Two wires whose union is one side of a split; the gates so far; whether it is the right."""
    node, kind = forest.nodes[at(place)], forest.kinds[at(place)]
    by_level, levels = whole(kind >= BY_MASK), space.levels
    start, size = space.starts[node.feature, by_level], space.sizes[node.feature, by_level]
    if not by_level:
        test = whole(space.wires[at(place)] if node.threshold == node.threshold else ZEROS)
        return test, (start + size + 1) * (kind & MISSING_LEFT), n_gates, False
    count = _list_levels(forest, tree, place, levels)
    levels[at(count)], count = size + 1, count + (kind & MISSING_LEFT)
    is_right = 2 * count > size + 2
    if is_right:
        count = _list_others(levels, count, space.is_listed[: size + 2])
    for slot in range(count):
        levels[slot] += start
    levels[at(count)] = levels[at(count + 1)] = ZEROS
    test, other = levels[0], levels[1]
    for slot in range(2, count, 2):
        _set_gate(out.gates[at(n_gates)], test, other, ONES, levels[slot], _UNION)
        test, other, n_gates = whole(_UNION), levels[slot + 1], n_gates + 1
    return test, other, n_gates, is_right


@lean_step
def _set_gate(gate: Record, test: int, other_test: int, left: int, right: int, out: int) -> None:
    gate.test, gate.other_test, gate.left, gate.right, gate.out = test, other_test, left, right, out


@lean_step
def _list_others(levels: Array, count: int, is_listed: Array) -> int:
    """Replace a list of levels by those that it lacks, and count them."""
    for slot in range(count):
        is_listed[at(levels[slot])] = True
    count = 0
    for level in range(len(is_listed)):
        levels[at(count)], count, is_listed[level] = level, count + 1 - is_listed[level], False
    return count


@lean_step
def _number_leaves(forest: Packed, tree: int, n_values: int, subtrees: Array, out: Circuit) -> int:
    """Pure leaves take their class's number. Gives where the tree's values end, or -1."""
    first, last = forest.node_starts[tree : tree + 2]
    nodes, links = forest.nodes[first:last], forest.links[first:last]
    entries, n_pure, n_others = forest.entries[forest.entry_starts[tree] :], 0, 0
    lowest, highest = _MOST_OUTPUTS, 0
    for place in range(len(nodes)):
        link = links[place]
        if link < 0 and nodes[place].skip == 0:
            lowest, highest, n_pure = 0, max(highest, ~link), max(n_pure, -link)
        elif nodes[place].skip == 0:
            n_others += 1
            for entry in entries[link : link + entries[link].remaining + 1]:
                lowest, highest = min(lowest, entry.key), max(highest, entry.key)
    is_narrow = highest - lowest < NARROW
    lowest, width = (lowest, NARROW) if is_narrow else (0, highest + WIDE - highest % WIDE)
    n_values += -n_values % WIDE
    built, stop = out.trees[tree], n_values + (1 + n_pure + n_others) * width
    if stop > len(out.values):
        return -1
    built.values, built.width, built.first_output = n_values, width, lowest
    values, number = out.values[n_values + width :], n_pure
    for code in range(n_pure):
        values[code * width + code] = 1.0
    for place in range(len(nodes)):
        link = links[place]
        subtrees[place].fixed, subtrees[place].varying = ~link if link < 0 else number, 0
        if link >= 0 and nodes[place].skip == 0:
            for entry in entries[link : link + entries[link].remaining + 1]:
                values[number * width + entry.key - lowest] += entry.value
            number += 1
    return stop
