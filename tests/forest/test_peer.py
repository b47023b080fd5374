"""The forest against scikit-learn's: its parameters, what each does, and its fitted attributes."""

import inspect
import pickle

import numpy as np
import polars as pl
import pytest
from scipy import sparse as sp
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import recall_score
from sklearn.tree import export_text

from steelyard import ARSABM, ForestClassifier, InputError, load

_X, _Y = make_classification(
    3240, 6, n_informative=4, n_redundant=0, weights=[0.85], flip_y=0.1, random_state=1
)
# Fewer rows than bins, so that both libraries have the same cuts to choose from.
_X = np.where(abs(_X) > 0.4, _X, 0).astype(np.float32)
X, Y, NEW, NEW_Y = _X[:240], _Y[:240], _X[240:], _Y[240:]
WEIGHTS = np.random.default_rng(0).integers(1, 1000, len(Y)).astype(float)
KINDS = ForestClassifier, RandomForestClassifier
ONE_TREE = {"n_estimators": 1, "bootstrap": False, "max_features": None, "random_state": 0}
both_growers = pytest.mark.parametrize("container", [np.asarray, sp.csr_array])


def test_every_parameter_of_the_peer_is_taken_with_its_default():
    ours, theirs = (inspect.signature(kind).parameters for kind in KINDS)
    differing = {name for name in theirs if ours[name].default != theirs[name].default}
    assert differing == {"n_estimators", "n_jobs"}


def test_every_public_attribute_of_the_peer_is_there():
    frame = pl.DataFrame(X)
    ours, theirs = (kind(30, oob_score=True, random_state=0).fit(frame, Y) for kind in KINDS)
    # These two are arguments of the base class of scikit-learn's ensembles.
    names = {name for name in dir(theirs) if name[0] != "_"} - {"estimator", "estimator_params"}
    assert [name for name in sorted(names) if not hasattr(ours, name)] == []
    assert [name for name in names if name[-1] == "_" and hasattr(clone(ours), name)] == []


@pytest.mark.kernels
@both_growers
@pytest.mark.parametrize("criterion", ["gini", "log_loss"])
@pytest.mark.parametrize(
    "parameters",
    [
        {"max_depth": 3},
        {"min_samples_leaf": 9},
        {"min_samples_split": 0.2},
        {"min_weight_fraction_leaf": 0.04},
        {"max_leaf_nodes": 2},
        {"max_leaf_nodes": 11},
        {"min_impurity_decrease": 0.008},
        {"ccp_alpha": 0.008},
        {"ccp_alpha": 10.0},
        {"max_leaf_nodes": 14, "ccp_alpha": 0.006, "min_impurity_decrease": 0.003},
        {"min_samples_leaf": 8, "monotonic_cst": [1, -1, 0, 1, 0, -1]},
        {"max_leaf_nodes": 8, "monotonic_cst": [-1, 1, 1, 0, -1, 0]},
        {"max_depth": 3, "class_weight": "balanced"},
        {"max_depth": 3, "class_weight": "balanced_subsample"},
        {"max_depth": 3, "class_weight": {0: 1, 1: 3}},
    ],
    ids=str,
)
def test_a_tree_without_randomness_is_the_peers(container, criterion, parameters):
    ours, theirs = (
        kind(criterion=criterion, **ONE_TREE, **parameters).fit(container(X), Y, WEIGHTS)
        for kind in KINDS
    )
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-4)


@both_growers
def test_a_tree_reads_as_the_peers(container):
    # In smaller nodes several features give the same cut, and the choice among them is random.
    limits = {"max_depth": 3, "min_samples_leaf": 15}
    forests = [kind(**limits, **ONE_TREE).fit(container(X), Y, WEIGHTS) for kind in KINDS]
    ours, theirs = (forest.estimators_[0] for forest in forests)
    for name in ("children_left", "children_right", "feature", "value", "impurity"):
        np.testing.assert_allclose(*(getattr(t.tree_, name) for t in (ours, theirs)), atol=1e-5)
    # A dense threshold lies midway between bins, where the peer's lies midway between values.
    np.testing.assert_allclose(ours.tree_.threshold, theirs.tree_.threshold, atol=0.02)
    assert export_text(ours, decimals=1) == export_text(theirs, decimals=1)
    assert (ours.get_depth(), ours.get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-5)
    for method in ("predict", "apply"):
        np.testing.assert_array_equal(getattr(ours, method)(X), getattr(theirs, method)(X))
    assert (ours.decision_path(X) != theirs.decision_path(X)).nnz == 0
    assert clone(ours).fit(X, Y).get_depth() == 3


@pytest.mark.kernels
def test_the_trees_make_up_the_forest():
    forest = ForestClassifier(5, min_samples_leaf=3, random_state=0).fit(X, Y)
    trees, (paths, starts) = forest.estimators_, forest.decision_path(NEW)
    mean = np.mean([tree.predict_proba(NEW) for tree in trees], axis=0)
    np.testing.assert_allclose(mean, forest.predict_proba(NEW))
    assert (paths != sp.hstack([tree.decision_path(NEW) for tree in trees])).nnz == 0
    assert np.diff(starts).tolist() == [tree.tree_.node_count for tree in trees]


@pytest.mark.kernels
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_the_listed_samples_are_those_that_each_tree_trained_on(class_weight):
    forest = ForestClassifier(2, class_weight=class_weight, warm_start=True, random_state=0)
    forest.fit(X, Y).set_params(n_estimators=5).fit(X, Y)
    for tree, rows in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        leaves = tree.apply(X[rows])
        shares = tree.tree_.weighted_n_node_samples[leaves] / len(Y)
        np.testing.assert_allclose(shares, np.bincount(leaves)[leaves] / len(rows), rtol=1e-5)
    assert not hasattr(ForestClassifier(2, sampler=ARSABM()).fit(X, Y), "estimators_samples_")


@both_growers
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"class_weight": "balanced"},
        {"class_weight": {0: 1, 1: 20}},
        {"class_weight": "balanced", "max_samples": 0.3},
        {"class_weight": "balanced_subsample"},
        {"class_weight": "balanced_subsample", "max_depth": 3},
    ],
    ids=str,
)
def test_weights_give_the_peers_recall(container, parameters):
    ours, theirs = (
        recall_score(NEW_Y[1000:], forest.predict(NEW[1000:]))
        for kind in KINDS
        for forest in [kind(90, random_state=0, **parameters)]
        if forest.fit(container(NEW[:1000]), NEW_Y[:1000])
    )
    assert ours == pytest.approx(theirs, abs=0.05)


@pytest.mark.kernels
def test_balanced_subsample_balances_each_tree():
    forest = ForestClassifier(9, class_weight="balanced_subsample", random_state=0).fit(X, Y)
    for tree, rows in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        assert tree.tree_.value[0, 0] == pytest.approx([0.5, 0.5], abs=0.002)
        assert Y[rows].mean() < 0.3


@pytest.mark.kernels
@both_growers
@pytest.mark.parametrize("parameters", [{}, {"ccp_alpha": 0.002}, {"sampler": ARSABM()}], ids=str)
def test_constraints_hold_everywhere_despite_missing_values(container, parameters):
    rng, directions = np.random.default_rng(0), [1, -1, 0, 0, -1, 1]
    rows = np.where(rng.random(NEW.shape) < 0.1, np.nan, NEW)
    forest = ForestClassifier(12, monotonic_cst=directions, random_state=0, **parameters)
    forest.fit(container(rows[:600]), NEW_Y[:600])
    for column in np.flatnonzero(directions):
        swept = np.repeat(rows[600:700], 41, axis=0)
        swept[:, column] = np.tile(np.linspace(-4, 4, 41), 100)
        steps = np.diff(forest.predict_proba(swept)[:, 1].reshape(100, 41)) * directions[column]
        assert steps.min() >= -1e-12
        assert steps.max() > 0


def _table():
    rng = np.random.default_rng(0)
    shop, amount = rng.integers(150, size=3000), rng.normal(size=3000)
    frame = pl.DataFrame({"shop": [f"shop {n}" for n in shop], "amount": amount})
    return frame, shop % 3 + amount + rng.normal(size=3000) > 2


@pytest.mark.kernels
def test_pruning_keeps_splits_on_many_levels():
    frame, y = _table()
    whole = ForestClassifier(3, random_state=0).fit(frame, y)
    kept = ForestClassifier(3, max_leaf_nodes=10**6, random_state=0).fit(frame, y)
    assert (whole.predict_proba(frame) == kept.predict_proba(frame)).all()
    small = ForestClassifier(3, max_leaf_nodes=6, random_state=0).fit(frame, y)
    assert [tree.get_n_leaves() for tree in small.estimators_] == [6] * 3


@pytest.mark.parametrize("constraints", [{"amount": -1}, [0, -1], np.array([0, -1])], ids=str)
def test_constraints_follow_a_tables_columns_and_are_saved(constraints, tmp_path):
    frame, y = _table()
    forest = ForestClassifier(6, monotonic_cst=constraints, random_state=0).fit(frame, y)
    forest.save(tmp_path / "forest")
    low, high = (frame.with_columns(amount=pl.lit(amount)) for amount in (-2.0, 2.0))
    for model in (load(tmp_path / "forest"), pickle.loads(pickle.dumps(forest))):
        assert (model.predict_proba(low)[:, 1] >= model.predict_proba(high)[:, 1]).all()


@pytest.mark.parametrize(
    ("constraints", "n_classes", "message"),
    [
        ([1, 0], 2, "'shop' is read as category"),
        ([1], 2, "each of the 2 columns"),
        ([0, 2], 2, "only -1, 0 and 1"),
        ({"price": 1}, 2, "'price'"),
        ([0, 1], 3, "multiclass"),
    ],
)
def test_constraints_that_cannot_hold_are_refused(constraints, n_classes, message):
    with pytest.raises(InputError, match=message):
        ForestClassifier(monotonic_cst=constraints).fit(_table()[0], np.arange(3000) % n_classes)
