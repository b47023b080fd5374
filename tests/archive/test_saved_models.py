"""Models that earlier releases saved still open, and still give the same answers."""

import json

import numpy as np
import pytest

import steelyard as sy
from steelyard.archive.model_file import FORMAT
from tests.archive.specimens import FOLDER, KINDS, answers

SAVED = sorted(FOLDER.glob("format-*/*.steelyard"))


@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_saved_model_answers_as_it_did(path):
    then = json.loads(path.with_suffix(".json").read_text())
    now = answers(path.stem, sy.load(path))
    assert now["labels"] == then["labels"]
    np.testing.assert_allclose(now["values"], then["values"], atol=1e-5)


def test_each_kind_is_saved_in_the_current_format():
    assert {path.stem for path in SAVED if path.parent.name == f"format-{FORMAT}"} == set(KINDS)
