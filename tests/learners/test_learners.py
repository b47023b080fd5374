"""The contract that every learner keeps."""

import pickle

import numpy as np
import polars as pl
import pytest
from scipy import sparse as sp
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.utils.estimator_checks import check_estimator

import steelyard as sy

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.Note")

LINEAR = sy.LinearClassifier(class_weight="balanced")
LEARNERS = [
    LINEAR,
    sy.KernelClassifier(n_landmarks=40, class_weight="balanced"),
    sy.CentroidClassifier(class_weight="balanced"),
    sy.BoostedClassifier(10, learning_rate=0.4, class_weight="balanced"),
    sy.CrossedClassifier(20, n_rounds=20, class_weight="balanced"),
    sy.BalancedRandomForestClassifier(60),
    sy.BalancedBaggingClassifier(n_estimators=5),
    sy.BalancedBaggingClassifier(LINEAR, n_estimators=2, sampler=sy.SMOTE()),
    sy.EasyEnsembleClassifier(2),
    sy.RUSBoostClassifier(n_estimators=10),
    sy.SelfPacedEnsembleClassifier(n_estimators=6),
    sy.ResampledClassifier(sy.LinearClassifier(), sy.ARSABM()),
    sy.BlendedClassifier([("forest", sy.BalancedRandomForestClassifier(9)), ("linear", LINEAR)]),
    sy.OneClassClassifier(n_estimators=40),
    sy.OneClassClassifier("svm"),
]
EXPLAINING = LEARNERS[:-2]


def seeded(learner):
    return clone(learner).set_params(random_state=0)


def each(learners):
    return pytest.mark.parametrize("learner", learners, ids=lambda it: type(it).__name__)


def messy_table(seed, sizes=(200, 40, 20)):
    """Only `signal` tells the classes apart."""
    rng = np.random.default_rng(seed)
    codes = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    gaps = np.where(rng.random(len(codes)) < 0.2, np.nan, rng.lognormal(0, 2, len(codes)))
    frame = pl.DataFrame(
        {
            "noise": gaps,
            "signal": 1e6 * (rng.normal(size=len(codes)) + 6 * codes),
            "city": rng.choice(["Oslo", "Lima", "沈阳"], len(codes)),
        }
    )
    return frame, np.array(["ok", "late", "lost"])[codes]


def corpus(seed):
    rng = np.random.default_rng(seed)
    labels = np.repeat(["mail", "spam"], [80, 20])
    filler = [f"{a}{b}word" for a in "abcdef" for b in "klmnop"]
    cues = {"mail": "meeting", "spam": "lottery"}
    return [" ".join([*rng.choice(filler, 6), cues[label]]) for label in labels], labels


@each(LEARNERS)
def test_learns_a_messy_table_and_saves_it(learner, tmp_path):
    model = seeded(learner).fit(*messy_table(0))
    X, y = messy_table(1)
    probabilities = model.predict_proba(X)
    least = 0.55 if isinstance(model, sy.OneClassClassifier) else 0.9
    assert balanced_accuracy_score(y, model.predict(X)) > least
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    model.save(tmp_path / "model")
    for copy in (sy.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict_proba(X), probabilities)
    assert model.predict_proba(X[:0]).shape == (0, 3)


@each(LEARNERS)
def test_same_seed_same_model_at_any_thread_count(learner):
    X, y = messy_table(0)
    one, many = (seeded(learner).set_params(n_jobs=n).fit(X, y).predict_proba(X) for n in (1, 3))
    np.testing.assert_array_equal(one, many)


@each(EXPLAINING)
def test_names_the_feature_that_matters(learner):
    X, y = messy_table(0)
    model = seeded(learner).fit(X, y)
    assert model.top_features(1)[0].feature == "signal"
    assert model.feature_importances_.sum() == pytest.approx(1)
    reasons = model.explain(X.filter(y == "lost"), top=1)
    assert np.mean([row[0].feature == "signal" for row in reasons]) > 0.9


@each(EXPLAINING)
def test_learns_texts_and_names_their_words(learner, tmp_path):
    seeded(learner).fit(*corpus(0)).save(tmp_path / "model")
    model, (texts, labels) = sy.load(tmp_path / "model"), corpus(1)
    assert balanced_accuracy_score(labels, model.predict(texts)) > 0.9
    assert {"lottery", "meeting"} & {reason.feature for reason in model.top_features(2)}


@each(LEARNERS)
def test_survives_tiny_classes_zero_weights_and_wild_values(learner):
    X, y = messy_table(0, (30, 2, 1))
    weights = np.where(np.arange(len(y)) % 4 == 0, 0, 1e-12) + (y != "ok") * 1e-12
    model = seeded(learner).fit(X, y, sample_weight=weights, groups=np.arange(len(y)) // 2)
    wild = pl.DataFrame({"noise": [np.inf, None], "signal": [-1e300, None], "city": ["Rome", None]})
    assert np.isfinite(model.predict_proba(wild)).all()


@each(LEARNERS)
def test_survives_columns_that_say_nothing(learner):
    y = np.arange(24) % 4 == 0
    for X in (np.ones((24, 2)), sp.csr_array((24, 1000))):
        assert np.isfinite(seeded(learner).fit(X, y).predict_proba(X)).all()


@each(LEARNERS)
def test_a_class_without_weight_is_not_predicted(learner):
    X, y = messy_table(0)
    model = seeded(learner).fit(X, y, sample_weight=y != "lost")
    assert np.mean(model.predict(X.filter(y != "lost")) == "lost") < 0.02


@pytest.mark.parametrize(
    ("learner", "message"),
    [
        (sy.LinearClassifier(C=0), "C must be"),
        (sy.BoostedClassifier(num_leaves=1), "num_leaves must be"),
        (sy.BoostedClassifier(class_weight="balanced", costs=1 - np.eye(3)), "not both"),
        (sy.OneClassClassifier("lof"), "detector must be"),
        (sy.RUSBoostClassifier(n_estimators=0), "n_estimators must be"),
        (sy.BlendedClassifier([]), "estimators must be"),
        (sy.ResampledClassifier("forest"), "not a scikit-learn classifier"),
    ],
)
def test_bad_parameters_are_named(learner, message):
    with pytest.raises(sy.InputError, match=message):
        learner.fit(*messy_table(0))


@each(
    [
        LINEAR,
        sy.KernelClassifier(),
        sy.CentroidClassifier(),
        sy.BoostedClassifier(8),
        sy.SelfPacedEnsembleClassifier(n_estimators=3),
    ]
)
def test_scikit_learn_checks(learner):
    drawn = "rows are drawn or binned, so a weight of two is not quite a repeated row"
    excused = {
        f"check_sample_weight_equivalence_on_{kind}_data": drawn for kind in ("dense", "sparse")
    }
    check_estimator(clone(learner), expected_failed_checks=excused, on_skip=None)


@pytest.mark.parametrize(
    "holder",
    [
        lambda frozen: sy.ResampledClassifier(frozen, sy.SMOTE()),
        lambda frozen: sy.ResampledClassifier(sy.make_pipeline(frozen), class_weight="balanced"),
        lambda frozen: sy.BalancedBaggingClassifier(frozen, n_estimators=2),
        lambda frozen: sy.EasyEnsembleClassifier(2, estimator=frozen),
        lambda frozen: sy.RUSBoostClassifier(frozen, n_estimators=2),
    ],
)
def test_a_frozen_estimator_is_refused_where_it_would_ignore_the_resampling(holder):
    X, y = np.random.default_rng(0).normal(size=(60, 2)), np.arange(60) < 12
    with pytest.raises(sy.InputError, match="FrozenEstimator is never refitted"):
        holder(FrozenEstimator(LogisticRegression().fit(X, y))).fit(X, y)
