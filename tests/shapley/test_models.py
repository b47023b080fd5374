"""What every classifier's SHAP values promise, and the estimate against its definition."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse as sp
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from typer.testing import CliRunner

import steelyard as sy
from steelyard.archive.state import Reader
from steelyard.cli.app import app
from steelyard.features.background import Background
from steelyard.shapley import permutations
from tests.archive.specimens import FOLDER, INPUTS
from tests.shapley.cases import assert_sums, by_definition, mixed_table, numbers

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.Note")

MODELS = [
    sy.ForestClassifier(5),
    sy.BalancedRandomForestClassifier(5),
    sy.BoostedClassifier(5),
    sy.RUSBoostClassifier(n_estimators=5),
    sy.EasyEnsembleClassifier(1),
    sy.SelfPacedEnsembleClassifier(n_estimators=3),
    sy.BalancedBaggingClassifier(n_estimators=3),
    sy.BalancedBaggingClassifier(sy.LinearClassifier(), 2),
    sy.ResampledClassifier(sy.ForestClassifier(5), sy.RandomUnderSampler()),
    sy.LinearClassifier(),
    sy.KernelClassifier(),
    sy.CentroidClassifier(),
    sy.OneClassClassifier(),
    sy.TunedClassifier(sy.ForestClassifier(9)),
    sy.AutoClassifier(n_estimators=9),
]


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_values_sum_ignore_the_batch_and_survive_saving(model, tmp_path):
    X, y = mixed_table()
    with pytest.raises(NotFittedError):
        model.shap_values(X)
    model.set_params(random_state=0).fit(X, y == "top" if "One" in type(model).__name__ else y)
    values = assert_sums(model, X[:6])
    assert values.shape[1] == X.width
    assert not values[:, 0].any()
    assert model.shap_values(X[:0]).shape == (0, *values.shape[1:])
    model.save(tmp_path / "model")
    loaded = sy.load(tmp_path / "model")
    np.testing.assert_allclose(loaded.shap_values(X[[4, 1], ::-1]), values[[4, 1]], atol=1e-6)
    np.testing.assert_allclose(loaded.expected_value_, model.expected_value_, atol=1e-9)


def background_game(model, row, background):
    def worth(known):
        mixed = background.copy()
        mixed[:, list(known)] = row[list(known)]
        return model.predict_proba(mixed).mean(axis=0)

    return worth


@pytest.mark.parametrize("store", [np.array, sp.csr_array])
@pytest.mark.parametrize("foreign", [False, True])
def test_the_estimate_approaches_the_definition(store, foreign):
    X, y = numbers(3, width=5)
    X[np.abs(X) < 0.4] = 0
    model = sy.TunedClassifier(LogisticRegression()) if foreign else sy.KernelClassifier()
    model.set_params(random_state=0).fit(store(X), y)
    assert_sums(model, store(X[:3]))
    wanted = [by_definition(background_game(model, row, X[50:60]), 5) for row in X[:2]]
    rough, fine = (
        model.shap_values(store(X[:2]), background=store(X[50:60]), repeats=n) for n in (1, 30)
    )
    np.testing.assert_allclose(rough, wanted, atol=0.03)
    np.testing.assert_allclose(fine, wanted, atol=0.005)


def test_the_estimate_depends_on_the_seed_and_not_on_threads_or_blocks(monkeypatch):
    X, y = numbers(missing=0.1)
    model = sy.TunedClassifier(sy.ForestClassifier(9, n_jobs=2), random_state=0).fit(X, y)
    values = model.shap_values(X[:6])
    assert not np.allclose(model.shap_values(X[:6], random_state=1), values)
    monkeypatch.setattr(permutations, "_CELLS_AT_ONCE", 100)
    np.testing.assert_array_equal(model.set_params(estimator__n_jobs=1).shap_values(X[:6]), values)


def test_the_background_holds_no_row_and_nothing_of_which_values_shared_one():
    X, y = numbers()
    bins = sy.LinearClassifier().fit(X, y).encoder_.background.bins
    assert not np.isin(bins, X).any()
    np.testing.assert_allclose(bins.mean(axis=0), X.mean(axis=0), atol=0.05)
    shuffled = np.random.default_rng(0).permuted(X, axis=0)
    np.testing.assert_array_equal(
        sy.LinearClassifier().fit(shuffled, y).encoder_.background.bins, bins
    )
    weighted = sy.LinearClassifier().fit(X, y, sample_weight=X[:, 3] > 0)
    assert weighted.encoder_.background.bins[:, 3].min() > 0


@pytest.mark.parametrize(
    ("bins", "columns"),
    [
        ([[3.0, 0]], [0]),
        ([[0.5, 0]], [0]),
        ([[0.0, 0]], [2]),
        ([[0.0, 0, 0]], [1, 1]),
        ([[0.0]], [0]),
    ],
)
def test_a_damaged_background_is_refused(bins, columns):
    state = Reader({"bins": np.array(bins), "sparse_columns": np.array(columns, np.int32)})
    with pytest.raises(sy.InputError):
        Background.from_state(state, np.array([3]), 2)


def test_a_format_1_model_asks_for_a_background(tmp_path):
    model = sy.load(FOLDER / "format-1" / "linear.steelyard")
    assert not hasattr(model, "expected_value_")
    rows = INPUTS["table"][:9]
    with pytest.raises(sy.InputError, match="no background"):
        model.shap_values(rows)
    start = model.predict_proba(rows).mean(axis=0)
    totals = model.shap_values(rows, background=rows).sum(axis=1)
    np.testing.assert_allclose(totals + start, model.predict_proba(rows), atol=1e-9)
    model.set_background(rows).save(tmp_path / "model")
    assert_sums(sy.load(tmp_path / "model"), rows)


@pytest.mark.parametrize("wrapper", [sy.TunedClassifier, sy.ResampledClassifier])
@pytest.mark.parametrize("as_pandas", [False, True])
def test_a_foreign_pipeline_is_explained_by_the_columns_that_it_was_given(wrapper, as_pandas):
    X, y = mixed_table()
    X = X.select(pl.col("amount").fill_null(0), pl.col("kind").fill_null("none"), "day")
    X = X.to_pandas().set_axis(np.arange(len(X))[::-1]) if as_pandas else X
    steps = make_column_transformer((StandardScaler(), ["amount"]), (OneHotEncoder(), ["kind"]))
    model = wrapper(make_pipeline(steps, LogisticRegression())).fit(X, y)
    values = assert_sums(model, X[:3])
    assert list(np.abs(values).max(axis=(0, 2)) > 1e-9) == [True, True, False]


@pytest.mark.parametrize("store", [list, pd.Series])
def test_texts_for_a_foreign_pipeline_are_not_kept(store):
    X, y = mixed_table()
    texts = store(X["note"].to_list())
    model = sy.TunedClassifier(make_pipeline(TfidfVectorizer(), LogisticRegression())).fit(texts, y)
    with pytest.raises(sy.InputError, match="keeps no background"):
        model.shap_values(texts)
    wanted = model.predict_proba(texts[:2]) - model.predict_proba(texts[:9]).mean(axis=0)
    np.testing.assert_allclose(model.shap_values(texts[:2], background=texts[:9])[:, 0], wanted)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"log_odds": True}, "Only boosted"),
        ({"repeats": 0}, "repeats"),
        ({"random_state": -1}, "random_state"),
        ({"background": np.zeros((0, 4))}, "no rows"),
        ({"background": np.zeros((1001, 4))}, "set_background"),
        ({"background": np.zeros((5, 3))}, "3 features"),
    ],
)
def test_bad_options_are_refused(options, message):
    X, y = numbers()
    with pytest.raises(sy.InputError, match=message):
        sy.LinearClassifier().fit(X, y).shap_values(X, **options)


def test_the_command_writes_values_that_sum_to_the_probability(tmp_path):
    X, y = mixed_table()
    model, data, out = (str(tmp_path / name) for name in ("model", "rows.csv", "out.csv"))
    fitted = sy.LinearClassifier().fit(X, y)
    fitted.save(model)
    X[:12].write_csv(data)

    def written(*options):
        result = CliRunner().invoke(app, ["predict", model, data, "-o", out, *options])
        assert result.exit_code == 0, result.output
        frame = pl.read_csv(out)
        totals = frame.select(pl.sum_horizontal("expected_value", "^shap_.*$")).to_series()
        own = [row[f"probability_{row['explained_class']}"] for row in frame.iter_rows(named=True)]
        np.testing.assert_allclose(totals, own, atol=1e-6)
        return frame

    frame = written("--shap")
    assert frame["explained_class"].equals(frame["prediction"])
    top = written("--shap-class", "top")
    wanted = fitted.shap_values(X[:12])[:, 1:, 2]
    np.testing.assert_allclose(top.select("^shap_.*$"), wanted, atol=1e-6)
    other = written("--shap-class", "top", "--background", data)
    assert other["expected_value"][0] != top["expected_value"][0]
    refused = CliRunner().invoke(app, ["predict", model, data, "--shap-class", "none"])
    assert refused.exit_code
