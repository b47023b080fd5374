"""Every split of a tree against a brute-force search, by the impurity that it reaches."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse as sp

from steelyard import ForestClassifier
from steelyard.features.blocks import Features
from steelyard.forest.binning.column_index import index_columns, with_other_rows
from steelyard.forest.binning.sorted_columns import NEW_HALF, NEW_VALUE, ROW_BITS
from steelyard.forest.nodes import Leaf, read_nodes

pytestmark = pytest.mark.kernels


def impurity(y, weights, criterion):
    totals = np.bincount(y, weights)
    shares = totals[totals > 0] / totals.sum()
    per_row = 1 - shares @ shares if criterion == "gini" else -shares @ np.log(shares)
    return per_row * totals.sum()


def ways_to_split(X):
    for column in X.T:
        for value in [-np.inf, *np.unique(column[~np.isnan(column)])]:
            yield column <= value
            yield (column <= value) | np.isnan(column)


def goes_left(split, X):
    column = X[:, split.feature]
    chosen = column <= split.threshold if split.levels is None else np.isin(column, split.levels)
    return np.where(np.isnan(column), split.missing_left, chosen)


def as_features(X, n_dense, levels=0):
    levels = np.broadcast_to(levels, n_dense).astype(np.int32)
    return Features(X[:, :n_dense].copy(), levels, sp.csr_array(X[:, n_dense:]), False)


def one_tree(features, y, weights=None, **parameters):
    parameters = {"max_features": None, "bootstrap": False, "random_state": 0} | parameters
    return ForestClassifier(1, **parameters).fit(features, y, weights)


@pytest.mark.parametrize("n_dense", [5, 2, 0], ids=["dense", "mixed", "sparse"])
@given(
    seed=st.integers(0, 2**32),
    n_rows=st.integers(8, 90),
    n_classes=st.integers(2, 6),
    n_values=st.sampled_from([1, 3, 30]),
    missing=st.sampled_from([0, 0.2]),
    criterion=st.sampled_from(["gini", "entropy"]),
    min_leaf=st.sampled_from([1, 1, 3]),
)
def test_every_node_takes_the_best_split(
    n_dense, seed, n_rows, n_classes, n_values, missing, criterion, min_leaf
):
    rng = np.random.default_rng(seed)
    X = rng.integers(-n_values, n_values + 1, (n_rows, 5)) * (rng.random((n_rows, 5)) < 0.6) / 4
    X[rng.random(X.shape) < missing] = np.nan
    y, weights = rng.permutation(n_rows) % n_classes, rng.integers(1, 4, n_rows)
    features = as_features(X, n_dense)
    forest = one_tree(features, y, weights, criterion=criterion, min_samples_leaf=min_leaf)
    nodes, reached = read_nodes(forest.trees_, 0), forest.apply(features)[:, 0]

    def after(rows, left):
        return sum(
            impurity(y[side], weights[side], criterion) for side in (rows[left], rows[~left])
        )

    waiting = [(0, np.arange(n_rows))]
    for place, rows in waiting:
        node = nodes[place]
        ways = [way for way in ways_to_split(X[rows]) if min(way.sum(), (~way).sum()) >= min_leaf]
        if isinstance(node, Leaf):
            shares = np.bincount(y[rows], weights[rows]) / weights[rows].sum()
            assert node.values == pytest.approx({c: s for c, s in enumerate(shares) if s})
            assert node.weight == pytest.approx(weights[rows].sum() / weights.sum())
            assert len(node.values) == 1 or not ways
            assert (reached[rows] == place).all()
            continue
        left = goes_left(node, X[rows])
        assert min(left.sum(), (~left).sum()) >= min_leaf
        assert after(rows, left) == pytest.approx(min(after(rows, way) for way in ways))
        gain = impurity(y[rows], weights[rows], criterion) - after(rows, left)
        assert node.gain == pytest.approx(gain / weights.sum(), abs=1e-6)
        waiting += [(node.left, rows[left]), (node.right, rows[~left])]


@given(seed=st.integers(0, 2**32), n_levels=st.integers(2, 7), spacing=st.sampled_from([1, 30]))
def test_two_classes_get_the_best_of_all_sets_of_levels(seed, n_levels, spacing):
    rng = np.random.default_rng(seed)
    level = np.arange(120) % n_levels
    y = (rng.random(120) < rng.uniform(0.1, 0.9, n_levels)[level]).astype(int)
    X = np.where(level == 1, np.nan, level * spacing)[:, None]
    root = read_nodes(one_tree(as_features(X, 1, 200), y, max_depth=1).trees_, 0)[0]

    def after(left):
        return impurity(y[left], None, "gini") + impurity(y[~left], None, "gini")

    sets = (s for size in range(1, n_levels) for s in combinations(range(n_levels), size))
    assert after(goes_left(root, X)) == pytest.approx(min(after(np.isin(level, s)) for s in sets))


@pytest.mark.parametrize("n_levels", [20, 200, 1000])
def test_levels_of_many_classes_need_one_split_per_class(n_levels):
    rng = np.random.default_rng(0)
    level = np.arange(3000) % n_levels
    y = (rng.permutation(n_levels) % 5)[level]
    features = as_features(level[:, None].astype(float), 1, n_levels)
    forest = one_tree(features, y)
    assert (forest.predict(features) == y).all()
    assert len(read_nodes(forest.trees_, 0)) <= 13


def test_a_category_of_noise_does_not_crowd_out_a_weak_signal():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(0, 200, 1000), rng.normal(size=1000)])
    y = (rng.random(1000) < np.where(X[:, 1] > 0, 0.65, 0.35)).astype(int)
    assert read_nodes(one_tree(as_features(X, 2, [200, 0]), y).trees_, 0)[0].feature == 1


@pytest.mark.parametrize("n_dense", [1, 0], ids=["dense", "sparse"])
@pytest.mark.parametrize(
    "values",
    [
        1 + 1e-9 * np.arange(4),
        1e39 * np.arange(4),
        [-1.7e308, -1e-320, 1e-320, 1.7e308],
        1 + np.finfo(float).eps * np.arange(4),
        1 + np.finfo(np.float32).eps * np.arange(4, dtype=np.float32),
    ],
)
def test_close_and_huge_values_are_told_apart(n_dense, values):
    features, y = as_features(np.repeat(values, 3)[:, None], n_dense), np.repeat([0, 1, 0, 1], 3)
    assert (one_tree(features, y).predict(features) == y).all()


@pytest.mark.parametrize("n_dense", [1, 0], ids=["dense", "sparse"])
@pytest.mark.parametrize("n_ones", [3, 7])
def test_a_missing_value_first_met_in_prediction_follows_the_majority(n_dense, n_ones):
    y = (np.arange(10) < n_ones).astype(int)
    forest = one_tree(as_features(y[:, None] * 2.0, n_dense), y)
    assert forest.predict(as_features(np.array([[np.nan]]), n_dense)) == [n_ones > 5]


@pytest.mark.parametrize("n_dense", [1, 0], ids=["dense", "sparse"])
def test_a_tree_may_be_as_deep_as_it_has_rows(n_dense):
    X, y = np.arange(250.0)[:, None], np.arange(250) % 2
    features = as_features(X, n_dense)
    assert (one_tree(features, y).predict(features) == y).all()


def test_a_node_waits_for_the_one_feature_that_varies_in_it():
    X = np.ones((6, 400))
    X[:2, 77] = 2
    y = np.array([0, 0, 1, 1, 1, 0])
    for n_dense in (400, 0):
        features = as_features(X, n_dense)
        found = one_tree(features, y, max_features=1).predict_proba(features)[:, 1]
        assert found.tolist() == [0, 0, 0.75, 0.75, 0.75, 0.75]


def test_rows_with_no_entries_at_all_make_a_single_leaf():
    forest = one_tree(sp.csr_array((4, 9)), [0, 0, 0, 1])
    assert forest.predict_proba(sp.csr_array((1, 9))).tolist() == [[0.75, 0.25]]


@pytest.mark.parametrize("spread", [1, 1e-12], ids=["even", "bunched"])
def test_columns_are_sorted_before_and_after_rows_are_added(spread):
    rng = np.random.default_rng(0)
    X = (1 + spread * rng.random((900, 3))) * rng.choice([-1, 0, 1, 1, 1], (900, 3))
    X[::97], X[5::89] = 1e9, np.nan
    kept = np.arange(0, 500, 2)
    first = index_columns(sp.csr_array(X[:500]), 0, rng, 1)
    second = with_other_rows(first, kept, sp.csr_array(X[500:]), 0, 1)
    for table, rows in [(first, X[:500]), (second, np.vstack([X[kept], X[500:]]))]:
        for half in range(6):
            column = rows[:, table.features[half // 2]] * (-1) ** half
            steps, order = np.divmod(
                table.rows[slice(*table.starts[half : half + 2])], 1 << ROW_BITS
            )
            found = column[order]
            values = np.nan_to_num(found)
            assert steps.tolist() == [NEW_HALF, *NEW_VALUE * (values[1:] != values[:-1])]
            np.testing.assert_array_equal(found, np.sort(column[~(column <= 0)])[::-1])


def test_gathering_the_nodes_of_a_large_table_changes_no_tree(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.integers(4, size=(4000, 9)).astype(float)
    y = X[:, :3].sum(axis=1) + rng.normal(size=4000) > 7
    expected = ForestClassifier(4, random_state=0).fit(X, y).predict_proba(X)
    monkeypatch.setattr("steelyard.forest.binning.edges._CELLS_IN_CACHE", 0)
    assert (ForestClassifier(4, random_state=0).fit(X, y).predict_proba(X) == expected).all()
