"""Spark gives a row the answer that it gets locally."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings

import steelyard as sy
from steelyard.cells.options import ReadOptions
from steelyard.spark import ARSABM, ForestClassificationModel
from steelyard.spark.prediction import predict_folder
from steelyard.workflows.prediction import PredictOptions
from tests.features.test_same_answers import ROWS, trained, training_cells

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.runtime.errors.Note")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("model"))


def on_spark(spark, model, frame):
    scored = ForestClassificationModel(model).transform(spark.createDataFrame(frame))
    return np.array([row.probability.toArray() for row in scored.collect()])


@settings(max_examples=3)
@given(ROWS)
def test_cells_as_written(spark, model, rows):
    cells = pd.DataFrame(rows)
    np.testing.assert_array_equal(on_spark(spark, model, cells), model.predict_proba(cells))


@pytest.mark.parametrize("zone", ["America/New_York", "GMT+8", "+05:30"])
def test_times_in_any_session_zone(spark, model, zone):
    frame = training_cells("").astype({"at": "M8[us]"})
    before = spark.conf.get("spark.sql.session.timeZone")
    spark.conf.set("spark.sql.session.timeZone", zone)
    try:
        rows = spark.createDataFrame(training_cells(""))
        scored = ForestClassificationModel(model).transform(
            rows.withColumn("at", rows["at"].cast("timestamp"))
        )
        found = [row.probability.toArray() for row in scored.select("probability").collect()]
    finally:
        spark.conf.set("spark.sql.session.timeZone", before)
    np.testing.assert_array_equal(found, model.predict_proba(frame))


def test_durations_and_zones_in_parquet(spark, tmp_path):
    hours = pd.to_timedelta(np.arange(200) * 7 % 48, "h").as_unit("us")
    frame = pd.DataFrame({"waited": hours, "at": pd.Timestamp("2024-05-01") + hours[::-1]})
    model = sy.ForestClassifier(8).fit(frame, (hours.days > 0) & (frame["at"].dt.hour < 9))
    model.save(tmp_path / "model")
    frame.assign(at=frame["at"].dt.tz_localize("Asia/Tokyo")).to_parquet(tmp_path / "rows.parquet")
    paths = (tmp_path / name for name in ("model", "rows.parquet", "out"))
    predict_folder(spark, *paths, ReadOptions(), PredictOptions())
    assert pd.read_parquet(tmp_path / "out").prediction.tolist() == model.predict(frame).tolist()


def test_the_default_step_is_the_local_one(spark):
    assert ARSABM().recipe()["sparse_step"] == sy.ARSABM().sparse_step
