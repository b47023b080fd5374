"""Three ways from a node's rows to one dense feature's cells, for small, large and huge nodes."""

from steelyard.forest.growing.open_nodes import class_of, weight_of
from steelyard.forest.growing.workspace import LANES, ONE_ROW, BinSpace, Search
from steelyard.forest.layout import Record
from steelyard.runtime.arrays import Array
from steelyard.runtime.jit import lean_step
from steelyard.runtime.primitives import LOW_HALF, at, count_bits


@lean_step
def rank_rows(
    state: Record,
    samples: Array,
    column: Array,
    n_codes: int,
    codes: Array,
    search: Search,
    space: BinSpace,
) -> int:
    """Sorted cells for a node with fewer rows than a histogram has slots.

    Each code that occurs sets a bit, and its cell's place is the number of bits set before it.
    """
    marks, ranks, cells = space.marks, space.ranks, search.cells
    class_bits, label_bits = state.class_bits, state.label_bits
    for place in range(len(samples)):
        sample = samples[place]
        label = search.labels[at(class_of(sample, class_bits))]
        code = int(column[at(sample & LOW_HALF)] << label_bits | label)
        codes[place] = code
        marks[at(code >> 6)] |= 1 << (code & 63)
        cells[place].mass = 0
    n_cells = 0
    for word in range((n_codes + 63) >> 6):
        ranks[word].marks, ranks[word].before = marks[word], n_cells
        n_cells += count_bits(marks[word])
        marks[word] = 0
    for place in range(len(samples)):
        code = codes[place]
        rank = ranks[at(code >> 6)]
        cell = cells[at(rank.before + count_bits(rank.marks & ((1 << (code & 63)) - 1)))]
        cell.code = code
        cell.mass += ONE_ROW | weight_of(samples[place], class_bits)
    return n_cells


@lean_step
def fill_histograms(
    state: Record, samples: Array, labels: Array, bins: Array, batch: Array, histograms: Array
) -> None:
    """One pass serves up to four features, whose sums do not wait for each other."""
    lanes, class_bits, label_bits = len(batch), state.class_bits, state.label_bits
    first, second = bins[batch[0]], bins[batch[min(1, lanes - 1)]]
    third, fourth = bins[batch[min(2, lanes - 1)]], bins[batch[lanes - 1]]
    for place in range(len(samples)):
        sample = samples[place]
        row, label = at(sample & LOW_HALF), labels[at(class_of(sample, class_bits))]
        mass = ONE_ROW | weight_of(sample, class_bits)
        histograms[at((first[row] << label_bits | label) * LANES)] += mass
        if lanes > 1:
            histograms[at((second[row] << label_bits | label) * LANES + 1)] += mass
        if lanes > 2:
            histograms[at((third[row] << label_bits | label) * LANES + 2)] += mass
        if lanes > 3:
            histograms[at((fourth[row] << label_bits | label) * LANES + 3)] += mass


@lean_step
def list_cells(masses: Array, stride: int, n_codes: int, cells: Array) -> int:
    n_cells = 0
    for code in range(n_codes):
        cell, mass = cells[at(n_cells)], masses[at(code * stride)]
        cell.code, cell.mass = code, mass
        n_cells += mass != 0
    return n_cells


@lean_step
def is_near_ancestor(cached: Record, node: Record) -> bool:
    """Whether ``cached`` holds the node's rows and classes, and under 1.75 times as many rows.

    Rare classes are split off a few rows at a time, so this is the rule for the largest nodes.
    """
    contains = cached.start <= node.start and node.stop <= cached.stop
    is_near = 4 * (cached.stop - cached.start) < 7 * (node.stop - node.start)
    return bool(contains and is_near and cached.n_classes == node.n_classes)


@lean_step
def subtract_rows(
    state: Record,
    cached: Record,
    node: Record,
    samples: Array,
    labels: Array,
    column: Array,
    memo: Array,
) -> None:
    """Turn the histogram of ``cached`` into the node's, by subtracting the other rows."""
    class_bits, label_bits = state.class_bits, state.label_bits
    for start, stop in ((cached.start, node.start), (node.stop, cached.stop)):
        for place in range(start, stop):
            sample = samples[at(place)]
            label = labels[at(class_of(sample, class_bits))]
            code = column[at(sample & LOW_HALF)] << label_bits | label
            memo[at(code)] -= ONE_ROW | weight_of(sample, class_bits)
    cached.start, cached.stop = node.start, node.stop
