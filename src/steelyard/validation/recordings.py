"""Runs of rows with one label whose measurements move slowly, as a sensor's or a window's do."""

import numpy as np

from steelyard.cells.roles import Role
from steelyard.runtime.arrays import Integers
from steelyard.validation.columns import Column
from steelyard.validation.groups import Groups

_FEWEST_RUNS = 4
_SHORTEST_MEAN_RUN = 10
_AGREEMENT = 0.8
_FEWEST_COLUMNS = 3
_MOST_COLUMNS = 48
_MEASURED = 0.02
_PAIRS = 2000
_CLOSE = 0.3


def recordings(columns: list[Column], codes: Integers, groups: Groups) -> Groups | None:
    """A number for each run, if rows that ``groups`` does not yet join follow each other closely.

    Every class needs several runs. A file that is sorted by class has one, and tells nothing.
    """
    is_start = np.append(True, codes[1:] != codes[:-1])
    sizes, n_runs = np.bincount(codes), np.bincount(codes[is_start])
    by_chance = len(codes) - sizes @ sizes.astype(np.float64) / len(codes)
    if is_start.sum() > min(len(codes) / _SHORTEST_MEAN_RUN, (1 - _AGREEMENT) * by_chance):
        return None
    measured = [it for it in columns if it.role is Role.NUMBER and it.collision < _MEASURED]
    rows = np.flatnonzero(~is_start[1:] & (groups[1:] != groups[:-1])) + 1
    enough = len(measured) >= _FEWEST_COLUMNS and 2 * len(rows) >= len(codes)
    if not enough or n_runs[sizes > 0].min() < _FEWEST_RUNS:
        return None
    rng = np.random.default_rng(0)
    rows = rng.choice(rows, _PAIRS)
    # In the order of their classes, each drawn row is next to a random classmate.
    rows = rows[np.argsort(codes[rows], kind="stable")]
    close = [
        np.nanmean(np.abs(it.values[rows] - it.values[rows - 1]))
        < _CLOSE * np.nanmean(np.abs(np.diff(it.values[rows])))
        for it in measured[:: len(measured) // _MOST_COLUMNS + 1]
    ]
    return np.cumsum(is_start, dtype=np.int32) - np.int32(1) if np.mean(close) > 0.5 else None
