import json

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from steelyard import InputError, load
from steelyard.cli.app import app
from steelyard.files.reading import read_table
from steelyard.files.writers import write_table
from steelyard.spark import requirements

SPARK = ("--spark", "local[2]")


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    fraud = np.arange(1000) >= 900
    frame = pl.DataFrame(
        {
            "serial": np.arange(1000),
            "price": np.exp(rng.normal(4 * fraud)),
            "shop": rng.choice(["007", " web", "web"], 1000),
            "day": np.datetime64("2024-01-01T00", "us") + rng.integers(10**13, size=1000),
            "remark": [f"paid by card 付款 at till t{row % 97} today" for row in range(1000)],
            "kind": pl.Series(np.where(fraud, "fraud", "ok")).scatter(0, None),
        }
    )
    (tmp_path / "data [1]").mkdir()
    for name, rows in {"a": frame[:50], "b": frame[:0], "c": frame[50:]}.items():
        rows.write_parquet(tmp_path / "data [1]" / f"{name}.parquet")
    return "data [1]"


def test_train_predict_and_evaluate_agree_with_the_local_commands(spark, folder, tmp_path):
    goal = ("--min-recall", "fraud=0.8", "--report", "report.html", "--json")
    trained = json.loads(
        run("train", folder, "--label", "kind", "--trees", 24, "-o", "model", *goal, *SPARK)
    )
    assert trained["roles"] == {
        "serial": "id",
        "price": "number",
        "shop": "category",
        "day": "date",
        "remark": "text",
    }
    assert trained["balance"] == pytest.approx({"before": 5 / 9, "after": 1}, abs=0.01)
    assert trained["left_out"]["unlabelled"] == 1
    assert trained["evaluation"]["per_class"]["fraud"]["support"] == 30
    assert trained["evaluation"]["macro_f1"] > 0.85
    assert trained["decision"]["classes"][0]["promised_recall"] >= 0.8

    extras = ("--top-k", 2, "--min-confidence", 0.6, "--reasons", 1, "--shap")
    run("predict", "model", folder, "-o", "there", *extras, *SPARK)
    run("predict", "model", folder, "-o", "here.parquet", *extras)
    assert pl.read_parquet("there/*.parquet").equals(pl.read_parquet("here.parquet"))
    with pytest.raises(InputError, match="exists already"):
        run("predict", "model", folder, "-o", "there", *SPARK)
    assert not list(tmp_path.glob(".*partial"))

    # All but the first 300 rows are new to the model.
    factors = pl.Series(np.where(np.arange(1000) < 300, 1, 1.01))
    rows = pl.concat(
        pl.read_parquet(tmp_path / folder / f"{it}.parquet", glob=False) for it in "ac"
    )
    rows.with_columns(pl.col("price") * factors).write_parquet("new.parquet")
    for arguments in [
        ("new.parquet", "--model", "model"),
        ("there", "--label", "kind", "--prediction", "top_1", "--score", "probability_fraud"),
    ]:
        there, here = (json.loads(run("evaluate", *arguments, "--json", *on)) for on in (SPARK, ()))
        assert there["left_out"] == here["left_out"]
        assert here["left_out"].get("trained_on") == (299 if "--model" in arguments else None)
        for name in ("macro_f1", "roc_auc", "log_loss"):
            assert there["evaluation"][name] == pytest.approx(here["evaluation"][name])


def test_what_spark_cannot_do_is_refused(spark, folder, tmp_path):
    (tmp_path / "table.csv").write_text("x,y\n1,2\n")
    for arguments, words in [
        ((folder, "--time", "day"), "Leave out --time"),
        ((folder, "--method", "smote-forest"), "trains arsa-forest"),
        ((folder, "--label", "knid"), "no column 'knid'"),
        (("table.csv", "--label", "y"), "(?i)parquet"),
    ]:
        with pytest.raises(InputError, match=words):
            run("train", *arguments, *SPARK)


def test_a_missing_requirement_is_named(folder, monkeypatch, tmp_path):
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    with pytest.raises(InputError, match="Java 17"):
        run("train", folder, *SPARK)
    monkeypatch.setattr(requirements, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"steelyard\[spark\]"):
        run("train", folder, *SPARK)


def test_serial_numbers_and_entities_are_set_aside_as_they_are_locally(spark, tmp_path):
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(80), 10)
    frame = pl.DataFrame(
        {
            "level": rng.normal(size=80)[patient] + rng.normal(0, 0.3, 800),
            "entry": 5000 + 3 * np.arange(800),
            "who": [f"p{number}" for number in rng.permutation(80)[patient]],
            "kind": np.where(patient >= 60, "ill", "well"),
        }
    )
    frame.write_parquet(path := tmp_path / "visits.parquet")
    common = ("train", path, "--label", "kind", "--method", "arsa-forest", "--trees", 12, "--json")
    there = json.loads(run(*common, "-o", tmp_path / "model", *SPARK))
    here = json.loads(run(*common))
    assert there["roles"] == here["roles"] == {"level": "number", "entry": "id", "who": "id"}
    assert [it["kind"] for it in there["leaks"]] == [it["kind"] for it in here["leaks"]]
    assert there["evaluation"]["macro_f1"] < 0.75
    assert len(load(tmp_path / "model").predict(frame.select("level"))) == 800


def test_the_untreated_forest_is_priced_at_the_same_costs(spark, folder, tmp_path):
    (tmp_path / "costs.csv").write_text(",fraud,ok\nfraud,0,10\nok,1,0\n")
    common = ("train", folder, "--label", "kind", "--trees", 12, "--costs", "costs.csv", "--json")
    trained = json.loads(run(*common, *SPARK))
    (_, missed), (raised, _) = trained["untreated"]["confusion"]
    rows = trained["untreated"]["rows"]
    assert trained["untreated"]["expected_cost"] == pytest.approx((10 * missed + raised) / rows)


def test_parquet_written_from_a_csv_is_typed_as_it_is_locally(spark, tmp_path):
    rng = np.random.default_rng(0)
    sizes = rng.integers(100, size=400).astype(str)
    kinds = np.where(rng.random(400) < 0.2, "rare", "usual")
    sizes[::50], kinds[::40] = "NA", "NA"
    pl.DataFrame({"size": sizes, "kind": kinds}).write_csv(text := tmp_path / "rows.csv")
    path = tmp_path / "rows.parquet"
    write_table([read_table(text)], path, untyped=True)
    common = ("train", path, "--label", "kind", "--method", "arsa-forest", "--trees", 12, "--json")
    there, here = json.loads(run(*common, *SPARK)), json.loads(run(*common))
    assert there["roles"] == here["roles"] == {"size": "number"}
    assert there["classes"] == here["classes"]
    assert there["left_out"]["unlabelled"] == 10
