"""Passes over a dense block: its columns' kinds and moments, and its rows scaled for a search."""

from typing import Any

import numpy as np

from steelyard.runtime.arrays import Array
from steelyard.runtime.jit import kernel


@kernel
def scan_columns(
    dense: Array, rows: Array, columns: Array, pairs: Array, paired: Array, whole: Array
) -> None:
    """Clear `paired` for a column with a third value, and `whole` for one with a fraction.

    `pairs` starts as NaN, and takes each column's first two values.
    """
    for row in rows:
        for column in columns:
            value = dense[row, column]
            if np.floor(value) < value:
                whole[column] = False
            if (value == pairs[0, column]) | (value == pairs[1, column]) | (value != value):
                continue
            if np.isnan(pairs[0, column]):
                pairs[0, column] = value
            elif np.isnan(pairs[1, column]):
                pairs[1, column] = value
            else:
                paired[column] = False


@kernel
def add_moments(dense: Array, rows: Array, origin: Array, sums: Array) -> None:
    """Add the count, sum and sum of squares, about `origin`, of each column's finite values."""
    count, total, squares = sums[0], sums[1], sums[2]
    for row in rows:
        values = dense[row]
        for column in range(len(origin)):
            value = values[column] - origin[column]
            finite = value - value == 0
            value = value if finite else 0.0
            count[column] += 1.0 if finite else 0.0
            total[column] += value
            squares[column] += value * value


@kernel
def fill_tiles(dense: Array, rows: Array, layout: Any, tiles: Array) -> None:
    """Write rows, scaled, as (tile, place, point). A missing value becomes 0."""
    size = tiles.shape[2]
    for tile in range(len(tiles)):
        for point in range(size):
            values = dense[rows[tile * size + point]]
            for column in range(len(layout.place)):
                value = (values[column] - layout.centre[column]) * layout.scale[column]
                place = np.uint64(layout.place[column])
                tiles[tile, place, point] = value if value - value == 0 else 0.0
