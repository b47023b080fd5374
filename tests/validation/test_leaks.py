"""Each kind of leak is found in noise, where the true figure is known; clean rows are left be."""

import json

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import make_classification
from sklearn.frozen import FrozenEstimator
from typer.testing import CliRunner

import steelyard as sy
from steelyard.cli.app import app
from steelyard.runtime.arrays import take_rows
from steelyard.runtime.errors import Note
from steelyard.validation.examples import Examples
from steelyard.validation.sketch import MOST_ROWS, RowSketch
from steelyard.workflows.dataset import load_dataset
from steelyard.workflows.file_examples import examples_of

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.runtime.errors.Note")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def noise(rng, n_rows=300, width=5):
    return rng.normal(size=(n_rows, width)).round(4), (rng.random(n_rows) < 0.3).astype(int)


def frame(X, **more):
    return pl.DataFrame(X).with_columns(**{name: pl.Series(it) for name, it in more.items()})


def texts(rng, n_texts, length):
    return [" ".join(f"w{it}" for it in rng.integers(2000, size=length)) for _ in range(n_texts)]


def leaky(kind, rng):
    """X, y, and the record that each row comes from."""
    X, y = noise(rng)
    rows = np.repeat(np.arange(300), rng.integers(5, 20, 300) if "join" in kind else 3)
    X, y, n = X[rows], y[rows], len(rows)
    if kind == "join of flags":
        X = rng.integers(2, size=(300, 24))[rows]
    elif kind == "join of one column":
        X = X[:, :1] + rng.random(300)[rows, None] * 1e-5
    elif kind == "stamp":
        levels = rng.integers(30, size=(300, 5))[rows]
        X = frame(levels, at=rng.integers(10**9, size=n).astype("M8[ms]"))
    elif kind == "edited cell":
        X = noise(rng, width=10)[0][rows]
        X[np.arange(n), rng.integers(10, size=n)] = rng.normal(size=n)
    elif kind == "jitter":
        X = X + rng.normal(size=X.shape) * 0.01
    elif kind == "signature":
        bodies, signatures = texts(rng, 300, 15), texts(rng, 20, 4)
        X = [f"{bodies[row]}\n{rng.choice(signatures)}" for row in rows]
    elif kind == "named":
        X = frame(rng.normal(size=X.shape), who=[f"P{row}" for row in rows])
    elif kind == "numbered":
        X = frame(rng.normal(size=X.shape), who=1000 + rows)
    elif kind == "two columns":
        X = frame(rng.normal(size=X.shape), site=[f"S{it}" for it in rows // 20], no=rows % 20)
    elif kind == "attributes":
        X = np.c_[rng.integers(25, size=(300, 5))[rows], rng.normal(size=(n, 6))]
    elif kind == "set aside":
        rows = np.repeat(np.arange(450), 2)[:-200]
        rows = np.append(rows, 1000 + np.arange(200))
        y = rng.integers(2, size=2000)[rows]
        X = frame(rng.normal(size=X.shape), user_id=[f"U{row}" for row in rows])
    return X, y, rows


@pytest.mark.parametrize(
    ("kind", "found"),
    [
        *((kind, "copies") for kind in ("join", "join of flags", "join of one column")),
        *((kind, "near_copies") for kind in ("stamp", "edited cell", "jitter", "signature")),
        *((kind, "entity") for kind in ("named", "numbered", "set aside")),
        *((kind, "entity") for kind in ("two columns", "attributes")),
    ],
)
def test_the_rows_of_a_record_become_one_group(kind, found, rng):
    X, y, records = leaky(kind, rng)
    order = rng.permutation(len(y))
    X, y, records = take_rows(X, order), y[order], records[order]
    checked = Examples.of(X, y).checked()
    assert checked.leaks[0].kind == found
    n_pairs = len(set(zip(records, checked.groups, strict=True)))
    assert n_pairs <= 1.03 * min(len(set(records)), checked.groups.max() + 1)


@pytest.mark.parametrize("decimals", [2, 4, 12])
@pytest.mark.parametrize("width", [4, 60])
def test_interpolated_rows_are_found_at_any_rounding(decimals, width, rng):
    y = (np.arange(600) < 60).astype(int)
    X, y = sy.SMOTE(random_state=0).fit_resample(rng.normal(size=(600, width)), y)
    found = Examples.of(X.round(decimals), y).checked().check.interpolated
    assert found[600:].sum() > 400
    assert abs(found.sum() - 480) <= 25


def shuffled_smote(rng, width, decimals):
    """Which of the 100 real and the 700 synthetic rows of the rare class are left out."""
    y = (np.arange(900) < 100).astype(int)
    X, y = sy.SMOTE(random_state=0).fit_resample(rng.normal(size=(900, width)), y)
    order = rng.permutation(len(y))
    check = Examples.of(X[order].round(decimals), np.asarray(y)[order]).checked().check
    found = check.interpolated[np.argsort(order)]
    assert not found[100:900].any()
    return found[:100], found[900:]


@pytest.mark.parametrize(("width", "decimals"), [(2, 8), (2, 4), (3, 3)])
def test_real_rows_stay_when_interpolated_ones_are_shuffled_among_them(width, decimals, rng):
    real, made = shuffled_smote(rng, width, decimals)
    assert real.mean() < 0.1
    assert made.mean() > 0.95


@pytest.mark.parametrize(("width", "decimals"), [(2, 3), (3, 2), (8, 1)])
def test_shuffled_and_coarsely_rounded_interpolation_is_found(width, decimals, rng):
    real, made = shuffled_smote(rng, width, decimals)
    assert real.mean() < 0.2
    assert made.mean() > 0.8


@pytest.mark.parametrize(("width", "decimals"), [(2, 2), (2, 3), (3, 1), (3, 2), (5, 1)])
def test_coarse_classes_of_one_size_are_not_taken_as_interpolated(width, decimals, rng):
    for draw in (rng.normal, rng.exponential) * 3:
        X = draw(size=(400, width)).round(decimals)
        assert not Examples.of(X, np.arange(400) % 2).checked().check.interpolated.any()


@pytest.mark.parametrize("name", ["P{}_{}.png", "scans/2024/case-{}/slice{}.dcm"])
def test_an_entity_is_found_in_the_start_of_a_file_name(name, rng, tmp_path):
    X, y = noise(rng, 100)
    rows = rng.permutation(np.repeat(np.arange(100), 5))
    files = [name.format(row, number) for number, row in enumerate(rows)]
    X, y = frame(X[rows] + rng.normal(size=(500, 5)), file=files), y[rows]
    X.with_columns(label=y).write_csv(path := tmp_path / "rows.csv")
    for examples in (Examples.of(X, y), examples_of(load_dataset(path))):
        checked = examples.checked()
        assert [(it.kind, it.columns) for it in checked.leaks] == [("entity", ["file"])]
        assert len(set(checked.groups)) == len(set(zip(checked.groups, rows, strict=True))) == 100
    assert "--group" not in CliRunner().invoke(app, ["inspect", str(path)]).stdout
    assert not Examples.of(X, y).checked(sy.Validation(known_entities=True)).leaks
    assert not Examples.of(X, rng.permutation(y)).checked().leaks
    X.with_columns(label=y, guess=rng.permutation(y)).write_csv(path)
    arguments = ["evaluate", str(path), "--label", "label", "--prediction", "guess", "--json"]
    assert json.loads(CliRunner().invoke(app, arguments).stdout)["evaluation"]["groups"] == 100


def test_ids_too_wide_for_numpy_are_checked(rng, tmp_path):
    X, y = noise(rng)
    X = frame(X, id=pl.Series([2**70 + number for number in range(300)], dtype=pl.Int128))
    X.with_columns(label=y).write_parquet(path := tmp_path / "rows.parquet")
    for examples in (Examples.of(X, y), examples_of(load_dataset(path))):
        assert not examples.checked().leaks


def test_a_folder_for_each_class_names_no_entity(rng):
    y = rng.integers(20, size=500)
    files = [f"class{code}/{number}.png" for number, code in enumerate(y)]
    assert not Examples.of(frame(noise(rng, 500)[0], file=files), y).checked().leaks


def test_oversampled_noise_scores_as_noise_and_rows_keep_their_positions(rng):
    X, y = sy.SMOTE(random_state=0).fit_resample(rng.normal(size=(600, 4)), [0] * 540 + [1] * 60)
    X, y = X[::-1], np.asarray(y)[::-1]
    result = sy.cross_validate(sy.ForestClassifier(30), X, y)
    assert result.evaluation.roc_auc < 0.65
    assert (y[result.held_out.rows] == result.held_out.codes).all()
    assert all(y[it.row] == it.truth and it.row >= 470 for it in result.evaluation.mistakes)
    assert sy.TunedClassifier(sy.ForestClassifier(30)).fit(X, y).class_sizes_[1] < 70


def test_known_entities_are_split(rng):
    X, y, _ = leaky("named", rng)
    forest, known = sy.ForestClassifier(30), sy.Validation(known_entities=True)
    assert sy.cross_validate(forest, X, y, sy.Validation()).evaluation.roc_auc < 0.65
    assert sy.cross_validate(forest, X, y, known).evaluation.roc_auc > 0.8


@pytest.mark.parametrize("seed", range(4))
def test_clean_rows_have_no_findings(seed):
    rng = np.random.default_rng(seed)
    X, y = make_classification(1500, 8, weights=[0.8], random_state=seed)
    shops = rng.integers(60, size=1500)
    y = np.where(rng.random(1500) < 0.6, shops % 3 == 0, y)
    X = frame(X, shop=[f"S{it}" for it in shops], count=rng.poisson(20, 1500))
    checked = Examples.of(X.with_columns(note=pl.Series(texts(rng, 1500, 12))), y).checked()
    assert checked.leaks == []
    assert checked.groups.tolist() == list(range(1500))


@pytest.mark.parametrize("one_hot", [False, True])
def test_rows_of_few_patterns_are_split_freely_and_that_is_said(one_hot, rng):
    levels = rng.integers(4, size=(2000, 3))
    X = np.eye(4)[levels].reshape(2000, -1) if one_hot else levels
    with pytest.warns(Note, match="few distinct rows"):
        checked = Examples.of(X, levels.sum(axis=1) > 6).checked()
    assert checked.groups.max() == 1999


def test_blank_and_stock_texts_do_not_chain_the_users_groups(rng):
    stock = rng.choice(["", "ok thanks"], 1000)
    X = np.where(rng.random(1000) < 0.3, stock, texts(rng, 1000, 10)).tolist()
    examples = Examples.of(X, stock == "", groups=np.arange(1000) // 10)
    assert examples.checked().groups.max() == 99


@pytest.mark.parametrize("how", ["or", "xor", "order"])
def test_columns_that_give_the_label_away_together(how, rng):
    cause, (a, b) = rng.integers(20, size=900), rng.integers(2, size=(2, 900))
    due, paid = rng.normal(size=(2, 900))
    columns, y = {
        "or": ({f"cause{it}": cause == it for it in range(3)}, cause < 3),
        "xor": ({"a": a, "b": b}, a != b),
        "order": ({"due": due, "paid": paid}, due > paid),
    }[how]
    (leak,) = Examples.of(frame(noise(rng, 900)[0], **columns), y).checked().leaks
    assert (leak.kind, set(leak.columns)) == ("leaky_columns", set(columns))


def test_a_sketch_is_bounded_and_knows_what_it_covers(rng):
    keys, others = rng.integers(2**64, size=(2, MOST_ROWS + 200_000), dtype=np.uint64)
    sketch = RowSketch.of(keys)
    assert len(sketch.prints) == MOST_ROWS
    assert (sketch.holds(keys[:9999]) == sketch.covers(keys[:9999])).all()
    assert sketch.holds(others[:99_999]).mean() < 0.001


def test_compare_scores_a_frozen_model_as_it_is(rng):
    X, y = make_classification(900, random_state=0)
    good, bad = (sy.ForestClassifier(20).fit(X[:400], it) for it in (y[:400], y[400:800]))
    board = sy.compare(
        X[400:], y[400:], {"good": FrozenEstimator(good), "bad": FrozenEstimator(bad)}
    )
    assert board["good"].score == sy.evaluate(y[400:], good.predict(X[400:])).macro_f1
    assert board["good"].beats == ["bad"]
    with pytest.warns(Note, match="refitted"):
        sy.compare(X, y, {"good": good})
    with pytest.raises(sy.InputError, match="trained on 400"):
        sy.compare(X, y, {"good": FrozenEstimator(good)})
