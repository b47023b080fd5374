import json

import numpy as np
import polars as pl
import pytest
from scipy.special import softmax
from sklearn.datasets import make_classification
from sklearn.metrics import f1_score, recall_score

import steelyard as sy
from steelyard.auto.choice import choose
from steelyard.metrics.registry import find_metric
from steelyard.selection.methods import METHODS, build_method
from steelyard.validation.held_out import HeldOut

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.Note")


def auto(**parameters):
    return sy.AutoClassifier(n_estimators=30, **parameters)


@pytest.fixture(scope="module")
def table():
    X, y = make_classification(4000, 8, n_informative=5, weights=[0.92], random_state=1)
    return X[:1000], y[:1000], X[1000:], y[1000:]


@pytest.fixture(scope="module")
def fitted(table):
    return auto().fit(*table[:2])


def test_beats_the_untreated_forest_and_is_calibrated(table, fitted):
    X, y, new, truth = table
    forest = sy.ForestClassifier(random_state=0).fit(X, y)
    ours, plain = (f1_score(truth, m.predict(new), average="macro") for m in (fitted, forest))
    assert ours > plain + 0.02
    assert fitted.predict_proba(new)[:, 1].mean() == pytest.approx(truth.mean(), abs=0.02)
    assert fitted.held_out_evaluation().macro_f1 == pytest.approx(ours, abs=0.08)


def test_says_what_it_chose_and_saves_it(table, fitted, tmp_path):
    assert sum(fitted.choice_["members"].values()) == pytest.approx(1)
    assert all(name in fitted.choice_lines()[0] for name in fitted.choice_["members"])
    fitted.save(tmp_path / "model")
    loaded, new = sy.load(tmp_path / "model"), table[2]
    assert json.dumps(loaded.choice_) == json.dumps(fitted.choice_)
    np.testing.assert_array_equal(loaded.predict_proba(new), fitted.predict_proba(new))
    assert loaded.explain(new[:3]) == fitted.explain(new[:3])
    assert recall_score(table[3], loaded.retune(min_recall=0.9).predict(new)) > 0.88


def test_neither_threads_nor_an_ample_budget_change_the_model(table):
    X, y = table[2][:1200], table[3][:1200]
    one, other = auto(n_jobs=1).fit(X, y), auto(n_jobs=3, time_budget=1e6).fit(X, y)
    np.testing.assert_array_equal(one.predict_proba(X), other.predict_proba(X))


def test_a_tight_budget_thins_the_common_class_and_stays_calibrated(table):
    X, y, new, truth = table
    with pytest.warns(sy.Note, match="time budget allowed 1,000 of the 3,000 rows"):
        model = auto(time_budget=1e-3).fit(new, truth)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=0.025)


@pytest.mark.parametrize("leak", ["copies", "groups", "time"])
def test_finds_no_skill_in_leaky_noise(leak):
    rng = np.random.default_rng(0)
    X, y = np.repeat(rng.normal(size=(300, 5)), 3, axis=0), np.repeat(rng.random(300) < 0.2, 3)
    if leak != "copies":
        X += rng.normal(0, 1e-3, X.shape)
    extra = {} if leak == "copies" else {leak: np.arange(900) // 3}
    model = auto().fit(X, y, **extra)
    assert model.held_out_evaluation().roc_auc < 0.62
    assert model.predict_proba(rng.normal(size=(200, 5)))[:, 1].std() < 0.08


@pytest.mark.parametrize("sizes", [(1, 1), (2, 1), (40, 1), (30, 2, 1), (3,) * 40])
def test_fits_however_few_the_rows(sizes):
    y = np.repeat(np.arange(len(sizes)), sizes)
    X = np.random.default_rng(0).normal(size=(len(y), 2)) + 10 * y[:, None]
    model = auto().fit(X, y)
    assert np.isfinite(model.predict_proba(X)).all()
    assert np.mean(model.predict(X) == y) >= 0.5


def test_uses_both_the_text_and_the_columns_of_a_table():
    rng = np.random.default_rng(0)
    y = rng.choice(["plain", "worded", "large"], 500, p=[0.8, 0.1, 0.1])
    filler = [f"{a}{b}word" for a in "abcdef" for b in "klmnop"]
    texts = [" ".join(rng.choice(filler, 8)) + " refund" * (label == "worded") for label in y]
    X = pl.DataFrame({"note": texts, "price": rng.normal(size=500) + 8 * (y == "large")})
    model = auto().fit(X[:300], y[:300])
    assert f1_score(y[300:], model.predict(X[300:]), average="macro") > 0.95


def test_noise_columns_rank_last():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(900, 5)), rng.permutation(900)])
    model = auto().fit(X, X[:, 0] + X[:, 1] ** 2 + rng.normal(0, 0.5, 900) > 3)
    assert {reason.feature for reason in model.top_features(2)} == {"x0", "x1"}
    assert model.feature_importances_[2:].max() < 0.07


def test_a_candidate_without_skill_is_dropped():
    rng = np.random.default_rng(0)
    codes = np.arange(3000) % 2
    logits = rng.normal(size=(3, 3000, 2)) + np.multiply.outer([1.0, 0, 1.0], np.eye(2)[codes])
    scores = softmax(logits, axis=2).astype(np.float32)
    held_out, floors = HeldOut.of(scores, codes), np.full(3, 1e-3)
    assert choose(held_out, floors, find_metric("macro_f1"), 1).kept.tolist() == [0, 2]


@pytest.mark.parametrize("name", METHODS)
def test_every_method_is_built_with_the_goal(name):
    model = build_method(name, random_state=3, metric="mcc")
    assert (model.metric, model.random_state) == ("mcc", 3)


def test_unknown_methods_and_idle_options_are_refused():
    with pytest.raises(sy.InputError, match="Did you mean arsa-forest"):
        build_method("arsaforest")
    with pytest.raises(sy.InputError, match="takes no depth"):
        build_method("linear", max_depth=3)
