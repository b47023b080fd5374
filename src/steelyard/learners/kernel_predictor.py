"""A kernel model's steps in one pass over each row, so that no row depends on its batch."""

from typing import Any, NamedTuple

import numpy as np

from steelyard.learners.linear.design import DenseDesign
from steelyard.learners.linear.design_rows import RowReader, flag_values, read_row, row_reader
from steelyard.learners.linear.softmax import Softmax
from steelyard.runtime import simd
from steelyard.runtime.arrays import Array, Floats, aligned_zeros
from steelyard.runtime.jit import lean_kernel, summing_step
from steelyard.runtime.pooling import softmax_in_place
from steelyard.runtime.primitives import exp32

LEAST_EXPONENT = -30
_TILE = 64
"""Landmarks whose distances stay in registers. Tables have zeros up to a multiple of it."""


class Landmarks(NamedTuple):
    """A squared distance is a sum over columns. A flag has two values, so its part is tabled."""

    reader: RowReader
    coordinates: Array
    """Numbers by landmarks."""
    flag_distances: Array
    """Flags by landmarks: what setting the flag adds. The first row is zeros."""
    unflagged: Array
    """Per landmark, the distance over all flags when none is set."""
    coefficients: Array
    """Classes by landmarks."""
    intercepts: Array


def tabled(design: DenseDesign, landmarks: Floats, softmax: Softmax) -> Landmarks:
    """For rows that hold just the design's chosen features."""
    n_numbers, (off, on) = len(design.layout.fills), flag_values(design)[:, :, None]
    flags = landmarks.T[n_numbers:].astype(np.float64)
    added = np.pad((on - flags) ** 2 - (off - flags) ** 2, ((1, 0), (0, 0)))
    return Landmarks(
        row_reader(design),
        _table(landmarks.T[:n_numbers]),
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
        n_flags = read_row(model.reader, dense[row], values, flags)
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


@summing_step
def _dot(first: Array, second: Array) -> Any:
    total = np.float32(0)
    for place in range(len(first)):
        total += first[place] * second[place]
    return total
