"""Dual coordinate descent for linear SVMs with squared hinge loss (Hsieh et al., 2008)."""

import numpy as np
from numpy.typing import NDArray

from steelyard.runtime.jit import kernel

Singles = NDArray[np.float32]


@kernel
def descend(
    starts: NDArray[np.int64],
    columns: NDArray[np.int32],
    values: Singles,
    order: NDArray[np.int64],
    codes: NDArray[np.int32],
    costs: Singles,
    duals: Singles,
    coefficients: Singles,
    steps: Singles,
) -> float:
    """One pass over the rows, for several classes against the rest. Returns the largest slope.

    The classes share each read of a row. ``codes`` count from the first of them, the last row
    of ``coefficients`` holds the intercepts, and ``steps`` is room for a value per class.
    """
    n_classes = len(steps)
    intercept = len(coefficients) - 1
    steepest = 0.0
    for row in order:
        curvature = 1.0 + 0.5 / costs[row]
        for code in range(n_classes):
            steps[code] = coefficients[intercept, code]
        for entry in range(starts[row], starts[row + 1]):
            column, value = np.uint32(columns[entry]), values[entry]
            curvature += value * value
            for code in range(n_classes):
                steps[code] += value * coefficients[column, code]

        moved = False
        for code in range(n_classes):
            side = 1.0 if codes[row] == code else -1.0
            slope = side * steps[code] - 1.0 + 0.5 * duals[row, code] / costs[row]
            change = max(-slope / curvature, -duals[row, code])
            duals[row, code] += change
            steps[code] = side * change
            coefficients[intercept, code] += steps[code]
            steepest = max(steepest, abs(change) * curvature)
            moved |= change != 0
        if moved:
            for entry in range(starts[row], starts[row + 1]):
                column, value = np.uint32(columns[entry]), values[entry]
                for code in range(n_classes):
                    coefficients[column, code] += value * steps[code]
    return steepest
