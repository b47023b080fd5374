import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from steelyard import InputError, Note, evaluate, evaluate_confusion
from steelyard.metrics.registry import METRIC_NAMES
from steelyard.metrics.screening import SCREENING_NAMES

FRAUD = np.array(["ok"] * 95 + ["fraud"] * 5)


def test_the_worked_example():
    truth = [1] * 60 + [0] * 40
    result = evaluate(truth, [1] * 40 + [0] * 20 + [1] * 10 + [0] * 30)
    assert result.confusion.tolist() == [[30, 10], [20, 40]]
    assert [result.accuracy, result.precision, result.recall] == pytest.approx([0.7, 0.8, 2 / 3])
    row = result.to_dict()["per_class"]["1"]
    assert (row["f1"], row["support"]) == (pytest.approx(8 / 11), 60)


def test_a_perfect_fraud_score_is_perfect_and_names_its_class():
    result = evaluate(FRAUD, scores=FRAUD == "fraud")
    assert (result.roc_auc, result.macro_f1, result.positive) == (1, 1, "fraud")
    assert "positive='fraud'" in repr(result)


def test_a_constant_score_has_no_skill():
    result = evaluate(FRAUD, scores=np.full(100, 0.05))
    assert (result.average_precision, result.roc_auc) == (pytest.approx(0.05), 0.5)
    for name in result.headline:
        if name not in ("mcc", "macro_f1"):
            assert result.value(name) == pytest.approx(result.baseline(name)), name
    assert (result.baseline("mcc"), result.baseline("macro_f1")) == (0, 0.5)


@pytest.mark.parametrize(
    ("negative", "positive"), [(0, 1), (-1, 1), (False, True), ("0", "1"), ("false", "true")]
)
def test_conventional_labels_need_not_be_rare_to_be_positive(negative, positive):
    result = evaluate([negative, positive, positive, positive], scores=[0.1, 0.6, 0.7, 0.8])
    assert (result.positive, result.roc_auc) == (positive, 1)


def test_a_lone_score_for_even_classes_asks_for_the_positive():
    truth, scores = ["cat", "dog"] * 10 + ["dog"], [0.9, 0.1] * 10 + [0.2]
    with pytest.raises(InputError, match="positive="):
        evaluate(truth, scores=scores)
    assert evaluate(truth, scores=scores, positive="cat").roc_auc == 1
    with pytest.raises(InputError, match="no class 'cow'"):
        evaluate(truth, scores=scores, positive="cow")


def test_a_lone_score_can_rank_one_of_many_classes():
    result = evaluate(list("abcc"), scores=[0.1, 0.2, 0.3, 0.4], positive="c")
    assert (result.roc_auc, result.accuracy) == (1, None)


def test_scores_that_are_not_probabilities_are_cut_only_on_request():
    truth, scores = [0, 0, 1], [-2.0, 0.7, 3.0]
    result = evaluate(truth, scores=scores)
    assert (result.roc_auc, result.accuracy, result.log_loss) == (1, None, None)
    assert "threshold" in result.why_undefined("accuracy")
    assert evaluate(truth, scores=scores, threshold=3).accuracy == 1


def test_named_columns_are_matched_in_any_order():
    rare = (FRAUD == "fraud") * 1.0
    for frame in (pd.DataFrame, pl.DataFrame):
        for name in ("{}", "p_{}", "{} (score)"):
            columns = {name.format("ok"): 1 - rare, name.format("fraud"): rare}
            result = evaluate(FRAUD, scores=frame(columns))
            assert (result.roc_auc, result.accuracy) == (1, 1)
    with pytest.raises(InputError, match="classes="):
        evaluate([1, 2], scores=pd.DataFrame(np.eye(2, 3)))


def test_a_class_never_predicted_does_not_flatter_the_means():
    result = evaluate(FRAUD, ["ok"] * 100)
    assert result.precision is None
    assert result.why_undefined("precision") == "'fraud' is never predicted"
    assert (result.macro_precision, result.macro_recall) == (pytest.approx(0.475), 0.5)


def test_a_class_absent_from_the_rows_is_undefined_and_left_out():
    scores = [[0.8, 0.1, 0.1], [0.1, 0.1, 0.8]]
    result = evaluate(["a", "c"], scores=scores, classes=list("abc"))
    assert (result.macro_f1, result.roc_auc, result.value("recall", "b")) == (1, 1, None)
    assert result.to_dict()["per_class"]["b"]["undefined"]["recall"] == "there are no rows of 'b'"


def test_a_class_unknown_to_the_model_is_missed():
    with pytest.warns(Note, match="does not know 'new'"):
        result = evaluate(["a", "b", "new"], scores=np.eye(3, 2), classes=["a", "b"])
    assert (result.value("recall", "new"), result.value("roc_auc", "new")) == (0, 0.5)


@pytest.mark.parametrize(
    "result",
    [
        lambda: evaluate([0, 0, 0], scores=[0.1, 0.2, 0.3]),
        lambda: evaluate([True, True], scores=[[0.1, 0.9], [0.6, 0.4]]),
        lambda: evaluate(["ok"], scores=[0.2], positive="fraud"),
        lambda: evaluate(["a", "a"], ["a", "a"]),
        lambda: evaluate([0, 1], scores=[-5, 5], sample_weight=[1e-200, 2]),
    ],
)
@pytest.mark.filterwarnings("error")
def test_every_undefined_figure_is_null_with_a_reason(result):
    figures = json.loads(json.dumps(result().to_dict(intervals=True), allow_nan=False))
    assert figures["roc_auc"] is None
    names = *METRIC_NAMES, *SCREENING_NAMES, "sensitivity", "ppv"
    assert {name for name in names if figures[name] is None} == set(figures["undefined"])
    assert all(figures["undefined"].values())


@pytest.mark.parametrize(
    ("truth", "predicted"),
    [
        ([0, 1, 1], ["0", "1", "1"]),
        (["0", "1", "1"], [0.0, 1.0, 1.0]),
        (["1", "2", "2"], ["1.0", "2.0", "2.0"]),
        ([False, True, True], [0, 1, 1]),
        (["False", "True", "True"], [False, True, True]),
        (["Spam", "Ham", "Ham"], ["spam", "ham ", "ham "]),
    ],
)
def test_one_class_may_be_spelled_differently_on_each_side(truth, predicted):
    assert evaluate(truth, predicted).accuracy == 1


def test_labels_that_the_truth_tells_apart_stay_apart():
    assert evaluate(["01", "1", "1"], ["1", "1", "01"]).accuracy == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y_true": ["no", "yes"], "y_pred": [0, 1]}, "same way"),
        ({"y_true": [0, 1], "y_pred": ["no", "no"]}, "same way"),
        ({"y_true": ["no", "yes"], "y_pred": ["N", "Y"]}, "same way"),
        ({"y_pred": [1, -1]}, "same way"),
        ({"y_pred": [0.2, 0.9]}, "as scores"),
        ({"y_pred": [0, None]}, "no label"),
        ({"y_pred": [0]}, "2 true labels but 1 predictions"),
        ({}, "nothing to evaluate"),
        ({"y_true": [], "y_pred": []}, "no rows"),
        ({"y_true": np.linspace(0, 1, 50), "y_pred": np.zeros(50)}, "continuous"),
        ({"scores": [0.1, np.nan]}, "position 1"),
        ({"scores": ["low", "high"]}, "must be numbers"),
        ({"scores": np.eye(2, 3)}, "classes="),
        ({"scores": np.eye(2), "classes": [5, 6]}, "same way"),
        ({"scores": np.eye(2), "threshold": 0.2}, "one column"),
        ({"y_pred": [0, 1], "sample_weight": [1, -1]}, "below zero"),
        ({"y_pred": [0, 1], "sample_weight": [0, 0]}, "above zero"),
        ({"y_pred": [0, 1], "costs": [[0, 1]]}, "2 by 2"),
    ],
)
def test_bad_input_is_refused_with_the_cause(arguments, message):
    with pytest.raises(InputError, match=message):
        evaluate(**{"y_true": [0, 1]} | arguments)


@pytest.mark.parametrize(
    "holder",
    [list, np.asarray, pd.Series, pd.Categorical, pl.Series, pa.array, lambda a: a.astype(object)],
)
@pytest.mark.parametrize("names", [np.arange(-3, 600, 2), np.array([f"类{i}" for i in range(302)])])
def test_any_holder_of_many_labels_gives_the_same_counts(holder, names):
    codes = np.minimum(np.random.default_rng(0).zipf(1.5, (2, 10_000)), 300)
    classes, dense = np.unique(names[codes], return_inverse=True)
    expected = np.zeros((len(classes), len(classes)))
    np.add.at(expected, tuple(dense), 1)
    result = evaluate(holder(names[codes[0]]), holder(names[codes[1]]), classes=classes)
    assert (result.confusion == expected).all()


def test_costs_fixed_and_by_amount():
    truth, predicted = ["fraud", "fraud", "ok", "ok"], ["ok", "fraud", "fraud", "ok"]
    result = evaluate(truth, predicted, costs={"fraud": {"ok": 10}})
    assert (result.expected_cost, result.baseline("expected_cost")) == (11 / 4, 2 / 4)
    result = evaluate(truth, predicted, amounts=[100, 30, 7, 9], sample_weight=[2, 1, 1, 1])
    priced = result.with_costs([[0, 0], [5, 0]], per_amount=[[0, 1], [0, 0]])
    assert (priced.expected_cost, priced.baseline("expected_cost")) == (205 / 5, 10 / 5)
    assert result.expected_cost is None


def test_the_worst_mistakes_come_from_every_class_surest_first():
    truth = np.r_[np.zeros(100, int), 1, 1]
    scores = np.r_[np.linspace(0.9, 1, 100), 0.45, 0.8]
    weights = np.r_[0, np.ones(101)]
    mistakes = evaluate(truth, scores=scores, sample_weight=weights).mistakes
    assert [mistake.row for mistake in mistakes[:2]] == [99, 98]
    assert mistakes[-1][:4] == (100, 1, 0, 0.45)


def test_a_result_does_not_depend_on_the_callers_arrays():
    scores = np.array([0.9, 0.2, 0.1])
    result = evaluate([1, 0, 0], scores=scores)
    assert scores.tolist() == [0.9, 0.2, 0.1]
    scores[:] = 0
    assert pickle.loads(pickle.dumps(result)).roc_auc == 1


def test_counts_alone():
    result = evaluate_confusion([[30, 10], [20, 40]], ["no", "yes"], positive="yes")
    assert (result.f1, result.n_rows) == (pytest.approx(8 / 11), 100)
    with pytest.raises(InputError, match="a row and a column"):
        evaluate_confusion([[1, 2, 3]])


def test_a_misspelled_metric_gets_a_suggestion():
    with pytest.raises(InputError, match="Try macro_f1"):
        evaluate([0, 1], [0, 1]).value("f1_macro")
    assert not hasattr(evaluate([0, 1], [0, 1]), "f1_macro")
