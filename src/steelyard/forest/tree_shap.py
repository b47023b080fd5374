"""Exact SHAP values of a set of trees."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import roots_sh_legendre

from steelyard.features.blocks import Features
from steelyard.forest.predicting.attribution import fill_means
from steelyard.forest.predicting.shap_kernels import (
    Paths,
    PathSpace,
    add_shap_values,
    mark_varied,
    trace_players,
)
from steelyard.forest.trees import Trees
from steelyard.runtime.arrays import Array, Integers
from steelyard.runtime.threads import blocks, map_threads

_BLOCK_ROWS = 128
_BLOCK_CELLS = 2**22


@dataclass(frozen=True)
class TreeShap:
    """Of the mean of trees whose leaves are class shares, or of the sum of trees of logits.

    For two classes, the logits are centred, so that one is minus the other.
    """

    trees: Trees
    logits: bool = False

    def expected(self) -> NDArray[np.float64]:
        """Per class, the mean output over the rows that the trees were grown on."""
        roots = self.trees.packed.node_starts[:-1]
        return np.array([self._means(code)[1][roots].sum() for code in range(self.trees.n_outputs)])

    def values(
        self, features: Features, players: Integers, n_players: int, n_jobs: int | None
    ) -> NDArray[np.float64]:
        """Rows by players by classes. ``players`` gives the player of each feature."""
        packed, n_classes = self.trees.packed, self.trees.n_outputs
        values = np.zeros((len(features), n_players, n_classes))
        used, slots = _in_use(packed.nodes["feature"], self.trees.n_features)
        used_players, slot_players = _in_use(players[used], n_players)
        paths, depth = self._paths(slots, slot_players[slots])
        n_points = int(np.diff(paths.rules).max())
        size = np.clip(_BLOCK_CELLS // (len(used) + 2 * depth * n_points), 1, _BLOCK_ROWS)

        def fill(code: int) -> None:
            means, varied = self._means(code)[1], np.empty(len(slots), np.bool_)
            mark_varied(packed, means, varied)

            def of_block(rows: slice) -> None:
                columns = _columns(features.part(rows), used)
                out = np.zeros((len(used_players), columns.shape[1]))
                space = _path_space(depth, n_points, columns.shape[1])
                add_shap_values(packed, paths, means, varied, columns, space, out)
                values[rows, used_players, code] = out.T

            map_threads(of_block, blocks(len(features), int(size)), n_jobs)

        # Where the classes' values sum to zero, the rest give those of one class. The class with
        # the most pure leaves would take longest.
        n_pure = np.bincount(~packed.links[packed.links < 0], minlength=n_classes)
        implied = None if self.logits and n_classes > 2 else int(n_pure.argmax())
        for code in range(n_classes):
            if code != implied:
                fill(code)
        if implied is not None:
            values[:, :, implied] -= values.sum(axis=2)
        return values

    def _means(self, code: int) -> tuple[Array, Array]:
        """Per node: its training weight, and the mean of what its leaves add to the output."""
        trees = self.trees

        def of(output: int) -> Array:
            found = np.empty((2, len(trees.packed.nodes)))
            fill_means(trees.packed, output, found[0], found[1], np.zeros(trees.n_features))
            return found

        weights, means = of(code)
        if not self.logits:
            means /= len(trees)
        elif trees.n_outputs == 2:
            means = (means - of(1 - code)[1]) / 2
        return weights, means

    def _paths(self, slots: Array, players: Array) -> tuple[Paths, int]:
        """The paths, and the most nodes on one of them."""
        packed = self.trees.packed
        depths, earlier = np.zeros((2, len(slots)), np.int32)
        most_players = np.zeros(len(self.trees), np.int32)
        latest = np.zeros(players.max() + 1, np.int32)
        path = np.empty(np.diff(packed.node_starts).max(), np.int64)
        trace_players(packed, players, latest, path, depths, earlier, most_players)
        # For d players, d / 2 points are exact. The error of n points falls as exp(-4 n^2 / d),
        # so on very deep trees 3 sqrt(d) points leave only rounding error.
        needed = np.ceil(np.minimum(most_players / 2, 3 * np.sqrt(most_players))).clip(1)
        sizes, rule_of_tree = np.unique(needed.astype(np.int64), return_inverse=True)
        points, point_weights = np.hstack([roots_sh_legendre(size) for size in sizes])
        rules = np.column_stack([sizes.cumsum() - sizes, sizes.cumsum()])[rule_of_tree]
        paths = Paths(slots, players, earlier, self._means(0)[0], rules, points, point_weights)
        return paths, int(depths.max()) + 1


def _in_use(numbers: Integers, limit: int) -> tuple[Array, Array]:
    """The distinct numbers in order, and where each number is among them, without a sort."""
    is_used = np.zeros(limit, np.bool_)
    is_used[numbers] = True
    return np.flatnonzero(is_used), (is_used.cumsum(dtype=np.int32) - 1)[numbers]


def _columns(features: Features, used: Array) -> Array:
    width = features.dense.shape[1]
    n_dense = used.searchsorted(width)
    columns = np.empty((len(used), len(features)))
    columns[:n_dense] = features.dense[:, used[:n_dense]].T
    if n_dense < len(used):
        columns[n_dense:] = features.sparse[:, used[n_dense:] - width].toarray().T
    return columns


def _path_space(depth: int, n_points: int, n_rows: int) -> PathSpace:
    places, children_done = np.zeros((2, depth), np.int64)
    follows, goes_left = np.ones((2, depth, n_rows), np.int64)
    products, sums = np.zeros((2, depth, n_points, n_rows))
    products[0] = 1
    return PathSpace(places, children_done, np.ones(depth), follows, goes_left, products, sums)
