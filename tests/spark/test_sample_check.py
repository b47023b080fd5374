import json

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from steelyard.cli.app import app
from steelyard.spark import leaks


def figures(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    return json.loads(result.stdout)


@pytest.mark.parametrize("sample_rows", [leaks.SAMPLE_ROWS, 600])
def test_near_copies_of_noise_score_as_noise(spark, sample_rows, tmp_path, monkeypatch):
    monkeypatch.setattr(leaks, "SAMPLE_ROWS", sample_rows)
    rng, records = np.random.default_rng(0), np.arange(1200) // 4
    data, model = tmp_path / "rows.parquet", tmp_path / "model"
    pl.DataFrame(rng.normal(size=(300, 4))[records]).with_columns(
        at=rng.integers(10**9, size=1200).astype("M8[ms]"), label=rng.integers(2, size=300)[records]
    ).write_parquet(data)
    options = "--trees", 12, "--prevalence", "1=0.4", "--spark", "local[2]"
    trained = figures("train", data, "-o", model, *options)
    assert [(it["kind"], it["columns"]) for it in trained["leaks"]] == [("near_copies", ["at"])]
    assert trained["evaluation"]["roc_auc"] < 0.68
    assert trained["evaluation"]["groups"] * 4 == trained["evaluation"]["rows"]
    assert trained["evaluation"]["prevalence"]["1"] == pytest.approx(0.4)
    assert figures("evaluate", data, "--model", model)["left_out"] == {"trained_on": 1200}
