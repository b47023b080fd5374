import json

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone
from typer.testing import CliRunner

from steelyard import ForestClassifier, InputError, TunedClassifier, evaluate
from steelyard.cli.app import app
from steelyard.files import source
from steelyard.workflows.dataset import load_dataset

COSTS = {"fraud": {"ok": "amount"}, "ok": {"fraud": 5}}


def run(*arguments, stdin=None):
    command = ["evaluate", *map(str, arguments)]
    return CliRunner().invoke(app, command, input=stdin, catch_exceptions=False)


def figures(*arguments, stdin=None):
    return json.loads(run(*arguments, "--json", stdin=stdin).stdout)


@pytest.fixture(autouse=True)
def _small_batches(monkeypatch, tmp_path):
    monkeypatch.setattr(source, "BLOCK_CHARACTERS", 4000)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def payments():
    """Sorted by class, so that the first batches hold only the rare one."""
    rng = np.random.default_rng(0)
    fraud = np.arange(600) < 100
    risk = (0.35 * fraud + 0.65 * rng.random(600)).round(4)
    frame = pl.DataFrame(
        {
            "amount": rng.integers(1, 90, 600),
            "risk": risk,
            "p_ok": 1 - risk,
            "p_fraud": risk,
            "guess": np.where(risk > 0.6, "fraud", "ok"),
            "truth": np.where(fraud, "fraud", "ok"),
        }
    )
    frame.write_csv("payments.csv")
    return frame


@pytest.fixture
def model(payments):
    payments.select("amount", pl.col("risk") + 1e-5, "truth")[::2].write_csv("train.csv")
    data = load_dataset("train.csv", "truth")
    forest = ForestClassifier(n_estimators=10, random_state=0)
    tuned = TunedClassifier(forest, costs=COSTS, amount="amount", random_state=0)
    tuned.fit(data.parsed(), data.y).save("model.steelyard")
    return tuned


@pytest.mark.parametrize(
    "scores",
    [["risk"], ["p_ok", "p_fraud"], ["fraud=risk", "ok=p_ok"], ["fraud=risk"]],
    ids="-".join,
)
def test_another_tools_columns_give_the_figures_of_the_library(payments, scores):
    flags = [part for score in scores for part in ("--score", score)]
    found = figures(
        "payments.csv", "--label", "truth", "--prediction", "guess", "--weight", "amount", *flags
    )["evaluation"]
    expected = evaluate(
        payments["truth"],
        payments["guess"],
        scores=payments["risk"],
        sample_weight=payments["amount"],
    )
    assert found["positive"] == "fraud"
    for name in expected.headline:
        assert found[name] == pytest.approx(expected.value(name)), name


def test_a_model_brings_its_label_rule_and_costs(payments, model, tmp_path):
    found = figures("payments.csv", "--model", "model.steelyard", "--report", "r.html")[
        "evaluation"
    ]
    X = payments.select("amount", "risk")
    expected = evaluate(
        payments["truth"], model.predict(X), scores=model.predict_proba(X), amounts=X["amount"]
    ).with_costs([[0, 0], [5, 0]], per_amount=[[0, 1], [0, 0]])
    for name in expected.headline:
        assert found[name] == pytest.approx(expected.value(name)), name
    page = (tmp_path / "r.html").read_text("utf-8")
    for mistake in expected.mistakes:
        assert f"Row {mistake.row + 1} · amount: {X['amount'][mistake.row]} " in page


def test_costs_from_a_file(tmp_path):
    (tmp_path / "costs.csv").write_text(",0,1\n0,0,2\n1,amount,0\n")
    rows = "y,guess,sum\n1,0,30\n0,1,99\n0,0,1\n1,1,7\n"
    arguments = ["--label", "y", "--prediction", "guess", "--costs", "costs.csv", "--amount", "sum"]
    assert figures("-", *arguments, stdin=rows)["evaluation"]["expected_cost"] == 8


def test_rows_without_a_label_or_an_answer_are_counted():
    rows = "id;y;guess;risk\na;1;1.0;0,9\nb;;0.0;0,5\nc;0;;0,5\nd;0;0.0;0,25\n"
    found = figures("-", *["--label", "y", "--prediction", "guess", "--score", "risk"], stdin=rows)
    assert found["left_out"] == {"unlabelled": 1, "unanswered": 1}
    assert (found["evaluation"]["rows"], found["evaluation"]["accuracy"]) == (2, 1)


def test_synthetic_rows_and_exposed_parents_are_never_scored(payments, model):
    rows = np.arange(600)
    payments.with_columns(
        steelyard_synthetic=rows < 40, steelyard_has_offspring=(rows >= 40) & (rows < 50)
    ).write_csv("balanced.csv")
    frame = payments.select(model.encoder_.schema.needed) + 1e-5
    clone(model).fit(frame, payments["truth"]).save("from_python.steelyard")
    for answers, left_out in (
        (["--model", "model.steelyard"], {"synthetic": 40}),
        (["--model", "from_python.steelyard"], {"synthetic": 40, "parents": 10}),
        (["--score", "risk"], {"synthetic": 40, "parents": 10}),
    ):
        found = figures("balanced.csv", "--label", "truth", *answers)
        assert found["left_out"] == left_out
        assert found["evaluation"]["per_class"]["fraud"]["support"] == 100 - sum(left_out.values())


def test_the_terminal_names_the_positive_class(payments):
    text = run("payments.csv", "--label", "truth", "--score", "risk", "--threshold", 0.6).stdout
    assert "positive class: fraud, flagged from a score of 0.6" in text
    assert "\x1b" not in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "Say what to judge"),
        ("--score p_ok", "seems to score the class 'ok'"),
        ("--score ok=p_ok --positive fraud", "must be that of the positive"),
        ("--score risk --score amount", "CLASS=COLUMN"),
        ("--score risk --positive cheat", "no class 'cheat'"),
        ("--score guess", "not a number"),
        ("--score nothing", "no column 'nothing'"),
        ("--prediction risk", "no class.*--score"),
        ("--prediction amount", "same way"),
        ("--prediction truth", "column of their own"),
        ("--prediction guess --threshold 1", "goes with one --score"),
        ("--prediction guess --report payments.csv", "replace an input"),
    ],
)
def test_bad_requests_are_refused_with_the_cause(payments, arguments, message):
    with pytest.raises(InputError, match=message):
        run("payments.csv", "--label", "truth", *arguments.split())


def test_a_missing_score_names_its_row():
    with pytest.raises(InputError, match=r"standard input has no finite number in row 2"):
        run("-", "--label", "y", "--score", "s", stdin="y,s\n1,0.9\n0,\n0,0.1\n")
