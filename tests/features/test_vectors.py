import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.special import softmax
from sklearn.covariance import shrunk_covariance
from sklearn.kernel_ridge import KernelRidge
from sklearn.preprocessing import normalize
from typer.testing import CliRunner

import steelyard as sy
from steelyard.cli.app import app

WIDTH = 20
RNG = np.random.default_rng(0)
CODES = RNG.permutation(np.repeat([0, 1, 2], [100, 40, 20]))
VECTORS = (RNG.normal(size=(3, WIDTH))[CODES] + RNG.normal(size=(160, WIDTH))).astype(np.float32)
CELLS = [None if row == 3 else vector.tolist() for row, vector in enumerate(VECTORS)]
FRAME = pl.DataFrame(
    {"vector": CELLS, "age": RNG.normal(size=160), "point": RNG.normal(size=(160, 2)).tolist()}
)


@pytest.fixture(scope="module")
def model():
    return sy.AutoClassifier(n_estimators=10).fit(FRAME[:120], CODES[:120])


def test_a_vector_column_is_one_feature_among_others(model):
    assert model.encoder_.roles == {"vector": "vector", "age": "number", "point": "vector"}
    assert (model.predict(FRAME[120:]) == CODES[120:]).mean() > 0.9
    assert model.feature_importances_[0] > 0.8
    assert [reason.feature for reason in model.top_features()].count("vector") == 1
    assert model.explain(FRAME[:1])[0][0].feature == "vector"


@pytest.mark.parametrize(
    "form",
    [
        lambda frame: frame.cast({"vector": pl.Array(pl.Float32, WIDTH)}),
        lambda frame: pa.table(frame),
        lambda frame: frame.to_pandas(),
        lambda frame: frame.to_pandas(use_pyarrow_extension_array=True),
        lambda frame: pd.DataFrame(frame.to_dicts()),
        lambda frame: frame.with_columns(pl.col("vector").fill_null([])),
    ],
)
def test_every_kind_of_frame_is_read_alike(model, form):
    np.testing.assert_array_equal(sy.parse(form(FRAME)).raw.dense, sy.parse(FRAME).raw.dense)
    expected = model.predict_proba(FRAME)
    np.testing.assert_array_equal(model.predict_proba(form(FRAME)), expected)
    np.testing.assert_allclose(model.predict_proba(form(FRAME[3:4])), expected[3:4], atol=1e-5)


def test_files_give_the_answers_of_a_frame(tmp_path):
    labelled = FRAME.with_columns(label=CODES)
    labelled.write_parquet(tmp_path / "rows.parquet")
    labelled.write_ndjson(tmp_path / "rows.jsonl")
    saved, scored = str(tmp_path / "model"), str(tmp_path / "scored.csv")

    def run(*command):
        assert CliRunner().invoke(app, command, catch_exceptions=False).exit_code == 0

    run("inspect", str(tmp_path / "rows.parquet"))
    run("train", str(tmp_path / "rows.jsonl"), "--method", "linear", "-o", saved)
    expected = sy.load(saved).predict(FRAME)
    assert (expected == CODES).mean() > 0.9
    for name in ("rows.jsonl", "rows.parquet"):
        run("predict", saved, str(tmp_path / name), "-o", scored)
        assert pl.read_csv(scored)["prediction"].to_list() == expected.tolist()


def test_saved_and_exported_models_agree(model, tmp_path):
    frame = FRAME.with_columns(pl.Series("vector", [[0.0] * WIDTH, *CELLS[1:]]))
    inputs = {
        "vector": frame["vector"].cast(pl.Array(pl.Float32, WIDTH)).to_numpy(),
        "age": frame["age"].to_numpy()[:, None],
        "point": np.array(frame["point"].to_list(), np.float32),
    }
    learners = [sy.KernelRidgeClassifier(), sy.DiscriminantClassifier()]
    for each in (model, *(learner.fit(FRAME, CODES) for learner in learners)):
        each.save(tmp_path / "model")
        expected = each.predict_proba(frame)
        np.testing.assert_array_equal(sy.load(tmp_path / "model").predict_proba(frame), expected)
        sy.export_onnx(each, tmp_path / "model.onnx")
        session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
        np.testing.assert_allclose(session.run(["probabilities"], inputs)[0], expected, atol=1e-4)


def test_vectors_beside_a_text():
    texts = [f"some words that say nothing at all, {row % 7} {row % 5}" for row in range(160)]
    frame = FRAME.with_columns(pl.Series("text", texts))
    model = sy.AutoClassifier(n_estimators=10).fit(frame[:120], CODES[:120])
    assert (model.predict(frame[120:]) == CODES[120:]).mean() > 0.9
    assert model.feature_importances_.argmax() == 0


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([[0.5] * WIDTH, [0.5] * 3], "3 numbers in row 1, where its vectors have 20"),
        (["[0.5]", "[0.5]"], "1 numbers in row 0"),
        (["red", "blue"], "should hold vectors"),
        ([["a"] * WIDTH] * 2, "should hold vectors"),
        ([1.5, 2.5], "should hold vectors"),
        ([True, False], "should hold vectors"),
    ],
)
def test_other_cells_are_refused(model, cells, message):
    with pytest.raises(sy.InputError, match=message):
        model.predict(FRAME[:2].with_columns(pl.Series("vector", cells)))


def test_one_odd_vector_is_named_and_ragged_lists_are_set_aside():
    with pytest.raises(sy.InputError, match="2 numbers in row 0"):
        sy.parse(FRAME.with_columns(pl.Series("vector", [[0.5, 0.5], *CELLS[1:]])))
    tags = pl.Series("tags", [[1] * (row % 3 + 1) for row in range(160)])
    with pytest.warns(sy.Note, match="Set aside.*'tags'"):
        assert sy.parse(FRAME.with_columns(tags)).roles["tags"] == "id"


def test_kernel_ridge_matches_scikit_learn():
    weights, unit = RNG.uniform(0.2, 2, 160), normalize(VECTORS - VECTORS.mean(axis=0))
    targets = 8 * np.eye(3)[CODES]
    means = np.average(targets, axis=0, weights=weights)
    peer = KernelRidge(alpha=1 / 3, kernel="rbf", gamma=0.75)
    peer.fit(unit, targets - means, weights / weights.mean())
    ours = sy.KernelRidgeClassifier(3, gamma=1.5).fit(VECTORS, CODES, weights)
    expected = softmax(peer.predict(unit) + means, axis=1)
    np.testing.assert_allclose(ours.predict_proba(VECTORS), expected, atol=1e-4)


def test_the_discriminant_matches_its_definition():
    unit = normalize(VECTORS - VECTORS.mean(axis=0))
    means = np.array([unit[code == CODES].mean(axis=0) for code in range(3)])
    precision = np.linalg.inv(shrunk_covariance(np.cov((unit - means[CODES]).T, bias=True), 0.4))
    gaps = unit[:, None] - means
    distances = np.einsum("rci,ij,rcj->rc", gaps, precision, gaps)
    ours = sy.DiscriminantClassifier(0.4).fit(VECTORS, CODES).predict_proba(VECTORS)
    np.testing.assert_allclose(ours, softmax(-distances / 8, axis=1), atol=1e-4)


@pytest.mark.parametrize("learner", [sy.KernelRidgeClassifier, sy.DiscriminantClassifier])
def test_degenerate_vectors_and_weights(learner):
    for X, weights in [(np.ones((160, 4)), None), (VECTORS * 1e30, None), (VECTORS, CODES < 2)]:
        scores = learner().fit(X, CODES, weights).predict_proba(X)
        np.testing.assert_allclose(scores.sum(axis=1), 1, atol=1e-6)
    assert scores.argmax(axis=1).max() == 1
    with pytest.raises(sy.InputError, match="needs vectors"):
        learner().fit(["some words"] * 160, CODES)
