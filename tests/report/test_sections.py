"""Every goal through the command line, and the sections that options add to a page."""

import json

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import steelyard as sy
from steelyard.cli.app import app
from steelyard.report.segments import segments_section

TRAIN = "train", "old.csv", "--label", "y", "--method", "linear", "--jobs", "1", "-o", "m"
EVALUATE = "evaluate", "new.csv", "--model", "m"


def run(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def said(*arguments):
    return " ".join(run(*arguments).split())


def rows(seed, n_rows=1500):
    rng = np.random.default_rng(seed)
    y = (rng.random(n_rows) < 0.2).astype(int)
    place = rng.choice(["north", "<b>south"], n_rows)
    return pl.DataFrame({"x": rng.normal(size=n_rows) + 2 * y, "place": place, "y": y})


@pytest.fixture(autouse=True)
def _files(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    rows(0).write_csv("old.csv")
    rows(1).write_csv("new.csv")
    (tmp_path / "costs.csv").write_text("true,0,1\n0,0,1\n1,30,0\n")


@pytest.mark.parametrize(
    ("goal", "name", "opening", "figure"),
    [
        ("--min-recall 0.8", "min_recall", "The promise", lambda y, p: p[y == 1].mean()),
        ("--min-precision 0.7", "min_precision", "The promise", lambda y, p: y[p == 1].mean()),
        ("--max-error 0.05", "max_error", "The promise", lambda y, p: (y != p).mean()),
        ("--alerts 0.1", "alerts", "The promise", lambda y, p: p.mean()),
        (
            "--costs costs.csv",
            "expected_cost",
            "The model costs",
            lambda y, p: ((y < p) + 30 * (y > p)).mean(),
        ),
        ("--threshold 0.3", "macro_f1", "As you asked", lambda y, p: sy.evaluate(y, p).macro_f1),
    ],
)
def test_a_promise_is_checked_on_what_predict_answers(goal, name, opening, figure):
    run(*TRAIN, *goal.split())
    run("predict", "m", "new.csv", "-o", "scored.csv")
    answered = pl.read_csv("scored.csv").drop_nulls("prediction")
    (promise,) = json.loads(run(*EVALUATE, "--json"))["promises"]
    expected = figure(answered["y"].to_numpy(), answered["prediction"].to_numpy())
    assert (promise["goal"], promise["value"]) == (name, pytest.approx(expected))
    assert promise["coverage"] == answered.height / 1500
    assert (promise["coverage"] < 1) == (name == "max_error")
    assert f"Did it meet my goal? {opening}" in said(*EVALUATE)


@pytest.mark.parametrize(
    "scheme", ["--test new.csv", "--folds 2 --repeats 2", "--validation oob --method forest"]
)
def test_train_tests_the_bound_on_answered_rows(scheme):
    found = json.loads(run(*TRAIN, "--max-error", "0.05", *scheme.split(), "--json"))
    (promise,), result = found["promises"], found["evaluation"]
    assert promise["value"] == pytest.approx(1 - result["accuracy"])
    assert promise["value"] < 0.1
    assert result["rows"] / 1500 == pytest.approx(promise["coverage"], abs=0.002)
    assert promise["coverage"] < 0.95


def test_abstentions_match_filtered_rows_in_any_batches():
    rng = np.random.default_rng(0)
    y, guess, by = rng.integers(3, size=(3, 300))
    silent = (rng.random(300) < 0.3) | (by == 2) | (np.arange(300) < 100)
    parts = [sy.Evaluator() for _ in range(3)]
    for part, own in zip(parts, np.split(np.arange(300), 3), strict=True):
        part.add(y[own], guess[own], by=by[own], abstained=silent[own])
    result = parts[1].merge(parts[0]).merge(parts[2]).result()
    assert (result.confusion == sy.evaluate(y[~silent], guess[~silent]).confusion).all()
    assert result.unanswered == dict(enumerate(np.bincount(y[silent])))
    assert [it.coverage for it in result.segments.values()] == pytest.approx(
        [1 - silent[by == it].mean() for it in range(3)]
    )
    assert len(segments_section(result, "by").parts[1].rows) == 3
    assert json.dumps(result.to_dict(intervals=True))
    equal = sy.evaluate(y, guess, abstained=silent, prevalence="equal")
    weights = 1 / np.bincount(y)[y]
    assert equal.accuracy == pytest.approx(
        np.average((y == guess)[~silent], weights=weights[~silent])
    )
    assert list(equal.prevalence.values()) == pytest.approx([1 / 3] * 3)


def test_doing_nothing_is_priced_as_the_largest_class():
    frame = rows(1)
    frame.with_columns(guess=(pl.col("x") > 0).cast(int)).write_csv("guessed.csv")
    options = "--label", "y", "--prediction", "guess", "--costs", "costs.csv"
    text = said("evaluate", "guessed.csv", *options)
    assert f"Doing nothing costs {30 * frame['y'].sum():,}," in text
    assert f"cheapest answer costs {(frame['y'] == 0).sum():,}," in text


def test_only_a_segment_that_is_really_weaker_is_named():
    rng = np.random.default_rng(0)
    y, by = rng.integers(2, size=8000), rng.integers(40, size=8000)
    guess = np.where(rng.random(8000) < np.where(by == 7, 0.6, 0.1), 1 - y, y)
    found = segments_section(sy.evaluate(y, guess, by=by), "shop").parts[0]
    assert found.text.startswith("Recall is clearly below")
    assert found.text.count('"') == 2
    assert 'for "7"' in found.text


def test_pages_have_their_sections_and_keep_text_as_text(tmp_path):
    run(*TRAIN, "--report", "train.html")
    run("retune", "m", "--min-recall", "0.9", "-o", "other")
    extras = "--by", "place", "--screening", "--report"
    run(*EVALUATE, *extras, "one.html")
    run(*EVALUATE, "--model", "other", *extras, "two.html")
    rows(2).select(pl.col("x") * 100, "place").write_csv("today.csv")
    run("monitor", "m", "today.csv", "--report", "drift.html")
    for name, phrases in {
        "train": ["Probability of the label"],
        "one": ["The promise", "By place", "&lt;b&gt;south", "Decision curve"],
        "two": ["m is better than other", "other: By place", "F1 of other", "The promise"],
        "drift": ["Changed columns", "differ from the training rows", "Estimated share"],
    }.items():
        page = (tmp_path / f"{name}.html").read_text()
        assert [phrase for phrase in phrases if phrase not in page] == []
        assert "<b>south" not in page


def test_a_class_that_the_model_lacks_does_not_shift_the_goal():
    run(*TRAIN, "--threshold", "1=0.3")
    frame = rows(1)
    frame.with_columns(y=pl.when(pl.col("x") < -2).then(-1).otherwise("y")).write_csv("new.csv")
    assert 'As you asked, "1" is flagged' in said(*EVALUATE)


def test_the_command_from_compare_reads_the_file_as_compare_did():
    options = "--label", "y", "--method", "nothing,linear", "--folds", "2", "--jobs", "1"
    assert "--encoding latin-1" in said(
        "compare", "old.csv", *options, "--encoding", "latin-1"
    ).replace(" \\", "")
