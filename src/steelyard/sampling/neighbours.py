"""The one neighbour search. It is exact, and the same at any thread count."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp
from sklearn.base import clone

from steelyard.features.numeric import NumericLayout
from steelyard.runtime.allowed import is_count
from steelyard.runtime.arrays import Floats, Integers
from steelyard.runtime.errors import InputError
from steelyard.runtime.threads import blocks, map_threads, worker_count
from steelyard.sampling.neighbour_kernels import (
    GROUP,
    Entries,
    Found,
    Tree,
    search_index,
    search_tree,
)
from steelyard.sampling.pool import Pool
from steelyard.sampling.space import Search, Space

Points = NDArray[np.float32]

_MOST_TREE_NUMBERS = 100
_WORTH_SORTING = 256
_BLOCK_CELLS = 2**19
_CELLS_WORTH_THREADS = 2**26
_COMMON_SHARE = 1 / 16


class Neighbours(NamedTuple):
    """Per query, nearest first."""

    rows: Integers
    distances: Floats


def neighbour_count(neighbours: Any, counts_self: bool = True) -> int:
    """How many other rows a count or an estimator asks for."""
    if is_count(neighbours):
        return int(neighbours)
    if not is_count(neighbours.n_neighbors, 1 + counts_self):
        raise InputError(f"The estimator needs n_neighbors of {1 + counts_self} or more. Raise it.")
    return int(neighbours.n_neighbors - counts_self)


def searching(
    pool: Pool, space: Space, neighbours: Any, counts_self: bool = True
) -> tuple[Space, int]:
    """The space and the count that a parameter such as `k_neighbors` stands for."""
    if not is_count(neighbours):
        layout = NumericLayout.learn(space.features.take(pool.rows))
        space = replace(space, search=Search(neighbours, layout))
    return space, neighbour_count(neighbours, counts_self)


def fitted_search(space: Space, rows: Integers, y: Integers) -> Any:
    """The user's estimator, fitted on these rows, and asking for no more than there are."""
    assert space.search
    estimator = clone(space.search.estimator)
    estimator.set_params(n_neighbors=min(estimator.n_neighbors, len(rows)))
    return estimator.fit(plain_numbers(space, rows), y)


def plain_numbers(space: Space, rows: Integers) -> Any:
    assert space.search
    return space.search.layout.matrix(space.features.take(rows))


def nearest(space: Space, queries: Integers, among: Integers, k: int) -> Neighbours:
    """The `k` rows of `among` nearest to each query, or as many as there are.

    A row is not its own neighbour, though its duplicates are.
    """
    if k >= len(among):
        k = len(among) - int(np.isin(queries, among).any())
    shape = (len(queries), k)
    if space.search and k and len(queries):
        return _search_foreign(space, queries, among, k)
    found = Found(queries.astype(np.int64), np.zeros(shape, np.int64), np.full(shape, np.inf, "f4"))
    if found.rows.size:
        wide = space.features.sparse.shape[1] or space.n_numbers > _MOST_TREE_NUMBERS
        search = _search_wide if wide else _search_narrow
        search(space, among.astype(np.int64), found)
    return Neighbours(found.rows, np.sqrt(found.squares.clip(0), dtype=np.float64))


def regions(space: Space, rows: Integers, size: int) -> list[Integers]:
    """The rows in parts of `size` to twice that, each compact in the dense columns, if any."""
    if len(space.layout.place):
        rows = rows[_spatial_order(space, rows, size)[0]]
    return np.split(rows, np.arange(1, len(rows) // size) * size)


def squared_distances(points: Any, others: Any) -> Floats:
    """Between all the rows of two of a space's matrices."""
    points, others = points.astype(np.float64), others.astype(np.float64)
    products = (-2 * points) @ others.T
    squares: Floats = products.toarray() if sp.issparse(products) else products
    squares += _squared_norms(points)[:, None]
    squares += _squared_norms(others)
    return np.maximum(squares, 0, out=squares)


def _squared_norms(points: Any) -> Any:
    if not sp.issparse(points):
        return np.einsum("ij,ij->i", points, points)
    return sp.csr_array((points.data**2, points.indices, points.indptr), points.shape).sum(axis=1)


def _search_foreign(space: Space, queries: Integers, among: Integers, k: int) -> Neighbours:
    estimator = fitted_search(space, among, np.zeros(len(among), np.int64))
    distances, places = estimator.kneighbors(plain_numbers(space, queries), min(k + 1, len(among)))
    others = np.argsort(among[places] == queries[:, None], axis=1, kind="stable")[:, :k]
    return Neighbours(*(np.take_along_axis(it, others, 1) for it in (among[places], distances)))


def _search_narrow(space: Space, among: Integers, found: Found) -> None:
    width = len(space.layout.place)
    leaf_size = min(256 if width > 8 else 64, -(-len(among) // 32) * 32)
    sort = min(len(found.own), len(among)) > _WORTH_SORTING + 16 * width
    tree = _build_tree(space, among, leaf_size, sort)
    order = _spatial_order(space, found.own, GROUP)[0] if sort else np.arange(len(found.own))

    def search(block: slice) -> None:
        at = order[block]
        part = Found(found.own[at], found.rows.take(at, axis=0), found.squares.take(at, axis=0))
        scratch = np.empty(128, np.int64), np.empty(GROUP, "f4"), np.empty(leaf_size, "f4")
        search_tree(tree, space.tiles(part.own, GROUP), part, *scratch)
        found.rows[at], found.squares[at] = part.rows, part.squares

    groups = int(np.clip(2**22 // tree.leaves.size, 1, 64)) * (16 if sort else 1)
    if len(order) * tree.leaves.size > _CELLS_WORTH_THREADS:
        # Several tasks for each thread, since some queries take far longer than others.
        groups = min(groups, -(-len(order) // (4 * GROUP * worker_count(space.n_jobs))))
    map_threads(search, blocks(len(order), GROUP * groups), space.n_jobs)


def _spatial_order(space: Space, rows: Integers, size: int) -> tuple[Integers, Integers]:
    """Positions in the order of a k-d tree with leaves of `size`, and each inner node's column."""
    points = space.tiles(rows, 1, space.n_jobs)[..., 0]
    n_points, n_columns = points.shape
    n_leaves, n_numbers = _leaf_slots(n_points, size), _first_category(space)
    split = np.zeros(n_leaves, np.int64)
    order: Integers = np.arange(n_points)
    n_nodes = 1
    while n_nodes < n_leaves:
        span = n_leaves * size // n_nodes
        used = -(-n_points // span)
        nodes = np.pad(order, (0, used * span - n_points), mode="edge").reshape(used, span)
        sample = points[nodes[:, :: max(1, span // 32)]]
        spread = sample.var(axis=1)
        spread[:, n_numbers:] = (sample != sample[:, :1])[..., n_numbers:].mean(axis=1)
        columns = split[n_nodes : n_nodes + used] = spread.argmax(axis=1)
        keys = points.ravel()[nodes * n_columns + columns[:, None]]
        keys.ravel()[n_points:] = np.inf
        halves = np.argpartition(keys, span // 2, axis=1) + np.arange(used)[:, None] * span
        order = nodes.ravel()[halves[halves < n_points]]
        n_nodes *= 2
    return order, split


def _leaf_slots(n_points: int, size: int) -> int:
    return 1 << (-(-n_points // size) - 1).bit_length()


def _first_category(space: Space) -> int:
    return -(-space.n_numbers // 4) * 4


def _build_tree(space: Space, rows: Integers, size: int, sort: bool) -> Tree:
    """Unsorted leaves get boxes that hold everything, so the search is by brute force."""
    level = _leaf_slots(len(rows), size)
    split: Integers = np.zeros(level, np.int64)
    if sort:
        order, split = _spatial_order(space, rows, size)
        rows = rows[order]
    leaves = space.tiles(rows, size, space.n_jobs)
    leaf_rows = np.concatenate([rows, np.full(-len(rows) % size, -1)]).reshape(-1, size)
    low = np.full((2 * level, leaves.shape[1]), np.inf, np.float32)
    high = -low
    low[level : level + len(leaves)] = leaves.min(axis=2) if sort else -np.inf
    high[level : level + len(leaves)] = leaves.max(axis=2) if sort else np.inf
    while level > 1:
        left, right = slice(level, 2 * level, 2), slice(level + 1, 2 * level, 2)
        low[level // 2 : level] = np.minimum(low[left], low[right])
        high[level // 2 : level] = np.maximum(high[left], high[right])
        level //= 2
    return Tree(leaves, leaf_rows, low, high, split, _first_category(space))


def _search_wide(space: Space, among: Integers, found: Found) -> None:
    """Numbers and common columns go through a matrix product, and the rest through an index."""
    references = space.sparse_part(among)
    filled = np.bincount(references.indices, minlength=references.shape[1])
    is_common = filled > max(8, _COMMON_SHARE * len(among))
    common = np.flatnonzero(is_common)

    def dense_and_norms(rows: Integers, block: sp.csr_array) -> tuple[Points, Points]:
        numbers = space.scaled_numbers(rows)
        norms = _squared_norms(numbers) + _squared_norms(block)
        return np.hstack([numbers, block[:, common].toarray()]) if len(common) else numbers, norms

    dense, norms = dense_and_norms(among, references)
    by_column = references.tocsc()
    by_column.data[np.repeat(is_common, filled)] = 0
    by_column.eliminate_zeros()
    index = _entries(by_column)

    def search(block: slice) -> None:
        part = Found(*(field[block] for field in found))
        queries = space.sparse_part(part.own)
        own_dense, own_norms = dense_and_norms(part.own, queries)
        partial = (-2 * own_dense) @ dense.T
        partial += norms
        partial += own_norms[:, None]
        search_index(_entries(queries), index, among, partial, part)

    size = max(128, _BLOCK_CELLS // len(among))
    map_threads(search, blocks(len(found.own), size), space.n_jobs)


def _entries(matrix: Any) -> Entries:
    indices = matrix.indices.astype(np.int32, copy=False)
    return Entries(matrix.indptr.astype(np.int64), indices, matrix.data)
