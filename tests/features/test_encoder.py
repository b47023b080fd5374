import datetime
import decimal
import subprocess
import sys
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal
from scipy import sparse as sp

from steelyard import InputError, Note, TextVectorizer, parse
from steelyard.archive.state import Reader
from steelyard.features.encoder import Encoder

NAN = np.nan
TABLE = pl.DataFrame(
    {
        "size": [1, None, 3],
        "city": ["Oslo", "Bern", None],
        "seen": [datetime.datetime(2024, 2, 29, 6, 30), None, datetime.datetime(1969, 12, 31)],
        "note": [
            "the quick brown fox jumps over the lazy dog",
            "我们在北京大学学习自然语言处理",
            None,
        ],
    }
)
DENSE = [[1, 1, 19782 + 6.5 / 24, 2, 29, 4, 6.5], [NAN, 0, *[NAN] * 5], [3, NAN, -1, 12, 31, 3, 0]]
FORMS = {
    "polars": lambda table: table,
    "lazy": pl.DataFrame.lazy,
    "arrow": pl.DataFrame.to_arrow,
    "pandas": pl.DataFrame.to_pandas,
    "nullable": lambda table: table.to_pandas().convert_dtypes(),
    "arrow-backed": lambda table: table.to_pandas(use_pyarrow_extension_array=True),
    "objects": lambda table: table.to_pandas().astype(object),
    "categorical": lambda table: table.to_pandas().astype({"city": "category"}),
    "python strings": lambda table: table.to_pandas().astype({"city": "string[python]"}),
    "object array": lambda table: table.to_pandas().to_numpy(),
    "rows": pl.DataFrame.rows,
}


def assert_same(left, right):
    np.testing.assert_allclose(left.dense, right.dense)
    assert (left.sparse != right.sparse).nnz == 0


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_of_a_table_gives_the_same_features(form):
    encoder = Encoder()
    expected = encoder.fit_transform(TABLE)
    np.testing.assert_allclose(expected.dense, DENSE)
    assert expected.levels.tolist() == [0, 2, 0, 0, 0, 0, 0]
    assert_same(Encoder().fit_transform(form(TABLE)), expected)
    for row in range(3):
        assert_same(encoder.transform(form(TABLE[row])), expected.take(np.array([row])))


@pytest.mark.parametrize("form", ["polars", "pandas", "arrow"])
def test_columns_are_matched_by_name(form):
    encoder = Encoder().fit(parse(TABLE.with_row_index("key"), roles={"key": "id"}))
    shuffled = TABLE.select("note", pl.lit([1]).alias("extra"), "seen", "city", "size")
    assert_same(encoder.transform(FORMS[form](shuffled)), Encoder().fit_transform(TABLE))
    with pytest.raises(InputError, match="needs 'city'"):
        encoder.transform(FORMS[form](shuffled.drop("city")))


def test_an_array_may_keep_or_leave_out_the_id_columns():
    encoder = Encoder().fit(parse(pl.DataFrame({"key": [7], "x": [1.5]}), roles={"key": "id"}))
    assert encoder.transform([[8, 2.5]]).dense == encoder.transform([[2.5]]).dense == 2.5


def test_names_need_not_be_strings_but_must_differ():
    frame = pd.DataFrame([[1.0, 2.0]], columns=[7, ("a", 1)])
    assert Encoder().fit(frame).transform(frame.iloc[:, ::-1]).dense.tolist() == [[1, 2]]
    with pytest.raises(InputError, match="More than one column is named 'a'"):
        parse(frame.set_axis(["a", "a"], axis=1))


def test_odd_columns_do_not_stop_a_fit():
    frame = pd.DataFrame(
        {"": [1.0, 2.0], "tags": [[1], []], "who": [uuid.UUID(int=1), None], "big": [10**40, 1]}
    )
    encoder = Encoder().fit(parse(frame, roles={"tags": "id"}))
    assert encoder.transform(frame.iloc[:1, ::-1]).dense.tolist() == [[1, 0, 1e40]]


def test_a_fixed_offset_keeps_its_own_clock():
    frame = pd.DataFrame({"t": pd.to_datetime(["2020-01-01T01:00+08:00"])})
    assert Encoder().fit_transform(frame).dense[0, 1:].tolist() == [1, 1, 3, 1]


def test_less_common_column_types_are_read():
    frame = pd.DataFrame(
        {
            "wait": pd.to_timedelta(["90s", None]),
            "price": [decimal.Decimal("1.5"), None],
            "flag": pd.array([True, None], "boolean"),
            "band": pd.cut([1, 9], [0, 5, 10]),
            "clock": [datetime.time(1), None],
            "stored sparsely": pd.arrays.SparseArray([0, 4]),
            "mixed": ["a", 1],
        }
    )
    expected = [[90, 1.5, 1, 0, 3600, 0, 1], [NAN, NAN, NAN, 1, NAN, 4, 0]]
    assert_array_equal(Encoder().fit_transform(frame).dense, expected)
    masked = np.ma.array([[1, 2]], mask=[[0, 1]])
    assert_array_equal(Encoder().fit_transform(masked).dense, [[1, NAN]])


@pytest.mark.parametrize("repeats", [1, 100])
def test_levels_match_across_types_and_unseen_ones_are_missing(repeats):
    encoder = Encoder().fit(parse(pl.DataFrame({"shop": [10, 2]}), roles={"shop": "category"}))
    with pytest.warns(Note, match="'shop'.*not seen.*'7'"):
        features = encoder.transform(pd.DataFrame({"shop": [2.0, 7.0, NAN, 10.0] * repeats}))
    assert_array_equal(features.dense[:, 0], [1, NAN, NAN, 0] * repeats)


def test_only_the_commonest_levels_are_kept_past_the_limit(monkeypatch):
    monkeypatch.setattr("steelyard.features.encoder.MAX_LEVELS", 2)
    with pytest.warns(Note, match="3 levels"):
        features = Encoder().fit_transform(pl.DataFrame({"c": list("abbcc")}))
    assert_array_equal(features.dense[:, 0], [NAN, 0, 0, 1, 1])


def test_an_instant_reads_the_same_in_any_zone():
    local = pd.DataFrame({"t": pd.to_datetime(["2024-06-01 01:00"]).tz_localize("Asia/Shanghai")})
    encoder = Encoder.from_state(Reader(Encoder().fit(local).to_state()))
    for same in (local["t"], local["t"].dt.tz_convert("UTC"), ["2024-05-31T19:00+02:00"]):
        assert encoder.transform(pd.DataFrame({"t": same})).dense[0, 1:].tolist() == [6, 1, 6, 1]


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("size", "big", "'size' of X has 'big'"),
        ("seen", "01/02/2024", "'01/02"),
        ("seen", 5, "not a date"),
    ],
)
def test_a_cell_of_the_wrong_kind_is_named(column, value, message):
    with pytest.raises(InputError, match=message):
        Encoder().fit(TABLE).transform(TABLE.with_columns(pl.lit(value).alias(column)))


def test_held_out_rows_teach_the_encoder_nothing():
    roles = {"note": "text"}
    from_parsed = Encoder().fit(parse(TABLE, roles).take(np.array([0])))
    alone = Encoder().fit(parse(TABLE[:1], roles))
    assert_same(from_parsed.transform(parse(TABLE, roles)), alone.transform(parse(TABLE, roles)))
    assert from_parsed.categories == {"city": {"Oslo": 0}}
    assert "北京" not in bytes(from_parsed.term_weights["note"].vocabulary.spellings).decode()


def test_text_columns_are_kept_apart_and_named_after_restoring():
    table = pl.DataFrame({"title": ["cat"], "body": ["cat"], "day": [datetime.date(2024, 1, 1)]})
    settings = TextVectorizer(64, subwords=False, user_words=["c++"])
    fitted = Encoder().fit(parse(table, {"title": "text", "body": "text"}, settings))
    encoder = Encoder.from_state(Reader(fitted.to_state()))
    features = encoder.transform(table)
    assert_same(features, fitted.transform(table))
    names = [encoder.feature_name(feature) for feature in [1, *features.sparse.indices + 5]]
    assert names == ["day (month)", "title: cat", "body: cat"]
    with pytest.raises(InputError, match="other columns, roles or text settings"):
        encoder.transform(parse(table, {"title": "text", "body": "text"}))


@pytest.mark.parametrize("form", [list, np.array, pd.Series, pl.Series, pa.array])
def test_a_list_of_strings_is_text(form):
    texts = ["spam", "ham and spam"]
    features = Encoder().fit_transform(form(texts))
    assert features.terms
    assert (features.sparse != TextVectorizer(subwords=True).fit_transform(texts)).nnz == 0


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("order", "CF")
def test_float_arrays_are_not_copied(dtype, order):
    X = np.ones((3, 2), dtype, order)
    assert Encoder().fit_transform(X).dense is X
    assert Encoder().fit(X).transform(X).dense is X


@pytest.mark.parametrize("values", [[1.0, 1 + 1e-9, 1e39], [2**24, 2**24 + 1]])
@pytest.mark.parametrize("form", [np.array, pl.DataFrame, pd.DataFrame, sp.csr_array])
def test_precision_is_kept(values, form):
    features = Encoder().fit_transform(form(np.array(values)[:, None]))
    assert np.hstack([features.dense, features.sparse.toarray()])[:, 0].tolist() == values


@given(
    arrays(np.int8, (4, 3), elements=st.integers(-2, 2)),
    st.sampled_from(["csr", "csc", "coo", "lil", "dok", "bsr", "dia"]),
)
def test_sparse_and_dense_input_stand_in_for_each_other(X, layout):
    matrix = sp.csr_matrix(X).asformat(layout)
    assert_array_equal(Encoder().fit_transform(matrix).sparse.toarray(), X)
    assert_array_equal(Encoder().fit(matrix).transform(X).sparse.toarray(), X)
    assert_array_equal(Encoder().fit(X).transform(matrix).dense, X)
    assert_array_equal(parse(matrix).row_keys(), parse(X).row_keys())


def test_untidy_sparse_input_is_tidied_in_a_copy():
    matrix = sp.csr_array(([1.0, 2.0, -4.0], np.array([2, 0, 2]), np.array([0, 3])), shape=(1, 3))
    block = parse(matrix).raw.sparse
    assert (block.indices.tolist(), block.data.tolist()) == ([0, 2], [2, -3])
    assert block.indices.dtype == np.int32
    assert matrix.indices.tolist() == [2, 0, 2]
    repeated = sp.coo_array((np.int8([100, 100]), ([0, 0], [0, 0])))
    assert parse(repeated).raw.sparse.data.tolist() == [200]
    matrix.indices[0] = 3
    with pytest.raises(InputError, match="outside its shape"):
        parse(matrix)


def test_only_wide_non_negative_sparse_matrices_are_terms():
    wide = sp.random_array((50, 300), density=0.04, rng=0, format="csr")
    assert parse(wide).raw.terms
    encoded_table = sp.hstack([np.arange(1, 51)[:, None], wide])
    assert not any(parse(X).raw.terms for X in (-wide, wide[:, :20], encoded_table))


def test_row_keys_tell_rows_apart_and_ignore_how_text_is_written():
    keys = parse(
        np.array([[0.0, NAN], [-0.0, -NAN], [NAN, 0], [1, 2], [2, 1], [-1, -2]])
    ).row_keys()
    assert keys[0] == keys[1]
    assert len(set(keys)) == 5
    parsed = parse(["北京大学 Open", "北京\n大学&nbsp;ＯＰＥＮ\0\0", "北京大学 shut"])
    first, padded, other = parsed.row_keys()
    assert first == padded != other == parsed.take(np.array([2])).row_keys()[0]


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.broadcast_to(np.int8(0), (10**6, 10**5)), "cells"),
        (sp.coo_array((2, 2**40)), "columns"),
        (sp.coo_array((2**40, 2)), "rows"),
        (pl.DataFrame({"a": [1.0], "b": [np.inf]}), "'b' contains infinity"),
        (pl.DataFrame({"a": [[1]]}), "'a' are IDs, are empty, or hold lists"),
        (pl.DataFrame({"a": [1.0]}).clear(), "no rows"),
        (pl.DataFrame({"^a$": [1]}), "pattern"),
        ("data.csv", "not str"),
        ([[1, 2], [3]], "2D array"),
    ],
)
def test_bad_input_is_refused(X, message):
    with pytest.raises(InputError, match=message):
        Encoder().fit(X)


def test_arrays_need_neither_polars_nor_the_text_kernels():
    script = (
        "import sys, numpy; from steelyard.features.encoder import Encoder;"
        "Encoder().fit_transform(numpy.eye(2));"
        "assert not {'pandas', 'polars', 'numba', 'rjieba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
