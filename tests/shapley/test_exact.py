"""TreeSHAP against shap, LightGBM and the definition of a Shapley value."""

from functools import cache

import numpy as np
import pytest
from scipy import sparse as sp

import steelyard as sy
from steelyard.features.matrices import number_features
from steelyard.forest.nodes import Leaf, Split, build_trees, read_nodes
from steelyard.forest.tree_shap import TreeShap
from steelyard.shapley.players import feature_columns
from tests.shapley.cases import assert_sums, by_definition, mixed_table, numbers

pytestmark = [pytest.mark.kernels, pytest.mark.filterwarnings("ignore::steelyard.Note")]


def tree_game(trees, row, players):
    """The trees' output when only some players are known, and other splits go by weight."""
    forest = [read_nodes(trees, number) for number in range(len(trees))]

    @cache
    def weight(tree, place):
        node = forest[tree][place]
        if isinstance(node, Leaf):
            return node.weight
        return weight(tree, node.left) + weight(tree, node.right)

    def output(tree, place, known):
        node = forest[tree][place]
        if isinstance(node, Leaf):
            return np.array([node.values.get(code, 0.0) for code in range(trees.n_outputs)])
        if players[node.feature] not in known:
            parts = (weight(tree, it) * output(tree, it, known) for it in (node.left, node.right))
            return sum(parts) / weight(tree, place)
        value = row[node.feature]
        left = value <= node.threshold if node.levels is None else value in node.levels
        left = node.missing_left if np.isnan(value) else left
        return output(tree, node.left if left else node.right, known)

    return lambda known: sum(output(tree, 0, known) for tree in range(len(forest)))


@pytest.mark.parametrize("n_classes", [2, 4])
def test_a_forest_matches_shap(n_classes):
    pytest.importorskip("shap")
    from benchmarks.shap_peer import peer_explainer

    X, y = numbers(n_classes, width=12, missing=0.1)
    model = sy.ForestClassifier(8, class_weight="balanced", random_state=0).fit(X, y)
    peer = peer_explainer(model)
    np.testing.assert_allclose(model.shap_values(X[:140]), peer.shap_values(X[:140]), atol=1e-10)
    np.testing.assert_allclose(model.expected_value_, peer.expected_value, atol=1e-10)


@pytest.mark.parametrize("boosted", [False, True])
def test_each_kind_of_column_is_one_player(boosted):
    X, y = mixed_table(1500)
    model = (
        sy.BoostedClassifier(2, max_features=1.0)
        if boosted
        else sy.ForestClassifier(4, max_depth=9)
    ).set_params(random_state=0)
    model.fit(X, y)
    rows, features = X[:3], model.encoder_.transform(X[:3])
    players = feature_columns(model.encoder_.schema)
    found = model.shap_values(rows, log_odds=boosted)
    for row, values in zip(
        np.hstack([features.dense, features.sparse.toarray()]), found, strict=True
    ):
        wanted = by_definition(tree_game(model.trees_, row, players), X.width)
        np.testing.assert_allclose(values, wanted / (1 if boosted else 4), atol=1e-10)
    assert list(found.any(axis=(0, 2))) == [name != "id" for name in X.columns]


@pytest.mark.parametrize("n_classes", [2, 3])
def test_log_odds_match_lightgbm(n_classes, monkeypatch):
    from steelyard.learners import boosted

    boosters, convert = [], boosted.convert
    monkeypatch.setattr(boosted, "convert", lambda *it: boosters.append(it[0]) or convert(*it))
    X, y = numbers(n_classes, missing=0.1)
    model = sy.BoostedClassifier(10, random_state=0).fit(X, y)
    theirs = boosters[0].predict(X, pred_contrib=True).reshape(len(X), -1, X.shape[1] + 1)
    if n_classes == 2:
        theirs = np.hstack([-theirs, theirs])
    ours = model.shap_values(X, log_odds=True)
    np.testing.assert_allclose(ours, theirs[:, :, :-1].transpose(0, 2, 1), atol=1e-10)
    np.testing.assert_allclose(model.expected_log_odds_, theirs[0, :, -1], atol=1e-10)
    values = assert_sums(model, X)
    if n_classes == 2:
        slopes = values.sum(axis=1, keepdims=True) / ours.sum(axis=1, keepdims=True)
        assert (slopes > 0).all()
        np.testing.assert_allclose(values, ours * slopes, atol=1e-9)


def test_sparse_rows_get_the_values_of_dense_ones():
    X, y = numbers(3, width=30, missing=0.02)
    X[np.abs(X) < 1] = 0
    model = sy.ForestClassifier(5, random_state=0).fit(sp.csr_array(X), y)
    values = assert_sums(model, sp.csr_array(X))
    dense = TreeShap(model.trees_).values(number_features(X), np.arange(30), 30, 1)
    np.testing.assert_array_equal(values, dense)


def test_a_very_deep_tree_stays_exact():
    depth, nodes = 400, []
    for level in range(depth):
        nodes += Split(level, 2 * level + 2, 2 * level + 1, 0.5), Leaf({level % 2: 1.0})
    trees = build_trees([[*nodes, Leaf({1: 1.0}, 50.0)]], depth, 2)
    rows = number_features((np.random.default_rng(0).random((3, depth)) < [[0], [0.01], [1]]) * 1.0)
    explainer = TreeShap(trees)
    values = explainer.values(rows, np.arange(depth), depth, 1)
    np.testing.assert_allclose(
        values.sum(axis=1) + explainer.expected(), trees.totals(rows), atol=1e-10
    )


def test_leaves_of_no_weight_and_trees_of_one_leaf():
    empty = [Split(1, 3, 4, 0.0), Leaf({0: 1.0}), Leaf({1: 1.0}, 0.0), Leaf({0: 1.0}, 0.0)]
    trees = build_trees([[Split(0, 1, 2, 0.0), *empty], [Leaf({1: 1.0})]], 2, 2)
    rows = number_features(np.array([[-1.0, -1], [-1, 1], [1, -1]]))
    explainer = TreeShap(trees)
    totals = explainer.values(rows, np.arange(2), 2, 1).sum(axis=1) + explainer.expected()
    np.testing.assert_allclose(totals, trees.totals(rows) / 2, atol=1e-12)


def test_shap_plots_take_the_values():
    shap = pytest.importorskip("shap")
    from matplotlib import pyplot

    X, y = mixed_table()
    X = X.to_pandas()
    model = sy.ForestClassifier(3, random_state=0).fit(X, y)
    rows = X[:20]
    explanation = shap.Explanation(
        model.shap_values(rows)[:, :, 1],
        base_values=np.full(len(rows), model.expected_value_[1]),
        data=rows.to_numpy(),
        feature_names=list(rows.columns),
    )
    for plot, shown in [
        (shap.plots.waterfall, explanation[0]),
        (shap.plots.beeswarm, explanation),
        (shap.plots.bar, explanation),
    ]:
        plot(shown, show=False)
        assert any("amount" in it.get_text() for it in pyplot.gcf().axes[0].get_yticklabels())
        pyplot.close("all")
