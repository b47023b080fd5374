"""The estimator as users meet it."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse as sp
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import f1_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from steelyard import ARSABM, ForestClassifier, InputError, Note, load
from steelyard.forest.nodes import Leaf, read_nodes

X, Y = make_classification(
    900, 12, n_informative=6, n_classes=3, weights=[0.7, 0.2], flip_y=0.05, random_state=0
)
THIN = np.where(abs(X) > 0.7, X, 0)
BY_CHANCE = "weights are chances of being drawn, so they equal repeated rows only on average"


def fitted(rows=X, labels=Y, n_estimators=12, **parameters):
    return ForestClassifier(n_estimators, random_state=0, **parameters).fit(rows, labels)


def leaves_of(forest, tree=0):
    return [node for node in read_nodes(forest.trees_, tree) if isinstance(node, Leaf)]


@parametrize_with_checks(
    [ForestClassifier(6, n_jobs=1)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": BY_CHANCE,
        "check_sample_weight_equivalence_on_sparse_data": BY_CHANCE,
    },
)
@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("rows", [X, sp.csr_array(THIN)], ids=["dense", "sparse"])
@pytest.mark.parametrize(
    "parameters",
    [{}, {"criterion": "entropy"}, {"class_weight": "balanced", "min_samples_leaf": 4}],
)
def test_as_accurate_as_scikit_learn(rows, parameters):
    ours, theirs = (
        f1_score(Y[600:], model.fit(rows[:600], Y[:600]).predict(rows[600:]), average="macro")
        for kind in (ForestClassifier, RandomForestClassifier)
        for model in [kind(90, random_state=0, **parameters)]
    )
    assert ours > theirs - 0.04


@pytest.mark.parametrize("rows", [X, sp.csr_array(THIN)], ids=["dense", "sparse"])
@pytest.mark.parametrize("sampler", [None, ARSABM()])
def test_the_seed_alone_decides_the_model(rows, sampler):
    one, many = (fitted(rows, Y, 26, sampler=sampler, n_jobs=n, oob_score=True) for n in (1, 5))
    assert (one.predict_proba(rows) == many.predict_proba(rows)).all()
    assert (one.oob_decision_function_ == many.oob_decision_function_).all()
    other = ForestClassifier(26, sampler=sampler, random_state=1).fit(rows, Y)
    assert (one.predict_proba(rows) != other.predict_proba(rows)).any()


def test_the_layout_of_an_array_does_not_matter():
    exact = X.astype(np.float32)
    frozen = exact.copy()
    frozen.flags.writeable = False
    expected = fitted(exact).predict_proba(exact)
    for same in [
        np.asfortranarray(exact),
        exact.astype(float),
        np.repeat(exact, 2, 1)[:, ::2],
        frozen,
    ]:
        assert (fitted(same).predict_proba(same) == expected).all()
    assert (fitted(exact).predict_proba(exact[5:6]) == expected[5]).all()


@pytest.mark.kernels
def test_the_layout_of_a_sparse_matrix_does_not_matter():
    clean = sp.csr_array(THIN)
    rows, columns = np.indices(THIN.shape).reshape(2, -1)[:, ::-1]
    halves = np.repeat(THIN[rows, columns] / 2, 2)
    repeated = sp.coo_array((halves, (rows.repeat(2), columns.repeat(2))))
    backward = sp.csr_array((THIN[:, ::-1].ravel(), columns, np.arange(0, THIN.size + 1, 12)))
    backward.indices, backward.indptr = (p.astype(np.int64) for p in (columns, backward.indptr))
    expected = fitted(clean).predict_proba(clean)
    for same in [repeated, backward, clean.tocsc(), sp.csr_matrix(clean)]:
        assert (fitted(same).predict_proba(same) == expected).all()


def test_dense_and_sparse_rows_serve_each_others_models():
    for trained_on in (THIN, sp.csr_array(THIN)):
        forest = fitted(trained_on)
        assert (forest.predict_proba(THIN) == forest.predict_proba(sp.csr_array(THIN))).all()


@pytest.mark.parametrize("rows", [X, sp.csr_array(THIN)], ids=["dense", "sparse"])
def test_limits_on_growth(rows):
    assert len(leaves_of(fitted(rows, max_depth=3))) in range(5, 9)
    whole = {"bootstrap": False, "n_estimators": 1}
    for least in (45, 0.05):
        assert (
            np.unique_counts(fitted(rows, min_samples_leaf=least, **whole).apply(rows))[1].min()
            >= 45
        )
    assert len(leaves_of(fitted(rows, min_samples_split=1.0, **whole))) == 2
    assert len(leaves_of(fitted(rows, min_samples_split=901, **whole))) == 1
    assert max(len(leaves_of(fitted(rows, max_samples=few))) for few in (18, 0.02)) < 18


def test_weights_set_the_shares_of_the_classes():
    rows, labels = np.zeros((1000, 1)), np.arange(1000) < 100

    def share(weights=None, **parameters):
        forest = ForestClassifier(30, random_state=0, **parameters).fit(rows, labels, weights)
        return forest.predict_proba(rows[:1])[0, 1]

    for bootstrap in (True, False):
        assert share(bootstrap=bootstrap) == pytest.approx(0.1, abs=0.01)
        assert share(class_weight="balanced", bootstrap=bootstrap) == pytest.approx(0.5, abs=0.02)
        assert share(class_weight={True: 3}, bootstrap=bootstrap) == pytest.approx(0.25, abs=0.02)
        for scale in (1e-300, 0.1, 1e306):
            weights = np.where(labels, 9, 1) * scale
            assert share(weights, bootstrap=bootstrap) == pytest.approx(0.5, abs=0.02)
        assert share(labels * 1.0, bootstrap=bootstrap) == 1
        assert share(np.where(labels, 1e30, 1), bootstrap=bootstrap) > 0.99


def test_the_balance_trained_on_is_reported():
    assert fitted().trained_sizes_ == pytest.approx(np.bincount(Y))
    assert fitted(class_weight="balanced").balance_ == pytest.approx(1)
    balanced = fitted(sampler=ARSABM(), class_weight="balanced")
    assert balanced.trained_sizes_ == pytest.approx([np.bincount(Y).max()] * 3, rel=0.01)


@pytest.mark.kernels
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_five_hundred_classes(container):
    labels = np.arange(2000) % 500
    rows = container(np.column_stack([labels % 25, labels // 25]).astype(float))
    forest = fitted(rows, labels, 2, bootstrap=False)
    assert (forest.predict(rows) == labels).all()
    assert forest.trees_.packed.entries.size == 0


def test_a_rare_class_gets_its_share_of_bin_edges():
    values = np.random.default_rng(0).random(60_000)
    labels = (values > 0.5) & (values < 0.5005)
    forest = fitted(values[:, None], labels, 3)
    assert f1_score(labels, forest.predict(values[:, None])) > 0.9


def test_a_few_values_each_get_a_bin_however_seldom_they_occur():
    values = np.zeros(200_000)
    values[:40] = np.arange(1, 41)
    labels = np.arange(200_000) % 2
    forest = fitted(values[:, None], labels, 1, bootstrap=False)
    assert (forest.predict(values[:40, None]) == labels[:40]).all()


@pytest.mark.parametrize("frame", [pl.DataFrame, pd.DataFrame])
def test_an_unseen_level_follows_the_majority(frame):
    colours = ["red"] * 60 + ["green"] * 20 + ["blue"] * 20
    forest = fitted(frame({"colour": colours}), [colour == "green" for colour in colours])
    with pytest.warns(Note, match="mauve"):
        assert forest.predict(frame({"colour": ["green", "mauve"]})).tolist() == [True, False]


@pytest.mark.parametrize("sampler", [None, ARSABM()])
def test_a_warm_start_adds_the_trees_that_one_fit_would_have(sampler):
    forest = fitted(n_estimators=5, warm_start=True, oob_score=True, sampler=sampler)
    forest.set_params(n_estimators=14).fit(X, Y)
    whole = fitted(n_estimators=14, oob_score=True, sampler=sampler)
    assert (forest.predict_proba(X) == whole.predict_proba(X)).all()
    assert (forest.oob_decision_function_ == whole.oob_decision_function_).all()
    with pytest.raises(InputError, match="at least the 14"):
        forest.set_params(n_estimators=3).fit(X, Y)


def test_a_warm_start_on_other_rows_stays_honest_and_keeps_the_levels():
    rng = np.random.default_rng(0)
    noise, labels = rng.normal(size=(400, 4)), rng.random(400) < 0.5
    forest = fitted(noise, labels, 30, warm_start=True, oob_score=True)
    assert forest.set_params(n_estimators=36).fit(noise[::-1], labels[::-1]).oob_score_ < 0.6

    first, second = (pl.DataFrame({"kind": list(kinds) * 20}) for kinds in ("abc", "bcc"))
    forest = fitted(first, first["kind"] == "b", 9, warm_start=True)
    forest.set_params(n_estimators=12).fit(second, second["kind"] == "b")
    assert forest.predict(first[:3]).tolist() == [False, True, False]


def test_a_failed_fit_leaves_the_fitted_model_as_it_was():
    forest = fitted()
    before = forest.predict(X)
    with pytest.raises(InputError, match="class_weight names 7"):
        forest.set_params(class_weight={7: 2}).fit(X[:, :3], Y + 1)
    assert (forest.predict(X) == before).all()


def test_a_saved_forest_predicts_the_same(tmp_path):
    forest = fitted(sampler=ARSABM())
    forest.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert (loaded.predict_proba(X) == forest.predict_proba(X)).all()
    assert loaded.top_features() == forest.top_features()


def test_verbose_reports_progress(capsys):
    fitted(verbose=1)
    assert "12 of 12" in capsys.readouterr().err


@pytest.mark.parametrize(
    "parameters",
    [
        {"n_estimators": 0},
        {"criterion": "mse"},
        {"max_depth": 0},
        {"min_samples_split": 1},
        {"min_samples_leaf": 1.5},
        {"max_features": "all"},
        {"min_weight_fraction_leaf": 0.6},
        {"max_leaf_nodes": 1},
        {"min_impurity_decrease": -1},
        {"ccp_alpha": float("nan")},
        {"monotonic_cst": 1},
        {"max_samples": 0},
        {"max_samples": 0.5, "bootstrap": False},
        {"bootstrap": False, "oob_score": True},
        {"class_weight": "equal"},
        {"class_weight": {0: -1}},
        {"sampler": "smote"},
    ],
)
def test_a_bad_parameter_is_named(parameters):
    with pytest.raises(InputError, match=next(iter(parameters))):
        fitted(**parameters)
