import json

import numpy as np
import pytest
from typer.testing import CliRunner

from steelyard import ForestClassifier, InputError, TunedClassifier
from steelyard.archive.model_file import load
from steelyard.cli.app import app
from steelyard.cli.goals import goal_parameters
from steelyard.features.parsing import parse


def retune(*arguments):
    return CliRunner().invoke(app, ["retune", *map(str, arguments)], catch_exceptions=False).stdout


def saved(path, labels):
    codes = np.repeat(np.arange(len(labels)), [400, 100, 50][: len(labels)])
    X = np.random.default_rng(0).normal(size=(len(codes), 2)) + 2 * codes[:, None]
    model = TunedClassifier(ForestClassifier(30), random_state=0)
    model.fit(parse(X, missing=[-999]), np.array(labels)[codes]).save(path)
    return path


def test_a_floor_is_saved_to_a_new_file_with_the_conventions(tmp_path):
    model = saved(tmp_path / "old", ["<50K", ">=50K"])
    shown = retune(model, "--min-recall", ">=50K=0.9", "-o", tmp_path / "new")
    retuned = load(tmp_path / "new")
    assert 'recall on ">=50K" is at least 0.9' in shown
    assert retuned.goal_.floors == {1: 0.9}
    assert retuned.encoder_.schema.conventions.missing == ("-999",)
    with pytest.raises(InputError, match="replace an input"):
        retune(model, "--alerts", "1%", "-o", model)


def test_costs_for_numbered_classes(tmp_path):
    model = saved(tmp_path / "model", [1, 2, 3])
    (tmp_path / "costs.csv").write_text(",1,2,3\n3,50,20,0\n")
    assert "Spread" in retune(model)
    shown = retune(model, "--costs", tmp_path / "costs.csv", "--prevalence", "3=1%", "--json")
    decision = json.loads(shown)["decision"]
    assert (decision["goal"], decision["classes"][2]["share"]) == ("the least cost", 0.01)


def test_a_plain_forest_cannot_be_retuned(tmp_path):
    ForestClassifier(3).fit([[0], [1]], [0, 1]).save(tmp_path / "model")
    with pytest.raises(InputError, match="no held-out scores"):
        retune(tmp_path / "model", "--metric", "f2")


def test_a_class_is_named_once():
    assert goal_parameters(min_recall=["0.9"]) == {"min_recall": "0.9"}
    with pytest.raises(InputError, match="once for each class"):
        goal_parameters(prevalence=["a=0.1", "a=0.2"])
