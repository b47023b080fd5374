from dataclasses import replace

import numpy as np
import pytest
from imblearn import over_sampling, under_sampling

import steelyard as sy
from steelyard.features.blocks import Features
from steelyard.features.matrices import number_features, sparse_block
from steelyard.sampling.balance import balance_of
from steelyard.sampling.bounded import balance_for_learner
from steelyard.sampling.pool import Pool
from tests.sampling.samplers import ALL, blobs, documents, each

SIZES = [300, 60, 12]


def mixed():
    X, y = blobs(SIZES)
    X[:, 3] = np.arange(len(y)) % 3 * 2
    terms = sparse_block(documents(SIZES)[0])
    return Features(X, np.array([0, 0, 0, 5], np.int32), terms, True), y


def balanced(sampler, features, y, rows=None, **options):
    rows = np.arange(len(y)) if rows is None else rows
    return balance_for_learner(sampler, features, y, rows, 3, np.random.default_rng(0), **options)


def balance(result, y):
    return balance_of(np.bincount(y[np.append(result.kept, result.parents)]) * result.shortfall)


@each([*ALL, over_sampling.SMOTE(k_neighbors=2), under_sampling.TomekLinks()])
def test_held_out_rows_play_no_part(sampler):
    features, y = mixed()
    held = np.arange(len(y)) % 3 == 0
    spoiled = replace(features, dense=features.dense.copy(), sparse=features.sparse.copy())
    spoiled.dense[held, :3] *= 1e6
    spoiled.sparse.data[np.repeat(held, np.diff(spoiled.sparse.indptr))] = 0.123
    one, other = (balanced(sampler, f, y, np.flatnonzero(~held)) for f in (features, spoiled))
    assert not held[one.kept].any()
    assert not held[one.parents].any()
    assert one.kept.tolist() == other.kept.tolist()
    assert (one.new.dense == other.new.dense).all()
    assert (one.new.sparse != other.new.sparse).nnz == 0
    assert set(one.new.dense[:, 3]) <= {0, 2, 4}


@each(
    [
        sy.ARSABM(sparse_step="shared"),
        sy.SMOTE(),
        over_sampling.SMOTE(),
        over_sampling.RandomOverSampler(),
    ]
)
def test_weights_close_the_gap_that_the_budget_leaves(sampler):
    features, y = mixed()
    result = balanced(sampler, features, y, budget=128)
    assert result.kept.tolist() == list(range(len(y)))
    assert np.bincount(y[result.parents]).tolist() == [0, 40, 88]
    assert result.shortfall.tolist() == [1, 3, 3]
    assert balance(result, y) == 1


def test_a_large_class_finds_partners_within_regions_that_are_nearly_as_close():
    X, y = blobs([6000, 3000], 3)
    pool = Pool(number_features(X), y, np.arange(2), np.arange(9000), np.random.default_rng(0))
    gaps = []
    for budget in (None, 3000):
        result = sy.SMOTE().resample(replace(pool, budget=budget))
        assert y[result.partners].all()
        gaps.append(np.linalg.norm(X[result.parents] - X[result.partners], axis=1))
    assert gaps[1].min() > 0
    assert gaps[1].mean() < 1.1 * gaps[0].mean()


def test_a_small_gap_is_left_to_weights():
    X, y = blobs([100, 80, 50])
    result = balanced(sy.ARSABM(), number_features(X), y)
    assert y[result.parents].tolist() == [2] * 50
    assert result.shortfall.tolist() == [1, 1.25, 1]


def test_a_foreign_undersampler_sees_every_row():
    X, y = blobs(SIZES)
    theirs = under_sampling.EditedNearestNeighbours()
    result = balanced(theirs, number_features(X), y, budget=10)
    theirs.fit_resample(X, y)
    assert result.kept.tolist() == sorted(theirs.sample_indices_)


def test_a_threshold_is_the_balance_trained_on():
    features, y = mixed()
    assert balance(balanced(sy.ARSABM(0.8), features, y, budget=50), y) == pytest.approx(
        0.8, abs=0.005
    )


def test_rows_of_no_weight_have_no_offspring():
    features, y = mixed()
    weights = np.arange(len(y)) % 2.0
    result = balanced(sy.ARSABM(), features, y, sample_weight=weights)
    assert weights[result.parents].all()


def test_a_class_may_be_absent_and_a_strategy_may_name_labels():
    features, y = mixed()
    sampler = sy.SMOTE(sampling_strategy={"b": 100, "c": 50})
    result = balanced(sampler, features, y, np.flatnonzero(y < 2), classes=np.array(list("abc")))
    assert y[result.parents].tolist() == [1] * 40


def test_categories_named_to_the_sampler_are_not_blended():
    features, y = mixed()
    result = balanced(sy.SMOTENC([3]), number_features(features.dense), y)
    assert set(result.new.dense[:, 3]) == {0, 2, 4}
