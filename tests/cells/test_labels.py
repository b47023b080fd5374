import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from steelyard import InputError
from steelyard.cells.labels import encode_labels

CONTAINERS = [list, np.array, pd.Series, pd.Categorical, pl.Series, pa.array]
LABELS = st.one_of(
    st.lists(values, min_size=1, max_size=15)
    for values in (st.integers(-3, 70_000), st.booleans(), st.text("aB猫 ", max_size=2))
)


@given(LABELS, st.sampled_from(CONTAINERS))
def test_classes_are_sorted_and_codes_give_the_labels_back(labels, container):
    classes, codes = encode_labels(container(labels))
    assert classes.tolist() == sorted(set(labels))
    assert classes[codes].tolist() == labels
    assert type(classes.tolist()[0]) is type(labels[0])
    assert codes.dtype == np.int32


@pytest.mark.parametrize(
    "y",
    [
        ["a", None],
        ["a", float("nan")],
        [1.0, float("nan")],
        pd.array([1, None], "Int64"),
        pd.array([True, None], "boolean"),
        pd.array(["a", None], "string"),
        pl.Series(["a", None]),
    ],
)
def test_missing_labels_are_counted(y):
    with pytest.raises(InputError, match="1 rows have no label"):
        encode_labels(y)


def test_prices_are_refused_but_grades_and_long_tails_are_not():
    rng = np.random.default_rng(0)
    prices = rng.lognormal(7, 1, 5000)
    for y in (prices, prices.astype(int)):
        with pytest.raises(InputError, match="continuous"):
            encode_labels(y)
    assert encode_labels([2.5, 3.0, 3.5] * 10)[0].tolist() == [2.5, 3.0, 3.5]
    assert len(encode_labels([0] * 1000 + list(range(500)))[0]) == 500


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([1, "1"], "int and str"),
        ([f"order-{i}" for i in range(500)], "as an ID"),
        (np.arange(10_001).repeat(2), "limit is 10,000"),
        (np.broadcast_to(0, 2_000_000_000), "limit is 1,000,000,000"),
        (np.eye(3), "1d array"),
    ],
)
def test_what_cannot_be_classes_is_refused(y, message):
    with pytest.raises(InputError, match=message):
        encode_labels(y)
