"""Every goal gives the same answers from a constructor, `retune`, a file, ONNX and a command."""

import json

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import steelyard as sy
from steelyard.cli.app import app
from tests.decisions.test_tuned import forest, payments
from tests.export.test_onnx import feed, session

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.Note")

COSTS = {"costs": {"ok": {"fraud": 5}, "fraud": {"ok": "amount", "fraud": 5}}, "amount": "price"}
GOALS = [
    {"threshold": {"fraud": 0.2}},
    {"min_precision": {"fraud": 0.6}},
    {"max_error": 0.04},
    {**COSTS, "alerts": 0.03},
]


def fitted(**goal):
    return sy.TunedClassifier(forest(), random_state=0, **goal).fit(*payments())


def run(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False).stdout


@pytest.mark.parametrize("goal", GOALS, ids=lambda goal: next(iter(goal)))
def test_a_goal_is_the_same_everywhere(goal, tmp_path):
    model, X = fitted(**goal), payments(1)[0]
    expected = model.decide(X)
    assert expected.abstained.any() == ("max_error" in goal)
    fitted(**COSTS).retune(**goal).save(tmp_path / "model")
    loaded = sy.load(tmp_path / "model")
    assert (loaded.decide(X).labels == expected.labels).all()
    assert (loaded.decide(X).abstained == expected.abstained).all()
    assert loaded.promises_ == model.promises_
    assert loaded.predict_set(X) == model.predict_set(X)
    json.dumps(loaded.decision_, allow_nan=False)
    sy.export_onnx(loaded, tmp_path / "model.onnx")
    labels, _, *abstained = session(tmp_path / "model.onnx").run(None, feed(X))
    assert (labels == expected.labels).all()
    assert [it.tolist() for it in abstained] == [expected.abstained.tolist()] * (
        "max_error" in goal
    )


def test_a_fixed_threshold_cuts_the_probabilities_until_it_is_replaced():
    model, X = fitted(threshold=0.2), payments(1)[0]
    assert model.threshold_ == 0.2
    assert ((model.predict(X) == "fraud") == (model.predict_proba(X)[:, 0] >= 0.2)).all()
    assert not model.retune(max_error=0.04).retune(metric="f2").decide(X).abstained.any()
    with pytest.raises(sy.InputError, match="one goal"):
        model.retune(threshold=0.2, min_precision=0.9)


def test_reasons_name_the_amount_where_it_decided():
    model, X = fitted(**COSTS), payments(1)[0]
    decisions = model.decide(X, reasons=2)
    usual = np.full(len(X), model.rule_.usual_amount)
    decided = decisions.codes != model.rule_.decide(decisions.probabilities, usual)
    assert decided.sum() > 10
    plain = model.estimator_.explain(X, 2, decisions.labels)
    for reasons, own, by_amount in zip(decisions.reasons, plain, decided, strict=True):
        assert reasons[0].feature == "price" if by_amount else reasons == own


def test_the_commands(tmp_path):
    data, model, scored = (tmp_path / name for name in ("data.csv", "model", "scored.csv"))
    X, y = payments()
    X.with_columns(status=y).write_csv(data)
    options = ["--label", "status", "--method", "forest", "--trees", 30, "-o", model, "--json"]
    decision = json.loads(run("train", data, *options, "--max-error", "4%"))["decision"]
    assert [(it["goal"], it["promised"]) for it in decision["promises"]] == [("max_error", 0.04)]
    run("predict", model, data, "--coverage", "0.9", "-o", scored)
    rows, loaded = pl.read_csv(scored), sy.load(model)
    assert rows["prediction"].is_null().to_list() == loaded.decide(X).abstained.tolist()
    assert rows["prediction_set"].str.split(";").to_list() == loaded.predict_set(X, 0.9)
    assert 'precision on "fraud" is at least 0.5' in run("retune", model, "--min-precision", "0.5")
    assert "from a probability of 0.2" in run("retune", model, "--threshold", "fraud=0.2")
