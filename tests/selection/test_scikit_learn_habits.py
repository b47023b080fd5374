"""Splitters, frozen models, metadata routing and scorers, as scikit-learn's users write them."""

import numpy as np
import pytest
import sklearn
from sklearn import metrics
from sklearn import model_selection as ms
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import steelyard as sy
from tests.decisions.test_tuned import blobs, payments

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.Note")

X, Y = blobs([240, 60], distance=1.5)
GROUPS = np.random.default_rng(1).integers(0, 30, len(Y))
WEIGHTS = np.random.default_rng(2).uniform(0.1, 3, len(Y))
FOLDS = ms.StratifiedKFold(3, shuffle=True, random_state=0)


def forest():
    return sy.ForestClassifier(9, n_jobs=1, random_state=0)


def in_order(result):
    return result.held_out.scores[np.argsort(result.held_out.rows)]


@pytest.mark.parametrize(
    ("cv", "groups"),
    [
        (FOLDS, None),
        (ms.GroupKFold(3), GROUPS),
        (ms.PredefinedSplit(np.arange(300) % 4), None),
        (list(FOLDS.split(X, Y)), None),
    ],
)
def test_a_splitter_gives_scikit_learns_scores(cv, groups):
    model = LogisticRegression()
    expected = ms.cross_val_predict(model, X, Y, groups=groups, cv=cv, method="predict_proba")
    np.testing.assert_allclose(
        in_order(sy.cross_validate(model, X, Y, cv, groups=groups)), expected
    )


def test_a_splitter_parts_no_group():
    held_out = sy.cross_validate(forest(), X, Y, FOLDS, groups=GROUPS).held_out
    assert sorted(held_out.rows) == list(range(300))
    assert len(set(zip(GROUPS[held_out.rows], held_out.folds, strict=True))) == 30
    with pytest.raises(sy.InputError, match="splitter by groups"):
        sy.cross_validate(forest(), X, Y, ms.ShuffleSplit(2), groups=GROUPS)


@pytest.mark.parametrize("validation", [3, FOLDS])
def test_every_validation_parameter_takes_them(validation, tmp_path):
    assert len(sy.cross_validate(forest(), X, Y, validation).folds) == 3
    assert sy.learning_curve(forest(), X, Y, validation, shares=[0.5, 1]).sizes[-1] == 200
    assert len(sy.compare(X, Y, {"own": forest()}, validation=validation)) == 1
    for model in (
        sy.TunedClassifier(forest()),
        sy.BlendedClassifier([("forest", forest())]),
        sy.AutoClassifier(n_estimators=5, n_jobs=1),
    ):
        model.set_params(validation=validation).fit(X, Y).save(tmp_path / "model")
        assert (sy.load(tmp_path / "model").predict(X) == model.predict(X)).all()


@pytest.mark.parametrize(
    ("validation", "message"),
    [
        (1, "at least 2"),
        (0.3, "number of folds"),
        (ms.KFold, "splitter such as"),
        (ms.GroupKFold(3), "groups"),
        ([([0, 299], [300])], "not positions"),
        (ms.PredefinedSplit([0, 1]), "not positions"),
        ([(range(300), range(300))], "repeat a training row"),
    ],
)
def test_bad_validations_are_refused(validation, message):
    with pytest.raises(sy.InputError, match=message):
        sy.TunedClassifier(forest(), validation=validation).fit(X, Y)


def test_a_frozen_model_is_tuned_on_every_row_and_can_be_saved(tmp_path):
    inner, (rows, labels) = forest().fit(*payments()), payments(1)
    before = inner.predict_proba(rows)
    model = sy.TunedClassifier(FrozenEstimator(inner), min_recall=0.8).fit(rows, labels)
    assert model.promises_[0].rows == 100
    with pytest.raises(sy.InputError, match="was trained on 1,000 of these rows"):
        sy.TunedClassifier(FrozenEstimator(inner)).fit(*payments())
    with pytest.raises(sy.InputError, match="same classes"):
        sy.TunedClassifier(FrozenEstimator(inner)).fit(rows, labels == "ok")
    inner.fit(*payments(2))
    assert (model.estimator_.predict_proba(rows) == before).all()
    model.save(tmp_path / "model")
    assert (sy.load(tmp_path / "model").predict(rows) == model.predict(rows)).all()


def test_routed_weights_reach_the_steps_that_ask():
    with sklearn.config_context(enable_metadata_routing=True):
        steps = [
            step.set_fit_request(sample_weight=True)
            for step in (StandardScaler(), LogisticRegression())
        ]
        model, cv = make_pipeline(*steps), ms.GroupKFold(3)
        given = {"sample_weight": WEIGHTS, "groups": GROUPS}
        expected = ms.cross_val_predict(model, X, Y, cv=cv, params=given, method="predict_proba")
        np.testing.assert_allclose(in_order(sy.cross_validate(model, X, Y, cv, **given)), expected)
        with pytest.raises(sy.InputError, match="set_fit_request"):
            sy.cross_validate(make_pipeline(forest()), X, Y, sample_weight=WEIGHTS)


@pytest.mark.parametrize("model", [forest(), sy.TunedClassifier(forest(), random_state=0)])
def test_routed_groups_and_weights_reach_our_classifiers(model):
    cv, given = ms.GroupKFold(2), {"sample_weight": WEIGHTS, "groups": GROUPS}
    with sklearn.config_context(enable_metadata_routing=True):
        asking = sklearn.clone(model).set_fit_request(sample_weight=True)
        found = ms.cross_val_predict(asking, X, Y, cv=cv, params=given, method="predict_proba")
    train, test = next(cv.split(X, Y, GROUPS))
    direct = sklearn.clone(model).fit(X[train], Y[train], WEIGHTS[train], GROUPS[train])
    assert (found[test] == direct.predict_proba(X[test])).all()


@pytest.mark.parametrize("routing", [False, True])
def test_groups_reach_an_inner_search(routing):
    search = ms.GridSearchCV(LogisticRegression(), {"C": [0.1, 1]}, cv=ms.GroupKFold(2))
    with sklearn.config_context(enable_metadata_routing=routing):
        assert sy.cross_validate(search, X, Y, 2, groups=GROUPS).evaluation.macro_f1 > 0.6


def profit(truth, answers):
    return np.mean(20 * (truth & answers) - answers)


def deaf_to_weights(truth, answers, **ignored):
    return profit(truth, answers)


@pytest.mark.parametrize(
    "metric",
    [
        profit,
        metrics.make_scorer(deaf_to_weights),
        metrics.make_scorer(lambda *labels: -profit(*labels), greater_is_better=False),
        lambda model, rows, truth: profit(truth, model.predict(rows)),
    ],
)
def test_a_scorer_is_maximised(metric):
    model = sy.TunedClassifier(LogisticRegression(), metric).fit(*blobs([4500, 500]))
    rows, truth = blobs([18000, 2000], 1)
    best = profit(truth, model.predict_proba(rows)[:, 1] > 1 / 20)
    assert profit(truth, model.predict(rows)) > 0.99 * best


def test_scikit_learns_metrics_do_as_well_as_ours(tmp_path):
    model = sy.TunedClassifier(sy.LinearClassifier(), "balanced_accuracy", random_state=0)
    rows, truth = blobs([2000] * 3, 1)
    ours = model.fit(*blobs([900, 150, 50])).score(rows, truth)
    assert model.retune(metric="recall_macro").score(rows, truth) > ours - 0.01
    model.retune(metric=metrics.balanced_accuracy_score).save(tmp_path / "model")
    loaded = sy.load(tmp_path / "model")
    assert loaded.score(rows, truth) == model.score(rows, truth) > ours - 0.01
    assert loaded.decision_["goal"] == "the best balanced_accuracy_score"
    with pytest.raises(sy.InputError, match="Give the metric again"):
        loaded.retune(prevalence="equal")


@pytest.mark.parametrize(
    ("scorer", "name"),
    [
        (metrics.f1_score, "f1"),
        (metrics.roc_auc_score, "roc_auc"),
        (metrics.get_scorer("average_precision"), "average_precision"),
    ],
)
def test_compare_ranks_by_a_scorer(scorer, name):
    theirs, ours = (
        sy.compare(X, Y, {"own": LogisticRegression()}, metric=metric, sample_weight=WEIGHTS)
        for metric in (scorer, name)
    )
    assert theirs.best.interval == pytest.approx(ours.best.interval)
    assert "_score" in repr(theirs)


@pytest.mark.parametrize(
    ("metric", "message"),
    [(metrics.zero_one_loss, "looks like a loss"), (lambda m, X, y: X[:, 0].sum(), "no columns")],
)
def test_scorers_that_cannot_be_maximised_are_refused(metric, message):
    with pytest.raises(sy.InputError, match=message):
        sy.TunedClassifier(forest(), metric).fit(X, Y)
