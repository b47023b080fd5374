"""The nearest rows of a few probes, or of every row, for the leak checks."""

import numpy as np
from numpy.typing import NDArray

from steelyard.runtime.arrays import Floats, Integers
from steelyard.runtime.threads import blocks

MOST_PROBES = 400
_BLOCK_CELLS = 2**20
_BLOCK_ROWS = 2**15
_FOLD = 16
_ROWS_FOR_BRUTE_FORCE = 30_000
_TREE_DIMENSIONS = 6


def nearest_others(
    values: Floats, rows: Integers, count: int, among: Integers | None = None
) -> tuple[NDArray[np.intp], Floats]:
    """For each of these rows its nearest others, nearest first, and the distances to them."""
    others = values if among is None else values[among]
    count, width = min(count + 1, len(others)), values.shape[1]
    few = len(others) <= _ROWS_FOR_BRUTE_FORCE and width > _TREE_DIMENSIONS / 2
    search = _by_brute_force if few or len(rows) <= MOST_PROBES else _by_tree
    found = search(others, values[rows], count)
    found = found if among is None else among[found].astype(np.intp)
    lengths = np.empty(found.shape)
    for part in blocks(len(rows), _BLOCK_CELLS // (count * width) + 1):
        legs = values[found[part]] - values[rows[part], None]
        lengths[part] = np.sqrt(np.einsum("ijk,ijk->ij", legs, legs))
    order = np.argsort(np.where(found == rows[:, None], np.inf, lengths), axis=1)[:, :-1]
    return np.take_along_axis(found, order, axis=1), np.take_along_axis(lengths, order, axis=1)


def _by_tree(values: Floats, probes: Floats, count: int) -> NDArray[np.intp]:
    from scipy.spatial import KDTree

    # A projection keeps segments straight, and a tree is quick only in few dimensions.
    if values.shape[1] > _TREE_DIMENSIONS:
        shape = values.shape[1], _TREE_DIMENSIONS
        axes = np.linalg.qr(np.random.default_rng(0).normal(size=shape))[0]
        values, probes = values @ axes, probes @ axes
    return np.asarray(KDTree(values).query(probes, count)[1], np.intp).reshape(-1, count)


def _by_brute_force(values: Floats, probes: Floats, count: int) -> NDArray[np.intp]:
    halves, found = np.einsum("ij,ij->i", values, values) / 2, []
    for some in blocks(len(probes), _BLOCK_CELLS // min(len(values), _BLOCK_ROWS)):
        own, places, kept = -probes[some], [], []
        for part in blocks(len(values), _BLOCK_ROWS):
            distances = own @ values[part].T
            distances += halves[part]
            least = least_places(distances, count)
            places.append(least + part.start)
            kept.append(np.take_along_axis(distances, least, axis=1))
        found.append(np.take_along_axis(np.hstack(places), least_places(np.hstack(kept), count), 1))
    return np.concatenate(found)


def least_places(table: Floats, count: int) -> NDArray[np.intp]:
    """In each row, the places of its ``count`` least entries, in no order."""
    n_rows, width = table.shape
    if width <= count:
        return np.broadcast_to(np.arange(width), table.shape)
    if (stride := width // _FOLD) < 4 * count:
        return np.argpartition(table, count - 1, axis=1)[:, :count].copy()
    # They lie in the sets of columns whose minima are least, and a minimum is far quicker to take.
    minima = table[:, : stride * _FOLD].reshape(n_rows, _FOLD, stride).min(axis=1)
    sets = least_places(minima, count)[:, :, None] + stride * np.arange(_FOLD)
    rest = np.tile(np.arange(stride * _FOLD, width), (n_rows, 1))
    places = np.hstack([sets.reshape(n_rows, -1), rest])
    return np.take_along_axis(places, least_places(np.take_along_axis(table, places, 1), count), 1)
