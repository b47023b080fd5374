import numpy as np
import pytest
from imblearn import ensemble as peer
from scipy import sparse as sp
from sklearn.base import clone
from sklearn.ensemble import AdaBoostClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import check_estimator

import steelyard as sy
from tests.sampling.samplers import blobs

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.Note")

X, Y = blobs([900, 100], apart=0.6)
NEW, _ = blobs([900, 100], apart=0.6, seed=1)


@pytest.mark.parametrize(
    ("params", "weight"),
    [
        ({}, 1),
        ({"replacement": False}, 1),
        ({"bootstrap": True}, 1),
        ({"bootstrap": True, "replacement": False}, 1),
        ({"sampling_strategy": "auto"}, 1),
        ({"sampling_strategy": 0.4}, 1),
        ({"max_depth": 3}, 10),
        ({"max_depth": 3, "replacement": False}, 10),
        ({"max_depth": 3, "bootstrap": True}, 10),
        ({"max_depth": 3, "class_weight": "balanced"}, 1),
        ({"max_depth": 3, "class_weight": {0: 3, 1: 1}}, 1),
        ({"max_depth": 3, "class_weight": "balanced_subsample", "bootstrap": True}, 1),
    ],
    ids=str,
)
def test_the_forest_leans_as_the_peer_s_does(params, weight):
    ours, theirs = (
        it.BalancedRandomForestClassifier(40, random_state=0, n_jobs=1, **params)
        .fit(X, Y, np.where(Y, weight, 1.0))
        .predict_proba(NEW)[:, 1]
        for it in (sy, peer)
    )
    assert ours.mean() == pytest.approx(theirs.mean(), abs=0.04)


def test_with_no_bootstrap_of_either_kind_every_tree_has_every_rare_row():
    forest = sy.BalancedRandomForestClassifier(9, replacement=False, random_state=0).fit(X, Y)
    assert (forest.predict_proba(X[Y == 1])[:, 1] == 1).all()
    with pytest.raises(sy.InputError, match="bootstrap=True"):
        forest.set_params(oob_score=True).fit(X, Y)


@pytest.mark.parametrize(
    "params", [{}, {"bootstrap": True}, {"sampling_strategy": "auto"}], ids=str
)
def test_out_of_bag_votes_are_honest_on_copies(params):
    noise = np.tile(np.random.default_rng(0).normal(size=(500, 4)), (2, 1))
    y = np.tile(np.arange(500) < 80, 2)
    for model in (sy.BalancedRandomForestClassifier(30), sy.BalancedBaggingClassifier(None, 60)):
        votes = model.set_params(oob_score=True, random_state=0, **params).fit(noise, y)
        scores = votes.oob_decision_function_[:, 1]
        assert abs(roc_auc_score(y[~np.isnan(scores)], scores[~np.isnan(scores)]) - 0.5) < 0.12


@pytest.mark.parametrize("replacement", [False, True])
def test_a_tiny_undersample_leaves_every_tree_every_class(replacement):
    forest = sy.BalancedRandomForestClassifier(60, bootstrap=True, replacement=replacement)
    shares = forest.fit(np.arange(30.0)[:, None], np.arange(30) < 2).predict_proba([[-1], [99]])
    np.testing.assert_array_equal(shares, [[0, 1], [1, 0]])


@pytest.mark.parametrize("bootstrap", [False, True])
def test_bagging_draws_with_replacement_only_if_asked(bootstrap):
    distinct = []
    for replacement in (False, True):
        model = sy.BalancedBaggingClassifier(
            bootstrap=bootstrap, replacement=replacement, sampling_strategy="all", random_state=0
        )
        samples = model.fit(X, Y).estimators_samples_
        assert all(np.bincount(Y[rows]).tolist() == [100, 100] for rows in samples)
        distinct.append(np.mean([Y[np.unique(rows)].sum() for rows in samples]))
    assert distinct == pytest.approx([63, 47] if bootstrap else [100, 63], abs=4)


def test_a_strategy_beside_a_sampler_acts():
    model = sy.BalancedBaggingClassifier(None, 2, sampler=sy.SMOTE(), sampling_strategy={1: 300})
    assert model.fit(X, Y).trained_sizes_.tolist() == [900, 300]


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("estimator", [None, LogisticRegression(), sy.LinearClassifier()], ids=str)
def test_a_member_sees_only_its_features(estimator, form):
    model = sy.BalancedBaggingClassifier(estimator, 1, max_features=2, random_state=0)
    before, (chosen,) = model.fit(form(X), Y).predict_proba(form(NEW)), model.estimators_features_
    for column in range(4):
        after = model.predict_proba(form(NEW + (np.arange(4) == column)))
        assert (after != before).any() == (column in chosen)


def test_members_can_be_refitted_from_their_rows_and_features():
    model = sy.BalancedBaggingClassifier(LogisticRegression(), 3, max_features=0.5, random_state=0)
    model.fit(X, Y, sample_weight=np.arange(1000) > 50)
    drawn = zip(model, model.estimators_samples_, model.estimators_features_, strict=True)
    margins = []
    for member, rows, columns in drawn:
        again = clone(member[-1]).fit(X[rows][:, columns], Y[rows])
        np.testing.assert_allclose(member[-1].coef_, again.coef_)
        margins.append(again.decision_function(NEW[:, columns]))
    np.testing.assert_allclose(model.decision_function(NEW), np.mean(margins, axis=0))
    assert not hasattr(sy.BalancedBaggingClassifier(), "decision_function")


@pytest.mark.parametrize("kind", [sy.BalancedBaggingClassifier, sy.EasyEnsembleClassifier])
def test_a_warm_start_gives_the_model_of_one_fit(kind, tmp_path, capsys):
    whole = kind(n_estimators=3, random_state=0).fit(X, Y)
    kind(n_estimators=2, random_state=0, warm_start=True).fit(X, Y).save(tmp_path / "model")
    resumed = sy.load(tmp_path / "model").set_params(n_estimators=3, verbose=1).fit(X, Y)
    np.testing.assert_allclose(resumed.predict_proba(NEW), whole.predict_proba(NEW))
    assert capsys.readouterr().err == "Fitted member 3 of 3\n"
    assert [member.score(X, Y) > 0.55 for member in resumed.estimators_] == [True] * 3


@pytest.mark.parametrize("n_classes", [2, 3])
def test_boosting_s_margins_weights_and_stages_are_adaboost_s(n_classes):
    X, y = blobs([100] * n_classes)
    stump = AdaBoostClassifier(n_estimators=1).fit(X, y).estimator_
    ours, theirs = (
        kind(stump, n_estimators=6, learning_rate=0.7, random_state=0).fit(X, y)
        for kind in (sy.RUSBoostClassifier, AdaBoostClassifier)
    )
    for read in (
        lambda it: it.estimator_weights_,
        lambda it: it.estimator_errors_,
        lambda it: it.decision_function(X),
        lambda it: list(it.staged_decision_function(X)),
        lambda it: list(it.staged_score(X, y)),
    ):
        np.testing.assert_allclose(read(ours), read(theirs), atol=1e-9)
    own = sy.RUSBoostClassifier(n_estimators=6, random_state=0).fit(X, y)
    np.testing.assert_allclose(list(own.staged_predict_proba(X))[-1], own.predict_proba(X))


@pytest.mark.parametrize(
    "model",
    [
        sy.BalancedRandomForestClassifier(9),
        sy.BalancedBaggingClassifier(n_estimators=4),
        sy.EasyEnsembleClassifier(1),
        sy.RUSBoostClassifier(n_estimators=8),
        sy.ResampledClassifier(sy.LinearClassifier(), sy.SMOTE()),
        sy.OneClassClassifier(n_estimators=20),
        sy.OneClassClassifier("svm"),
        sy.FunctionSampler(),
        sy.ValueDifferenceMetric(),
        sy.SMOTE(),
    ],
    ids=repr,
)
def test_scikit_learn_checks(model):
    drawn = "rows are drawn, so a weight of two is not quite a repeated row"
    excused = {
        f"check_sample_weight_equivalence_on_{kind}_data": drawn for kind in ("dense", "sparse")
    }
    if getattr(model, "detector", None) == "svm":
        excused["check_methods_subset_invariance"] = "a float32 product rounds by its batch's shape"
    if isinstance(model, sy.ForestClassifier) and not hasattr(model, "min_weight_fraction_leaf"):
        excused["check_class_weight_classifiers"] = "weights cannot change a pure leaf"
    check_estimator(model, expected_failed_checks=excused, on_skip=None)
