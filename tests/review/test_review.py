"""Planted wrong labels come first; a batch to label is varied and rich in the rare classes."""

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from typer.testing import CliRunner

import steelyard as sy
from steelyard.cli.app import app
from steelyard.review.ranking import rank_label_errors
from steelyard.validation.held_out import HeldOut
from steelyard.workflows.dataset import load_dataset

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.runtime.errors.Note")

CLASSES = np.array(["common", "less", "rare"])


def blobs(n_rows, seed=0, distance=6):
    rng = np.random.default_rng(seed)
    codes = rng.choice(3, n_rows, p=[0.8, 0.15, 0.05])
    return rng.normal(size=(n_rows, 4)) + distance * np.eye(4)[codes], codes


def with_errors(codes, count=12):
    wrong = np.random.default_rng(1).permutation(len(codes))[:count]
    given = codes.copy()
    given[wrong] = (codes[wrong] + 1 + np.arange(count) % 2) % 3
    return CLASSES[given], set(wrong.tolist())


def run(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)


@pytest.mark.parametrize("estimator", [None, LogisticRegression()])
def test_planted_errors_come_first_with_their_true_labels(estimator):
    X, codes = blobs(400)
    y, wrong = with_errors(codes)
    errors = sy.find_label_errors(X, y, estimator=estimator, n_jobs=1)
    assert set(errors.rows[:12]) == wrong
    assert sorted(errors.rows) == list(range(400))
    assert (errors.suggested[:12] == CLASSES[codes[errors.rows[:12]]]).all()
    assert (errors.labels == y[errors.rows]).all()
    assert 6 <= errors.n_suspected <= 14


def test_the_ranking_does_not_depend_on_the_cores():
    X, codes = blobs(200, distance=2)
    one, two = (sy.find_label_errors(X, codes, n_jobs=n_jobs) for n_jobs in (1, 2))
    assert (one.label_probabilities == two.label_probabilities).all()
    assert (one.rows == two.rows).all()


def test_copies_of_a_wrong_row_do_not_vouch_for_each_other():
    X, codes = blobs(200)
    y, wrong = with_errors(codes, 4)
    rows = np.repeat(np.arange(200), 3)
    errors = sy.find_label_errors(X[rows], y[rows], estimator=sy.ForestClassifier(50))
    assert set(rows[errors.rows[:12]]) == wrong


def test_a_small_class_is_allowed_lower_probabilities():
    # Every rare row gets 0.1, as is usual for its class. One common row gets 0.15, which is not.
    rare = np.r_[0.85, np.full(199, 0.01), np.full(5, 0.1)]
    held_out = HeldOut.of(np.column_stack([1 - rare, rare]), (np.arange(205) >= 200).astype(int))
    errors = rank_label_errors(held_out.joined(held_out), np.array(["ok", "fraud"]))
    assert (errors.rows[0], errors.suggested[0], errors.n_suspected) == (0, "fraud", 1)
    assert errors.label_probabilities[0] == pytest.approx(0.15)
    assert len(errors.rows) == 205


def test_a_class_of_one_row_is_not_judged_and_that_is_said():
    X, codes = blobs(100)
    with pytest.warns(sy.Note, match="not judged"):
        errors = sy.find_label_errors(X, np.r_[7, codes[1:]], estimator=LogisticRegression())
    assert 0 not in errors.rows


@pytest.mark.parametrize(
    "model",
    [
        sy.ForestClassifier(30, random_state=0),
        sy.TunedClassifier(sy.LinearClassifier()),
        sy.TunedClassifier(LogisticRegression()),
    ],
)
def test_a_batch_is_rich_in_the_rare_class_and_has_no_copies(model):
    pool, codes = blobs(1000, seed=1, distance=2.5)
    batch = model.fit(*blobs(200, distance=2.5)).next_to_label(np.repeat(pool, 2, axis=0), 50) // 2
    assert len(set(batch)) == 50
    assert (codes[batch] == 2).mean() > 3 * (codes == 2).mean()


def test_training_rows_come_last_and_a_batch_is_at_most_the_pool():
    (X, y), new = blobs(60, distance=1), blobs(10, seed=1)[0]
    model = sy.LinearClassifier().fit(X, y)
    batch = model.next_to_label(np.r_[X, new], 500)
    assert (sorted(batch[:10]), len(set(batch))) == (list(range(60, 70)), 70)
    assert len(model.next_to_label(X[:0], 5)) == 0
    for count in (0, 2.5, 10**6):
        with pytest.raises(sy.InputError):
            model.next_to_label(X, count)


def test_a_batch_of_texts_passes_over_rewordings():
    texts = [f"{word} thing{number}" for word in ("refund", "login") for number in range(9)]
    model = sy.LinearClassifier().fit(texts, [text[:5] for text in texts])
    pool = [*(f"refund login thing1 thing2 thing3 {'abcd'[it]}" for it in range(4)), "thing7"]
    assert 4 in model.next_to_label(pool, 2)


def test_the_command_ranks_a_file_whose_added_columns_are_never_features(tmp_path):
    X, codes = blobs(300)
    y, wrong = with_errors(codes, 6)
    labels = pl.Series([None, *y])
    pl.DataFrame(np.r_[X[:1] + 1, X]).with_columns(label=labels).write_csv(tmp_path / "in.csv")
    run("review", tmp_path / "in.csv", "-o", tmp_path / "out.csv", "--jobs", 1)
    found = pl.read_csv(tmp_path / "out.csv")
    assert set(found["column_0"][:6]) == set(X[list(wrong), 0])
    assert found["steelyard_input_row"][:6].sort().diff()[1:].to_list() == [*np.diff(sorted(wrong))]
    assert (found.height, found["steelyard_suspected"][0]) == (300, True)
    assert load_dataset(tmp_path / "out.csv", "label").X.width == 4


def test_the_command_chooses_among_the_rows_without_a_label(tmp_path):
    X, codes = blobs(400, distance=2)
    rows = pl.DataFrame(X).with_columns(label=pl.Series([*CLASSES[codes[:150]], *[None] * 250]))
    data, path, output = tmp_path / "in.parquet", tmp_path / "model", tmp_path / "out.parquet"
    rows.write_parquet(data)
    run("train", data, "--method", "forest", "--trees", 20, "-o", path)
    run("review", data, "--model", path, "-n", 20, "-o", output)
    expected = rows[150:][sy.load(path).next_to_label(rows[150:], 20)]
    assert pl.read_parquet(output).select(rows.columns).equals(expected)
    rows[:150].write_parquet(data)
    with pytest.raises(sy.InputError, match="lacks a label"):
        run("review", data, "--model", path)
