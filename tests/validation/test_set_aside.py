"""Serial numbers and entities leave the features; synthetic rows are found where they were put."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.tree import DecisionTreeClassifier
from typer.testing import CliRunner

import steelyard as sy
from steelyard.cells.roles import Role
from steelyard.cli.app import app
from steelyard.validation.copies import portable_keys
from steelyard.validation.examples import Examples

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.runtime.errors.Note")

N = 400
SORTED = (np.arange(N) >= 300).astype(int)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def noise(rng, n_rows=N, width=3, **more):
    frame = pl.DataFrame(rng.normal(size=(n_rows, width)))
    return frame.with_columns(**{name: pl.Series(it) for name, it in more.items()})


def tuned():
    return sy.TunedClassifier(sy.ForestClassifier(20, n_jobs=1, random_state=0))


@pytest.mark.parametrize("how", ["plain", "down", "filtered", "sparse", "restarted", "shuffled"])
def test_a_serial_number_on_sorted_rows_is_no_feature(how, rng):
    numbers = {
        "down": -10 * np.arange(N),
        "filtered": np.sort(rng.permutation(2 * N)[:N]),
        "sparse": np.sort(rng.permutation(100 * N)[:N]),
        "restarted": np.r_[:300, :100],
    }.get(how, np.arange(N))
    rows = rng.permutation(N) if how == "shuffled" else np.arange(N)
    result = sy.cross_validate(sy.ForestClassifier(20), noise(rng, lfd=numbers)[rows], SORTED[rows])
    assert [(it.kind, it.columns) for it in result.leaks] == [("serial_numbers", ["lfd"])]
    assert result.evaluation.roc_auc < 0.62


@pytest.mark.parametrize("form", ["to_numpy", "to_pandas", "to_arrow", "clone"])
def test_another_librarys_estimator_is_scored_without_it(form, rng):
    X = getattr(noise(rng, lfd=np.arange(N)), form)()
    assert sy.cross_validate(DecisionTreeClassifier(), X, SORTED).evaluation.roc_auc < 0.62
    assert np.asarray(X)[:, -1].tolist() == list(range(N))


@pytest.mark.parametrize("form", [lambda X: X, pl.DataFrame.to_numpy, sy.parse])
def test_a_model_ignores_it_in_every_form_of_input(form, rng, tmp_path):
    X = noise(rng, lfd=np.arange(N))
    tuned().fit(form(X), SORTED).save(tmp_path / "model")
    model = sy.load(tmp_path / "model")
    expected = tuned().fit(X.drop("lfd"), SORTED).predict_proba(X.drop("lfd"))
    assert (model.predict_proba(form(X.with_columns(lfd=7))) == expected).all()
    assert model.training_sketch.holds(portable_keys(model.encoder_.parse(form(X)))).all()


def test_odometers_ranks_and_stated_roles_stay_features(rng):
    distances = np.cumsum(rng.integers(1, 500, N))
    likelier = np.arange(N) + rng.normal(0, 60, N) > 300
    rows = rng.permutation(N)
    for X, y in [
        (noise(rng, odometer=distances), SORTED),
        (noise(rng, rank=np.arange(N)), SORTED),
        (noise(rng, x=distances), likelier),
        (noise(rng, x=np.arange(N))[rows], likelier[rows]),
        (sy.parse(noise(rng, x=np.arange(N)), roles={"x": "number"}), SORTED),
        (np.arange(N)[:, None], SORTED),
    ]:
        assert Examples.of(X, y).checked().X.schema.having(Role.ID) == []


def test_a_found_entity_gives_the_model_that_its_group_would(rng):
    who = np.repeat(np.arange(100), 4)
    X, y = noise(rng, who=[f"P{it}" for it in who]), rng.integers(2, size=100)[who]
    found, given = tuned().fit(X, y), tuned().fit(X.drop("who"), y, groups=who)
    assert (found.predict_proba(X) == given.predict_proba(X)).all()
    assert found.training_sketch.holds(portable_keys(found.encoder_.parse(X))).all()
    known = tuned().set_params(validation=sy.Validation("auto", known_entities=True)).fit(X, y)
    assert known.encoder_.roles["who"] == "category"


@pytest.mark.parametrize("new_entities", [True, False])
def test_a_test_file_is_judged_with_and_without_the_entity(new_entities, rng, tmp_path):
    who = np.repeat(np.arange(80), 5)
    rows = noise(rng, who=[f"P{it}" for it in who], label=rng.integers(2, size=80)[who])
    tested = (np.arange(N) % 5 == 0) | (new_entities & (who >= 60))
    paths = [str(tmp_path / name) for name in ("train.csv", "test.csv")]
    for path, part in zip(paths, (~tested, tested), strict=True):
        rows.filter(part).write_csv(path)
    command = ["train", paths[0], "--test", paths[1], "--method", "forest", "--json"]
    result = json.loads(CliRunner().invoke(app, command, catch_exceptions=False).stdout)
    assert result["roles"]["who"] == ("id" if new_entities else "category")
    assert (result["evaluation"]["macro_f1"] < 0.65) == new_entities
    assert result["macro_f1_known_entities"] > 0.6


def test_a_test_files_names_are_matched_by_their_start(rng, tmp_path):
    who = np.repeat(np.arange(80), 5)
    files = [f"P{it}_{row}.png" for row, it in enumerate(who)]
    rows = noise(rng, file=files, label=rng.integers(2, size=80)[who])
    tested = (np.arange(N) % 5 == 0) | (who >= 60)
    paths = [str(tmp_path / name) for name in ("train.csv", "test.csv")]
    for path, part in zip(paths, (~tested, tested), strict=True):
        rows.filter(part).write_csv(path)
    command = ["train", paths[0], "--test", paths[1], "--method", "forest", "--json"]
    result = json.loads(CliRunner().invoke(app, command, catch_exceptions=False).stdout)
    assert result["evaluation"]["rows"] == 100


@pytest.mark.parametrize("slow", [True, False])
def test_runs_of_slowly_moving_rows_stay_together(slow, rng):
    steps = rng.normal(size=(900, 6))
    y = np.repeat(np.arange(30) % 2, 30)
    groups = Examples.of(steps.cumsum(axis=0) if slow else steps + y[:, None], y).checked().groups
    assert groups.max() + 1 == (30 if slow else 900)


@pytest.mark.parametrize("jitter", [0, 0.01])
def test_copies_of_a_vector_stay_together(jitter, rng):
    rows = np.repeat(np.arange(150), 3)
    vectors = rng.normal(size=(150, 64))[rows] + jitter * rng.normal(size=(450, 64))
    X = noise(rng, 450, 1, v=vectors)
    groups = Examples.of(X, rng.integers(2, size=150)[rows]).checked().groups
    assert len(set(zip(rows, groups, strict=True))) <= 155


@pytest.mark.parametrize("by_class", [False, True])
@pytest.mark.parametrize(
    ("width", "decimals", "n_categories"), [(2, 3, 0), (5, 1, 0), (2, 3, 4), (6, 0, 2)]
)
def test_appended_rows_are_found_however_coarse(width, decimals, n_categories, by_class, rng):
    X = pd.DataFrame(rng.normal(size=(600, width)) * (1 if decimals else 10)).add_prefix("x")
    for number in range(n_categories):
        X[f"c{number}"] = rng.choice(list("abcd"), 600)
    y = rng.random(600) < 0.12
    y = np.sort(y) if by_class else y
    sampler = sy.SMOTENC(list(X.columns[width:])) if n_categories else sy.SMOTE()
    X, y = sampler.set_params(random_state=0).fit_resample(X, y)
    found = Examples.of(X.round(decimals), y).checked().check.interpolated
    assert found[600:].mean() > 0.95
    assert found[:600].sum() <= 15


@pytest.mark.parametrize("seed", range(6))
def test_real_rows_added_to_level_the_classes_are_kept(seed):
    rng = np.random.default_rng(seed)
    y = np.r_[rng.permutation(np.arange(600) < 100), np.ones(400, bool)]
    X = rng.normal(size=(1000, 2 + seed)).round(1 + seed % 3)
    assert not Examples.of(X, y).checked().check.interpolated.any()
