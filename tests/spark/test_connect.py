"""Streaming frames, and a Spark Connect server on this machine's loopback."""

import json
import subprocess
import sys
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import steelyard
from steelyard import InputError
from steelyard.cli.app import app

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.Note")

# In a process of its own, since a Connect session changes what pyspark's functions return.
CLIENT = """
import json, sys
from pyspark.sql import SparkSession
from steelyard import InputError
from steelyard.cli.app import app
from steelyard.spark import ClassificationEvaluator, ForestClassificationModel, ForestClassifier

address, folder = sys.argv[1:]
remote = ["--spark", address, "--quiet"]
app(["predict", "model.steelyard", "rows", "-o", "scored", *remote], standalone_mode=False)
app(["evaluate", "rows", "--model", "model.steelyard", "--label", "label", "--json", *remote],
    standalone_mode=False)

spark = SparkSession.builder.remote(address).create()
rows = spark.read.parquet(f"{folder}/rows")
model = ForestClassificationModel.load("model.steelyard")
scored = model.transform(rows)
stream = model.transform(spark.readStream.schema(rows.schema).parquet(f"{folder}/rows"))
writer = stream.writeStream.format("memory").queryName("remote").trigger(availableNow=True)
writer.start().awaitTermination()
result = ClassificationEvaluator().evaluation(scored)
found = {"macro_f1": result.macro_f1, "roc_auc": result.value("roc_auc")}
for name, frame in {"static": scored, "stream": spark.table("remote")}.items():
    found[name] = [list(it.probability) for it in sorted(frame.collect(), key=lambda it: it.x)]
try:
    ForestClassifier().fit(rows)
except InputError as error:
    found["fit"] = str(error)
with open("found.json", "w") as file:
    json.dump(found, file)
"""


@pytest.fixture
def case(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    x = np.sort(rng.normal(size=300))
    label = np.where(x + rng.normal(size=300) > 1, "rare", "usual")
    rows = pl.DataFrame({"x": x, "shop": rng.choice(["a", "b"], 300), "label": label})
    (tmp_path / "rows").mkdir()
    for start in range(0, 300, 100):
        rows.slice(start, 100).write_parquet(f"rows/{start}.parquet")
    model = steelyard.ForestClassifier(5, max_depth=3, random_state=0).fit(rows[:, :2], label)
    model.save("model.steelyard")
    return rows, model


@pytest.fixture
def server(spark):
    return f"sc://127.0.0.1:{spark.sparkContext.getConf().get('spark.connect.grpc.binding.port')}"


def test_connect_predicts_and_evaluates_as_the_local_model_does(server, case, tmp_path):
    rows, model = case
    printed = subprocess.check_output([sys.executable, "-c", CLIENT, server, tmp_path], timeout=280)
    found = json.loads((tmp_path / "found.json").read_text())
    scores, answers = model.predict_proba(rows), model.predict(rows)
    local = steelyard.evaluate(rows["label"], answers, scores=scores)
    assert found["static"] == found["stream"] == scores.tolist()
    assert found["macro_f1"] == pytest.approx(local.macro_f1)
    assert found["roc_auc"] == pytest.approx(local.value("roc_auc"))
    assert "classic" in found["fit"]
    assert pl.read_parquet("scored/*.parquet")["prediction"].to_list() == answers.tolist()
    arguments = "evaluate rows --model model.steelyard --label label --json"
    here = json.loads(CliRunner().invoke(app, arguments).stdout)
    for name in ("macro_f1", "roc_auc", "log_loss"):
        assert json.loads(printed)["evaluation"][name] == pytest.approx(here["evaluation"][name])


def test_a_stream_is_predicted_on_but_not_evaluated(spark, case, tmp_path):
    from steelyard.spark import ClassificationEvaluator, ForestClassificationModel

    rows, model = case
    source = spark.readStream.schema("x double, shop string, label string")
    scored = ForestClassificationModel(model).transform(source.parquet(str(tmp_path / "rows")))
    writer = scored.writeStream.format("memory").queryName("scored").trigger(availableNow=True)
    writer.start().awaitTermination()
    found = sorted(spark.table("scored").collect(), key=lambda row: row.x)
    assert [list(row.probability) for row in found] == model.predict_proba(rows).tolist()
    with pytest.raises(InputError, match="foreachBatch"):
        ClassificationEvaluator().evaluate(scored)


def test_decimal_labels_are_whole_numbers(spark):
    from steelyard.spark import ClassificationEvaluator, ForestClassifier

    rows = [(n % 2 + n / 100, Decimal(n % 2)) for n in range(40)]
    frame = spark.createDataFrame(rows, "x double, label decimal(1,0)")
    model = ForestClassifier(numTrees=3).fit(frame)
    assert model.classes == [0, 1]
    assert ClassificationEvaluator().evaluate(model.transform(frame)) == 1


def test_partitions_keep_their_spelling_and_csv_is_refused(spark, tmp_path):
    from steelyard.spark.parquet import ParquetFolder

    for name in ("zip=007/year=2020", "zip=010/year=2021"):
        (tmp_path / "region=eu/table" / name).mkdir(parents=True)
        pl.DataFrame({"x": [1.5]}).write_parquet(tmp_path / "region=eu/table" / name / "a.parquet")
    folder = ParquetFolder.open(spark, tmp_path / "region=eu/table")
    rows = sorted(map(tuple, folder.frame.select(folder.columns).collect()))
    assert rows == [(1.5, "007", 2020), (1.5, "010", 2021)]
    (tmp_path / "rows.csv").write_text("x,label\n1,a\n")
    with pytest.raises(InputError, match="only Parquet"):
        ParquetFolder.open(spark, tmp_path / "rows.csv")
