import json

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import make_classification
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from typer.testing import CliRunner

import steelyard as sy
from steelyard.cli.app import app
from steelyard.metrics.registry import find_metric
from steelyard.validation.jackknife import Jackknife, margin

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.Note")

THREE = sy.Validation("kfold", folds=3)


@pytest.fixture(scope="module")
def table():
    return make_classification(500, 6, weights=[0.85], class_sep=1.5, random_state=0)


def test_methods_share_their_splits_and_a_real_gap_shows(table):
    methods = {"a": LogisticRegression(), "b": LogisticRegression(), "guess": DummyClassifier()}
    board = sy.compare(*table, methods)
    assert (board["b"].gap, board["b"].gap_interval) == (0, (0, 0))
    assert board[-1].method == "guess"
    assert board["guess"].gap_interval[1] < 0
    assert board["b"].beats == ["guess"]
    assert not board.is_noise
    assert board.best.score == pytest.approx(board.best.evaluation.macro_f1)
    assert board.to_frame()["within_noise"].to_list() == [True, True, False]


def test_differences_on_noise_are_called_noise():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 4)), rng.random(300) < 0.15
    methods = ["nothing", "forest", "arsa-forest", "linear"]
    board = sy.compare(X, y, methods, metric="roc_auc", validation=THREE)
    assert board.is_noise
    assert "differences are noise" in repr(board)


def test_costs_rank_the_cheapest_first(table):
    board = sy.compare(*table, ["nothing", "forest"], costs={1: {0: 200}}, validation=THREE)
    assert board.metric.name == "expected_cost"
    assert board["forest"].score == board.best.score < board["nothing"].score


def test_a_method_that_refuses_is_skipped_with_its_reason(table):
    board = sy.compare(*table, {"good": LogisticRegression(), "bad": sy.LinearClassifier(C=-1)})
    assert [entry.method for entry in board] == ["good"]
    assert "C must be" in board.skipped["bad"]


def test_jackknife_intervals_cover_when_rows_come_in_groups():
    rng = np.random.default_rng(0)
    codes, groups = np.repeat(np.arange(200) % 4 == 0, 3).astype(np.int32), np.arange(600) // 3
    jackknife = Jackknife.of(find_metric("balanced_accuracy"), codes, np.ones(600), groups, 1)
    covered = []
    for _ in range(150):
        answers = codes ^ np.repeat(rng.random(200) < 0.2, 3), np.empty((0, 2))
        covered.append(
            abs(jackknife.value(*answers) - 0.8) <= margin(jackknife.replicates(*answers))
        )
    assert 0.9 <= np.mean(covered) <= 0.99


def test_the_command_prints_json_and_writes_a_safe_page(table, tmp_path):
    X, y = table
    labels = np.array(["ok", "<script>[bold]"])[y]
    pl.DataFrame(X).with_columns(label=labels).write_csv(tmp_path / "data.csv")
    page = tmp_path / "page.html"
    command = ["compare", str(tmp_path / "data.csv"), "--label", "label", "--folds", "2"]
    command += ["--method", "nothing,linear"]
    result = CliRunner().invoke(app, [*command, "--json", "--report", str(page)])
    assert {line["method"] for line in json.loads(result.stdout)["methods"]} == {
        "nothing",
        "linear",
    }
    assert "<script>" not in page.read_text()
    assert "&lt;script&gt;[bold]" in page.read_text()
    assert "<script>[bold]" in CliRunner().invoke(app, command).stdout
