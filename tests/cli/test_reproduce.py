import json

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from steelyard import InputError
from steelyard.cli.app import app

LABELS = ["<i>sport", "=money", "travel"]


@pytest.fixture
def corpus(tmp_path):
    rng = np.random.default_rng(0)
    for code, label in enumerate(LABELS):
        (tmp_path / "news" / label).mkdir(parents=True)
        for number in range(30):
            words = " ".join(f"w{word}" for word in rng.integers(40, size=12) + 20 * code)
            (tmp_path / "news" / label / f"{number}.txt").write_text(words)
    return tmp_path / "news"


def reproduce(*arguments):
    quick = ["--trees", "6", "--repeats", "2"]
    return CliRunner().invoke(app, ["reproduce", *map(str, arguments), *quick])


def test_it_writes_figures_runs_and_a_page(corpus, tmp_path):
    folder = tmp_path / "out"
    result = reproduce(corpus, "-o", folder, "--json")
    assert result.exit_code == 0, result.exception
    summary = json.loads(result.stdout)
    assert len(summary["claims"]) == 6
    assert summary["means"]["original"]["macro_f1"][-1] > 0.6
    assert len(list(folder.glob("figure-*.png"))) == 10
    runs = pl.read_csv(folder / "runs.csv")
    assert runs["method"].n_unique() == 9
    assert set(runs["ratio"]) == {1, 10, 50, 100}
    assert runs.select("target", "step").n_unique() == 12
    page = (folder / "index.html").read_text()
    assert page.count('<svg class="plot"') == 10
    assert "&lt;i&gt;sport" in page
    assert "<i>sport" not in page


def test_the_output_folder_never_spoils_other_files(corpus, tmp_path):
    (tmp_path / "index.html").write_text("mine")
    for folder in (corpus / "out", tmp_path, tmp_path / "index.html"):
        assert isinstance(reproduce(corpus, "-o", folder).exception, InputError)
    assert (tmp_path / "index.html").read_text() == "mine"
    assert not (corpus / "out").exists()
