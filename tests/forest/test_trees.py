"""Packed trees against a plain walk over their nodes."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse as sp

from steelyard import InputError
from steelyard.archive.state import Reader
from steelyard.features.blocks import Features
from steelyard.forest.importance import contributions
from steelyard.forest.nodes import Leaf, Split, build_trees, read_nodes
from steelyard.forest.trees import Trees

pytestmark = pytest.mark.kernels
WIDTH = 140


def random_tree(rng, n_dense, with_levels):
    nodes = [None]
    for place, _ in enumerate(nodes):
        if len(nodes) > 40 or rng.random() < 0.2:
            outputs = rng.choice(3, rng.integers(1, 4), replace=False).tolist()
            nodes[place] = Leaf({output: rng.normal() for output in outputs}, rng.integers(1, 9))
            continue
        feature, levels = int(rng.integers(WIDTH)), None
        if with_levels and n_dense and rng.random() < 0.4:
            feature, levels = 0, sorted(rng.choice(rng.choice([10, 70]), 6, replace=False).tolist())
        children = rng.permutation([len(nodes), len(nodes) + 1]).tolist()
        nodes[place] = Split(
            feature, *children, rng.integers(-2, 3) / 2, levels, rng.random() < 0.5
        )
        nodes += [None, None]
    return nodes


def random_rows(rng, n_rows, n_dense, missing):
    X = rng.integers(-2, 3, (n_rows, WIDTH)) * (rng.random((n_rows, WIDTH)) < 0.4) / 2
    X[:, 0] = rng.integers(-1, 72, n_rows)
    X[rng.random(X.shape) < 0.02] = np.inf
    X[rng.random(X.shape) < missing] = np.nan
    sparse = sp.csr_array(X[:, n_dense:])
    return X, Features(X[:, :n_dense].copy(), np.zeros(n_dense, np.int32), sparse, False)


def walk(nodes, row):
    node = nodes[0]
    while isinstance(node, Split):
        value = row[node.feature]
        left = value <= node.threshold if node.levels is None else value in node.levels
        node = nodes[node.left if (node.missing_left if np.isnan(value) else left) else node.right]
    return [node.values.get(output, 0.0) for output in range(3)]


@given(
    seed=st.integers(0, 2**32),
    n_dense=st.sampled_from([0, 3, 64, 70, WIDTH, WIDTH]),
    n_rows=st.sampled_from([1, 7, 300]),
    with_levels=st.booleans(),
    missing=st.sampled_from([0, 0.1]),
)
def test_totals_are_those_of_a_plain_walk(seed, n_dense, n_rows, with_levels, missing):
    rng = np.random.default_rng(seed)
    plain = [random_tree(rng, n_dense, with_levels) for _ in range(4)]
    X, features = random_rows(rng, n_rows, n_dense, missing)
    each = np.array([[walk(nodes, row) for row in X] for nodes in plain])
    trees = build_trees(plain, WIDTH, 3)
    for same in [
        trees,
        build_trees([read_nodes(trees, tree) for tree in range(4)], WIDTH, 3),
        Trees.from_state(Reader(trees.to_state()), WIDTH, 3),
        Trees.join([trees[0], Trees.join([trees[1], trees[2]]), trees[3]]),
        pickle.loads(pickle.dumps(trees)),
    ]:
        np.testing.assert_allclose(same.totals(features), each.sum(axis=0), atol=1e-12)

    votes = rng.random((4, n_rows)) < 0.5
    voted = trees.totals(features, voters=lambda rows: votes[:, rows])
    np.testing.assert_allclose(voted, (each * votes[..., None]).sum(axis=0), atol=1e-12)


@pytest.mark.parametrize("n_dense", [0, 3, WIDTH])
def test_contributions_lead_from_the_mean_to_the_total(n_dense):
    rng = np.random.default_rng(1)
    plain = [random_tree(rng, n_dense, True) for _ in range(5)]
    trees, (_, features) = build_trees(plain, WIDTH, 3), random_rows(rng, 300, n_dense, 0.1)
    means = np.zeros(3)
    for nodes in plain:
        leaves = [node for node in nodes if isinstance(node, Leaf)]
        means += np.average([walk([leaf], None) for leaf in leaves], 0, [x.weight for x in leaves])
    outputs = rng.integers(3, size=300)
    moved = contributions(trees, features, outputs).sum(axis=1)
    totals = trees.totals(features)[np.arange(300), outputs]
    np.testing.assert_allclose(means[outputs] + moved, totals, atol=1e-5)


def test_altered_state_is_refused_or_stays_in_bounds():
    rng = np.random.default_rng(2)
    state = build_trees([random_tree(rng, 3, True) for _ in range(3)], WIDTH, 3).to_state()
    rows = [random_rows(rng, 20, n_dense, 0.1)[1] for n_dense in (3, WIDTH)]
    refused = 0
    for name in list(state) * 40:
        altered = state[name].copy()
        value = rng.choice([0, 1, 2, 4, 5, -1, -4, 60, WIDTH, 2**31 - 1, -(2**31), 2**62])
        altered[rng.integers(len(altered))] = np.array(value).astype(altered.dtype)
        try:
            trees = Trees.from_state(Reader(state | {name: altered}), WIDTH, 3)
        except InputError:
            refused += 1
            continue
        for features in rows:
            assert np.isfinite(trees.totals(features)).all()
            assert contributions(trees, features, np.zeros(20, int)).shape == (20, WIDTH)
    assert refused > 150
