import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import StratifiedGroupKFold

from steelyard import InputError
from steelyard.validation.groups import leak_groups
from steelyard.validation.splits import ALWAYS_TRAINS, hold_out, stratified_folds


def rng(seed=0):
    return np.random.default_rng(seed)


def fold_counts(folds, codes):
    return np.array([np.bincount(folds[codes == code], minlength=5) for code in np.unique(codes)])


def test_single_rows_are_stratified_to_within_one_row():
    codes = np.repeat([0, 1, 2, 3], [503, 41, 7, 2])
    counts = fold_counts(stratified_folds(codes, None, 5, rng()), codes)
    assert np.ptp(counts, axis=1).max() == 1
    assert np.ptp(counts.sum(axis=0)) <= 2


def test_hold_out_takes_its_share_of_each_class():
    codes = np.repeat([0, 1, 2, 3], [1000, 10, 2, 1])
    train, test = hold_out(codes, None, 0.3, rng())
    assert np.bincount(codes[test], minlength=4).tolist() == [300, 3, 1, 0]
    assert sorted([*train, *test]) == list(range(len(codes)))


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 12)), min_size=1), st.integers(2, 6))
def test_groups_stay_whole_and_every_class_always_trains(rows, n_folds):
    codes, groups = np.array(rows).T
    folds = stratified_folds(codes, groups, n_folds, rng())
    assert all(len(set(folds[groups == group])) == 1 for group in groups)
    assert all(set(codes[folds != fold]) == set(codes) for fold in range(n_folds))
    train, test = hold_out(codes, groups, 0.8, rng())
    assert set(codes[train]) == set(codes)
    assert not set(groups[train]) & set(groups[test])


def test_a_class_of_one_group_always_trains():
    codes = np.repeat([0, 1], [20, 3])
    folds = stratified_folds(codes, np.minimum(np.arange(23), 20), 4, rng())
    assert ((folds == ALWAYS_TRAINS) == (codes == 1)).all()


def test_groups_are_stratified_as_well_as_by_scikit_learn():
    ours = theirs = 0
    for seed in range(10):
        draw = rng(seed)
        groups = draw.choice(60, 2000, p=draw.dirichlet(np.full(60, 2)))
        codes = draw.choice(3, 2000, p=[0.85, 0.12, 0.03])
        peer = np.empty(2000, int)
        for fold, (_, test) in enumerate(StratifiedGroupKFold(5).split(codes, codes, groups)):
            peer[test] = fold
        sizes = np.bincount(codes)[:, None]
        ours += (fold_counts(stratified_folds(codes, groups, 5, draw), codes) / sizes).std()
        theirs += (fold_counts(peer, codes) / sizes).std()
    assert ours <= theirs * 1.1


def test_copies_join_the_users_groups():
    keys = np.array([9, 8, 8, 7, 6, 5], np.uint64)
    names = np.array(["a", "a", "b", "b", None, None], object)
    assert leak_groups(keys, np.zeros(6, int)).tolist() == [0, 1, 1, 2, 3, 4]
    assert leak_groups(keys, np.zeros(6, int), names).tolist() == [0, 0, 0, 0, 1, 2]
    with pytest.raises(InputError, match="each of 6 rows"):
        leak_groups(keys, np.zeros(6, int), [1, 2])


@pytest.mark.parametrize("copies", [2, 30, np.repeat([1, 19], [285, 15])])
def test_pasted_and_oversampled_rows_are_copies(copies):
    keys = np.repeat(np.arange(300), copies)
    assert leak_groups(keys, (keys >= 285).astype(int)).max() == 299


@pytest.mark.parametrize(("patterns", "noisy"), [(8, False), (8, True), (200, True)])
def test_rows_that_repeat_for_want_of_features_are_not_copies(patterns, noisy):
    keys = rng().integers(patterns, size=1000)
    codes = rng(1).random(1000) < 0.1 if noisy else keys == 0
    assert leak_groups(keys, codes.astype(int)).max() == 999
