"""Which of a class's rows are real, when rounding leaves each segment in doubt.

A row may lie between two others by chance, or be the parent of rows that lie between it and its
neighbours. Belief propagation weighs the two against each other, for all rows at once.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steelyard.runtime.arrays import Floats, Integers
from steelyard.runtime.threads import blocks
from steelyard.validation.neighbours import least_places, nearest_others

_ENDS = 64
_SEGMENTS_A_ROW = 48
_ROUNDS = 40
_ROWS_AT_ONCE = 64
# In squared steps: of a rounded row from the segment between its rounded parents.
_VARIANCE = 0.2
# In log odds: for a segment, and against a row's being real, since most rows are made.
_SEGMENT_PRIOR = 1
_COST = 3
_MOST_LOG_ODDS = 40
_COMPARED = 300
_PARALLEL = 0.2
_MOST_COLUMNS_MOVE = 0.55
# In log odds a column: some hundreds of steps, which chance does not match.
_PRECISE = 5.5


class Segments(NamedTuple):
    """Rows that lie between two others, to within rounding."""

    rows: Integers
    starts: Integers
    ends: Integers
    log_odds: Floats
    """How much likelier the row is if it was drawn on the segment than in the box around it."""

    def take(self, places: NDArray[Any]) -> "Segments":
        return Segments(*(part[places] for part in self))


def segments_of(grid: Floats, spaces: list[Floats], rows: Integers, parents: Integers) -> Segments:
    """``grid`` is in steps of rounding. A row's parents are near it in one of the ``spaces``."""
    found = []
    for space in spaces:
        near = nearest_others(space, rows, _ENDS, parents)[0]
        near.sort(axis=1)
        found += [_between(grid, rows[it], near[it]) for it in blocks(len(rows), _ROWS_AT_ONCE)]
    both = Segments(*map(np.concatenate, zip(*found, strict=True)))
    keys = (both.rows * len(grid) + both.starts) * len(grid) + both.ends
    return both.take(np.unique(keys, return_index=True)[1])


def _between(grid: Floats, rows: Integers, near: Integers) -> Segments:
    legs = grid[near] - grid[rows, None]
    first, second = np.triu_indices(near.shape[1], 1)
    products = legs @ legs.transpose(0, 2, 1)
    squares, products = np.einsum("ijj->ij", products), products[:, first, second]
    row, pair = np.nonzero(products <= np.sqrt(squares.max(axis=1, keepdims=True)))
    a, b, products = squares[row, first[pair]], squares[row, second[pair]], products[row, pair]
    spans = (a + b - 2 * products).clip(1e-9)
    along = ((a - products) / spans).clip(0, 1)
    off = a - 2 * along * (a - products) + along**2 * spans
    close = off <= 0.4 * grid.shape[1] + 0.5
    row, pair, off = row[close], pair[close], off[close]
    sides = np.log(np.abs(legs[row, first[pair]] - legs[row, second[pair]]).clip(1))
    table = np.full((len(rows), len(first)), -np.inf)
    table[row, pair] = sides.sum(axis=1) - sides.max(axis=1)
    table[row, pair] += _SEGMENT_PRIOR - off / (2 * _VARIANCE)
    best = least_places(-table, _SEGMENTS_A_ROW)
    row, rank = np.nonzero(np.take_along_axis(table, best, axis=1) > -1)
    pair = best[row, rank]
    return Segments(rows[row], near[row, first[pair]], near[row, second[pair]], table[row, pair])


def made_rows(segments: Segments, n_rows: int) -> NDArray[np.bool_]:
    """The rows that are likelier made than real. Each lies between two rows that are not."""
    rows, starts, ends, log_odds = segments
    # Compressed, so that beyond all doubt the longer segment still wins.
    odds = np.exp(np.minimum(log_odds, _MOST_LOG_ODDS / 2 + log_odds / 20).clip(max=_MOST_LOG_ODDS))
    # A link joins a row to one possible parent, and carries the row's support for that parent.
    links, sides = np.unique(rows * n_rows + np.array([starts, ends]), return_inverse=True)
    (children, parents), sides = np.divmod(links, n_rows), sides.reshape(2, -1)
    support = np.zeros(len(links))
    as_real: Floats = np.zeros(n_rows)
    as_made: Floats = np.bincount(rows, odds, n_rows) / 16
    for _ in range(_ROUNDS):
        against = np.log(as_made.clip(1e-300))[parents] - as_real[parents] + support
        is_real = 1 / (1 + np.exp(against.clip(-60, 60)))
        start, end = is_real[sides]
        as_made = np.bincount(rows, odds * start * end, n_rows).astype(np.float64)
        if_real = np.bincount(sides.ravel(), np.append(odds * end, odds * start), len(links))
        otherwise = (as_made[children] - is_real * if_real).clip(0) + np.exp(as_real)[children]
        support = (support + np.log1p(if_real / otherwise)) / 2
        as_real = np.bincount(parents, support, n_rows).clip(max=200) - float(_COST)
    made = as_made > np.exp(as_real)
    return np.asarray(made & (np.bincount(rows, ~made[starts] & ~made[ends], n_rows) > 0))


def best_segments(segments: Segments, made: NDArray[np.bool_]) -> Segments:
    """For each row that has any, its likeliest segment between two real rows."""
    held = np.flatnonzero(~made[segments.starts] & ~made[segments.ends])
    held = held[np.argsort(-segments.log_odds[held])]
    return segments.take(held[np.unique(segments.rows[held], return_index=True)[1]])


def are_a_samplers(best: Segments, values: Floats, steps: Floats) -> bool:
    """Columns that depend on each other make parallel segments; counts make them in few columns."""
    some = best.take(np.arange(0, len(best.rows), len(best.rows) // _COMPARED + 1))
    if not len(spans := values[some.starts] - values[some.ends]):
        return False
    parallel = parallel_shares(spans, 0.99).mean()
    moving = np.median((np.abs(spans) > 2.5 * steps).sum(axis=1))
    if np.median(some.log_odds) >= _PRECISE * max(moving - 1, 1):
        return bool(parallel <= _PARALLEL)
    return bool(parallel <= 0.7 * _PARALLEL and moving >= _MOST_COLUMNS_MOVE * len(steps))


def parallel_shares(spans: Floats, cosine: float) -> Floats:
    """For each span, the share of them that are parallel to it."""
    directions = spans / np.linalg.norm(spans, axis=1, keepdims=True).clip(1e-30)
    return np.asarray((np.abs(directions @ directions.T) > cosine).mean(axis=1))
