import json
import warnings
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse as sp
from typer.testing import CliRunner

import steelyard as sy
from benchmarks.drift import payments
from steelyard.cli.app import app
from tests.archive.specimens import FOLDER


def tuned(**goal):
    return sy.TunedClassifier(sy.LinearClassifier(n_jobs=1), random_state=0, **goal)


def rows(n_rows, seed=1, share=0.05):
    return payments(n_rows, np.random.default_rng(seed), share)[0]


def found(model, X):
    return {(it.column, it.kind) for it in model.drift(X).alarms if it.column}


def run(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)


@pytest.fixture(scope="module")
def model():
    return tuned().fit(*payments(4000, np.random.default_rng(0)))


def test_clean_batches_seldom_raise_an_alarm(model):
    assert sum(bool(model.drift(rows(100, seed)).alarms) for seed in range(1, 101)) < 5
    drift = model.drift(rows(250_000, seed) for seed in range(1, 5))
    assert (drift.n_rows, drift.alarms) == (1_000_000, [])


def test_a_small_change_is_no_alarm_however_significant(model):
    assert not found(model, rows(100_000).with_columns(pl.col("v4") + 0.1))


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        (pl.lit(None, pl.Float64).alias("v1"), "missing"),
        (pl.lit(0.0).alias("v1"), "constant"),
        (pl.col("amount") * 100, "range"),
        (pl.col("v2") / 100, "shift"),
        (pl.col("country").replace("c1", None), "vanished_levels"),
        (pl.col("country").replace("c0", "{0}"), "new_levels"),
        (pl.lit(None, pl.String).alias("country"), "missing"),
    ],
)
def test_a_broken_column_is_named_by_drift_and_by_predict(model, change, kind):
    X, column = rows(300).with_columns(change), change.meta.output_name()
    alarms = found(model, X)
    assert (column, kind) in alarms
    assert {name for name, _ in alarms} == {column}
    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("always")
        model.predict(X)
    assert sum(f"answers may be wrong. Column '{column}'" in str(it.message) for it in notes) == 1


@pytest.mark.filterwarnings("error:The input looks broken")
def test_predict_is_silent_on_clean_and_sorted_rows(model):
    for X in (rows(1), rows(40), rows(5000).sort("amount")):
        assert len(model.predict(X)) == len(X)


def test_alarms_quote_true_shares_and_rank_by_reliance(model):
    X = rows(1000).with_columns(
        pl.when(pl.int_range(1000) >= 300).then("v1"), pl.lit(None, pl.Float64).alias("items")
    )
    first, second = model.drift(X).alarms[:2]
    assert (first.column, second.column) == ("v1", "items")
    assert (first.expected, first.observed) == pytest.approx((0, 0.3), abs=1e-9)
    assert first.reliance > second.reliance


def test_batches_and_a_saved_model_give_the_same_result(model, tmp_path):
    X = rows(900).with_columns(pl.col("amount") * 3)
    model.save(tmp_path / "m")
    whole, parts = model.drift(X), sy.load(tmp_path / "m").drift(X.iter_slices(250))
    assert [it.message for it in whole.alarms] == [it.message for it in parts.alarms] != []
    assert whole.classes[1].interval == pytest.approx(parts.classes[1].interval)


def test_a_new_class_share_is_estimated_and_raises_the_answer_rate(model):
    drift = model.drift(rows(20_000, share=0.2))
    low, high = drift.classes[1].interval
    assert 0.15 < low < 0.2 < high < 0.25
    assert (None, "answer_rate") in {(it.column, it.kind) for it in drift.alarms}


def test_a_stated_prevalence_is_what_new_rows_are_held_to():
    X, y = payments(3000, np.random.default_rng(0), share=0.5)
    model, new = tuned().fit(X, y), rows(5000)
    assert ("v1", "shift") in found(model, new)
    assert model.retune(prevalence={1: 0.05}).drift(new).alarms == []


def test_unknown_words_and_later_dates():
    rng = np.random.default_rng(0)

    def tickets(prefix, year):
        texts = [" ".join(f"{prefix}{k}" for k in rng.zipf(1.5, 12)) for _ in range(300)]
        days = [datetime(year, 1, 1) + timedelta(day) for day in range(300)]
        return pl.DataFrame({"text": texts, "opened": days})

    model = sy.LinearClassifier(n_jobs=1).fit(tickets("w", 2020), np.arange(300) % 2)
    assert found(model, tickets("w", 2021)) == set()
    assert found(model, tickets("z", 2021)) == {("text", "unknown_words")}


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_matrices_of_either_precision(form):
    X = np.random.default_rng(0).choice([0, 0.1, 0.7], (600, 3))
    model = sy.LinearClassifier(n_jobs=1).fit(form(X.astype(np.float32)), X[:, 0] > 0.5)
    assert found(model, form(X)) == set()
    assert found(model, form(X * [1, 0, 1])) == {("x1", "constant")}


def test_a_rare_flag_may_be_absent_from_a_small_batch_but_not_a_large_one():
    X = np.c_[np.arange(3000) % 2, np.arange(3000) < 45]
    model = sy.LinearClassifier(n_jobs=1).fit(X, X[:, 0])
    assert found(model, X[100:200]) == set()
    assert found(model, X[100:]) == {("x1", "constant")}


def test_a_level_that_pandas_reads_as_missing(tmp_path):
    X = pl.DataFrame({"cover": ["None", "Basic", "Full"] * 100, "x": np.arange(300) % 7})
    X.write_csv(tmp_path / "rows.csv")
    model = sy.LinearClassifier(n_jobs=1).fit(X, X["cover"] == "None")
    with pytest.warns(sy.Note, match="vanished: 'None'"):
        model.predict(pd.read_csv(tmp_path / "rows.csv"))


def test_the_commands(model, tmp_path):
    saved, clean, broken = (tmp_path / name for name in ("m", "clean.csv", "broken.csv"))
    model.save(saved)
    rows(500).write_csv(clean)
    rows(500).with_columns(v1=0).write_csv(broken)
    assert run("monitor", saved, clean).exit_code == 0
    assert "'v1' is 0 in every row" in run("monitor", saved, broken).stdout
    result = run("monitor", saved, broken, "--json")
    assert (result.exit_code, json.loads(result.stdout)["alarms"][0]["column"]) == (3, "v1")
    assert run("predict", saved, broken).stderr.count("looks broken") == 1
    assert "looks broken" not in run("predict", saved, clean).stderr


def test_a_format_1_model_is_described_but_cannot_be_monitored():
    path = FOLDER / "format-1" / "tuned-recall.steelyard"
    with pytest.raises(sy.InputError, match="retrain"):
        sy.load(path).drift([[0]])
    facts = json.loads(run("inspect", path, "--json").stdout)
    assert (facts["has_profile"], facts["version"]) == (False, None)
    assert facts["goal"] in run("inspect", path).stdout
