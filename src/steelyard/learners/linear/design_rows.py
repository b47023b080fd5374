"""A dense design read one row at a time, for kernels whose answers must not depend on the batch."""

from typing import NamedTuple

import numpy as np

from steelyard.learners.linear.design import DenseDesign
from steelyard.learners.linear.design_kernels import Scaling, scaled
from steelyard.runtime.arrays import Array
from steelyard.runtime.jit import lean_step
from steelyard.runtime.primitives import at, log32


class RowReader(NamedTuple):
    """For rows that hold just the design's chosen features. Flags count from 1; 0 is none."""

    numbers: Array
    """The features that are numbers."""
    fills: Array
    scaling: Scaling
    gains: Array
    gap_flags: Array
    """Per number, the flag for its being missing."""
    categories: Array
    level_starts: Array
    level_flags: Array
    """Per level of each category in turn, its flag."""


def row_reader(design: DenseDesign) -> RowReader:
    layout = design.layout
    n_numbers, is_category = len(layout.fills), layout.levels > 0
    has_flag = np.append(layout.flagged, layout.hot)
    flags = has_flag.cumsum() * has_flag
    return RowReader(
        np.flatnonzero(~is_category),
        np.array(layout.fills),
        design.scaling,
        np.array(design.gains),
        flags[:n_numbers],
        np.flatnonzero(is_category),
        np.append(0, layout.levels[is_category].cumsum()),
        flags[n_numbers:],
    )


def flag_values(design: DenseDesign) -> Array:
    """Two rows by flags: each one's value in the design when it is not set, and when it is."""
    both = design.squashed(np.outer([0.0, 1.0], np.ones(design.n_columns)))
    return both[:, len(design.layout.fills) :]


@lean_step
def read_row(reader: RowReader, row: Array, values: Array, flags: Array) -> int:
    """Write the design's numbers, and list and count the flags that are set. Overwrites ``row``."""
    n_flags, n_numbers = 0, len(reader.numbers)
    for category in range(len(reader.categories)):
        level, first = row[at(reader.categories[category])], reader.level_starts[category]
        if 0 <= level < reader.level_starts[category + 1] - first:
            flags[at(n_flags)] = reader.level_flags[at(first + int(level))]
            n_flags += 1
    # The numbers move to the front of the row, so that the next loop is vectorised.
    for number in range(n_numbers):
        value = row[at(reader.numbers[number])]
        if value != value:
            value, flags[at(n_flags)] = reader.fills[number], reader.gap_flags[number]
            n_flags += 1
        row[number] = value
    for number in range(n_numbers):
        value = scaled(row[number], reader.scaling, number)
        size = log32(abs(value) + np.sqrt(value * value + np.float32(1)))
        values[number] = np.copysign(size, value) * reader.gains[number]
    return n_flags
