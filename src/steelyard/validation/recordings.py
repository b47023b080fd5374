"""Runs of rows with one label that resemble each other, as a sensor's or a patient's rows do."""

import numpy as np

from steelyard.runtime.arrays import Integers
from steelyard.validation.columns import Column
from steelyard.validation.groups import Groups

_FEWEST_RUNS = 4
_SHORTEST_MEAN_RUN = 10
_AGREEMENT = 0.7
_FEWEST_COLUMNS = 3
_MOST_COLUMNS = 48
_PAIRS = 2000
_CLOSE = 0.3


def label_runs(codes: Integers, groups: Groups) -> Groups | None:
    """A number for each run, if labels come in runs that ``groups`` does not yet join.

    Most classes need several runs. A file that is sorted by class has one, and tells nothing.
    """
    is_start = np.append(True, codes[1:] != codes[:-1])
    sizes, n_runs = np.bincount(codes), np.bincount(codes[is_start])
    by_chance = len(codes) - sizes @ sizes.astype(np.float64) / len(codes)
    if is_start.sum() > (1 - _AGREEMENT) * by_chance:
        return None
    unjoined = np.count_nonzero(~is_start[1:] & (groups[1:] != groups[:-1]))
    if 20 * unjoined < len(codes) or 2 * np.mean(n_runs[sizes > 0] < _FEWEST_RUNS) >= 1:
        return None
    # A class of one run is cut into several, or none of it could be held out.
    rows = np.arange(len(codes))
    places = rows - np.maximum.accumulate(rows * is_start)
    is_start |= places % (sizes // np.where(n_runs < 3, 3, 1) + 1)[codes] == 0
    return np.cumsum(is_start, dtype=np.int32) - np.int32(1)


def move_slowly(measured: list[Column], codes: Integers, runs: Groups) -> bool:
    """Whether runs are long, and in most measurements a row is close to the one before."""
    if len(measured) < _FEWEST_COLUMNS or runs[-1] * _SHORTEST_MEAN_RUN > len(runs):
        return False
    rows = np.random.default_rng(0).choice(np.flatnonzero(runs[1:] == runs[:-1]) + 1, _PAIRS)
    # In the order of their classes, each drawn row is next to a random classmate.
    rows = rows[np.argsort(codes[rows], kind="stable")]
    close = [
        np.nanmean(np.abs(it.values[rows] - it.values[rows - 1]))
        < _CLOSE * np.nanmean(np.abs(np.diff(it.values[rows])))
        for it in measured[:: len(measured) // _MOST_COLUMNS + 1]
    ]
    return bool(np.mean(close) > 0.5)
