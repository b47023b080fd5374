"""Trees as a Boolean circuit, which judges a block of rows with one bit for each (bit slicing).

A *wire* holds one bit of every row. The input wires say whether a value is at most a threshold,
is a level, or is missing. The leaves of a tree are numbered, and each bit of that number is
computed from the leaves up: a split is a *gate*, which chooses between its children's bits.
That costs by the tree's nodes, where a walk costs by its depth, but takes no branch.
"""

from typing import NamedTuple

import numpy as np

from steelyard.forest.layout import Record
from steelyard.forest.predicting.traversal import Ballot
from steelyard.runtime import simd
from steelyard.runtime.arrays import Array, Floats, aligned_zeros
from steelyard.runtime.jit import lean_kernel, lean_step
from steelyard.runtime.primitives import at, count_bits

WORD, WORDS = 64, 16
BLOCK = WORD * WORDS
"""Rows on a wire."""
FAN_OUT = 16
"""Thresholds that a step of the search compares a value with."""
ZEROS, ONES = 0, 1
"""The constant wires."""
NARROW, WIDE = 2, 8
"""How many outputs are added at once."""

# ``out`` is ``left`` where ``test`` or ``other_test`` is set, and else ``right``.
GATE = np.dtype([(name, "u2") for name in ("test", "other_test", "left", "right", "out")])

# A feature has `size` wires from `wire` on, one for each threshold or level; then one for all other
# values, and one for missing ones. The B-tree of its thresholds starts at `edges`: -1 for levels.
INPUT = np.dtype([(name, "i8") for name in ("feature", "wire", "size", "edges")])

# A tree's gates end at `stop`. A leaf's number is `fixed`, and its `varying` bits are on the wires
# from `wire` on.
# Each leaf has `width` values, from `values` on, for the outputs from `first_output` on.
TREE = np.dtype(
    [
        (name, "i8")
        for name in ("stop", "fixed", "varying", "wire", "values", "width", "first_output")
    ]
)


class Circuit(NamedTuple):
    inputs: Array
    edges: Array
    gates: Array
    trees: Array
    values: Array
    """Before each tree's values lie ``width`` zeros, for the rows that it does not judge."""
    n_wires: int = 0


class _Rows(NamedTuple):
    """A table's memory, in one form for any type and order. One of the arrays is empty."""

    singles: Array
    doubles: Array
    row_step: int
    feature_step: int


class _Space(NamedTuple):
    column: Array
    wires: Array
    numbers: Array
    """uint16 per row: its bin, or its leaf."""
    sums: Array


def add_totals(circuit: Circuit, dense: Floats, rows: slice, ballot: Ballot) -> None:
    """``dense`` must be in C or Fortran order."""
    steps = (dense.shape[1], 1) if dense.flags.c_contiguous else (1, len(dense))
    cells = dense.ravel("K")[rows.start * steps[0] :]
    arrays = [cells if cells.dtype == kind else np.empty(0, kind) for kind in ("f4", "f8")]
    for array in arrays:
        array.flags.writeable = False
    n_outputs = ballot.totals.shape[1]
    width = NARROW if n_outputs <= NARROW else n_outputs + -n_outputs % WIDE
    space = _Space(
        aligned_zeros((BLOCK,)),
        aligned_zeros((circuit.n_wires, WORDS), np.int64),
        aligned_zeros((BLOCK,), np.uint16),
        # The spare row takes what a vector adds past the last output, which is zeros.
        aligned_zeros((BLOCK + 1, width)),
    )
    space.wires[ONES] = -1
    _judge(circuit, _Rows(arrays[0], arrays[1], *steps), space, ballot.voters, ballot.totals)


@lean_kernel
def _judge(circuit: Circuit, rows: _Rows, space: _Space, voters: Array, totals: Array) -> None:
    column, wires, numbers, sums = space
    for first in range(0, len(totals), BLOCK):
        n_rows, start = min(BLOCK, len(totals) - first), 0
        for source in circuit.inputs:
            _read_column(rows, first, source.feature, column[:n_rows])
            _set_inputs(source, circuit.edges, column, wires[source.wire :], numbers)
        for place in range(len(circuit.trees)):
            tree = circuit.trees[place]
            _run_gates(circuit.gates[start : tree.stop], wires)
            start = tree.stop
            _read_numbers(tree, wires, numbers)
            for row in range(n_rows if len(voters) else 0):
                numbers[row] *= voters[place, at(first + row)]
            _add_leaves(tree, circuit.values, numbers[:n_rows], sums)
        for row in range(n_rows):
            for output in range(totals.shape[1]):
                totals[at(first + row), output], sums[row, output] = sums[row, output], 0.0


@lean_step
def _read_column(rows: _Rows, first: int, feature: int, out: Array) -> None:
    singles, doubles, step, feature_step = rows
    start = first * step + feature * feature_step
    for row in range(len(out)):
        cell = at(start + row * step)
        out[row] = singles[cell] if len(singles) else doubles[cell]


@lean_step
def _set_inputs(source: Record, edges: Array, column: Array, wires: Array, bins: Array) -> None:
    size, is_number, edges = source.size, source.edges >= 0, edges[max(source.edges, 0) :]
    if is_number and size < FAN_OUT:
        for word in range(WORDS):
            values = simd.load(column, word * WORD, WORD)
            for wire in range(size):
                wires[wire, word] = simd.at_most(values, edges[wire])
            wires[size + 1, word] = ~simd.at_most(values, np.inf)
        return
    if is_number:
        _count_below(edges, size, column, bins)
    else:
        for row in range(BLOCK):
            bins[row] = np.int32(column[row] if 0 <= column[row] < size else float(size))
    for row in range(BLOCK):
        bins[row] = bins[row] if column[row] == column[row] else size + 1
    seen = simd.fill(simd.load(wires, 0, WORDS), 0)
    for wire in range(size + 2):
        simd.store(wires, wire * WORDS, seen)
    for bit in range(WORD):
        for word in range(0, WORDS, 4):
            own = bins[word * WORD + bit :]
            for offset, wire in enumerate((own[0], own[WORD], own[2 * WORD], own[3 * WORD])):
                wires[wire, word + offset] |= 1 << bit
    for wire in range(size if is_number else 0):
        seen = simd.bit_or(seen, simd.load(wires, wire * WORDS, WORDS))
        simd.store(wires, wire * WORDS, seen)


@lean_step
def _count_below(edges: Array, size: int, column: Array, counts: Array) -> None:
    """Search a B-tree of the thresholds, a level at a time."""
    stride, start = top_stride(size), 0
    for row in range(BLOCK):
        counts[row] = 0
    while stride:
        for row in range(BLOCK):
            first = counts[row] * FAN_OUT
            below = simd.below(simd.load(edges, start + first, FAN_OUT), column[row])
            counts[row] = first + count_bits(below)
        start += level_size(size, stride)
        stride //= FAN_OUT


@lean_step
def top_stride(size: int) -> int:
    """A level of the B-tree has every ``stride``-th threshold, and then infinities."""
    stride = 1
    while stride * FAN_OUT <= size:
        stride *= FAN_OUT
    return stride


@lean_step
def level_size(size: int, stride: int) -> int:
    return (size // (stride * FAN_OUT) + 1) * FAN_OUT


@lean_step
def _run_gates(gates: Array, wires: Array) -> None:
    for place in range(len(gates)):
        gate = gates[place]
        test = simd.load(wires, gate.test * WORDS, WORDS)
        test = simd.bit_or(test, simd.load(wires, gate.other_test * WORDS, WORDS))
        right = simd.load(wires, gate.right * WORDS, WORDS)
        changes = simd.bit_xor(simd.load(wires, gate.left * WORDS, WORDS), right)
        simd.store(wires, gate.out * WORDS, simd.bit_xor(right, simd.bit_and(changes, test)))


@lean_step
def _read_numbers(tree: Record, wires: Array, numbers: Array) -> None:
    """Each row's leaf, counted from 1."""
    for word in range(WORDS):
        found, remaining = simd.fill(simd.load(numbers, 0, WORD), tree.fixed + 1), tree.varying
        for wire in range(tree.wire, tree.wire + count_bits(remaining)):
            found = simd.add_where(found, remaining & -remaining, wires[at(wire), word])
            remaining &= remaining - 1
        simd.store(numbers, word * WORD, found)


@lean_step
def _add_leaves(tree: Record, values: Array, numbers: Array, sums: Array) -> None:
    values, width, stride = values[tree.values :], tree.width, sums.shape[1]
    if width == NARROW:
        first = tree.first_output
        for row in range(len(numbers)):
            place, leaf = first + row * stride, simd.load(values, numbers[row] * NARROW, NARROW)
            simd.store(sums, place, simd.add(simd.load(sums, place, NARROW), leaf))
        return
    for first in range(0, width, WIDE):
        for row in range(len(numbers)):
            place, wide = (
                first + row * stride,
                simd.load(values, numbers[row] * width + first, WIDE),
            )
            simd.store(sums, place, simd.add(simd.load(sums, place, WIDE), wide))
