import json
import shlex

import numpy as np
import polars as pl
import pytest
from scipy.stats import entropy
from typer.testing import CliRunner

from steelyard import balance_gain
from steelyard.cli.app import app


def inspect(frame, *arguments):
    command = ["inspect", "-", *arguments]
    return CliRunner().invoke(app, command, frame.write_csv(), catch_exceptions=False).stdout


def facts(frame, *arguments):
    return json.loads(inspect(frame, "--json", *arguments))


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    rare = np.arange(200) % 10 == 0
    return pl.DataFrame(
        {
            "id": range(200),
            "signal": rng.normal(size=200) + 2 * rare,
            "city": [None if n < 3 else f"c{rng.integers(40)}" for n in range(200)],
            "kind": np.where(rare, "欺诈", "正常"),
        }
    )


def test_counts_balance_and_columns(frame):
    found = facts(frame, "--label", "kind")
    assert [(label, it["count"]) for label, it in found["classes"].items()] == [
        ("正常", 180),
        ("欺诈", 20),
    ]
    assert {label: it["gain"] for label, it in found["classes"].items()} == balance_gain(
        frame["kind"]
    )
    expected = {
        "degree": 5 / 9,
        "imbalance_ratio": 9,
        "entropy": entropy([9, 1], base=2),
        "max_entropy": 1,
    }
    assert found["balance"] == pytest.approx(expected)
    assert (found["columns"]["city"]["role"], found["columns"]["city"]["missing"]) == (
        "category",
        3,
    )
    assert (found["id_columns"], found["giveaways"], found["duplicates"]["rows"]) == (["id"], {}, 0)


def test_duplicates_and_conflicts_ignore_ids(frame):
    twins = frame[4:7].with_columns(pl.col("id") + 200, kind=pl.Series(["正常", "正常", "欺诈"]))
    found = facts(pl.concat([frame, twins]), "--label", "kind")["duplicates"]
    assert (found["rows"], found["conflicting_rows"]) == (3, 2)
    assert found["conflict_examples"] == [{"rows": [7, 203], "labels": ["正常", "欺诈"]}]


RARE = pl.col("kind") == "欺诈"
FILLER = "the case was looked at by agent number " + pl.col("id").cast(pl.String)


@pytest.mark.parametrize(
    "leak",
    [
        pl.when(RARE).then(pl.col("signal") + 100).otherwise(pl.col("signal")),
        pl.when(RARE).then(pl.col("signal")),
        pl.when(RARE).then(pl.lit("m")).otherwise((pl.col("id") % 4).cast(pl.String) + "x"),
        pl.when(RARE).then(FILLER + " refunded").otherwise(FILLER),
    ],
    ids=["number", "missing", "category", "word"],
)
def test_a_giveaway_is_found_and_left_out_of_the_next_command(frame, leak):
    found = facts(frame.with_columns(leak.alias("the end")), "--label", "kind", "--missing", "-9")
    assert list(found["giveaways"]) == ["the end"]
    assert shlex.split(found["next_command"]) == [
        *("steelyard", "train", "-", "--label", "kind", "--missing", "-9"),
        *("--role", "the end=id", "-o", "model.steelyard"),
    ]


def test_repeated_noise_gives_nothing_away():
    rng = np.random.default_rng(1)
    noise = pl.DataFrame({"x": rng.normal(size=40), "label": np.arange(40) % 2})
    assert facts(pl.concat([noise] * 100))["giveaways"] == {}


def test_columns_are_shown_when_the_label_is_unknown(frame):
    found = facts(frame.drop("kind"))
    assert (found["label"], list(found["columns"])) == (None, ["id", "signal", "city"])
    assert "--label" in found["next_command"]


def test_parquet_may_hold_any_type(frame, tmp_path):
    odd = {"span": pl.duration(days="id"), "pair": pl.struct("id"), "raw": pl.lit(b"x")}
    frame.with_columns(**odd, nothing=None).write_parquet(tmp_path / "odd.parquet")
    result = CliRunner().invoke(app, ["inspect", str(tmp_path / "odd.parquet"), "--json"])
    columns = json.loads(result.stdout)["columns"]
    assert [columns[name]["role"] for name in (*odd, "nothing")] == ["number", "id", "id", "id"]


def test_the_terminal_obeys_nothing_in_the_file(frame):
    nasty = "\x1b[2J[bold]"
    frame = frame.with_columns((pl.col("kind") + nasty).alias(name) for name in ("kind", nasty))
    shown = inspect(frame, "--label", "kind")
    assert "\x1b" not in shown
    assert "欺诈\\x1b[2J[bold]" in shown
