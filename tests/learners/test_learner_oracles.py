"""Each learner against the library or the arithmetic that it stands for."""

import lightgbm
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse as sp
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.ensemble import AdaBoostClassifier, IsolationForest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score, roc_auc_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, normalize
from sklearn.svm import LinearSVC, OneClassSVM

import steelyard as sy
from steelyard.auto.stacking import Stack
from steelyard.features.matrices import number_features, sparse_features
from steelyard.forest.checks import check_packed
from steelyard.forest.nodes import Split, read_nodes
from steelyard.learners.isolation import Isolation
from steelyard.learners.lightgbm_trees import convert
from steelyard.learners.linear.design import DenseDesign, SparseDesign
from steelyard.learners.linear.softmax import fit_softmax
from steelyard.learners.linear.svm import fit_svm
from steelyard.learners.one_class import Support
from steelyard.validation.by_class import thinned
from steelyard.validation.examples import Examples
from steelyard.validation.held_out import HeldOut

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.Note")


def blobs(n_classes=2, weights=(0.9,), n_rows=600):
    return make_classification(
        n_rows, 8, n_informative=5, n_classes=n_classes, weights=list(weights), random_state=0
    )


class Spy(ClassifierMixin, BaseEstimator):
    """Keeps what it was given."""

    def fit(self, X, y, sample_weight=None, groups=None):
        self.classes_, self.given_ = np.unique(y), (X, y, sample_weight, groups)
        return self


def test_softmax_regression_matches_scikit_learn():
    X, y = blobs(3, (0.7, 0.2))
    weights = np.random.default_rng(0).uniform(0.2, 2, len(y))
    peer = LogisticRegression(C=0.5, tol=1e-9, max_iter=999).fit(X, y, weights)
    ours = fit_softmax(X.astype(np.float32), y, weights, 3, 0.5, 200, 1e-9)
    np.testing.assert_allclose(ours(X), peer.predict_proba(X), atol=5e-3)


def test_svm_matches_liblinear():
    rng = np.random.default_rng(0)
    X = sp.random_array((300, 400), density=0.03, format="csr", rng=rng)
    y = (X @ rng.normal(size=(400, 3))).argmax(axis=1)
    costs = rng.uniform(0.2, 1, 300)
    peer = LinearSVC(tol=1e-8, max_iter=9999).fit(X, y, costs)
    ours = fit_svm(X, y, costs, 3, 400, rng, 1)
    np.testing.assert_allclose(ours(X), softmax(3 * peer.decision_function(X), axis=1), atol=0.03)


def test_few_passes_on_many_texts_reach_the_svm_of_many_passes(monkeypatch):
    rng = np.random.default_rng(0)
    X = normalize(sp.random_array((900, 400), density=0.05, format="csr", rng=rng))
    y = (X @ rng.normal(size=(400, 4)) + [1.5, 0, 0, -1]).argmax(axis=1)
    quick = fit_svm(X, y, np.ones(900), 4, 0, rng, 1)
    monkeypatch.setattr("steelyard.learners.linear.svm._MOST_PASSES_ON_TEXTS", 200)
    monkeypatch.setattr("steelyard.learners.linear.svm._FLAT_ENOUGH", 1e-4)
    assert abs(quick(X) - fit_svm(X, y, np.ones(900), 4, 0, rng, 1)(X)).max() < 0.05


def test_boosting_on_few_terms_keeps_the_telling_one_and_not_the_commonest():
    y = np.arange(200) % 10 == 0
    texts = [f"all of them say w{row % 7}" + " refund" * int(rare) for row, rare in enumerate(y)]
    rows = sy.parse(texts, vectorizer=sy.TextVectorizer(subwords=False))
    model = sy.BoostedClassifier(30, max_terms=1).fit(rows, y)
    assert (model.predict(texts) == y).all()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_converted_trees_match_lightgbm(n_classes):
    rng = np.random.default_rng(0)

    def rows(gaps):
        X = np.column_stack([rng.integers(90, size=900), rng.normal(size=(900, 2))])
        X[rng.random(X.shape) < gaps] = np.nan
        return X

    X = rows([0.05, 0.1, 0])
    y = ((X[:, 0] % 3 == 0) * 1 + (X[:, 1] > 0.5) + (X[:, 2] > -0.4)) % n_classes
    goal = (
        {"objective": "multiclass", "num_class": 3} if n_classes == 3 else {"objective": "binary"}
    )
    small = {"verbose": -1, "min_data_per_group": 2, "cat_smooth": 1, "num_threads": 1}
    booster = lightgbm.train(goal | small, lightgbm.Dataset(X, y, categorical_feature=[0]), 8)
    new = rows(0.2)
    totals = convert(booster, np.arange(3), 3, n_classes).totals(number_features(new))
    expected = booster.predict(new, num_threads=1).reshape(900, -1)
    np.testing.assert_allclose(softmax(totals, axis=1)[:, -expected.shape[1] :], expected)


@pytest.mark.kernels
def test_designs_follow_their_formulas():
    rng = np.random.default_rng(0)
    X = rng.standard_cauchy((3000, 13)) * np.geomspace(1e-30, 1e30, 13)
    dense = DenseDesign.learn(number_features(X), np.arange(13))
    scaled = ((X - X.mean(axis=0)) / X.std(axis=0) - dense.centres) / dense.widths
    expected = np.arcsinh(scaled) * dense.gains
    np.testing.assert_allclose(dense.matrix(number_features(X)), expected, rtol=1e-5, atol=1e-5)
    counts = rng.poisson(0.2, (40, 30)) * (np.arange(30) % 4 > 0) * 1.0
    sparse = SparseDesign.learn(sparse_features(sp.csr_array(counts), True), 2)
    new = rng.poisson(0.1, (20, 30)) * 1.0
    matrix = sparse.matrix(sparse_features(sp.csr_array(np.where(new > 1, np.nan, new)), True))
    expected = normalize((new == 1)[:, counts.any(axis=0)] * 1.0)
    np.testing.assert_allclose(matrix.toarray(), expected, rtol=1e-6)


def test_judging_without_keeping_trees_gives_the_same_scores():
    X, y = blobs(3, (0.7, 0.2))
    model = sy.BoostedClassifier(5, class_weight="sqrt", random_state=0)
    np.testing.assert_allclose(
        model.fit_and_judge(Examples.of(X, y), X, [5])[0], model.fit(X, y).predict_proba(X)
    )


def test_detectors_match_scikit_learn():
    X = blobs()[0].astype(np.float32)
    forest = IsolationForest(n_estimators=400, random_state=0).fit(X[:300])
    depths = Isolation.fit(X[:300], 400, np.random.default_rng(0))(X, 1)
    usual_depth = 2 * (np.log(255) + np.euler_gamma) - 2 * 255 / 256
    theirs = -np.log2(-forest.score_samples(X)) * usual_depth
    assert np.corrcoef(depths, theirs)[0, 1] > 0.97
    assert depths.mean() == pytest.approx(theirs.mean(), abs=0.15)
    svm = OneClassSVM(gamma=1 / X[:300].var(axis=0).sum()).fit(X[:300])
    np.testing.assert_allclose(
        np.exp(Support.fit(X[:300], 0.5)(X, 1)), svm.score_samples(X), rtol=1e-4
    )


@pytest.mark.kernels
@pytest.mark.parametrize("n_rows", [1, 2, 3, 40, 300])
def test_isolation_trees_are_sound_and_hold_their_rows(n_rows):
    X = np.random.default_rng(0).integers([1, 2, 50], size=(n_rows, 3)).astype(np.float32)
    trees = Isolation.fit(X, 5, np.random.default_rng(0)).trees
    check_packed(trees.packed, 3, 1)
    for number, reached in enumerate(trees.leaves(number_features(X)).T):
        nodes = read_nodes(trees, number)
        assert all(node.feature for node in nodes if isinstance(node, Split))
        sizes = [getattr(node, "weight", 0) for node in nodes]
        assert sum(sizes) == min(n_rows, 256)
        assert (np.bincount(reached, minlength=len(nodes)) >= sizes).all()


@pytest.mark.parametrize("detector", ["isolation", "svm"])
def test_one_class_flags_a_kind_of_anomaly_that_it_never_saw(detector):
    rng = np.random.default_rng(0)
    X = np.vstack([rng.normal(size=(400, 3)), rng.normal(size=(3, 3)) + 5])
    model = sy.OneClassClassifier(detector, n_estimators=30, random_state=0)
    model.fit(X, np.arange(403) >= 400)
    assert model.predict(rng.normal(size=(20, 3)) - 5).all()
    assert model.predict(rng.normal(size=(200, 3))).mean() < 0.15


def test_rusboost_on_balanced_classes_is_adaboost():
    rng = np.random.default_rng(0)
    y = np.arange(400) % 2
    X = (rng.normal(size=(400, 5)) + y[:, None] * 0.7).round(1)
    ours = sy.RUSBoostClassifier(n_estimators=15, random_state=0).fit(X, y)
    peer = AdaBoostClassifier(n_estimators=15, random_state=0).fit(X, y)
    assert np.mean(ours.predict(X) == peer.predict(X)) > 0.99


def test_balanced_forest_draws_classes_equally_and_votes_honestly():
    rng = np.random.default_rng(0)
    X, y = np.tile(rng.normal(size=(600, 5)), (2, 1)), np.tile(np.arange(600) < 60, 2)
    model = sy.BalancedRandomForestClassifier(60, oob_score=True, random_state=0).fit(X, y)
    assert abs(roc_auc_score(y, model.oob_decision_function_[:, 1]) - 0.5) < 0.1
    rootless = sy.BalancedRandomForestClassifier(200, sampling_strategy=0.5, random_state=0)
    shares = rootless.fit(np.zeros((1200, 1)), y).predict_proba([[0]])[0]
    np.testing.assert_allclose(shares, [2 / 3, 1 / 3], atol=0.02)


def test_costs_buy_recall_of_the_costly_class():
    X, y = blobs(n_rows=1200)
    recalls = [
        recall_score(y[600:], model.fit(X[:600], y[:600]).predict(X[600:]))
        for model in (sy.BoostedClassifier(20, costs=costs) for costs in (None, {1: {0: 50}}))
    ]
    assert recalls[1] > recalls[0] + 0.1


def test_new_rows_inherit_weight_and_group():
    X, y = blobs()
    groups = np.arange(len(y)) // 3
    model = sy.ResampledClassifier(Spy(), sy.SMOTE(), random_state=0)
    _, labels, weights, seen_groups = model.fit(X, y, groups + 1.0, groups).estimator_.given_
    assert np.ptp(np.bincount(labels)) == 0
    np.testing.assert_array_equal(weights, seen_groups + 1)
    assert set(seen_groups[len(y) :]) <= set(groups[y == 1])


def test_class_weights_reach_the_estimator_or_become_undersampling():
    X, y = blobs()
    _, labels, weights, _ = (
        sy.ResampledClassifier(Spy(), class_weight="balanced").fit(X, y).estimator_.given_
    )
    np.testing.assert_allclose(np.bincount(labels, weights), [300, 300])
    model = sy.ResampledClassifier(KNeighborsClassifier(), class_weight="balanced").fit(X, y)
    assert abs(model.estimator_.n_samples_fit_ - 2 * y.sum()) <= 1


def test_a_pipeline_prepares_the_rows_as_they_were_given():
    import pandas as pd

    frame = pd.DataFrame({"city": ["Oslo"] * 40 + ["Lima"] * 8, "unused": np.arange(48) % 5})
    y = frame["city"] == "Lima"
    steps = make_column_transformer((OneHotEncoder(), ["city"])), LogisticRegression()
    model = sy.ResampledClassifier(make_pipeline(*steps), sy.RandomOverSampler()).fit(frame, y)
    np.testing.assert_array_equal(model.predict(frame), y)


@pytest.mark.parametrize(
    "kind",
    [
        sy.ResampledClassifier,
        sy.BalancedBaggingClassifier,
        sy.EasyEnsembleClassifier,
        sy.RUSBoostClassifier,
        sy.SelfPacedEnsembleClassifier,
    ],
)
def test_a_foreign_estimator_works_but_is_refused_at_save(kind, tmp_path):
    X, y = blobs()
    X[::7, 0] = np.nan
    few = {} if kind is sy.ResampledClassifier else {"n_estimators": 3}
    model = kind(estimator=KNeighborsClassifier(), random_state=0, **few).fit(X, y)
    assert roc_auc_score(y, model.predict_proba(X)[:, 1]) > 0.8
    assert not hasattr(model, "feature_importances_")
    with pytest.raises(sy.InputError, match="KNeighborsClassifier cannot be saved"):
        model.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_stacking_follows_skill_and_shrinks_on_few_rows():
    rng = np.random.default_rng(0)
    codes = np.arange(3000) % 3
    logits = rng.normal(size=(2, 3000, 3)) + np.multiply.outer([1.0, 0], np.eye(3)[codes])
    scores = softmax(logits, axis=2)

    def share_of_noise(n):
        return Stack.fit(HeldOut.of(scores[:, :n], codes[:n]), np.full(2, 1e-6)).shares[1]

    assert share_of_noise(3000) < 0.05 < 0.1 < share_of_noise(6)


@given(st.lists(st.integers(1, 300), min_size=2, max_size=8), st.integers(30, 900))
def test_thinning_keeps_small_classes_and_every_total(sizes, most):
    codes = np.repeat(np.arange(len(sizes)), sizes)
    rows, factors = thinned(codes, most, np.random.default_rng(0))
    kept = np.bincount(codes[rows])
    assert len(set(rows)) == len(rows) <= most
    np.testing.assert_array_equal(kept, np.minimum(sizes, kept.max()))
    np.testing.assert_allclose(np.bincount(codes[rows], factors), sizes)
