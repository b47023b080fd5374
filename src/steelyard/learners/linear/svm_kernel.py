"""Dual coordinate descent for linear SVMs with squared hinge loss (Hsieh et al., 2008)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from steelyard.runtime.jit import kernel, lean_kernel
from steelyard.runtime.primitives import at, prefetch

Singles = NDArray[np.float32]

_LEAST_SCALE = 0.1
_LEAST_LENGTH = 1e-3
_AHEAD = 12
_FEW_MOVED = 5
"""Up to this many classes are quicker to update one by one than all together."""


class Problem(NamedTuple):
    """Sparse rows, and several classes that are each to be told from the rest."""

    starts: NDArray[np.int64]
    columns: NDArray[np.int32]
    values: Singles
    members: NDArray[np.uint32]
    """Per row, a bit for each of these classes that it belongs to."""
    slacks: Singles
    """Per row, one over twice its cost."""
    term_scales: Singles
    """Columns by classes: the inverse of the penalty on each coefficient."""
    curvatures: Singles
    """Rows by classes: of the dual objective."""
    intercept_scale: float = 1.0
    """The inverse of the penalty on the intercepts."""


@kernel
def fill_term_scales(problem: Problem, frequencies: Singles, first_term: int) -> None:
    """Scale a term by the gap between the roots of its rates inside and outside each class.

    This lets a class of a few texts rest on its key words, and not on all that they contain.
    A class's own rows keep their length. ``frequencies`` are the rows that have each column.
    """
    starts, columns, values, members, _, scales, _, _ = problem
    n_terms, n_classes = scales.shape
    sizes, lengths = np.zeros(n_classes, np.float32), np.zeros(n_classes, np.float32)
    scales[first_term:] = 0
    for row, code in np.ndindex(len(members), n_classes):
        if members[row] >> code & 1:
            sizes[code] += 1
            for entry in range(starts[row], starts[row + 1]):
                scales[columns[entry], code] += columns[entry] >= first_term

    one = np.float32(1)
    per_inside = one / np.maximum(sizes, one)
    per_outside = one / np.maximum(np.float32(len(members)) - sizes, one)
    for term in range(first_term, n_terms):
        for code in range(n_classes):
            inside, outside = scales[term, code], frequencies[term] - scales[term, code]
            gap = np.sqrt(inside * per_inside[code]) - np.sqrt(outside * per_outside[code])
            scales[term, code] = abs(gap)

    for row, code in np.ndindex(len(members), n_classes):
        if members[row] >> code & 1:
            for entry in range(starts[row], starts[row + 1]):
                if columns[entry] >= first_term:
                    lengths[code] += values[entry] ** 2 * scales[columns[entry], code]
    factors = (1 - _LEAST_SCALE) / np.maximum(lengths * per_inside, _LEAST_LENGTH)
    for term in range(first_term, n_terms):
        for code in range(n_classes):
            scales[term, code] = _LEAST_SCALE + scales[term, code] * factors[code]


@kernel
def fill_curvatures(problem: Problem) -> None:
    starts, columns, values, _, slacks, term_scales, curvatures, intercept_scale = problem
    for row in range(len(slacks)):
        curvatures[row] = intercept_scale + slacks[row]
        for entry in range(starts[row], starts[row + 1]):
            column, square = np.uint32(columns[entry]), values[entry] * values[entry]
            for code in range(curvatures.shape[1]):
                curvatures[row, code] += square * term_scales[column, code]


@lean_kernel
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
    starts, columns, values, members, slacks, term_scales, curvatures, intercept_scale = problem
    n_classes, intercept = len(steps), len(coefficients) - 1
    steepest = 0.0
    for row in order:
        for code in range(n_classes):
            steps[code] = coefficients[intercept, code]
        first, last = starts[row], starts[row + 1]
        # Four entries at a time, since the loop over so few classes is mostly overhead.
        whole = last - (last - first) % 4
        for entry in range(first, whole, 4):
            for ahead in range(entry + _AHEAD, min(entry + _AHEAD + 4, last)):
                cell = np.int64(columns[at(ahead)]) * n_classes
                prefetch(coefficients, cell)
                prefetch(coefficients, cell + n_classes - 1)
            a, b = coefficients[at(columns[entry])], coefficients[at(columns[entry + 1])]
            c, d = coefficients[at(columns[entry + 2])], coefficients[at(columns[entry + 3])]
            p, q, r, s = values[entry], values[entry + 1], values[entry + 2], values[entry + 3]
            for code in range(n_classes):
                steps[code] += (p * a[code] + q * b[code]) + (r * c[code] + s * d[code])
        for entry in range(whole, last):
            for code in range(n_classes):
                steps[code] += values[entry] * coefficients[at(columns[entry]), code]

        n_moved = 0
        for code in range(n_classes):
            side = 1.0 if members[row] >> code & 1 else -1.0
            slope = side * steps[code] - 1.0 + slacks[row] * duals[row, code]
            change = max(-slope / curvatures[row, code], -duals[row, code])
            duals[row, code] += change
            steps[code] = side * change
            coefficients[intercept, code] += steps[code] * intercept_scale
            steepest = max(steepest, abs(change) * curvatures[row, code])
            n_moved += change != 0
        if n_moved <= _FEW_MOVED:
            for code in range(n_classes):
                step = steps[code]
                if step != 0:
                    for entry in range(first, last):
                        column = np.uint32(columns[at(entry)])
                        scale = term_scales[column, code]
                        coefficients[column, code] += values[at(entry)] * step * scale
        else:
            for entry in range(first, last):
                column, value = np.uint32(columns[entry]), values[entry]
                for code in range(n_classes):
                    coefficients[column, code] += value * steps[code] * term_scales[column, code]
    return steepest
