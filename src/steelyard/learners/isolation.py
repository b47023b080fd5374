"""Isolation forests (Liu, Ting and Zhou, 2008): random cuts part an unusual row sooner."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from steelyard.archive.state import Reader, State
from steelyard.features.matrices import number_features
from steelyard.forest.layout import Packed, Record, empty_packed
from steelyard.forest.trees import Trees
from steelyard.learners.base import draw_seed
from steelyard.runtime.arrays import Array, Floats
from steelyard.runtime.jit import lean_kernel, lean_step
from steelyard.runtime.primitives import random_bits, random_share, scaled_below

_ROWS_PER_TREE = 256


@dataclass(frozen=True)
class Isolation:
    """Its trees add up to a row's mean depth."""

    trees: Trees

    @classmethod
    def fit(cls, matrix: Floats, n_trees: int, rng: np.random.Generator) -> Self:
        size, width = min(len(matrix), _ROWS_PER_TREE), matrix.shape[1]
        samples = np.array([rng.choice(len(matrix), size, replace=False) for _ in range(n_trees)])
        out = empty_packed(n_trees, 2 * size * n_trees, size * n_trees)
        stack = np.empty((max(size - 1, 1).bit_length() + 1, 4), np.int64)
        rows = np.ascontiguousarray(matrix, np.float32)
        _grow(rows, samples, _unfinished_depths(size), draw_seed(rng), np.arange(width), stack, out)
        return cls(Trees.join([Trees(out, width, 1)]))

    def __call__(self, matrix: Floats, n_jobs: int | None) -> NDArray[np.float64]:
        return self.trees.totals(number_features(matrix), n_jobs)[:, 0]

    def to_state(self) -> State:
        return self.trees.to_state()

    @classmethod
    def from_state(cls, state: Reader, width: int) -> Self:
        return cls(Trees.from_state(state, width, 1))


def _unfinished_depths(most_rows: int) -> NDArray[np.float64]:
    """By a leaf's rows: the further depth that they would have needed to part, on average."""
    sizes = np.arange(2, most_rows + 1)
    return np.append([0, 0], 2 * np.cumsum(1 / (sizes - 1)) - 2 * (sizes - 1) / sizes)


@lean_kernel
def _grow(
    matrix: Array,
    samples: Array,
    unfinished: Array,
    seed: int,
    features: Array,
    stack: Array,
    out: Packed,
) -> None:
    """``stack`` has a row for each depth: a node's start, stop and depth, and whose right it is."""
    place = n_leaves = 0
    for tree in range(len(samples)):
        stack[0, 0], stack[0, 1], stack[0, 2], stack[0, 3] = 0, samples.shape[1], 0, -1
        height = 1
        while height:
            height -= 1
            top = stack[height]
            start, stop, depth, right_of = top[0], top[1], top[2], top[3]
            if right_of >= 0:
                out.nodes[right_of].skip = place - right_of
            node, rows, n_left = out.nodes[place], samples[tree, start:stop], 0
            node.threshold, node.feature, node.skip = np.nan, 0, 0
            out.kinds[place] = out.links[place] = out.worth[place] = 0
            if len(rows) > 1 and depth < len(stack) - 1:
                n_left = _cut(matrix, rows, random_bits(seed, place), features, node)
            if n_left:
                top[0], top[2], top[3] = start + n_left, depth + 1, place
                left = stack[height + 1]
                left[0], left[1], left[2], left[3] = start, start + n_left, depth + 1, -1
                height += 2
            else:
                out.links[place], out.worth[place] = n_leaves - out.entry_starts[tree], len(rows)
                entry = out.entries[n_leaves]
                entry.value = (depth + unfinished[len(rows)]) / len(samples)
                entry.key = entry.remaining = 0
                n_leaves += 1
            place += 1
        out.node_starts[tree + 1], out.entry_starts[tree + 1] = place, n_leaves


@lean_step
def _cut(matrix: Array, rows: Array, seed: int, features: Array, node: Record) -> int:
    """Cut a random feature that varies, put the left rows first, and say how many; else 0."""
    for tried in range(len(features)):
        pick = tried + scaled_below(random_bits(seed, tried + 1), len(features) - tried)
        feature = features[pick]
        features[pick], features[tried] = features[tried], feature
        low = high = float(matrix[rows[0], feature])
        for row in rows:
            low, high = min(low, matrix[row, feature]), max(high, matrix[row, feature])
        threshold = low + random_share(seed, 0) * (high - low)
        if low <= threshold < high:
            node.threshold, node.feature, n_left = threshold, feature, 0
            for slot in range(len(rows)):
                if matrix[rows[slot], feature] <= threshold:
                    rows[slot], rows[n_left] = rows[n_left], rows[slot]
                    n_left += 1
            return n_left
    return 0
