import json
from datetime import datetime, timedelta

import numpy as np
import onnx
import onnxruntime
import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import sparse as sp
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from typer.testing import CliRunner

import steelyard as sy
from steelyard.cli.app import app
from steelyard.export.graph import Graph
from steelyard.export.inputs import read_inputs
from steelyard.features.encoder import Encoder
from steelyard.selection.methods import METHODS, build_method

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.Note")


def table(n_rows, seed, n_classes=3):
    """Every role, gaps in each, a column of many levels, and levels that only this seed has."""
    rng = np.random.default_rng(seed)
    shop, hours = rng.integers(0, 90, n_rows), rng.integers(0, 20_000, n_rows)
    size, colour = rng.normal(size=n_rows), rng.integers(0, 5, n_rows)
    signal = size + (shop % 3 == 0) + (colour == 2) + (hours % 24 < 6) + rng.normal(0, 0.3, n_rows)
    frame = pl.DataFrame(
        {
            "size": size,
            "金额": rng.exponential(50, n_rows) + 900 * (signal > 2.4),
            "label": np.array(["red", "green", "蓝", "", f"new {seed}"])[colour],
            "shop": pl.Series([f"shop {number}" for number in shop], dtype=pl.Categorical),
            "when": [datetime(2023, 6, 1) + timedelta(hours=int(hour)) for hour in hours],
        }
    )
    gaps = [pl.when(pl.Series(rng.random(n_rows) > 0.1)).then(column) for column in frame.columns]
    codes = np.digitize(signal, [1.5, 2.4][: n_classes - 1])
    return frame.select(gaps), np.array(["usual", "odd", "罕见"])[codes]


def feed(X):
    if not isinstance(X, pl.DataFrame):
        return {"X": X.toarray() if sp.issparse(X) else X}
    columns = X.with_columns(
        pl.col(pl.String, pl.Categorical).cast(pl.String).fill_null("(missing)"),
        pl.col(pl.Datetime).dt.epoch("us") / 1e6,
    )
    return {column.name: column.to_numpy()[:, None] for column in columns}


def session(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options)


@pytest.fixture
def check(tmp_path):
    def same_answers(model, X, tolerance=1e-4, **options):
        path = tmp_path / "model.onnx"
        sy.export_onnx(model, path, **options)
        onnx.checker.check_model(path, full_check=True)
        labels, probabilities = session(path).run(None, feed(X))
        assert np.abs(probabilities - model.predict_proba(X)).max() <= tolerance
        assert labels.tolist() == model.predict(X).tolist()
        assert np.ptp(probabilities, axis=0).max() > 10 * tolerance
        return labels

    return same_answers


def forest(n_estimators=10, **parameters):
    return sy.ForestClassifier(n_estimators, random_state=0, **parameters)


def kind_of(method):
    model = build_method(method)
    learner = getattr(model, "estimator", None) or model
    return type(model), type(learner), getattr(learner, "detector", None)


# Methods that differ only in their sampler are exported alike.
@pytest.mark.parametrize("method", {kind_of(method): method for method in METHODS}.values())
def test_every_kind_of_method_of_the_command_line(check, method):
    model = build_method(method, n_jobs=1, random_state=0)
    model.set_params(**{name: 8 for name in model.get_params() if name.endswith("n_estimators")})
    check(model.fit(*table(300, 0)), table(300, 1)[0])


@pytest.mark.parametrize(
    "model",
    [
        sy.OneClassClassifier("svm"),
        sy.RUSBoostClassifier(forest(max_depth=2), n_estimators=3),
        sy.BalancedBaggingClassifier(sy.LinearClassifier(), n_estimators=3),
        sy.ResampledClassifier(sy.LinearClassifier(), sy.SMOTE()),
        sy.BlendedClassifier(
            [
                ("forest", forest()),
                ("kernel", sy.KernelClassifier(n_landmarks=30)),
                ("centroid", sy.CentroidClassifier()),
                ("boosted", sy.BoostedClassifier(10)),
                ("linear", sy.LinearClassifier()),
            ]
        ),
    ],
    ids=lambda model: type(model).__name__,
)
def test_models_made_of_others(check, model):
    check(model.set_params(random_state=0).fit(*table(300, 0)), table(300, 1)[0])


@pytest.mark.parametrize(
    "goal",
    [
        {"metric": "f2"},
        {"min_recall": {"odd": 0.9}},
        {"alerts": 0.05},
        {"prevalence": {"odd": 0.1}},
        {"costs": {"odd": {"usual": 3}}},
        {"costs": {"odd": {"usual": "amount"}, "usual": {"odd": 20}}, "amount": "金额"},
    ],
    ids=lambda goal: "-".join(goal),
)
def test_the_rule_and_the_calibration_come_along(check, goal):
    model = sy.TunedClassifier(forest(60, min_samples_leaf=3), random_state=0, **goal)
    labels = check(model.fit(*table(600, 0, 2)), table(1000, 1)[0], 1e-9)
    assert len(set(labels)) == 2


def test_splits_of_one_category_in_a_row(check):
    rng = np.random.default_rng(0)
    X = pl.DataFrame(rng.choice(list("abcdefgh"), (900, 3))).unique(maintain_order=True)
    check(forest().fit(X[:300], rng.integers(0, 3, 300)), X, 1e-12)


def test_values_that_float32_cannot_tell_apart(check):
    X = np.r_[1 + 1e-9 * np.arange(6), 1e39, 2e39, np.nan].repeat(20)[:, None]
    y = (np.arange(9) % 2).repeat(20).astype(bool)
    model = forest().fit(X, y)
    assert (model.predict(X) == y).all()
    thresholds = model.trees_.packed.nodes["threshold"][:, None]
    beside = [np.nextafter(thresholds, side) for side in (-np.inf, np.inf)]
    check(model, np.vstack([X, thresholds, *beside, [[np.inf], [-np.inf]]]), 0)


def test_float32_input_gives_the_models_answers_on_float32(check):
    X = np.random.default_rng(0).normal(size=(300, 4))
    model = forest(max_depth=3).fit(X, (X[:, 0] * 2).round().clip(-1, 1))
    edges = model.trees_.packed.nodes["threshold"][:, None].repeat(4, axis=1)
    check(model, np.vstack([X, edges]).astype(np.float32), 1e-12, float32=True)


@pytest.mark.parametrize("sign", [1, -1], ids=["terms", "numbers"])
@pytest.mark.parametrize("model", [forest(), sy.LinearClassifier(), sy.KernelClassifier()], ids=str)
def test_sparse_matrices(check, model, sign):
    X = sp.random_array((400, 1500), density=0.02, rng=0, format="csr") * sign
    y = np.abs(X[:, :60].sum(axis=1)) > 0.8
    check(model.set_params(random_state=0).fit(X[:300], y[:300]), X)


@given(st.lists(st.datetimes(datetime(1890, 1, 1), datetime(2100, 12, 31)), min_size=1))
@example([datetime(2000, 2, 29), datetime(1900, 3, 1), datetime(1969, 12, 31, 23, 59, 59)])
def test_dates_come_apart_as_in_the_encoder(moments):
    frame = pl.DataFrame({"when": [*moments, None]}).select(pl.all().dt.truncate("1s"))
    encoder, graph = Encoder().fit(frame), Graph()
    graph.output("parts", read_inputs(graph, encoder, np.float64, False).matrix, 5)
    (parts,) = session(graph.finish({}).SerializeToString()).run(None, feed(frame))
    np.testing.assert_array_equal(parts, encoder.transform(frame).dense)


def test_the_command(tmp_path):
    X, y = table(200, 0)
    numbers = X.select("size", "金额")
    model = forest().fit(numbers, y)
    model.save(tmp_path / "m.steelyard")
    arguments = ["export", str(tmp_path / "m.steelyard"), "-o", str(tmp_path / "m.onnx")]
    shown = CliRunner().invoke(app, arguments, catch_exceptions=False).stdout
    assert ["金额", "float64[rows,", "1]"] in [line.split() for line in shown.splitlines()]
    shown = CliRunner().invoke(app, [*arguments, "--matrix", "--json"]).stdout
    assert json.loads(shown) == {"inputs": {"X": "float64[rows, 2]"}}
    runner = session(tmp_path / "m.onnx")
    assert (runner.run(["label"], feed(numbers.to_numpy()))[0] == model.predict(numbers)).all()
    metadata = runner.get_modelmeta().custom_metadata_map
    assert json.loads(metadata["classes"]) == model.classes_.tolist()


def test_what_cannot_be_exported_is_refused_and_the_old_file_stays(tmp_path):
    X, y = np.arange(40.0)[:, None], [0, 1] * 20
    scaled = make_pipeline(StandardScaler(), forest())
    path = tmp_path / "old.onnx"
    path.write_text("old")
    for model, message in [
        (forest().fit(["cheap pills now", "see you at lunch"] * 20, y), "reads text"),
        (sy.TunedClassifier(LogisticRegression()).fit(X, y), "LogisticRegression cannot"),
        (sy.ResampledClassifier(LogisticRegression()).fit(X, y), "LogisticRegression cannot"),
        (sy.ResampledClassifier(scaled).fit(X, y), "Pipeline cannot"),
        (sy.SMOTE(), "SMOTE cannot"),
        (forest(), "not fitted"),
        (forest().fit(*table(50, 0)), "an input per column"),
    ]:
        with pytest.raises(sy.InputError, match=message):
            sy.export_onnx(model, path, matrix=True)
    assert path.read_text() == "old"
