"""Made rows that were not rounded: an age of 41.37 in one class, where all others are whole."""

import numpy as np
from numpy.typing import NDArray

from steelyard.cells.roles import Role
from steelyard.runtime.arrays import Floats, Integers
from steelyard.validation.by_class import screening_rows
from steelyard.validation.columns import Column
from steelyard.validation.neighbours import nearest_others
from steelyard.validation.spaces import TableSpace

_MOST_COLUMNS = 200
_MOST_DECIMALS = 4
_FEWEST_TO_SHOW_A_GRID = 50
_FEWEST_VALUES = 8
_FEWEST_COLUMNS = 3
_FEWEST_MADE = 20
_FEWEST_REAL = 5
_WIDESPREAD = 0.1
_UNROUNDED = 0.6
_PROBES = 200
_NEARER = 0.75
_MOST_RAISED = 1.5
_MARGIN = 0.1
_IN_RANGE = 0.75


def find_off_grid(columns: list[Column], codes: Integers, sizes: Integers) -> NDArray[np.bool_]:
    """The rows must be distinct. ``sizes`` are those of the classes with their copies."""
    numbers = [it for it in columns if it.role is Role.NUMBER and len(it.sample) >= _FEWEST_MADE]
    rows, made = screening_rows(codes), np.zeros(len(codes), bool)
    grids = [
        (column, *grid)
        for column in numbers[:: len(numbers) // _MOST_COLUMNS + 1]
        if (grid := _grid(column.values[rows], codes[rows]))
    ]
    # In a few columns of few values, a class may well have fractions that another lacks.
    if len(grids) < _FEWEST_COLUMNS and all(n_values < _FEWEST_VALUES for *_, n_values in grids):
        return made
    off = np.any([_is_off(column.values, decimals) for column, decimals, _ in grids], axis=0)
    counts, n_real = (np.bincount(codes, it, len(sizes)) for it in (off, ~off))
    largest_whole = sizes[counts == 0].max(initial=0)
    enough = (counts >= np.maximum(_FEWEST_MADE, _WIDESPREAD * sizes)) & (largest_whole > 0)
    for code in np.flatnonzero(enough & (n_real >= _FEWEST_REAL)):
        rows, real = (np.flatnonzero((codes == code) & it) for it in (off, ~off))
        is_levelled = abs(sizes[code] / largest_whole - 1) < 0.05 and len(rows) > len(real)
        # No sampler raises a class far past the largest.
        if sizes[code] <= _MOST_RAISED * largest_whole and _stay_in_range(numbers, rows, real):
            made[rows] = is_levelled or _stay_near(columns, rows, real)
    return made


def _grid(values: Floats, codes: Integers) -> tuple[int, int] | None:
    """The decimals that a whole class keeps to and another breaks; and that class's values."""
    sizes = np.bincount(codes, ~np.isnan(values))
    for decimals in range(_MOST_DECIMALS + 1):
        if not (off := _is_off(values, decimals)).any():
            return None
        keeps = (np.bincount(codes, off) == 0) & (sizes >= _FEWEST_TO_SHOW_A_GRID)
        if keeps.any():
            n_values, others = len(np.unique(values[keeps[codes]])), values[off]
            # Halves, cents and an imputed mean are no sampler's work.
            n_unrounded = len(np.unique(others[_is_off(others, decimals + 2)]))
            is_broken = n_unrounded >= max(_UNROUNDED * len(others), _FEWEST_MADE / 2)
            return (decimals, n_values) if is_broken and n_values > 1 else None
    return None


def _is_off(values: Floats, decimals: int) -> NDArray[np.bool_]:
    with np.errstate(invalid="ignore", over="ignore"):
        shifted = values.astype(np.float64) * 10.0**decimals
        return np.asarray(np.abs(shifted - np.rint(shifted)) > 2e-7 * np.abs(shifted).clip(1))


def _stay_in_range(numbers: list[Column], made: Integers, real: Integers) -> bool:
    """Whether they keep to the real rows' range in every column, as measured rows would not."""
    probes = made[:: len(made) // _PROBES + 1]
    outside = np.zeros(len(probes), bool)
    for column in numbers[:_MOST_COLUMNS]:
        low, high = np.fmin.reduce(column.values[real]), np.fmax.reduce(column.values[real])
        margin, values = _MARGIN * (high - low), column.values[probes]
        outside |= (values < low - margin) | (values > high + margin)
    return bool(1 - outside.mean() >= _IN_RANGE)


def _stay_near(columns: list[Column], made: Integers, real: Integers) -> bool:
    """Whether they are nearer to the real rows than those are to each other, as no new row is."""
    if (space := TableSpace.of(columns)) is None:
        return False
    probes = (rows[:: len(rows) // _PROBES + 1] for rows in (made, real))
    to_made, to_real = (nearest_others(space.values, it, 1, real)[1] for it in probes)
    return bool(np.median(to_made) < _NEARER * np.median(to_real))
