"""Rows made from one record are held out together or left out; honest structure is left alone."""

import subprocess
import sys
from itertools import product

import numpy as np
import polars as pl
import pytest
from scipy.spatial.distance import cdist

import steelyard as sy
from steelyard.validation.examples import Examples
from steelyard.validation.neighbours import nearest_others

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.runtime.errors.Note")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def words(rng, count):
    return [f"w{it}" for it in rng.integers(3000, size=count)]


def made_from_records(kind, rng):
    """X, and the record of each row."""
    records = np.repeat(np.arange(60), 50) if kind == "many" else np.repeat(np.arange(200), 5)
    if kind in ("noisy", "many"):
        return rng.normal(size=(200, 10))[records] + rng.normal(0, 0.2, (len(records), 10)), records
    if kind == "windows":
        walks = rng.normal(size=(200, 35, 12)).cumsum(axis=1)
        return (walks[:, 30:] - walks[:, :5]).reshape(1000, 12), records
    if kind == "paraphrases":
        texts = np.reshape(words(rng, 200 * 20), (200, 20))[records]
        others = np.reshape(words(rng, texts.size), texts.shape)
        return list(map(" ".join, np.where(rng.random(texts.shape) < 0.3, others, texts))), records
    posts = [" ".join(words(rng, 12)) for _ in records]
    return [f"{it}\n> {posts[row - 1] * bool(row % 5)}" for row, it in enumerate(posts)], records


@pytest.mark.parametrize("kind", ["noisy", "many", "windows", "paraphrases", "replies"])
def test_shuffled_twins_are_held_out_together(kind, rng):
    X, records = made_from_records(kind, rng)
    order = rng.permutation(len(records))
    X, records = [X[row] for row in order], records[order]
    checked = Examples.of(X, rng.integers(2, size=200)[records]).checked()
    assert [it.kind for it in checked.leaks] == ["near_copies"]
    n_records = len(set(records))
    assert len(set(zip(records, checked.groups, strict=True))) < 1.25 * n_records
    assert checked.groups.max() > 0.6 * n_records


def test_repeated_measures_are_found_by_their_order_and_are_split_if_known(rng):
    records = np.repeat(np.arange(120), 8)
    X = rng.normal(size=(120, 20))[records] + rng.normal(size=(960, 20))
    examples = Examples.of(X, rng.integers(2, size=120)[records])
    assert len(set(zip(records, examples.checked().groups, strict=True))) == 120
    assert not examples.checked(sy.Validation(known_entities=True)).leaks


@pytest.mark.parametrize("sampler", [sy.SMOTE(), sy.RandomOverSampler(shrinkage=0.5)])
@pytest.mark.parametrize("width", [1, 6])
def test_rows_off_the_grid_of_the_other_class_are_left_out(sampler, width, rng):
    X, y = rng.normal(500, 100, (600, width)).round(1), np.arange(600) < 80
    X, y = sampler.set_params(random_state=0).fit_resample(X, y)
    order = rng.permutation(len(y))
    check = Examples.of(X[order], np.asarray(y)[order]).checked().check
    assert not check.interpolated[order < 600].any()
    assert check.interpolated[order >= 600].mean() > 0.9


def test_made_rows_that_fall_on_the_grid_by_chance_go_too(rng):
    X = np.c_[rng.integers(10**5, size=3000), rng.normal(size=(3000, 6))]
    X, y = sy.SMOTE(random_state=0).fit_resample(X, np.arange(3000) < 30)
    order = rng.permutation(len(y))
    assert 28 <= Examples.of(X[order], np.asarray(y)[order]).checked().codes.sum() <= 36


def honest(kind, rng):
    levels = rng.integers(15, size=(1500, 5))
    if kind == "rule of two categories":
        return pl.DataFrame(np.char.add("v", levels.astype(str))), (levels[:, :2] < 3).any(axis=1)
    if kind == "sum of two counts":
        return levels, levels[:, 0] + levels[:, 1] > 14
    if kind == "chequers":
        X = rng.random((1500, 2))
        return X, (6 * X).astype(int).sum(axis=1) % 2
    if kind == "factorial":
        X = np.array(list(product(range(3), repeat=7)))
        return X, rng.normal(size=(7, 3))[range(7), X].sum(axis=1) > 0
    t, y = rng.normal(size=1500), rng.random(1500) < 0.25
    if kind == "lines":
        k = levels[:, 0] % 4
        return np.c_[t * (k + 1), 3 * t + k, 2 * t - k * k].round(3), rng.random(1500) < 0.5
    amounts = np.exp(4 + t).round(2) * np.where(y & (levels[:, 0] < 9), 1.08731, 1)
    return np.c_[amounts, rng.normal(size=(1500, 4)).round(2)], y


@pytest.mark.parametrize(
    "kind",
    ["rule of two categories", "sum of two counts", "chequers", "factorial", "lines", "converted"],
)
def test_structure_that_is_fair_to_learn_is_no_leak(kind, rng):
    leaks = Examples.of(*honest(kind, rng)).checked().check.leaks
    assert [it.kind for it in leaks if it.kind != "copies"] == []


@pytest.mark.parametrize(("n_rows", "width", "count"), [(40_000, 5, 9), (600, 2, 600), (9, 4, 9)])
def test_neighbours_are_those_of_a_full_table_of_distances(n_rows, width, count, rng):
    values = rng.normal(size=(n_rows, width))
    found, lengths = nearest_others(values, np.arange(count), 12)
    distances = cdist(values[:count], values)
    assert (found == np.argsort(distances, axis=1)[:, 1:13]).all()
    assert lengths == pytest.approx(np.sort(distances, axis=1)[:, 1:13])


def test_the_check_loads_neither_scikit_learn_nor_scipys_statistics():
    script = """
import sys, numpy as np
from steelyard.validation.examples import Examples
rng = np.random.default_rng(0)
real, steps = rng.normal(size=(300, 4)), rng.random((200, 1))
ends = np.linalg.norm(real[:40, None] - real[:40], axis=2).argsort()[:, :2][np.arange(200) % 40]
X = np.r_[real, steps * real[ends[:, 0]] + (1 - steps) * real[ends[:, 1]]]
leaks = Examples.of(X, np.r_[np.arange(300) < 40, np.ones(200, bool)]).checked().leaks
print(leaks[0].kind, {"sklearn", "scipy.stats"} & set(sys.modules))
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert output == "interpolated set()\n"
