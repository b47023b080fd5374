import json

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from benchmarks.drift import payments
from steelyard.cli.app import app

SPARK = ("--spark", "local[2]")


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def write(folder, frame):
    folder.mkdir()
    for number, part in enumerate(frame.iter_slices(400)):
        part.write_parquet(folder / f"{number}.parquet")
    return folder


def test_a_model_from_spark_has_a_profile_and_predict_checks_its_input(spark, tmp_path):
    X, y = payments(1600, np.random.default_rng(0), 0.1)
    frame, model = X.with_columns(label=y), tmp_path / "model"
    old, new = write(tmp_path / "old", frame[:800]), write(tmp_path / "new", frame[800:])
    broken = write(tmp_path / "broken", frame[800:].with_columns(v1=0.0))
    run("train", old, "--label", "label", "--trees", 20, "-o", model, *SPARK)
    assert [run("monitor", model, it).exit_code for it in (new, broken)] == [0, 3]
    assert "'v1' is 0" in run("predict", model, broken, "-o", tmp_path / "out", *SPARK).stderr


def test_segments_and_comparisons_agree_with_the_local_command(spark, tmp_path):
    X, y = payments(800, np.random.default_rng(0), 0.1)
    guesses = {name: (pl.col(column) > 1).cast(int) for name, column in (("a", "v1"), ("b", "v2"))}
    folder = write(tmp_path / "rows", X.with_columns(label=y, **guesses))
    options = (
        "--label",
        "label",
        "--prediction",
        "a",
        "--prediction",
        "b",
        "--by",
        "items",
        "--json",
    )
    there, here = (json.loads(run("evaluate", folder, *options, *on).stdout) for on in (SPARK, ()))
    assert there["comparison"]["rows"] == 800
    differences = (
        it["comparison"]["differences"]["macro_f1"]["difference"] for it in (there, here)
    )
    assert next(differences) == pytest.approx(next(differences))
    sizes = [[part["rows"] for part in it["evaluation"]["segments"]] for it in (there, here)]
    assert sizes[0] == sizes[1]
