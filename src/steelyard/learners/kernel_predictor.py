"""A kernel model's steps in one pass over each row, so that no row depends on its batch."""

from typing import Any, NamedTuple

import numpy as np

from steelyard.learners.linear.design import DenseDesign
from steelyard.learners.linear.design_kernels import Scaling, scaled
from steelyard.learners.linear.softmax import Softmax
from steelyard.runtime import simd
from steelyard.runtime.arrays import Array, Floats, aligned_zeros
from steelyard.runtime.jit import lean_kernel, lean_step, summing_step
from steelyard.runtime.pooling import softmax_in_place
from steelyard.runtime.primitives import at, exp32, log32

LEAST_EXPONENT = -30
_TILE = 64
"""Landmarks whose distances stay in registers. Tables have zeros up to a multiple of it."""


class Landmarks(NamedTuple):
    """A squared distance is a sum over columns. A flag has two values, so its part is tabled."""

    numbers: Array
    """The features that are numbers."""
    fills: Array
    scaling: Scaling
    gains: Array
    gap_flags: Array
    """Per number, the row of ``flag_distances`` for its being missing; 0 for none."""
    coordinates: Array
    """Numbers by landmarks."""
    categories: Array
    level_starts: Array
    level_flags: Array
    """Per level of each category in turn, its row of ``flag_distances``; 0 for none."""
    flag_distances: Array
    """Flags by landmarks: what setting the flag adds. The first row is zeros."""
    unflagged: Array
    """Per landmark, the distance over all flags when none is set."""
    coefficients: Array
    """Classes by landmarks."""
    intercepts: Array


def tabled(design: DenseDesign, landmarks: Floats, softmax: Softmax) -> Landmarks:
    """For rows that hold just the design's chosen features."""
    layout = design.layout
    n_numbers, is_category = len(layout.fills), layout.levels > 0
    off, on = design.squashed(np.outer([0.0, 1.0], np.ones(design.n_columns)))[:, n_numbers:, None]
    flags = landmarks.T[n_numbers:].astype(np.float64)
    rows = np.append(layout.flagged, layout.hot)
    rows = rows.cumsum() * rows
    added = np.pad((on - flags) ** 2 - (off - flags) ** 2, ((1, 0), (0, 0)))
    return Landmarks(
        np.flatnonzero(~is_category),
        np.array(layout.fills),
        design.scaling,
        np.array(design.gains),
        rows[:n_numbers],
        _table(landmarks.T[:n_numbers]),
        np.flatnonzero(is_category),
        np.append(0, layout.levels[is_category].cumsum()),
        rows[n_numbers:],
        _table(added),
        _table(((off - flags) ** 2).sum(axis=0)),
        _table(softmax.coefficients.T),
        softmax.intercepts.astype(np.float64),
    )


def _table(values: Floats) -> Array:
    *others, count = values.shape
    table = aligned_zeros((*others, count + -count % _TILE), np.float32)
    table[..., :count] = values
    return table


def kernel_probabilities(model: Landmarks, dense: Floats) -> Array:
    out = np.empty((len(dense), len(model.intercepts)))
    values = np.zeros(len(model.coordinates), np.float32)
    flags = np.empty(dense.shape[1], np.int64)
    near = _table(model.unflagged) if len(dense) > 1 else np.empty_like(model.unflagged)
    _predict(model, np.array(dense, np.float64, order="C"), values, flags, near, out)
    return out


@lean_kernel
def _predict(
    model: Landmarks, dense: Array, values: Array, flags: Array, near: Array, out: Array
) -> None:
    places, added, furthest = model.coordinates, model.flag_distances, np.float32(-LEAST_EXPONENT)
    for row in range(len(dense)):
        n_flags = _read_row(model, dense[row], values, flags)
        for first in range(0, len(near), _TILE):
            total = simd.load(model.unflagged, first, _TILE)
            for flag in range(n_flags):
                total = simd.add(total, simd.load(added, flags[flag] * len(near) + first, _TILE))
            for number in range(len(values)):
                gap = simd.load(places, number * len(near) + first, _TILE)
                gap = simd.subtract(gap, values[number])
                total = simd.add(total, simd.multiply(gap, gap))
            simd.store(near, first, total)
        for mark in range(len(near)):
            distance = near[mark] if near[mark] < furthest else furthest
            near[mark] = exp32(-distance if distance > 0 else np.float32(0))
        for code in range(out.shape[1]):
            out[row, code] = _dot(near, model.coefficients[code]) + model.intercepts[code]
        softmax_in_place(out[row])


@lean_step
def _read_row(model: Landmarks, row: Array, values: Array, flags: Array) -> int:
    """Write the design's numbers, and list the flags that are set."""
    n_flags, n_numbers = 0, len(model.numbers)
    for category in range(len(model.categories)):
        level, first = row[at(model.categories[category])], model.level_starts[category]
        if 0 <= level < model.level_starts[category + 1] - first:
            flags[at(n_flags)] = model.level_flags[at(first + int(level))]
            n_flags += 1
    # The numbers move to the front of the row, so that the next loop is vectorised.
    for number in range(n_numbers):
        value = row[at(model.numbers[number])]
        if value != value:
            value, flags[at(n_flags)] = model.fills[number], model.gap_flags[number]
            n_flags += 1
        row[number] = value
    for number in range(n_numbers):
        value = scaled(row[number], model.scaling, number)
        size = log32(abs(value) + np.sqrt(value * value + np.float32(1)))
        values[number] = np.copysign(size, value) * model.gains[number]
    return n_flags


@summing_step
def _dot(first: Array, second: Array) -> Any:
    total = np.float32(0)
    for place in range(len(first)):
        total += first[place] * second[place]
    return total
