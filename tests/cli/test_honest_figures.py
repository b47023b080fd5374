"""The commands' figures on files that would flatter them."""

import json

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import steelyard as sy
from steelyard.cli.app import app

FOREST = ("--method", "forest", "--trees", "30", "--jobs", "1")


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    return " ".join(result.stdout.split())


def figures(*arguments):
    return json.loads(run(*arguments, "--json"))


@pytest.fixture
def rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    y = rng.random(1200) < 0.25
    X = pl.DataFrame((rng.normal(size=(1200, 3)) + y[:, None]).round(4))
    rows = X.with_columns(
        city=rng.choice(["Oslo", " Oslo", "ROME", "Rome", "N/A"], 1200), label=y.astype(int)
    )
    rows[:800].write_csv("train.csv")
    rows[800:].write_csv("new.csv")
    rows[700:].write_csv("overlap.csv")
    return rows


def test_training_rows_are_recognised_and_the_rest_are_scored(rows):
    assert figures("train", "train.csv", *FOREST, "-o", "m.sy")["leaks"] == []
    new, mixed = (figures("evaluate", it, "--model", "m.sy") for it in ("new.csv", "overlap.csv"))
    assert (new["leaks"], mixed["left_out"]) == ([], {"trained_on": 100})
    assert mixed["evaluation"] == new["evaluation"]
    own = figures("evaluate", "train.csv", "--model", "m.sy")
    assert (own["evaluation"]["macro_f1"], own["leaks"][0]["kind"]) == (None, "training_rows")
    assert "trained on all 800" in run("evaluate", "train.csv", "--model", "m.sy")


def test_new_rows_that_equal_a_training_row_by_chance_are_scored(rows):
    coarse = rows.with_columns((pl.col(pl.Float64) * 2).round())
    coarse[:800].write_csv("train.csv")
    coarse[800:].write_csv("new.csv")
    given = figures("train", "train.csv", *FOREST, "-o", "m.sy", "--test", "new.csv")
    new, own = (figures("evaluate", it, "--model", "m.sy") for it in ("new.csv", "train.csv"))
    assert [it["evaluation"]["rows"] for it in (given, new, own)] == [400, 400, 0]


def test_a_test_file_is_judged_without_its_overlap(rows):
    arguments = "train", "train.csv", *FOREST, "--test"
    given = figures(*arguments, "overlap.csv", "-o", "m.sy", "--report", "r.html")
    later = figures("evaluate", "new.csv", "--model", "m.sy")
    assert given["evaluation"]["confusion"] == later["evaluation"]["confusion"]
    assert ([it["kind"] for it in given["leaks"]], given["rows"]) == (["training_rows"], 800)
    with pytest.raises(sy.InputError, match="Every row"):
        run(*arguments, "train.csv")


def test_a_leaky_column_opens_the_verdict_with_the_score_without_it(rows):
    rows.with_columns(refund=pl.col("label") * 5).write_csv("a.csv")
    rows.write_csv("b.csv")
    leaky, clean = (figures("train", it, "--label", "label", *FOREST) for it in ("a.csv", "b.csv"))
    without = leaky["macro_f1_without_leaky_columns"]
    assert without == pytest.approx(clean["evaluation"]["macro_f1"], abs=0.04)
    assert leaky["leaks"][0]["columns"] == ["refund"]
    assert f"{without:.3f}" in leaky["leaks"][0]["message"]


def test_an_entity_has_both_figures_and_inspect_advises_a_group(rows):
    patients = np.arange(1200) // 6
    labels = np.random.default_rng(1).integers(2, size=200)[patients]
    rows.with_columns(who=np.char.add("P", patients.astype(str)), label=labels).write_csv("a.csv")
    assert "--group who" in figures("inspect", "a.csv")["next_command"]
    new, known = (figures("train", "a.csv", *FOREST, *it) for it in ([], ["--known-entities"]))
    assert new["evaluation"]["macro_f1"] < 0.65
    assert new["macro_f1_known_entities"] == known["evaluation"]["macro_f1"] > 0.8
    whole = pl.read_csv("a.csv")
    whole[:600].write_csv("early.csv")
    whole[600:].write_csv("late.csv")
    run("train", "early.csv", *FOREST, "-o", "m.sy")
    assert figures("evaluate", "late.csv", "--model", "m.sy")["evaluation"]["groups"] == 100


def test_figures_are_at_the_stated_prevalence(rows):
    trained = figures("train", "train.csv", *FOREST, "--prevalence", "1=0.05", "-o", "m.sy")
    for result in (trained, figures("evaluate", "new.csv", "--model", "m.sy")):
        found = result["evaluation"]
        hits, alarms = 0.05 * found["recall"], 0.95 * (1 - found["specificity"])
        assert found["precision"] == pytest.approx(hits / (hits + alarms))
        assert found["prevalence"] == pytest.approx({"0": 0.95, "1": 0.05})
    assert "stated prevalence" in run("evaluate", "new.csv", "--model", "m.sy")
    shares = figures("retune", "m.sy", "--prevalence", "equal")["decision"]["classes"]
    assert [it["share"] for it in shares] == [0.5, 0.5]


def test_abstentions_show_as_coverage(rows):
    truth = ["a"] * 50 + ["b"] * 30 + ["c"] * 20
    guesses = ["a"] * 50 + ["b"] * 10 + [None] * 40
    pl.DataFrame({"label": truth, "guess": guesses}).write_csv("a.csv")
    arguments = "evaluate", "a.csv", "--label", "label", "--prediction", "guess"
    found, shown = figures(*arguments, "--report", "r.html")["evaluation"], run(*arguments)
    assert (found["coverage"], found["per_class"]["b"]["coverage"]) == (0.6, 1 / 3)
    for words in ("Coverage is 60%", 'No row of "c"', "10 of 30 found"):
        assert words in shown


def test_evaluate_takes_groups_or_finds_them(rows):
    copies = pl.concat([rows[:100].with_row_index("who")] * 9)
    copies.write_csv("all.csv")
    copies.select("label", "column_0").write_csv("bare.csv")
    copies.select("label", "column_0", "who").write_csv("named.csv")
    options = "--label", "label", "--score", "1=column_0", "--threshold", "0.5"
    alone, given, found = (
        figures("evaluate", *it, *options)["evaluation"]
        for it in (["bare.csv"], ["named.csv", "--group", "who"], ["all.csv"])
    )
    widths = [np.ptp(it["intervals"]["accuracy"]) for it in (alone, given, found)]
    assert (given["groups"], found["groups"]) == (100, 100)
    assert widths[1:] == pytest.approx([3 * widths[0]] * 2, rel=0.1)
