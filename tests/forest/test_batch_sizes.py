"""Rows go down as sets, as lists or alone, by their number. Each way must reach the same leaves."""

import numpy as np
import pytest

from steelyard.features.matrices import number_features
from steelyard.forest.nodes import Leaf, Split, build_trees

pytestmark = pytest.mark.kernels


def random_tree(rng, n_splits):
    nodes = [None]
    for _ in range(n_splits):
        place = rng.choice([place for place, node in enumerate(nodes) if node is None])
        feature = int(rng.integers(4))
        levels = {2: rng.choice(63, 30).tolist(), 3: rng.choice(200, 150).tolist()}.get(feature)
        children = len(nodes), len(nodes) + 1
        threshold, missing_left = round(rng.normal(), 1), rng.random() < 0.5
        nodes[place] = Split(feature, *children, threshold, levels, missing_left)
        nodes += [None, None]
    return [node or Leaf({int(key): rng.normal() for key in rng.choice(3, 2)}) for node in nodes]


def walk(tree, row):
    node = tree[0]
    while isinstance(node, Split):
        value = row[node.feature]
        is_left = value in node.levels if node.levels else value <= node.threshold
        node = tree[
            node.left if (node.missing_left if np.isnan(value) else is_left) else node.right
        ]
    return [node.values.get(output, 0.0) for output in range(3)]


@pytest.mark.parametrize("n_rows", [1, 16, 17, 63, 64, 65, 128, 1500])
def test_totals_are_those_of_a_plain_walk(n_rows):
    rng = np.random.default_rng(n_rows)
    trees = [random_tree(rng, n_splits) for n_splits in (0, 1, 3, 10, 10, 60)]
    levels = rng.integers(-1, [70, 210], (n_rows, 2))
    rows = np.hstack([rng.normal(size=(n_rows, 2)).round(1), levels])
    rows[:, 1:][rng.random((n_rows, 3)) < 0.1] = np.nan
    reached = np.array([[walk(tree, row) for row in rows.tolist()] for tree in trees])
    packed, features = build_trees(trees, 4, 3), number_features(rows)
    np.testing.assert_array_equal(packed.totals(features, 1), sum(reached))
    voting = rng.random((len(trees), n_rows)) < 0.7
    totals = packed.totals(features, 1, lambda part: voting[:, part])
    np.testing.assert_array_equal(totals, sum(reached * voting[:, :, None]))
