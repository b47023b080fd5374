"""Dense columns as small whole numbers, and the kernels that make them so."""

from typing import NamedTuple

from steelyard.runtime.arrays import Array
from steelyard.runtime.jit import lean_kernel
from steelyard.runtime.primitives import as_bits, at, between

MAX_EDGES = 254
EDGE_SLOTS = 256
SET_SLOTS = 1024


class Binned(NamedTuple):
    """Bin 0 is a missing value. A number's bin is 1 + the edges below it; a level's, 1 + itself."""

    bins: Array
    """Features by rows: uint8, or uint16 if a category has more levels than that holds."""
    by_row: Array
    """The same as rows by features, if they are too many for the cache; else no rows."""
    edges: Array
    """Features by EDGE_SLOTS, padded with infinity."""
    n_bins: Array
    levels: Array
    mean_bins: int
    most_bins: int


@lean_kernel
def collect_distinct(values: Array, sets: Array, sizes: Array) -> None:
    """Add each feature's values to its hash set (NaN is a free slot), until they outnumber bins."""
    for feature in range(len(values)):
        column, found, size = values[feature], sets[feature], sizes[feature]
        for row in range(len(column)):
            if size > MAX_EDGES + 1:
                break
            value = column[row] + 0.0
            bits = as_bits(value)
            slot = (bits ^ bits >> 32) * 0x2545F4914F6CDD1D >> 54 & SET_SLOTS - 1
            while found[slot] != value and value == value:
                if found[slot] == found[slot]:
                    slot = slot + 1 & SET_SLOTS - 1
                else:
                    found[slot] = value
                    size += 1
        sizes[feature] = size


@lean_kernel
def place_edges(ordered: Array, edges: Array) -> None:
    """Cut each row of sorted values (NaN last) into bins that hold about equal numbers.

    Few distinct values each get a bin. Among many, a common one counts for one bin at most.
    """
    for feature in range(len(ordered)):
        values = ordered[feature]
        count = len(values)
        while count and values[count - 1] != values[count - 1]:
            count -= 1
        longest = count // MAX_EDGES + 1
        steps_left = counted_left = run = 0
        for place in range(count - 1):
            run += 1
            counted_left += run <= longest
            if values[place] < values[place + 1]:
                steps_left += 1
                run = 0
        found = held = run = 0
        for place in range(count - 1):
            run += 1
            held += run <= longest
            if values[place] < values[place + 1]:
                room = MAX_EDGES - found
                if room and (steps_left <= room or held * (room + 1) >= counted_left):
                    edges[feature, found] = between(values[place], values[place + 1])
                    found += 1
                    counted_left -= held
                    held = 0
                steps_left -= 1
                run = 0


@lean_kernel
def fill_bins(values: Array, first_row: int, table: Binned) -> None:
    """Bin a block of features by rows into the table, from ``first_row`` on."""
    for feature in range(len(values)):
        column, edges, levels = values[feature], table.edges[feature], table.levels[feature]
        bins = table.bins[feature, first_row:]
        if levels:
            for row in range(len(column)):
                bins[row] = int(column[row]) + 1 if 0 <= column[row] < levels else 0
            continue
        for row in range(len(column)):
            value = column[row]
            below = 0
            for halving in range(8):
                stride = 128 >> halving
                below += stride * (edges[at(below + stride - 1)] < value)
            bins[row] = (below + 1) * (value == value)
