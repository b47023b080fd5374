import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, recall_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import check_estimator

import steelyard
from steelyard import ARSABM, ForestClassifier, InputError, Note, TunedClassifier, Validation


def blobs(sizes, seed=0, distance=2.0):
    codes = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.random.default_rng(seed).normal(size=(len(codes), 4))
    return noise + distance * np.eye(4)[codes] * (codes > 0)[:, None], codes


def payments(seed=0):
    X, codes = blobs([900, 100], seed)
    price = np.random.default_rng(seed).lognormal(3, 1.5, len(X))
    return pl.DataFrame({"risk": X[:, 1], "price": price}), np.array(["ok", "fraud"])[codes]


def forest(**settings):
    return ForestClassifier(40, **settings)


@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(SMOTE(), RandomForestClassifier(20, n_jobs=1)),
        forest(sampler=ARSABM()),
        LinearSVC(class_weight="balanced"),
    ],
)
def test_risk_is_five_percent_after_balancing_five_percent_of_positives(estimator):
    model = TunedClassifier(estimator, random_state=0).fit(*blobs([1900, 100], distance=1.2))
    X, _ = blobs([9500, 500], seed=1, distance=1.2)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(0.05, abs=0.01)


def test_three_classes_are_tuned():
    X, y = blobs([1500, 100, 30], distance=1.5)
    model = TunedClassifier(LogisticRegression(), random_state=0).fit(X, y)
    X, y = blobs([15000, 1000, 300], seed=1, distance=1.5)
    tuned, plain = (f1_score(y, m.predict(X), average="macro") for m in (model, model.estimator_))
    assert tuned > plain + 0.04


def test_a_threshold_for_ten_rare_rows_is_stable_and_has_a_spread():
    X, y = blobs([190, 10], distance=1.5)
    ours = [TunedClassifier(LogisticRegression(), "f1", random_state=s).fit(X, y) for s in range(8)]
    thresholds = [model.threshold_ for model in ours]
    assert max(thresholds) < 1.5 * min(thresholds)
    low, high = ours[0].decision_["threshold"]["spread"]
    assert low < ours[0].threshold_ < high


def test_the_threshold_is_the_one_that_decides():
    X, y = payments()
    for goal in ({}, {"min_recall": 0.9}, {"alerts": 0.1}, {"costs": {"fraud": {"ok": 9}}}):
        model = TunedClassifier(LogisticRegression(), **goal, random_state=0).fit(X, y)
        assert model.positive_ == "fraud"
        flagged = model.predict_proba(X)[:, 0] >= model.threshold_
        assert (flagged == (model.predict(X) == "fraud")).all()


def test_a_saved_model_retunes_as_if_trained_for_the_new_goal(tmp_path):
    X, y = payments()
    TunedClassifier(forest(), alerts=0.1, random_state=0).fit(X, y).save(tmp_path / "model")
    steelyard.load(tmp_path / "model").retune(min_recall={"fraud": 0.6}).save(tmp_path / "model")
    retuned = steelyard.load(tmp_path / "model")
    direct = TunedClassifier(forest(), min_recall={"fraud": 0.6}, random_state=0).fit(X, y)
    X, y = payments(seed=1)
    assert retuned.decision_ == direct.decision_
    assert (retuned.predict(X) == direct.predict(X)).all()
    assert recall_score(y, retuned.predict(X), pos_label="fraud") >= 0.6


def test_a_refused_goal_leaves_the_model_as_it_was():
    model = TunedClassifier(forest(), "f2", random_state=0).fit(*payments())
    before = pickle.dumps(model)
    for goal in ({"alerts": 7}, {"costs": {}, "amount": "size"}, {"trees": 3}):
        with pytest.raises(InputError):
            model.retune(**goal)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("estimator", [forest(), LogisticRegression()])
@pytest.mark.parametrize("named_at_training", [True, False])
def test_a_larger_amount_is_flagged_at_a_lower_risk(estimator, named_at_training):
    goal = {"costs": {"ok": {"fraud": 5}, "fraud": {"ok": "amount", "fraud": 5}}, "amount": "price"}
    X, y = payments()
    model = TunedClassifier(estimator, **goal if named_at_training else {}, random_state=0)
    model.fit(X.to_pandas(), y).retune(**goal)
    new = pd.DataFrame({"risk": [2.0, 2.0], "price": [1.0, 300.0]})
    assert model.predict(new).tolist() == ["ok", "fraud"]


def test_a_missing_amount_counts_as_the_median(tmp_path):
    model = TunedClassifier(forest(), costs=[[0, 9], [1, 0]], amount="price", random_state=0)
    model.fit(*payments()).save(tmp_path / "model")
    with pytest.warns(Note, match="the median"):
        steelyard.load(tmp_path / "model").predict(pl.DataFrame({"price": [None], "risk": [3.0]}))


def test_top_classes_abstentions_and_reasons():
    X, y = blobs([300, 40, 20])
    model = TunedClassifier(forest(), "balanced_accuracy", random_state=0).fit(X, y)
    X, _ = blobs([100, 100, 100], seed=1)
    decisions = model.decide(X, top_k=5, min_confidence=0.7, reasons=1)
    assert (decisions.top_labels[:, 0] == model.predict(X)).all()
    assert (np.sort(decisions.top_labels) == [0, 1, 2]).all()
    assert (decisions.top_probabilities[:, 1] >= decisions.top_probabilities[:, 2]).all()
    assert (decisions.abstained == (decisions.top_probabilities[:, 0] < 0.7)).all()
    assert decisions.reasons == model.explain(X, top=1)
    with pytest.raises(InputError, match="gives no reasons"):
        TunedClassifier(LinearSVC()).fit(X, np.arange(300) // 100).explain(X)


class Spy(ClassifierMixin, BaseEstimator):
    """Its rows are (time, group); it fails on any that it should not be asked about."""

    def __init__(self, gap=None):
        self.gap = gap

    def fit(self, X, y):
        self.classes_, self.seen_ = np.unique(y), X
        return self

    def predict_proba(self, X):
        if self.gap is None:
            assert not set(X[:, 1]) & set(self.seen_[:, 1])
        else:
            assert X[:, 0].min() > self.seen_[:, 0].max() + self.gap
        Spy.calls += 1
        return np.full((len(X), 2), 0.5)

    def predict(self, X):
        return self.classes_[np.zeros(len(X), int)]


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("wrap", [clone, make_pipeline, steelyard.make_pipeline])
def test_the_outer_scheme_governs_the_inner_splits(timed, wrap):
    X = np.column_stack([np.random.default_rng(0).permutation(200), np.arange(200) // 4])
    Spy.calls = 0
    steelyard.cross_validate(
        wrap(TunedClassifier(Spy(10 if timed else None))),
        X,
        np.arange(200) % 5 == 0,
        Validation(gap=10 * timed),
        **{"time": X[:, 0]} if timed else {"groups": X[:, 1]},
    )
    assert Spy.calls > 5


def test_weights_reach_the_estimator_and_the_class_shares():
    X, y = blobs([500, 500])
    pipeline = make_pipeline(StandardScaler(), LogisticRegression())
    model = TunedClassifier(pipeline, random_state=0).fit(X, y, np.where(y, 1, 9))
    assert model.estimator_.predict_proba(X[:500])[:, 1].mean() < 0.1
    assert model.predict_proba(blobs([9000, 1000])[0])[:, 1].mean() == pytest.approx(0.1, abs=0.015)
    with pytest.raises(InputError, match="takes no sample weights"):
        TunedClassifier(KNeighborsClassifier()).fit(X, y, np.ones(1000))


@pytest.mark.parametrize("estimator", [forest(), LogisticRegression()])
def test_classes_too_small_to_hold_out(estimator):
    X, y = blobs([40, 15, 1], distance=8)
    assert (TunedClassifier(estimator, random_state=0).fit(X, y).predict(X) == y).all()
    with pytest.warns(Note, match="Too few rows"):
        assert TunedClassifier(estimator).fit(X[:41], y[:41]).threshold_ == 0.5
    with pytest.raises(InputError, match="No row of 2 could be held out"):
        TunedClassifier(estimator, min_recall={2: 0.9}).fit(X, y)


def test_it_must_be_fitted_first():
    with pytest.raises(NotFittedError):
        TunedClassifier(forest()).retune(metric="f2")


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks_around_a_foreign_estimator():
    excused = {
        "check_classifiers_train": "the rule's answer need not be the likeliest class",
        "check_sample_weight_equivalence_on_dense_data": "weights do not change the splits",
        "check_sample_weight_equivalence_on_sparse_data": "weights do not change the splits",
    }
    model = TunedClassifier(LogisticRegression(), random_state=0)
    check_estimator(model, expected_failed_checks=excused)
