import shutil

import numpy as np
import polars as pl
from typer.testing import CliRunner

import steelyard as sy
from steelyard.cli.app import app
from tests.embeddings.tiny_bert import tickets, write_model


def run(*arguments):
    result = CliRunner().invoke(app, [*arguments, "--spark", "local[2]"], catch_exceptions=False)
    assert result.exit_code == 0


def test_workers_embed_texts_and_read_vectors_as_one_machine_does(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts, labels = tickets()
    vectors = np.random.default_rng(0).normal(size=(len(texts), 16)).tolist()
    frame, folder = pl.DataFrame({"message": texts, "photo": vectors}), write_model(tmp_path / "m")
    (tmp_path / "data").mkdir()
    frame.with_columns(team=labels).write_parquet("data/part.parquet")
    model = sy.AutoClassifier(embeddings=folder, n_estimators=5).fit(frame, labels)
    model.save("model")
    shutil.rmtree(folder)
    run("predict", "model", "data", "-o", "scored")
    scored = pl.read_parquet("scored/*.parquet")
    assert scored["prediction"].to_list() == model.predict(frame).tolist()
    run("train", "data", "--label", "team", "--trees", "4", "-o", "trained")
    assert sy.load("trained").encoder_.schema.vector_widths == {"photo": 16}
