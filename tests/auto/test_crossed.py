import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC

import steelyard as sy
from steelyard.features.encoder import Encoder
from steelyard.learners.key_index import find_keys, index_keys
from steelyard.learners.target_statistics import TargetStatistics
from steelyard.validation.examples import Examples

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.Note")


def payments(n_rows, seed, n_classes=2):
    """The class follows the pair of shop and device, and neither of them alone."""
    rng = np.random.default_rng(seed)
    shop, device = rng.integers(120, size=n_rows), rng.integers(6, size=n_rows)
    ranks = np.random.default_rng(0).random((120, 6)).argsort(axis=1)
    y = np.where(rng.random(n_rows) < 0.1, 0, ranks[shop, device] % n_classes)
    columns = {
        "shop": [f"s{it}" for it in shop],
        "amount": rng.normal(size=n_rows),
        "device": [f"d{it}" if it else None for it in device],
        "till": rng.choice(list("abc"), n_rows),
    }
    return pl.DataFrame(columns), y


def statistics(X, y, **more):
    features = Encoder().fit_transform(X)
    examples = Examples.of(X, y, **more).with_features(features)
    return *TargetStatistics.learn(examples, 9, np.random.default_rng(0)), features


def test_statistics_are_weighted_counts_and_smoothed_rates():
    X, y = payments(600, 0)
    weights = np.random.default_rng(0).uniform(0.5, 2, 600)
    table, _, features = statistics(X, y, sample_weight=weights)
    codes, is_rare = np.nan_to_num(features.dense, nan=-1), y == np.bincount(y).argmin()
    found, shares, _ = np.split(table(features.dense), [12, 18], axis=1)
    found, counts = found.reshape(600, -1, 2), {}
    assert len(table.crosses) == 6
    for number, cross in enumerate(table.crosses):
        same = (codes[:, None, cross] == codes[:, cross]).all(axis=2) * weights
        rates = (same @ is_rare + 2 * np.average(is_rare, weights=weights)) / (same.sum(1) + 2)
        np.testing.assert_allclose(found[:, number].T, [same.sum(1), rates], rtol=1e-5)
        counts[*cross] = same.sum(1)
    expected = [
        (counts[a, b] + 0.5) / (counts[it, it] + 1) for a, b in [*counts][3:] for it in (a, b)
    ]
    np.testing.assert_allclose(shares.T, expected, rtol=1e-5)


@pytest.mark.kernels
@pytest.mark.parametrize("count", [0, 1, 7, 8, 5000])
def test_keys_are_found_as_a_dict_finds_them(count):
    rng = np.random.default_rng(count)
    keys, wanted = rng.permutation(9000)[:count] * 32001, rng.integers(9000, size=(3, 900)) * 32001
    places = {key: place for place, key in enumerate(keys)}
    expected = [[places.get(key, count) for key in row] for row in wanted]
    np.testing.assert_array_equal(find_keys(keys, index_keys(keys), wanted), expected)


def test_margins_are_those_of_a_linear_svm_on_levels_and_pairs():
    X, y = payments(600, 0)
    table, _, features = statistics(X, y)
    flags = (
        OneHotEncoder().fit_transform(table.places(features.dense).T) / len(table.crosses) ** 0.5
    )
    weights = np.bincount(y)[y] ** -0.5
    svm = LinearSVC(C=0.5).fit(flags, y == np.bincount(y).argmin(), weights / weights.mean())
    np.testing.assert_allclose(
        table(features.dense)[:, -1] / 3, svm.decision_function(flags), atol=0.05
    )


@pytest.mark.parametrize("given", [[], ["groups"], ["time"], ["groups", "time"]])
def test_held_out_margins_know_nothing_of_a_rows_own_label(given):
    rng = np.random.default_rng(0)
    # Without groups a shop has one row; with them, its rows share a random label.
    shop = np.arange(2000) // (4 if "groups" in given else 1)
    y = (rng.random(2000) < 0.3)[shop]
    X = pl.DataFrame({"shop": pl.Series(shop.astype(str), dtype=pl.Categorical)})
    X = X.with_columns(amount=rng.normal(size=2000))
    more = {"groups": shop, "time": rng.permutation(2000)}
    table, held_out, features = statistics(X, y, **{it: more[it] for it in given})
    known = ~np.isnan(held_out[:, -1])
    assert known.all() != ("time" in given)
    assert roc_auc_score(y, table(features.dense)[:, -1]) > 0.99
    assert roc_auc_score(y[known], held_out[known, -1]) == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize("given", [["groups"], ["time"], ["groups", "time"]])
def test_a_row_counts_neither_its_own_group_nor_later_rows(given):
    rng = np.random.default_rng(0)
    shop, time = rng.integers(40, size=600), rng.permutation(600)
    X = pl.DataFrame({"shop": [f"s{it}" for it in shop], "amount": rng.normal(size=600)})
    more = {"groups": shop, "time": time}
    counts = statistics(X, rng.random(600) < 0.3, **{it: more[it] for it in given})[1][:, 0]
    if "groups" in given:
        assert not counts.any()
    else:
        earlier = ((shop == shop[:, None]) & (time < time[:, None])).sum(axis=1)
        assert (counts <= earlier).all()
        assert counts.sum() > 0.9 * earlier.sum()


def test_the_default_model_learns_a_pair_and_names_both_columns():
    (X, y), (new, truth) = payments(3000, 1), payments(1000, 2)
    model = sy.AutoClassifier(n_estimators=30).fit(X, y)
    assert model.choice_["members"]["trees on target statistics"] > 0.4
    assert roc_auc_score(truth, model.predict_proba(new)[:, 1]) > 0.9
    assert {reason.feature for reason in model.top_features(2)} == {"shop", "device"}
    assert 0 < model.oob_score_ < 1
    values = model.shap_values(new[:2]).sum(axis=1) + model.expected_value_
    np.testing.assert_allclose(values, model.predict_proba(new[:2]), atol=1e-9)


def test_finds_no_skill_in_random_labels():
    X, y = payments(1500, 1)
    model = sy.AutoClassifier(n_estimators=30).fit(X, np.random.default_rng(0).permutation(y))
    assert model.held_out_evaluation().roc_auc < 0.56


@pytest.mark.parametrize("columns", [["shop", "device"], ["amount"], ["amount", "shop", "till"]])
def test_a_file_onnx_and_one_row_give_the_same_answers(columns, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    X, y = payments(500, 1, n_classes=3)
    model = sy.CrossedClassifier(8, n_rounds=8, random_state=0).fit(X[columns], y)
    new = payments(200, 2)[0][columns]
    expected = model.predict_proba(new)
    model.save(tmp_path / "model")
    loaded = sy.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(new), expected)
    np.testing.assert_array_equal(loaded.predict_proba(new[7]), expected[7:8])
    assert loaded.explain(new[:3]) == model.explain(new[:3])
    sy.export_onnx(model, tmp_path / "model.onnx")
    inputs = {it.name: it.to_numpy()[:, None] for it in new.fill_null("")}
    said = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["probabilities"], inputs)
    np.testing.assert_allclose(said[0], expected, atol=1e-9)
