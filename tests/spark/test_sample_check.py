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


@pytest.mark.parametrize("named_by", [["file"], ["no", "site"]])
def test_an_entity_in_part_of_a_column_or_in_two_is_the_group(
    spark, named_by, tmp_path, monkeypatch
):
    monkeypatch.setattr(leaks, "SAMPLE_ROWS", 1000)
    rng, who = np.random.default_rng(0), np.arange(1200) // 6
    names = {"file": [f"é{it}_{row}.png" for row, it in enumerate(who)]}
    names |= {"site": [f"S{it}" for it in who // 14], "no": [f"N{it}" for it in who % 14]}
    pl.DataFrame(rng.normal(size=(1200, 2))).with_columns(
        *(pl.Series(name, names[name]) for name in named_by), label=rng.integers(2, size=200)[who]
    ).write_parquet(data := tmp_path / "rows.parquet")
    trained = figures("train", data, "--trees", 12, "--spark", "local[2]")
    assert [sorted(it["columns"]) for it in trained["leaks"] if it["kind"] == "entity"] == [
        named_by
    ]
    assert trained["evaluation"]["groups"] * 6 == trained["evaluation"]["rows"]
