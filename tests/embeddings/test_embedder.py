import json
import pickle
import shutil
import sys

import numpy as np
import pytest

from steelyard import InputError, Note, TextEmbedder, load
from steelyard.archive.state import Reader
from steelyard.embeddings import encoder, graph
from steelyard.embeddings.language import ENGLISH_MODEL, MULTILINGUAL_MODEL, default_model
from tests.embeddings.tiny_bert import MAX_TOKENS, WORDS, reference, write_model


@pytest.fixture
def folder(tmp_path):
    return write_model(tmp_path / "tiny")


def random_texts(n_texts):
    rng = np.random.default_rng(0)
    return [" ".join(rng.choice([*WORDS, "Other"], rng.integers(1, 16))) for _ in range(n_texts)]


@pytest.mark.parametrize(
    ("layout", "config", "first_position"),
    [
        ({}, {}, 0),
        ({"pooling": "cls_token", "root": "bert."}, {}, 0),
        ({}, {"model_type": "xlm-roberta", "pad_token_id": 1}, 2),
    ],
)
def test_vectors_match_a_plain_run_of_the_model(tmp_path, layout, config, first_position):
    folder, texts = write_model(tmp_path, **layout, **config), random_texts(25)
    vectors = TextEmbedder(folder).fit_transform(texts)
    expected = [reference(folder, text, **layout, first_position=first_position) for text in texts]
    assert vectors.dtype == np.float32
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-6)
    assert (vectors * expected).sum(axis=1).min() > 0.999


def test_a_vector_depends_on_its_text_alone(folder):
    texts = random_texts(400)
    embedder = TextEmbedder(folder, n_jobs=2).fit(texts)
    alone = np.vstack([embedder.transform([text]) for text in texts])
    np.testing.assert_array_equal(embedder.transform(texts), alone)


def test_processors_that_need_unsigned_products_give_the_same_vectors(folder, monkeypatch):
    embedder = TextEmbedder(folder).fit(WORDS)
    expected = embedder.transform(WORDS)
    monkeypatch.setattr(graph, "_products_saturate", lambda: True)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(embedder)).transform(WORDS), expected)


def test_blank_long_and_broken_texts(folder):
    start = " ".join(WORDS[: MAX_TOKENS - 2])
    texts = ["", None, " \n", start, start + " late" * 100_000, "card \ud83d", "card ?"]
    vectors = TextEmbedder(folder).fit_transform(texts)
    assert not vectors[:3].any()
    np.testing.assert_array_equal(vectors[3], vectors[4])
    np.testing.assert_array_equal(vectors[5], vectors[6])
    assert TextEmbedder(folder).fit(texts).transform([]).shape == (0, 32)


def test_token_limit_and_prefix(folder):
    (expected,) = TextEmbedder(folder).fit_transform(["please card"])
    embedder = TextEmbedder(folder, max_tokens=4, prefix="please ")
    np.testing.assert_array_equal(embedder.fit_transform(["card lost"])[0], expected)
    with pytest.raises(InputError, match="at most 16 tokens"):
        TextEmbedder(folder, max_tokens=17).fit(WORDS)


def test_a_long_job_says_how_long(folder, monkeypatch):
    monkeypatch.setattr(encoder, "perf_counter", iter([0, 180]).__next__)
    with pytest.warns(Note, match="200 texts will take about 3 minutes"):
        TextEmbedder(folder).fit_transform([f"card {number}" for number in range(200)] * 2)


def test_a_saved_embedder_keeps_its_own_weights(folder, tmp_path):
    embedder = TextEmbedder(folder).fit(WORDS)
    embedder.save(tmp_path / "saved")
    write_model(folder, seed=1)
    assert not np.allclose(TextEmbedder(folder).fit_transform(WORDS), embedder.transform(WORDS))
    shutil.rmtree(folder)
    restored = load(tmp_path / "saved")
    np.testing.assert_array_equal(restored.transform(WORDS), embedder.transform(WORDS))


@pytest.mark.parametrize(
    "damage",
    [
        lambda weights: weights.update(n_heads=5),
        lambda weights: weights.update(positions=weights["positions"] * np.float32("nan")),
        lambda weights: weights["layers"][0].update(feed_out=weights["layers"][0]["feed_in"]),
        lambda weights: weights["tokens"].update({k: v[:5] for k, v in weights["tokens"].items()}),
    ],
)
def test_saved_weights_are_checked(folder, damage):
    state = TextEmbedder(folder).fit(WORDS).encoder_.to_state()
    damage(state["weights"])
    with pytest.raises(InputError):
        encoder.SentenceEncoder.from_state(Reader(state)).embed(WORDS)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("config.json", {"model_type": "t5"}, "architecture 't5'"),
        ("config.json", {"model_type": "bert", "hidden_act": "relu"}, "hidden_act 'relu'"),
        ("config.json", {"model_type": "bert", "auto_map": {"a": "b.C"}}, "code of its own"),
        ("config.json", [], "damaged"),
        ("modules.json", [{"type": "sentence_transformers.models.Dense"}], "Dense module"),
        ("1_Pooling/config.json", {"pooling_mode": "max"}, "pools by 'max'"),
        ("model.safetensors", "cut short", "damaged"),
        ("model.safetensors", None, "no model.safetensors"),
        ("tokenizer.json", {}, "tokenizer of .* is damaged"),
    ],
)
def test_a_model_that_cannot_be_run_is_refused(folder, file, content, message):
    (folder / file).unlink(missing_ok=True)
    if content is not None:
        (folder / file).write_text(json.dumps(content))
    with pytest.raises(InputError, match=message):
        TextEmbedder(folder).fit_transform(WORDS)


def test_a_model_that_cannot_be_found_says_what_to_do(tmp_path, monkeypatch):
    def offline(*arguments, **options):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.snapshot_download", offline)
    with pytest.raises(InputError, match=f"hf download {ENGLISH_MODEL}"):
        TextEmbedder().fit(["where is my card"])
    for source in (tmp_path / "absent", "./absent", ""):
        with pytest.raises(InputError, match="not a folder"):
            TextEmbedder(source).fit(WORDS)
    with pytest.raises(InputError, match="must be 'auto'"):
        TextEmbedder(True).fit(WORDS)


def test_a_missing_library_names_the_extra(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(InputError, match=r"steelyard\[embeddings\]"):
        TextEmbedder(folder).fit(WORDS)


@pytest.mark.parametrize(
    ("text", "model"),
    [
        ("Where is my card? 😀", ENGLISH_MODEL),
        ("USB cable 2m black", ENGLISH_MODEL),
        ("我的iPhone丢了", MULTILINGUAL_MODEL),
        ("Где моя карта", MULTILINGUAL_MODEL),
        ("Meine Karte ist weg", MULTILINGUAL_MODEL),
        ("no encuentro mi tarjeta", MULTILINGUAL_MODEL),
    ],
)
def test_auto_goes_by_the_language(text, model):
    assert default_model([text, "", "my card is lost"]) == model


# The vectors' first numbers are those that sentence-transformers 6.3 gives.
@pytest.mark.parametrize(
    ("model", "texts", "start"),
    [
        (
            ENGLISH_MODEL,
            ["I have lost my card", "My wallet was stolen", "When does the match begin?"],
            [-0.052, 0.023, 0.007, 0.051, 0.018, 0.041, 0.016, 0.057, 0.044, -0.075],
        ),
        (
            MULTILINGUAL_MODEL,
            ["我的银行卡丢了", "钱包被偷走", "比赛几点开始"],
            [0.023, 0.032, -0.046, 0.011, -0.015, -0.052, 0.031, 0.055, -0.003, -0.048],
        ),
    ],
)
def test_real_models(model, texts, start):
    embedder = TextEmbedder("auto")
    first, related, unrelated = embedder.fit_transform(texts)
    assert embedder.model_ == model
    np.testing.assert_allclose(first[: len(start)], start, atol=0.012)
    assert first @ related > first @ unrelated + 0.2
