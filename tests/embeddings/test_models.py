import json
import pickle
import shutil
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import steelyard as sy
from steelyard.auto.choice import Choice
from steelyard.auto.stacking import Stack
from steelyard.auto.vector_candidates import keeping_terms
from steelyard.cli.app import app
from steelyard.embeddings.encoder import SentenceEncoder
from tests.docs.test_tutorials import blocks, run_commands
from tests.embeddings.tiny_bert import WORDS, tickets, write_model

TEXTS, LABELS = tickets()
NEW_TEXTS, NEW_LABELS = tickets(1, (10, 10, 10))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="module")
def model(folder):
    return sy.AutoClassifier(embeddings=folder, n_estimators=20).fit(TEXTS, LABELS)


@pytest.fixture
def embedded(monkeypatch):
    """How many texts each call embedded."""
    counts, embed = [], SentenceEncoder.embed

    def counting(self, texts, n_jobs):
        counts.append(len(texts))
        return embed(self, texts, n_jobs)

    monkeypatch.setattr(SentenceEncoder, "embed", counting)
    return counts


def test_vectors_are_blended_with_terms_and_words_stay_reasons(model):
    assert (model.predict(NEW_TEXTS) == NEW_LABELS).mean() > 0.9
    assert any("vectors" in name for name in model.choice_["members"])
    names = [reason.feature for reason in model.explain(["my parcel is late"], top=50)[0]]
    assert "parcel" in names
    assert names.count("(meaning)") == 1
    assert model.class_words(1)["refunds"][0].feature in ("refund", "money", "back")
    assert model.feature_importances_ == pytest.approx([1])


def test_shap_values_credit_an_embedding_to_its_text(model):
    values = model.shap_values(NEW_TEXTS[:2])
    assert values.shape == (2, 1, 3)
    expected = model.predict_proba(NEW_TEXTS[:2])
    np.testing.assert_allclose(values[:, 0] + model.expected_value_, expected, atol=1e-5)


def test_a_member_for_the_terms_is_kept_when_vectors_win():
    learners = [sy.ForestClassifier(), sy.LinearClassifier()]
    candidates = [
        ("", it) for it in (*map(sy.WithoutVectors, learners), sy.KernelRidgeClassifier())
    ]
    floors = np.full(3, 1e-3)
    choice = keeping_terms(Choice(np.array([2]), Stack.even(floors[:1], 2)), candidates, floors)
    assert choice.kept.tolist() == [1, 2]
    assert choice.stack.shares == pytest.approx([0.05, 0.95])


def test_a_saved_model_needs_neither_its_folder_nor_the_hub(tmp_path, monkeypatch):
    folder = write_model(tmp_path / "tiny")
    model = sy.AutoClassifier(embeddings=str(folder), n_estimators=5).fit(TEXTS, LABELS)
    expected = model.predict_proba(NEW_TEXTS)
    model.save(tmp_path / "model")
    shutil.rmtree(folder)
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    for restored in (sy.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(restored.predict_proba(NEW_TEXTS), expected)


def test_each_text_is_embedded_once_for_all_folds(folder, embedded):
    model = sy.AutoClassifier(embeddings=folder, n_estimators=5)
    sy.cross_validate(model, TEXTS, LABELS, sy.Validation("kfold", folds=2))
    assert embedded == [len(TEXTS)]


def test_parsed_rows_gain_the_embeddings_that_a_model_asks_for(folder, model):
    other = sy.AutoClassifier(embeddings=folder, n_estimators=20).fit(sy.parse(TEXTS), LABELS)
    np.testing.assert_array_equal(
        other.predict_proba(sy.parse(NEW_TEXTS)), model.predict_proba(NEW_TEXTS)
    )


def test_rows_embedded_by_other_weights_are_refused(folder, model, tmp_path):
    rows = sy.parse(TEXTS, embeddings=write_model(tmp_path, seed=1))
    with pytest.raises(sy.InputError, match="parsed with other"):
        model.predict(rows)
    with pytest.raises(sy.InputError, match="other embeddings"):
        sy.AutoClassifier(embeddings=folder).fit(rows, LABELS)


def test_embeddings_need_a_text():
    with pytest.raises(sy.InputError, match="need a text column"):
        sy.AutoClassifier(embeddings="auto").fit(np.eye(len(LABELS)), LABELS)


def test_copies_stay_copies(folder):
    keys = sy.parse(["card lost", "Card, lost!", "money back"], embeddings=folder).row_keys()
    assert keys[0] == keys[1] != keys[2]


@pytest.mark.parametrize(
    "learner",
    [
        sy.ForestClassifier(20, sampler=sy.ARSABM(), random_state=0),
        sy.LinearClassifier(),
        sy.ResampledClassifier(estimator=sy.KernelRidgeClassifier(), sampler=sy.ARSABM()),
    ],
    ids=lambda learner: type(learner).__name__,
)
def test_any_learner_takes_embeddings_through_parse(folder, learner):
    learner.fit(sy.parse(TEXTS, embeddings=folder), LABELS)
    assert learner.encoder_.schema.dense_width == 32
    assert (learner.predict(NEW_TEXTS) == NEW_LABELS).mean() > 0.8


def test_without_embeddings_none_of_their_libraries_is_loaded():
    code = (
        "import sys, steelyard as sy; sy.parse(['a b c'] * 3); sy.AutoClassifier;"
        "assert not {'huggingface_hub', 'onnxruntime', 'tokenizers'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_command_line_suggests_embeddings_and_takes_them(folder, tmp_path, embedded):
    data = tmp_path / "tickets.csv"
    pl.DataFrame({"text": TEXTS, "label": LABELS}).write_csv(data)
    command = ["train", str(data), "--trees", "5", "--json"]
    assert CliRunner().invoke(app, command).stderr.count("--embeddings auto") == 1
    result = CliRunner().invoke(app, [*command, "--embeddings", str(folder)])
    assert "--embeddings auto" not in result.stderr
    assert any("vectors" in name for name in json.loads(result.stdout)["choice"]["members"])
    assert embedded == [len(TEXTS)]


def test_the_tutorial(tmp_path, monkeypatch, folder):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("steelyard.features.embedder.default_model", lambda texts: folder)
    for name, (texts, teams) in {"tickets": tickets(), "inbox": (NEW_TEXTS, NEW_LABELS)}.items():
        rows = range(len(texts))
        columns = {"customer": [f"c{row % 40}" for row in rows], "message": texts, "team": teams}
        pl.DataFrame(columns | {"channel": [WORDS[row % 2] for row in rows]}).write_csv(
            f"{name}.csv"
        )
    page = "docs/tutorials/support-tickets.md"
    run_commands(page)
    routed = pl.read_csv("routed.csv")
    assert (routed["prediction"] == routed["team"]).sum() >= 25
    names = {}
    exec("".join(blocks(page, "python")), names)
    assert names["team"] == "cards"
