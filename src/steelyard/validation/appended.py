"""Synthetic rows that still stand where a sampler puts them: after the real rows of their class.

One coarsely rounded row proves nothing. But if a class's later rows were real, they would lie
between its earlier rows no more often than those lie between each other.
"""

from dataclasses import dataclass
from math import comb

import numpy as np
from numpy.typing import NDArray

from steelyard.cells.roles import Role
from steelyard.features.matrices import number_features
from steelyard.features.row_keys import row_keys
from steelyard.runtime.arrays import Floats, Integers, run_starts
from steelyard.validation.columns import Column

_FEWEST_REAL = 4
_FEWEST_MADE = 20
_FEWEST_VALUES = 8
_MOST_COLUMNS = 64
_MOST_CLASSES = 30
_MOST_CELLS = 2_000_000
_CANDIDATES = 40
_NEIGHBOURS = 6
_FIRST_PROBES = 12
_PROBES = 200
_MOSTLY = 0.75
_NEARLY_ALL = 0.98
_CHANCE = 1e-5


@dataclass(frozen=True, eq=False)
class _Class:
    """One class's rows, in the order of the file."""

    space: Floats
    """Where the sampler looked for neighbours."""

    levels: Floats
    """The categories, each of which adds 1 to a squared distance where it differs."""

    values: Floats
    """The interpolated columns, in steps of their rounding."""

    def share_between(self, rows: range, n_real: int, n_probes: int) -> float:
        """Of a spread of these rows, the share on a segment between two of the first ``n_real``."""
        probes = np.unique(np.linspace(rows[0], rows[-1], n_probes).astype(np.intp))
        return float(np.mean([self.is_between(row, n_real) for row in probes]))

    def repeat_earlier(self, n_real: int) -> bool:
        """Whether nearly all later rows have an earlier row's very numbers, as in a panel."""
        keys = row_keys(number_features(self.space), 1)
        return bool(np.isin(keys[n_real:], keys[:n_real]).mean() >= _NEARLY_ALL)

    def is_between(self, row: int, n_real: int) -> bool:
        distances = self._distances(np.array([row]), slice(n_real))[0]
        distances[row : row + 1] = np.inf
        count = min(_CANDIDATES, n_real - (row < n_real))
        near = np.argpartition(distances, count - 1)[:count]
        ends = near[np.argsort(self._distances(near, near), axis=1)[:, : _NEIGHBOURS + 1]]
        start = self.values[near, None]
        offset, span = self.values[row] - start, self.values[ends] - start
        # Each column allows a range of places along the segment, and the ranges must meet.
        span[span == 0] = 1e-9
        centre, reach = offset / span, 0.99 / np.abs(span)
        least, most = (centre - reach).max(axis=2), (centre + reach).min(axis=2)
        return bool((least.clip(min=0) <= most.clip(max=1)).any())

    def _distances(self, rows: Integers, others: Integers | slice) -> Floats:
        squares = ((self.space[rows, None] - self.space[others]) ** 2).sum(axis=2)
        return np.asarray(squares + (self.levels[rows, None] != self.levels[others]).sum(axis=2))


def find_appended(columns: list[Column], codes: Integers, sizes: Integers) -> NDArray[np.bool_]:
    """The rows must be distinct. ``sizes`` are those of the classes with their copies."""
    found = np.zeros(len(codes), bool)
    numbers = [it for it in columns if it.role is Role.NUMBER and len(it.sample) > 1]
    numbers = numbers[:: len(numbers) // _MOST_COLUMNS + 1]
    if not any(len(it.sample) >= _FEWEST_VALUES for it in numbers):
        return found
    categories = [it for it in columns if it.role is Role.CATEGORY][:_MOST_COLUMNS]
    starts = run_starts(codes)
    seen: set[int] = set()
    # A sampler adds one run for each class, so the runs are read from the end.
    for start in starts[::-1][: len(sizes)]:
        if (code := codes[start]) in seen or (len(seen) == _MOST_CLASSES and not found.any()):
            break
        seen.add(code)
        rows = np.flatnonzero(codes == code)
        n_before = int(rows.searchsorted(start))
        is_large = sizes >= 0.98 * sizes.max()
        is_levelled = bool(is_large[code] and is_large.sum() > 1)
        is_long = len(rows) - n_before >= max(_FEWEST_MADE, 0.1 * len(rows))
        if not is_long or not (is_levelled or n_before >= _FEWEST_REAL):
            continue
        for scaled in (False, True):
            points = _class_of(numbers, categories, rows, scaled)
            n_real = _count_real(points, n_before, is_levelled)
            if n_real and not points.repeat_earlier(n_real):
                found[rows[n_real:]] = True
                break
    return found


def _class_of(
    numbers: list[Column], categories: list[Column], rows: Integers, scaled: bool
) -> _Class:
    def matrix(columns: list[Column]) -> Floats:
        cells = np.array([it.values[rows] for it in columns], np.float64).reshape(-1, len(rows))
        return np.ascontiguousarray(np.nan_to_num(cells.T, posinf=0, neginf=0))

    space = matrix(numbers)
    # Codes of levels that were stored as numbers are not interpolated.
    varied = [len(it.sample) >= _FEWEST_VALUES for it in numbers]
    values = (space / np.array([it.step for it in numbers], np.float64))[:, varied]
    spreads = space.std(axis=0)
    spreads[spreads == 0] = spreads.max() or 1
    # SMOTENC weighs a differing category by the median deviation of the numbers.
    return _Class(space / (spreads if scaled else np.median(spreads)), matrix(categories), values)


def _count_real(points: _Class, n_before: int, is_levelled: bool) -> int:
    """How many of the class's first rows the others were made from; 0 if they were not."""
    n_rows, width = points.space.shape
    most = min(int(0.9 * n_rows), n_rows - _FEWEST_MADE, _MOST_CELLS // width)

    def share(n_real: int, n_probes: int) -> float:
        return points.share_between(range(n_real, n_rows), n_real, n_probes)

    def suffice(n_real: int) -> bool:
        return share(n_real, _FIRST_PROBES) >= 0.6 and share(n_real, _PROBES // 4) >= _MOSTLY

    n_real = max(n_before, _FEWEST_REAL)
    if n_real > most:
        return 0
    if not suffice(n_real):
        # In a file that was sorted by class, the last run begins with real rows.
        while is_levelled and (n_real := int(1.25 * n_real) + 1) <= most:
            if suffice(n_real):
                break
        else:
            return 0
    # Real rows are mostly on no segment, so the boundary is where such rows end.
    while n_real < most and points.share_between(range(n_real, n_real + 8), n_real, 8) < 0.6:
        n_real += max(2, n_real // 50)
    made, real = min(_PROBES, n_rows - n_real), min(_PROBES, n_real)
    later, earlier = share(n_real, made), points.share_between(range(n_real), n_real, real)
    if later < _MOSTLY or 1 - later > (1 - earlier) / 3:
        return 0
    # Fisher's exact test.
    hits = round(later * made)
    total = hits + round(earlier * real)
    ways = sum(comb(made, it) * comb(real, total - it) for it in range(hits, total + 1))
    return n_real if ways / comb(made + real, total) < _CHANCE else 0
