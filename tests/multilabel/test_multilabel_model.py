import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse as sp
from sklearn import metrics
from sklearn.svm import LinearSVC

import steelyard as sy
from steelyard.multilabel import scorers
from steelyard.multilabel.dense_svm import fit_dense_svm
from steelyard.multilabel.examples import MultiLabelExamples

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.runtime.errors.Note")
NAMES = np.array(["common", "ring", "rare"], object)


def table(n_rows, seed):
    X = np.random.default_rng(seed).normal(size=(n_rows, 4))
    return X, np.column_stack([X[:, 0] > 0.3, np.hypot(X[:, 1], X[:, 2]) < 0.8, X[:, 3] > 1.8]) * 1


def as_lists(Y):
    return [NAMES[row > 0].tolist() for row in Y]


@pytest.fixture(scope="module")
def model():
    X, Y = table(900, 0)
    return sy.MultiLabelClassifier(n_jobs=1).fit(X, as_lists(Y))


def test_a_table_is_learned_and_calibrated(model):
    X, Y = table(2000, 1)
    result = sy.evaluate(as_lists(Y), model.predict(X))
    assert min(it["f1"] for it in result.per_label.values()) > 0.8
    assert model.predict_proba(X).mean(axis=0) == pytest.approx(Y.mean(axis=0)[[0, 2, 1]], abs=0.02)
    assert model.predict(X[:0]) == []


def test_a_saved_model_gives_the_same_answers_in_any_batch(model, tmp_path):
    X = table(40, 2)[0]
    model.save(tmp_path / "m")
    loaded = sy.load(tmp_path / "m")
    singly = np.vstack([loaded.predict_proba(row[None]) for row in X])
    assert singly == pytest.approx(model.predict_proba(X), abs=1e-5)
    assert loaded.predict(X) == model.predict(X)
    assert loaded.decision_ == model.decision_


def test_each_label_has_its_own_reasons(model):
    reasons = model.explain(np.array([[2.0, 2, 2, 3], [-2, 2, 2, 0]]), top=1)
    named = [{label: found[0].feature for label, found in row.items()} for row in reasons]
    assert named == [{"common": "x0", "rare": "x3"}, {}]


def test_shap_values_sum_to_the_probabilities(model):
    X = table(3, 3)[0]
    totals = model.shap_values(X).sum(axis=1) + model.expected_value_
    assert totals == pytest.approx(model.predict_proba(X), abs=1e-4)


@pytest.mark.parametrize("form", [np.array, sp.csr_array, pd.DataFrame, pl.DataFrame])
def test_predictions_come_in_the_form_given(form):
    X, Y = table(60, 0)
    given = form(Y[:, :2])
    predicted = sy.MultiLabelClassifier(n_jobs=1).fit(X, given).predict(X)
    assert (type(predicted), predicted.shape) == (type(given), given.shape)
    assert sy.evaluate(given, predicted).micro_f1 > 0.7


def test_goals_hold_on_new_rows():
    rng = np.random.default_rng(0)
    X, Y = table(8000, 4)
    X += rng.normal(scale=0.5, size=X.shape)
    model = sy.MultiLabelClassifier(n_jobs=1).fit(X[:2000], Y[:2000])
    model.retune(min_precision={0: 0.9}, min_recall={1: 0.9}, alerts={2: 0.1})
    predicted = model.predict(X[2000:])
    found = sy.evaluate(Y[2000:], predicted).per_label
    assert 0.89 < found[0]["precision"] < 0.97
    assert 0.89 < found[1]["recall"] < 0.97
    assert predicted[:, 2].mean() == pytest.approx(0.1, abs=0.02)
    assert model.retune(threshold={"1": 0.2}).thresholds_[1] == 0.2
    with pytest.raises(sy.InputError, match="two goals"):
        model.retune(threshold={1: 0.3}, min_recall={1: 0.5})
    assert model.threshold == {"1": 0.2}


def test_splits_share_out_every_label_and_keep_groups_whole():
    rng = np.random.default_rng(0)
    Y = rng.random((900, 20)) < np.geomspace(0.4, 0.012, 20)
    groups = np.arange(900) // 2
    examples = MultiLabelExamples.of(rng.normal(size=(900, 3)), Y, None, groups)
    splits = examples.splits(sy.Validation("kfold", folds=3), rng)
    for train, test in splits:
        assert len(train) + len(test) == 900
        assert not set(groups[train]) & set(groups[test])
        assert np.abs(Y[test].sum(axis=0) - Y.sum(axis=0) / 3).max() < 4


@pytest.mark.parametrize("seed", range(3))
def test_figures_equal_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    Y = (rng.random((200, 6)) < np.geomspace(0.5, 0.03, 6)) * 1
    scores = (Y * 0.3 + rng.random(Y.shape) * 0.7).round(1)
    P, weights = (scores > 0.55) * 1, rng.random(200) if seed else None
    result = sy.evaluate(Y, P, scores=scores, sample_weight=weights)
    shared = {"sample_weight": weights}
    expected = {
        f"{mean}_f1": metrics.f1_score(Y, P, average=mean, zero_division=np.nan, **shared)
        for mean in ("macro", "micro", "samples")
    } | {
        "macro_precision": metrics.precision_score(Y, P, average="macro", **shared),
        "micro_recall": metrics.recall_score(Y, P, average="micro", **shared),
        "hamming_loss": metrics.hamming_loss(Y, P, **shared),
        "subset_accuracy": metrics.accuracy_score(Y, P, **shared),
        "ranking_average_precision": metrics.label_ranking_average_precision_score(
            Y, scores, **shared
        ),
    }
    for name, value in expected.items():
        assert getattr(result, name) == pytest.approx(value)
        assert result.interval(name).low < value < result.interval(name).high
    areas = metrics.average_precision_score(Y, scores, average=None, **shared)
    assert [it["average_precision"] for it in result.per_label.values()] == pytest.approx(areas)


def test_a_worked_example():
    scores = [[0.9, 0.2, 0.1], [0.5, 0.5, 0.1], [0.1, 0.2, 0.3]]
    result = sy.evaluate([["a", "b"], ["b"], []], [["a"], ["b", "c"], []], scores=scores)
    assert result.macro_f1 == pytest.approx((1 + 2 / 3 + 0) / 3)
    assert result.precision_at_1 == pytest.approx((1 + 0.5 + 0) / 3)


def test_copies_in_one_group_do_not_narrow_an_interval():
    Y, P = table(100, 0)[1], table(100, 0)[1] * table(100, 1)[1]
    rows = np.arange(100).repeat(10)
    once, grouped = sy.evaluate(Y, P), sy.evaluate(Y[rows], P[rows], groups=rows)
    assert grouped.interval("micro_f1") == pytest.approx(once.interval("micro_f1"), abs=0.03)
    assert grouped.per_label[0]["f1_interval"] == pytest.approx(once.per_label[0]["f1_interval"])


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a;b", "b"], "list of labels"),
        (np.array([[0, 2], [1, 0]]), "0 and 1"),
        ([[], []], "No row"),
    ],
)
def test_bad_labels_are_refused(y, message):
    with pytest.raises(sy.InputError, match=message):
        sy.MultiLabelClassifier().fit([[1.0], [2.0]], y)


def test_a_handful_of_rows_is_not_calibrated_backwards():
    texts, labels = ["aa bb", "cc dd", "aa ee cc"], [["a"], ["b"], ["a", "b"]]
    assert sy.MultiLabelClassifier().fit(texts, labels).predict(texts) == labels


def test_lists_given_to_a_single_label_model_name_the_remedy():
    with pytest.raises(sy.InputError, match="MultiLabelClassifier"):
        sy.AutoClassifier().fit([[1.0], [2.0]], [["a"], ["a", "b"]])


def test_the_dense_svm_equals_liblinears():
    X, Y = table(300, 0)
    svm = fit_dense_svm(X.astype(np.float32), sp.csr_array(Y), np.full(300, 0.5), 1)
    for label, own in enumerate(Y.T):
        peer = LinearSVC(C=0.5).fit(X, own)
        assert svm.coefficients[:, label] / 3 == pytest.approx(peer.coef_[0], abs=0.02)
        assert svm.intercepts[label] / 3 == pytest.approx(peer.intercept_[0], abs=0.02)


def test_trees_on_a_sample_of_the_other_rows_keep_a_rare_labels_odds(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(20_000, 1)).astype(float)
    truth = sp.csr_array(rng.random(X.shape) < 0.001 + 0.008 * X)
    rows = scorers.Training(sy.parse(X).raw, truth, np.ones(len(X)))
    whole = scorers.BoostedScorer.fit(rows, 1.0, rng, 1)
    monkeypatch.setattr(scorers, "_OTHERS_IN_ALL", 0)
    sampled = scorers.BoostedScorer.fit(rows, 1.0, rng, 1)
    assert 0 < abs(sampled.scores(rows.features) - whole.scores(rows.features)).max() < 0.15


def test_drift_counts_each_label_over_all_batches(model):
    X = table(600, 3)[0]
    drift = model.drift(iter([X[:100], X[100:]]))
    assert not drift.alarms
    for label, found in drift.classes.items():
        assert found.answer_rate == np.mean([label in row for row in model.predict(X)])
    alarms = model.drift(X + np.array([0, 0, 0, 2])).alarms
    assert ["rare" in it.message for it in alarms if it.kind == "answer_rate"] == [True]
    with pytest.raises(sy.InputError, match="several labels"):
        model.next_to_label(X)


def test_each_goal_is_a_promise_that_can_break(tmp_path):
    (X, Y), (new, truth) = table(900, 0), table(1500, 1)
    goals = {"min_recall": {0: 0.9}, "min_precision": {1: 0.8}, "alerts": {2: 0.1}}
    model = sy.MultiLabelClassifier(n_jobs=1, **goals).fit(X, Y)
    predicted = model.predict(new)
    promises = model.promises(result := sy.evaluate(truth, predicted))
    assert [it.value for it in promises] == pytest.approx(
        [
            metrics.recall_score(truth[:, 0], predicted[:, 0]),
            metrics.precision_score(truth[:, 1], predicted[:, 1]),
            predicted[:, 2].mean(),
        ]
    )
    assert "broken" not in [it.verdict for it in promises]
    assert {it.verdict for it in model.promises(sy.evaluate(truth, 1 - predicted))} == {"broken"}
    result.save_report(tmp_path / "report.html")
    assert "Where does it fail?" in (tmp_path / "report.html").read_text()


def test_a_category_has_importance_and_dicts_are_rows():
    rng = np.random.default_rng(0)
    X = pl.DataFrame({"noise": rng.normal(size=200), "colour": rng.choice(["red", "blue"], 200)})
    model = sy.MultiLabelClassifier(n_jobs=1).fit(X, [[it] for it in X["colour"]])
    assert model.describe().columns["colour"]["reliance"] > 0.9
    assert model.predict({"colour": "red", "noise": 0.0}) == [["red"]]
    total = model.shap_values(X[:2]).sum(axis=1) + model.expected_value_
    assert total == pytest.approx(model.predict_proba(X[:2]))
