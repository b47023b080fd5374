import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import steelyard as sy
from steelyard.cli.app import app

FOREST = ("--method", "arsa-forest", "--trees", "30")


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def train(*arguments):
    return json.loads(run("train", *arguments, "--json").stdout)


@pytest.fixture(autouse=True)
def _in_scratch(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def payments():
    rng = np.random.default_rng(0)
    fraud = rng.permutation(600) < 60
    remarks = np.where(fraud, "urgent wire abroad, please 立即汇款", "weekly shop at the 超市购物")
    frame = pl.DataFrame(
        {
            "amount": pl.Series(rng.normal(2 * fraud)).set(pl.Series(rng.random(600) < 0.1), None),
            "shop": rng.choice(["007", "012", "web"], 600),
            "remark": [f"{remark} with reference r{n}" for n, remark in enumerate(remarks)],
            "day": np.datetime64("2024-01-01") + np.arange(600) // 3,
            "kind": np.where(fraud, "fraud", "ok"),
        }
    )
    frame.write_csv("payments.csv")
    frame.write_parquet("payments.parquet")
    return frame


def noise(copies=1):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(rng.normal(size=(600, 4))).with_columns(y=np.arange(600) % 5 == 0)
    return pl.concat([frame] * copies)


@pytest.mark.parametrize("method", ["arsa-forest", "auto"])
def test_a_mixed_table_trains_and_predicts(payments, method):
    result = train("payments.csv", "--label", "kind", "--method", method, "-o", "model")
    assert result["balance"]["before"] == pytest.approx(5 / 9)
    assert result["imbalance_ratio"]["before"] == 9
    assert result["balance"]["after"] > 0.65
    assert result["evaluation"]["per_class"]["fraud"]["support"] == 18
    assert result["evaluation"]["macro_f1"] > 0.95
    run("predict", "model", "payments.parquet", "-o", "out.csv")
    predicted = pl.read_csv("out.csv")["prediction"]
    assert predicted.to_list() == sy.load("model").predict(payments).tolist()
    assert (predicted == payments["kind"]).mean() > 0.98


def test_the_results_are_all_shown(payments):
    shown = run("train", "payments.csv", "--label", "kind", *FOREST, "--report", "r.html").stdout
    for words in ("Imbalance ratio", "9.0:1", "1.0:1", "untreated forest", "OOB", "fraud"):
        assert words in shown
    # Each of these words tells the class alone, so which of them a tree takes is luck.
    assert re.search("remark: (urgent|wire|abroad|please)", Path("r.html").read_text())


def test_a_folder_of_texts_trains_and_predicts():
    topics = {"体育": ("足球比赛进球 goal", 30), "财经": ("银行利率上调 bank", 8)}
    for label, (words, size) in topics.items():
        Path("news", label).mkdir(parents=True)
        for n in range(size):
            Path("news", label, f"{n}.txt").write_text(f"今天{words} n{n}", "gb18030")
    Path("new").mkdir()
    Path("new/a.txt").write_text("银行利率 bank", "gb18030")
    Path("words.txt").write_text("银行利率\n")
    extras = ("--dictionary", "words.txt", "--char-ngrams", 2, "-o", "model")
    result = train("news", "--encoding", "gb18030", *FOREST, *extras)
    assert result["classes"] == {"体育": 30, "财经": 8}
    run("predict", "model", "new", "--encoding", "gb18030", "-o", "out.csv")
    assert pl.read_csv("out.csv")["prediction"].to_list() == ["财经"]


def test_the_model_depends_on_the_seed_and_not_on_the_cores():
    noise().write_csv("noise.csv")
    results = [
        train("noise.csv", "--label", "y", *FOREST, "--jobs", jobs, "--seed", seed)
        for jobs, seed in [(1, 1), (2, 1), (2, 2)]
    ]
    assert results[0] == results[1] != results[2]


@pytest.mark.parametrize("scheme", ["holdout", "kfold", "oob"])
def test_copies_do_not_make_noise_look_learnable(scheme):
    noise(copies=2).write_csv("noise.csv")
    result = train("noise.csv", "--label", "y", *FOREST, "--validation", scheme)
    assert result["evaluation"]["roc_auc"] < 0.65
    assert result["oob_error"] > 0.15


def test_a_balanced_file_gives_the_figures_of_its_real_rows():
    noise().write_csv("noise.csv")
    run("balance", "noise.csv", "--label", "y", "-o", "balanced.csv")
    real, balanced = (
        train(f"{name}.csv", "--label", "y", *FOREST) for name in ("noise", "balanced")
    )
    assert balanced["left_out"]["synthetic"] == 360
    assert balanced["evaluation"] == real["evaluation"]


def test_time_holds_out_the_latest_rows(payments):
    result = train("payments.csv", "--label", "kind", *FOREST, "--time", "day", "--gap", "7d")
    latest = (payments["kind"][420:] == "fraud").sum()
    assert result["evaluation"]["per_class"]["fraud"]["support"] == latest
    assert "day" not in result["roles"]


def test_a_class_of_one_row_trains_and_is_unscored(payments):
    pl.concat([payments, payments[:1].with_columns(kind=pl.lit("odd"), amount=9.0)]).write_csv(
        "t.csv"
    )
    result = train("t.csv", "--label", "kind", *FOREST, "--learning-curve", "-o", "model")
    assert result["unscored"] == ["odd"]
    assert "odd" in sy.load("model").classes_
    assert len(result["learning_curve"]["sizes"]) == 5


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        (None, [], "data.csv"),
        (b"a,y\n1,x\n2,z\n", ["--label", "kind"], "kind"),
        (b"a,y\n1,x\n2,x\n", ["--label", "y"], "one class"),
        (b"a,y\n", ["--label", "y"], "no rows"),
        ("a,y\n1,体育\n".encode("gb18030"), ["--label", "y"], "--encoding"),
        (b"a,y\n1,x\n2,z\n", ["--method", "arsa"], "arsa-forest"),
        (b"a,y\n1,x\n2,z\n", ["--report", "data.csv"], "replace an input"),
        (b"a,y\n1,x\n2,z\n", ["--report", "model"], "Two outputs"),
    ],
)
def test_bad_input_gets_a_short_message_and_loses_nothing(content, arguments, message):
    if content is not None:
        Path("data.csv").write_bytes(content)
    Path("model").write_text("old")
    command = [sys.executable, "-m", "steelyard", "-q", "train", "data.csv", "-o", "model"]
    done = subprocess.run([*command, *arguments], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert len(done.stderr.splitlines()) == 1
    assert Path("model").read_text() == "old"
