"""One pass from plain values to those of a design, in place of a dozen of NumPy's."""

from typing import Any, NamedTuple

import numpy as np

from steelyard.runtime.arrays import Array
from steelyard.runtime.jit import lean_kernel, lean_step
from steelyard.runtime.primitives import at

FURTHEST = 1e6
"""Standard deviations, or largest sizes. Only infinity or a slip in new data comes near."""
LARGEST_SPARSE = 1e18


class Scaling(NamedTuple):
    """Per column, two steps of ``(x - centre) * factor``: to deviations, then to widths."""

    means: Array
    per_deviation: Array
    centres: Array
    per_width: Array


@lean_kernel
def exp_asinh(plain: Array, scaling: Scaling, out: Array) -> None:
    """Of the scaled values. NumPy's logarithm then finishes far sooner than its asinh would."""
    one = np.float32(1)
    for row in range(len(plain)):
        values, target = plain[row], out[row]
        for column in range(len(values)):
            value = scaled(values[column], scaling, column)
            grown = abs(value) + np.sqrt(value * value + one)
            target[column] = grown if value >= 0 else one / grown


@lean_step
def scaled(value: float, scaling: Scaling, column: int) -> Any:
    """In widths from the centre, as a float32."""
    standard = (value - scaling.means[column]) * scaling.per_deviation[column]
    standard = FURTHEST if standard > FURTHEST else standard
    standard = -FURTHEST if standard < -FURTHEST else standard
    return np.float32(standard - scaling.centres[column]) * scaling.per_width[column]


@lean_kernel
def keep_columns(
    block: tuple[Array, Array, Array],
    places: Array,
    gains: Array,
    unit_rows: bool,
    out: tuple[Array, Array, Array],
) -> None:
    """Copy, with their gains, the CSR entries whose columns have a place. NaN counts as zero."""
    (starts, columns, values), (new_starts, new_columns, new_values) = block, out
    end = new_starts[0] = 0
    for row in range(len(starts) - 1):
        first, squares = end, 0.0
        for entry in range(starts[row], starts[row + 1]):
            place, value = places[at(columns[at(entry)])], values[at(entry)]
            value = min(max(value, -LARGEST_SPARSE), LARGEST_SPARSE) if value == value else 0.0
            new_columns[at(end)], new_values[at(end)] = place, value
            end += place >= 0
        for entry in range(first, end):
            new_values[at(entry)] *= gains[at(new_columns[at(entry)])]
            squares += float(new_values[at(entry)]) ** 2
        divisor = np.float32(max(np.sqrt(squares), 1e-30) if unit_rows else 1.0)
        for entry in range(first, end):
            new_values[at(entry)] = min(max(new_values[at(entry)] / divisor, -FURTHEST), FURTHEST)
        new_starts[row + 1] = end
