"""`evaluate` after launch: promises, segments and two models."""

import json
from datetime import date, timedelta
from importlib.metadata import version

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import steelyard as sy
from benchmarks.drift import payments
from steelyard.cli.app import app
from steelyard.files import source


def run(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False).stdout


def figures(*arguments):
    return json.loads(run(*arguments, "--json"))


def labelled(n_rows, seed):
    X, y = payments(n_rows, np.random.default_rng(seed), 0.1)
    return X.with_columns(label=y)


def fitted(frame, **goal):
    model = sy.TunedClassifier(sy.LinearClassifier(n_jobs=1), random_state=0, **goal)
    return model.fit(frame.drop("label"), frame["label"])


@pytest.fixture(autouse=True)
def _small_batches(monkeypatch, tmp_path):
    monkeypatch.setattr(source, "BLOCK_CHARACTERS", 60_000)
    monkeypatch.chdir(tmp_path)


def test_a_promise_holds_until_the_rows_change():
    model, new = fitted(labelled(2000, 0), min_recall=0.8), labelled(2000, 1)

    def promise(frame):
        return model.promises(sy.evaluate(frame["label"], model.predict(frame)))[0]

    assert (promise(new).goal, promise(new).bound, promise(new).verdict) == (
        "min_recall",
        0.8,
        "held",
    )
    assert promise(new.with_columns(pl.col("v1") - 2)).verdict == "broken"
    assert promise(new.filter(label=0)).verdict == "unclear"
    model.retune(alerts=0.05)
    assert promise(new).value == pytest.approx(model.predict(new).mean())
    assert promise(new.with_columns(pl.col("v1") + 2)).verdict == "broken"


def test_a_trained_model_keeps_its_figures_and_is_held_to_them():
    labelled(800, 0).write_csv("old.csv")
    labelled(800, 1).with_columns(-pl.col("v1")).write_csv("new.csv")
    trained = figures("train", "old.csv", "--method", "linear", "-o", "m")
    facts = figures("inspect", "m")
    assert facts["training"]["figures"]["macro_f1"]["value"] == trained["evaluation"]["macro_f1"]
    assert (facts["version"], facts["classes"]) == (version("steelyard"), trained["classes"])
    assert "macro_f1" in run("inspect", "m")
    assert "The promise did not hold" in run("evaluate", "new.csv", "--model", "m", "--screening")
    run("retune", "m", "--metric", "f2", "-o", "other")
    assert figures("inspect", "other")["retuned"]
    assert figures("evaluate", "new.csv", "--model", "other")["promises"] == []


def test_segments_and_periods_match_filtered_rows():
    days = [date(2024, 1, 1) + timedelta(n // 25) for n in range(2000)]
    frame = labelled(2000, 0).with_columns(day=pl.Series(days), guess=(pl.col("v1") > 1).cast(int))
    frame.write_csv("rows.csv")
    command = "evaluate", "rows.csv", "--label", "label", "--prediction", "guess", "--by"
    for by, keys in [
        (["country"], pl.col("country")),
        (["day"], pl.col("day").dt.to_string("%Y-%m")),
        (["items", "--period", 2], pl.col("items") // 2 * 2.0),
    ]:
        segments = figures(*command, *by)["evaluation"]["segments"]
        assert sum(it["rows"] for it in segments) == 2000
        for segment in segments:
            own = frame.filter(keys == segment["segment"])
            assert segment["accuracy"] == pytest.approx((own["label"] == own["guess"]).mean())
    assert "2024-W01" in run(*command, "day", "--period", "week")


def test_two_models_are_compared_on_rows_that_neither_has_seen():
    frame = labelled(2400, 0)
    old = fitted(frame[:600].with_columns(label=pl.col("label").shuffle(0)))
    new = fitted(frame[300:900])
    old.save("old")
    new.save("new")
    frame.write_csv("rows.csv")
    command = "evaluate", "rows.csv", "--label", "label", "--model", "old", "--model", "new"
    found, fair = figures(*command)["comparison"], frame[900:]
    expected = sy.evaluate(fair["label"], old.predict(fair)).macro_f1
    assert (found["rows"], found["verdict"]) == (1500, "second")
    assert found["differences"]["macro_f1"]["first"] == pytest.approx(expected)
    assert "new is better than old" in run(*command)


def test_the_label_that_was_trained_on_comes_before_arffs_last_attribute(tmp_path):
    for name, seed in (("old", 0), ("new", 1)):
        frame = labelled(300, seed).select("label", "v1", last=(pl.col("v4") > 0).cast(int))
        head = "@relation r\n@attribute label {0,1}\n@attribute v1 numeric\n@attribute last {0,1}\n"
        (tmp_path / f"{name}.arff").write_text(
            f"{head}@data\n{frame.write_csv(include_header=False)}"
        )
    options = (
        "--label",
        "label",
        "--method",
        "linear",
        "--test",
        "new.arff",
        "-o",
        "m",
    )
    for result in (
        figures("train", "old.arff", *options),
        figures("evaluate", "new.arff", "--model", "m"),
    ):
        assert result["evaluation"]["per_class"]["1"]["support"] == frame["label"].sum()
