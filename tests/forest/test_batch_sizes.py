"""Rows go through a circuit, in lists or alone, by their number. All must give the same totals."""

import pickle

import numpy as np
import pytest

from steelyard import ForestClassifier
from steelyard.features.matrices import number_features
from steelyard.forest.nodes import Leaf, Split, build_trees
from steelyard.forest.predicting import predictor
from steelyard.forest.predicting.circuit import add_totals
from steelyard.forest.predicting.circuit_builder import build_circuit
from steelyard.forest.predicting.traversal import Ballot

pytestmark = pytest.mark.kernels


def random_tree(rng, n_splits, n_outputs=3):
    nodes, open_places = [None], [0]
    for _ in range(n_splits):
        place, feature = open_places.pop(rng.integers(len(open_places))), int(rng.integers(5))
        n_levels = {2: 63, 3: 200}.get(feature)
        levels = n_levels and rng.choice(n_levels, rng.integers(1, 2 * n_levels)).tolist()
        # The features have some dozens of thresholds, some hundreds, and a few.
        few = rng.choice([-np.inf, -0.0, 0.0, 1.0, np.inf, np.nan])
        threshold = few if feature == 4 else round(rng.normal(), 1 + 2 * feature)
        children = len(nodes), len(nodes) + 1
        nodes[place] = Split(feature, *children, threshold, levels, rng.random() < 0.5)
        nodes += [None, None]
        open_places += children
    outputs = rng.choice(n_outputs, rng.choice([1, 2, 20]))
    return [
        node or Leaf({int(key): rng.normal() for key in rng.choice(outputs, 2)}) for node in nodes
    ]


def random_rows(rng, n_rows):
    numbers, levels = (
        rng.normal(size=(n_rows, 2)).round(1),
        rng.integers(-1, [70, 210], (n_rows, 2)),
    )
    rows = np.hstack([numbers, levels, rng.choice([-np.inf, 0, 1, 2, np.inf], (n_rows, 1))])
    rows[:, 1:][rng.random((n_rows, 4)) < 0.1] = np.nan
    return rows


def walk(tree, row, n_outputs=3):
    node = tree[0]
    while isinstance(node, Split):
        value = row[node.feature]
        is_left = value in node.levels if node.levels else value <= node.threshold
        node = tree[
            node.left if (node.missing_left if np.isnan(value) else is_left) else node.right
        ]
    return [node.values.get(output, 0.0) for output in range(n_outputs)]


@pytest.mark.parametrize("n_rows", [1, 16, 17, 64, 1500])
def test_totals_are_those_of_a_plain_walk(n_rows):
    rng = np.random.default_rng(n_rows)
    trees = [random_tree(rng, n_splits) for n_splits in (0, 1, 3, 10, 10, 60)]
    rows = random_rows(rng, n_rows)
    reached = np.array([[walk(tree, row) for row in rows.tolist()] for tree in trees])
    packed, features = build_trees(trees, 5, 3), number_features(rows)
    np.testing.assert_array_equal(packed.totals(features, 1), sum(reached))
    voting = rng.random((len(trees), n_rows)) < 0.7
    totals = packed.totals(features, 1, lambda part: voting[:, part])
    np.testing.assert_array_equal(totals, sum(reached * voting[:, :, None]))


@pytest.mark.parametrize(
    ("n_outputs", "dtype", "order"),
    [(1, "f8", "C"), (2, "f4", "F"), (8, "f8", "F"), (11, "f4", "C")],
)
def test_a_circuit_gives_the_totals_of_a_plain_walk(n_outputs, dtype, order):
    rng = np.random.default_rng(n_outputs)
    trees = [random_tree(rng, n_splits, n_outputs) for n_splits in (0, 1, 3, 10, 10, 60, 60, 2000)]
    rows, part = np.array(random_rows(rng, 1200), dtype, order=order), slice(70, 1200)
    reached = np.array([[walk(it, row, n_outputs) for row in rows[part].tolist()] for it in trees])
    circuit = build_circuit(build_trees(trees, 5, n_outputs).packed, 5, n_outputs)
    some = rng.random(reached.shape[:2]) < 0.7
    for voters, expected in [(some[:0], reached), (some, reached * some[:, :, None])]:
        totals = np.zeros(reached.shape[1:])
        add_totals(circuit, rows, part, Ballot(voters, totals, None))
        np.testing.assert_array_equal(totals, sum(expected))


@pytest.mark.parametrize(("n_classes", "min_samples_leaf"), [(2, 1), (5, 1), (12, 4)])
def test_a_forest_answers_a_large_batch_as_it_does_small_ones(
    n_classes, min_samples_leaf, monkeypatch
):
    rng, parts = np.random.default_rng(0), []
    X, new = rng.normal(size=(400, 3)).round(), rng.normal(size=(9000, 3))
    forest = ForestClassifier(30, min_samples_leaf=min_samples_leaf, random_state=0)
    forest.fit(X + rng.normal(size=X.shape) * (X > 0), rng.integers(n_classes, size=400))
    expected = [forest.predict_proba(it) for it in np.split(new, 180)]
    size = len(pickle.dumps(forest.trees_))
    monkeypatch.setattr(predictor, "add_totals", lambda *it: parts.append(add_totals(*it)))
    for n_jobs in (1, 3):
        found = forest.set_params(n_jobs=n_jobs).predict_proba(new)
        np.testing.assert_array_equal(found, np.vstack(expected))
    np.testing.assert_array_equal(forest.predict(new), found.argmax(axis=1))
    assert len(parts) >= 3
    assert len(pickle.dumps(forest.trees_)) == size


def test_trees_too_large_for_a_circuit_have_none():
    chain = [Split(0, place + 1, 20_000 + place + 1, place) for place in range(20_000)]
    trees = build_trees([chain + [Leaf({0: 1.0})] * 20_001], 1, 1)
    assert build_circuit(trees.packed, 1, 1) is None
