"""Inputs that resampling commonly gets wrong."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import steelyard as sy
from tests.sampling.samplers import OVER, blobs, documents, each, seeded

STEPPING = [sy.SMOTE(), sy.ARSABM(), sy.ARSABM(target="centre"), sy.ARSABM(target="local")]


def new_rows(sampler, X, y):
    return seeded(sampler).fit_resample(X, y)[0][len(y) :]


@each([sy.SMOTE(), sy.BorderlineSMOTE(), sy.ADASYN(), sy.ARSABM()])
def test_a_tiny_class_is_named_and_a_lone_row_copied(sampler):
    with pytest.warns(sy.Note, match="too few rows of class 2"):
        new_rows(sampler, *blobs([40, 15, 2]))
    X, y = blobs([40, 15, 1])
    with pytest.warns(sy.Note, match="only one row of class 2"):
        assert (new_rows(sampler, X, y)[25:] == X[y == 2]).all()


@each(OVER)
def test_classes_far_apart_get_the_exact_counts(sampler):
    _, y = seeded(sampler).fit_resample(*blobs([40, 10], apart=100))
    assert np.bincount(y).tolist() == [40, 40]


@pytest.mark.parametrize(
    ("kind", "strategy", "sizes", "expected"),
    [
        (sy.SMOTE, 0.5, [40, 15, 8], [40, 20, 20]),
        (sy.SMOTE, 0.5, [40, 30], [40, 30]),
        (sy.SMOTE, "minority", [40, 15, 8], [40, 15, 40]),
        (sy.SMOTE, {1: 99}, [40, 15, 8], [40, 99, 8]),
        (sy.SMOTE, lambda y: {2: len(y)}, [40, 15, 8], [40, 15, 63]),
        (sy.NearMiss, 0.5, [40, 15, 8], [16, 15, 8]),
        (sy.NearMiss, "majority", [40, 15, 8], [8, 15, 8]),
    ],
)
def test_strategies(kind, strategy, sizes, expected):
    _, y = kind(sampling_strategy=strategy).fit_resample(*blobs(sizes))
    assert np.bincount(y).tolist() == expected


@each([*STEPPING, sy.ARSABM(sparse_step="literal")])
@pytest.mark.parametrize("n_words", [40, 300, 5000])
@pytest.mark.parametrize("dense", [False, True])
def test_documents_keep_their_length(sampler, n_words, dense):
    X, y = documents([900, 60], n_words)
    new = new_rows(sampler, X.toarray() if dense else X, y)
    assert new.dtype == X.dtype
    assert new.sum() / new.shape[0] == pytest.approx(12, rel=0.1 if dense else 0.04)
    assert dense or new.data.min() > 0


@each(STEPPING)
@pytest.mark.parametrize("dtype", [int, bool, float, np.uint8])
def test_flags_keep_their_share(sampler, dtype):
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1], [1000, 100])
    X = np.column_stack([rng.permutation(np.arange(100) < 48) for _ in range(6)])[
        np.arange(1100) % 100
    ]
    new = new_rows(sampler, X.astype(dtype), y)
    assert set(np.unique(new)) == {0, 1}
    assert new.mean() == pytest.approx(0.48, abs=0.01)


@each(STEPPING)
@pytest.mark.parametrize("levels", [5, 400, 3000])
def test_one_hot_groups_in_a_sparse_matrix_stay_whole(sampler, levels):
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1], [500, 80])
    groups = [sparse.eye_array(levels, format="csr")[rng.integers(levels, size=580)] for _ in "ab"]
    X = sparse.hstack([sparse.csr_array(rng.random((580, 1)) + 1), *groups], format="csr")
    new = new_rows(sampler, X, y)
    assert (new[:, [0]].toarray() >= 1).all()
    assert (new[:, 1 : 1 + levels].sum(axis=1) == 1).all()
    assert (new[:, 1 + levels :].max(axis=1).toarray() == 1).all()
    assert new.nnz == 3 * new.shape[0]


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array, pd.DataFrame, np.ndarray.tolist])
def test_named_categories_take_existing_codes(kind):
    X, y = blobs([60, 20])
    X[:, 1] = np.random.default_rng(0).choice([0, 10, 500], 80)
    out = sy.SMOTENC([1], random_state=0).fit_resample(kind(X), y)[0]
    out = out.toarray() if sparse.issparse(out) else np.asarray(out)
    assert set(out[:, 1]) == {0, 10, 500}
    assert len(set(out[:, 2])) == 120


def test_an_array_of_objects_keeps_each_cell_s_type():
    X, y = blobs([60, 20], 3)
    X = X.astype(object)
    X[:, 1], X[:, 2] = range(80), ["01234", "02345"] * 40
    new = new_rows(sy.SMOTE(), X, y)
    assert {tuple(map(type, row)) for row in new} == {(float, int, str)}
    assert set(new[:, 2]) <= {"01234", "02345"}


def test_texts_are_copied_with_a_note():
    with pytest.warns(sy.Note, match="copies"):
        texts, _ = sy.SMOTE().fit_resample(["a b", "c", "d", "e f"], [0, 0, 0, 1])
    assert texts == ["a b", "c", "d", "e f", "e f", "e f"]


def test_a_column_in_large_units_does_not_lead_rows_into_the_other_class():
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1], [400, 60])
    side = np.where(y, rng.choice([-5, 5], 460), 0) + rng.normal(0, 0.3, 460)
    X = np.column_stack([side, rng.normal(size=460) * 10_000])
    assert (np.abs(new_rows(sy.SMOTE(), X, y)[:, 0]) > 3).all()


def test_memory_does_not_grow_with_a_category_s_levels():
    numbers, y = blobs([4000, 1000], 1)

    def peak(levels):
        X = pd.DataFrame({"x": numbers[:, 0], "c": (np.arange(5000) % levels).astype(str)})
        tracemalloc.start()
        sy.SMOTE(n_jobs=1).fit_resample(X, y)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(4)
    assert peak(4000) < 1.5 * peak(4)


def test_cleaning_never_empties_a_class():
    X = np.array([[0.0], [0.1], [0.2], [5], [5.1], [5.2], [5.3]])
    y = np.array([0, 1, 0, 0, 1, 0, 1])
    with pytest.warns(sy.Note, match="remove all of class 0"):
        assert sy.EditedNearestNeighbours().fit_resample(X, y)[1].tolist() == y.tolist()


def test_make_imbalance():
    _, y = sy.make_imbalance(*blobs([50, 50]), sampling_strategy={1: 5}, random_state=0)
    assert np.bincount(y).tolist() == [50, 5]
