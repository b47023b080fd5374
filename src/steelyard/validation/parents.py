"""The real rows among those that seem interpolated: where several segments of other rows end.

In few columns a real row often lies between two others by chance. It differs from a synthetic row
in that other rows lie on the segments from it to its real neighbours.
"""

import numpy as np
from numpy.typing import NDArray

from steelyard.runtime.arrays import Floats, Integers
from steelyard.runtime.threads import blocks

_ROUNDS = 8
_ENDS = 10
_CHILDREN = 48
_FEWEST_CHILDREN = 2


def with_parents(
    values: Floats, steps: Floats, scales: Floats, real: NDArray[np.bool_], reach: float
) -> NDArray[np.bool_]:
    """``real``, and the rows that are needed as ends of the segments that the others lie on.

    A row of ``real`` within ``reach`` of such an end, and on its segment, gives way to it.
    """
    real, grid, n_idle = real.copy(), values / steps, 0
    orphans = np.flatnonzero(~real)
    for number in range(_ROUNDS):
        # The sampler may have found its neighbours in the columns' own units, or in scaled ones.
        space = values if number % 2 else values * scales
        ends = _nearest(space, np.flatnonzero(real), np.arange(len(real)), _ENDS)
        orphans = orphans[~real[orphans]]
        orphans = orphans[~_are_explained(grid, orphans, ends)]
        if len(orphans) <= _FEWEST_CHILDREN or n_idle == 2:
            break
        parents = _parents(grid, np.flatnonzero(~real), orphans, ends, space)
        real[parents], n_idle = True, 0 if len(parents) else n_idle + 1
        if len(parents):
            ends = _nearest(space, np.flatnonzero(real), parents, _ENDS + 1)[:, 1:]
            spans = grid[ends] - grid[parents, None]
            on = _on_segments(spans[:, :, None], spans[:, None]).any(axis=2)
            close = np.linalg.norm(spans * steps, axis=2) <= reach
            real[np.setdiff1d(ends[on & close], parents)] = False
    return real


def explained_beyond_chance(
    values: Floats, steps: Floats, scales: Floats, real: NDArray[np.bool_]
) -> float:
    """The share of the other rows that lie between nearby real rows, less that of the real ones.

    Two standard errors are taken off, since few real rows may be left.
    """
    rows, found = np.arange(len(real)), np.zeros(len(real), bool)
    for space in (values, values * scales):
        ends = _nearest(space, np.flatnonzero(real), rows, _ENDS + 1)
        ends = np.where(real[:, None], ends[:, 1:], ends[:, :-1])
        found |= _are_explained(values / steps, rows, ends)
    error = np.sqrt(sum(found[it].var() / it.sum() for it in (real, ~real)))
    return float(found[~real].mean() - found[real].mean() - 2 * error)


def _nearest(space: Floats, among: Integers, rows: Integers, count: int) -> NDArray[np.intp]:
    from scipy.spatial import KDTree

    found = KDTree(space[among]).query(space[rows], min(count, len(among)))[1]
    return np.asarray(among[found.reshape(len(rows), -1)], np.intp)


def _on_segments(offsets: Floats, spans: Floats) -> NDArray[np.bool_]:
    """Whether each offset from a segment's start is on it, to within a step of rounding."""
    along = (offsets * spans).sum(axis=-1) / (spans**2).sum(axis=-1).clip(1e-30)
    off = np.abs(offsets - along[..., None] * spans).max(axis=-1)
    return np.asarray((along > 0) & (along < 1) & (off <= 1))


def _are_explained(grid: Floats, rows: Integers, ends: Integers) -> NDArray[np.bool_]:
    first, second = np.triu_indices(ends.shape[1], 1)
    found = np.zeros(len(rows), bool)
    for part in blocks(len(rows), 2000):
        near = grid[ends[rows[part]]]
        offsets = grid[rows[part], None] - near[:, first]
        found[part] = _on_segments(offsets, near[:, second] - near[:, first]).any(axis=1)
    return found


def _parents(
    grid: Floats, rows: Integers, orphans: Integers, ends: Integers, space: Floats
) -> Integers:
    """Greedily, the rows that explain most orphans beyond those on their fullest segment."""
    near, candidates = _nearest(space, orphans, rows, _CHILDREN), []
    for part in blocks(len(rows), 500):
        start = grid[rows[part], None]
        offsets, spans = grid[near[part]] - start, grid[ends[rows[part]]] - start
        on = _on_segments(offsets[:, None], spans[:, :, None])
        # A row within rounding of the start is on every segment.
        on &= (np.abs(offsets).max(axis=2) > 3)[:, None]
        gains = _gains(on)
        candidates += [
            (gains[it], rows[part][it], near[part][it], on[it])
            for it in np.flatnonzero(gains >= _FEWEST_CHILDREN)
        ]
    taken, parents = np.zeros(len(grid), bool), []
    for _, row, children, on in sorted(candidates, key=lambda it: -it[0]):
        if not taken[row] and _gains(on & ~taken[children]) >= _FEWEST_CHILDREN:
            taken[children[on.any(axis=0)]] = True
            parents.append(int(row))
    return np.array(parents, np.intp)


def _gains(on: NDArray[np.bool_]) -> NDArray[np.intp]:
    """From flags by [..., segment, orphan]. A synthetic row explains those on its own line too."""
    return np.asarray(on.any(axis=-2).sum(axis=-1) - on.sum(axis=-1).max(axis=-1))
