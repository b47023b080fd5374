"""Dual coordinate descent for linear SVMs with squared hinge loss (Hsieh et al., 2008)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from steelyard.runtime.jit import kernel

Singles = NDArray[np.float32]


class Problem(NamedTuple):
    """Sparse rows, and several classes that are each to be told from the rest."""

    starts: NDArray[np.int64]
    columns: NDArray[np.int32]
    values: Singles
    codes: NDArray[np.int32]
    """Counted from the first of these classes."""
    slacks: Singles
    """Per row, one over twice its cost."""
    term_scales: Singles
    """Columns by classes: the inverse of the penalty on each coefficient."""
    curvatures: Singles
    """Rows by classes: of the dual objective."""


@kernel
def descend(
    problem: Problem,
    order: NDArray[np.int64],
    duals: Singles,
    coefficients: Singles,
    steps: Singles,
) -> float:
    """One pass over the rows, which the classes share. Returns the largest slope that it met.

    The last row of ``coefficients`` holds the intercepts; ``steps`` is room for a value per class.
    """
    starts, columns, values, codes, slacks, term_scales, curvatures = problem
    n_classes, intercept = len(steps), len(coefficients) - 1
    steepest = 0.0
    for row in order:
        for code in range(n_classes):
            steps[code] = coefficients[intercept, code]
        for entry in range(starts[row], starts[row + 1]):
            column, value = np.uint32(columns[entry]), values[entry]
            for code in range(n_classes):
                steps[code] += value * coefficients[column, code]

        moved = False
        for code in range(n_classes):
            side = 1.0 if codes[row] == code else -1.0
            slope = side * steps[code] - 1.0 + slacks[row] * duals[row, code]
            change = max(-slope / curvatures[row, code], -duals[row, code])
            duals[row, code] += change
            steps[code] = side * change
            coefficients[intercept, code] += steps[code]
            steepest = max(steepest, abs(change) * curvatures[row, code])
            moved |= change != 0
        if moved:
            for entry in range(starts[row], starts[row + 1]):
                column, value = np.uint32(columns[entry]), values[entry]
                for code in range(n_classes):
                    coefficients[column, code] += value * steps[code] * term_scales[column, code]
    return steepest
