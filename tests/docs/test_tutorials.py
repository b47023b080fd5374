"""The tutorials' commands and code, run as written on small data of the form they describe."""

import re
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from steelyard.cli.app import app

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def _in_scratch(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def blocks(page, language):
    text = (ROOT / page).read_text("utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def run_commands(page):
    for command in "".join(blocks(page, "sh")).splitlines():
        result = CliRunner().invoke(app, shlex.split(command, True)[1:], catch_exceptions=False)
        assert result.exit_code == (3 if "exits with 3" in command else 0), command


def test_card_fraud():
    rng = np.random.default_rng(0)
    fraud = rng.random(3000) < 0.04
    payments = pl.DataFrame(
        {
            "Time": np.arange(3000) * 60.0,
            "V1": rng.normal(2.5 * fraud),
            "V2": rng.normal(-2 * fraud),
            "Amount": rng.lognormal(3, 1, 3000).round(2),
            "label": fraud.astype(int),
        }
    )
    payments[:2000].write_csv("payments.csv")
    payments[2000:].write_csv("today.csv")
    payments[2000:].with_columns(pl.col("Amount") * 100, V1=None).write_csv("broken.csv")
    payments[2000:2700].write_csv("month-2.csv")
    payments[2700:].write_csv("month-3.csv")
    run_commands("docs/tutorials/card-fraud.md")
    scored = pl.read_csv("scored.csv")
    assert scored.filter(label=1)["prediction"].mean() >= 0.75
    assert scored.filter(label=0)["prediction"].mean() < 0.1


def test_chinese_news():
    rng = np.random.default_rng(0)
    topics = {
        "体育": (60, ["足球", "比赛", "冠军", "教练"]),
        "财经": (20, ["银行", "利率", "股票", "基金"]),
        "健康": (8, ["医生", "治疗", "药物", "患者"]),
    }

    def write(path, words):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text("，".join(rng.choice([*words, "今天", "记者"], 20)), "gb18030")

    for topic, (size, words) in topics.items():
        write(f"new-articles/{topic}.txt", words)
        for number in range(size):
            write(f"news/{topic}/{number}.txt", words)
    run_commands("docs/tutorials/chinese-news.md")
    answers = pl.read_csv("topics.csv")
    assert (answers["file"] == answers["prediction"] + ".txt").all()


def test_moving_over_from_imbalanced_learn():
    Path("examples").symlink_to(ROOT / "examples")
    names = {}
    exec("".join(blocks("docs/tutorials/from-imbalanced-learn.md", "python")), names)
    assert names["search"].best_score_ > 0.75
    assert names["result"].macro_f1 > 0.75
