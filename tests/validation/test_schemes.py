from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from steelyard import InputError, Note, Validation
from steelyard.validation.times import checked_times

CODES = np.tile([0, 0, 0, 1], 25)


def splits(validation, codes=CODES, groups=None, time=None):
    groups = np.arange(len(codes)) if groups is None else groups
    return validation.splits(codes, groups, time, np.random.default_rng(0))


def test_each_repeat_scores_every_row_once_in_new_folds():
    found = splits(Validation("kfold", folds=4, repeats=2))
    assert (np.bincount(np.concatenate([split.test for split in found])) == 2).all()
    assert len({tuple(split.test) for split in found}) == 8


def test_the_default_holds_out_three_in_ten():
    ((train, test),) = splits(Validation())
    assert len(train) in (69, 70, 71)
    assert CODES[test].sum() in (7, 8)


def test_more_folds_than_rows_is_leave_one_out():
    assert len(splits(Validation("kfold", folds=10**9), np.array([0, 0, 1, 1]))) == 4


@given(st.integers(0, 99), st.sampled_from(["holdout", "kfold"]), st.integers(0, 3))
def test_training_ends_a_gap_before_testing_begins(seed, method, gap):
    time = np.random.default_rng(seed).integers(30, size=100)
    for train, test in splits(Validation(method, gap=gap), time=time):
        assert train.tolist() == np.flatnonzero(time < time[test].min() - gap).tolist()
        assert np.isin(time, time[test]).sum() == len(test)


def test_the_latest_rows_are_held_out_whatever_their_order():
    time = np.random.default_rng(0).permutation(100)
    ((_, test),) = splits(Validation(), time=time)
    assert sorted(time[test]) == list(range(70, 100))


@pytest.mark.parametrize("gap", ["7d", "1w", "168h", timedelta(days=7)])
def test_a_gap_between_dates(gap):
    time = np.datetime64("2024-01-01") + np.arange(100)
    ((train, test),) = splits(Validation(gap=gap), time=time)
    assert (train.max(), test.min()) == (62, 70)


def test_later_rows_of_a_known_group_are_not_scored():
    with pytest.warns(Note, match="not scored"):
        ((_, test),) = splits(Validation(), groups=np.arange(100) % 90, time=np.arange(100))
    assert test.tolist() == list(range(70, 90))


@pytest.mark.parametrize(
    "time",
    [
        [date(2024, 3, 1), date(2023, 12, 31)],
        ["2024-03-01", "2023-12-31"],
        ["2024-03-01T00:30:00+00:00", "2024-03-01T01:00:00+02:00"],
        pd.Series(pd.to_datetime(["2024-03-01", "2023-12-31"])).dt.tz_localize("Asia/Shanghai"),
        pl.Series([datetime(2024, 3, 1, tzinfo=UTC), datetime(2023, 12, 31, tzinfo=UTC)]),
        np.array([10, 9], object),
    ],
)
def test_times_of_any_type_are_ordered(time):
    later, earlier = checked_times(time, 2)
    assert later > earlier


@pytest.mark.parametrize(
    ("time", "words"),
    [([1.0, np.nan], "no time"), ([date.min, None], "no time"), (["1/2/2024"] * 2, "1/2/2024")],
)
def test_times_that_cannot_be_ordered_are_refused(time, words):
    with pytest.raises(InputError, match=words):
        checked_times(time, 2)


@pytest.mark.parametrize(
    ("settings", "time", "words"),
    [
        ({"method": "loo"}, None, "holdout, kfold"),
        ({"test_size": 30}, None, "between 0 and 1"),
        ({"folds": 1}, None, "at least 2"),
        ({"gap": 3}, None, "Name the time column"),
        ({"gap": 3}, np.arange(100).astype("M8[D]"), "needs a unit"),
        ({"gap": "3d"}, np.arange(100), "plain numbers"),
        ({"gap": -1}, np.arange(100), "negative"),
        ({"gap": 500}, np.arange(100), "shorter gap"),
        ({"method": "oob"}, np.arange(100), "ignore time"),
        ({"repeats": 2}, np.arange(100), "not random"),
        ({}, np.zeros(100), "Check the times"),
    ],
)
def test_settings_that_cannot_hold_are_refused(settings, time, words):
    with pytest.raises(InputError, match=words):
        splits(Validation(**settings), time=time)
