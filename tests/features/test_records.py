"""Dicts and plain cells, against the reader that files use."""

import datetime as dt
from collections import defaultdict
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

import steelyard as sy
from steelyard.cells.conventions import Conventions, Style
from steelyard.cells.options import DecimalMark, ReadOptions
from steelyard.cells.reader import ColumnReader
from steelyard.cells.roles import Role
from steelyard.cells.table import Table
from steelyard.features.plain_tables import parse_plain
from steelyard.features.records import frame_of
from steelyard.features.tables import parse_typed, schema_of

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.runtime.errors.Note")

CELLS = [None, np.nan, pd.NA, pd.NaT, True, np.False_, 0, -999, 7, 2**70, 2.5, -999.0, -0.0, 1e20]
CELLS += [np.inf, np.float32(0.1), np.int8(3), Decimal("1.50"), Decimal(-999), 20240131, 10**400]
CELLS += [
    "",
    " ",
    "NA",
    "none",
    "x",
    " x ",
    "é",
    "\ud83d",
    "007",
    "1.234",
    " 12.5",
    "1,5",
    "-999.0",
]
CELLS += ["1e3", "+4", ".5", "5.", "1_0", "٣", "inf", "true", "22:15", "2024-02-30", "2024-03-31"]
CELLS += ["2024-03-31 02:30", "2024-03-31T01:30:00.25Z", "2024-03-31T23:30:00-0400", "31/01/2024"]
CELLS += [dt.date(2024, 1, 31), dt.datetime(2024, 1, 31, 9), np.datetime64("2024-01-31T09", "ns")]
CELLS += [dt.datetime(2024, 7, 1, tzinfo=ZoneInfo("Asia/Tokyo")), pd.Timestamp("2024-01-31 09:00Z")]
CELLS += [dt.timedelta(1, 0.5), pd.Timedelta("90s"), dt.time(22, 15, 1), [1], {}, b"x"]
STYLES = [(Role.NUMBER, Style(mark)) for mark in (None, *DecimalMark)]
STYLES += [(Role.NUMBER, Style(clock=True)), (Role.CATEGORY, Style()), (Role.TEXT, Style())]
STYLES += [(Role.DATE, Style(zone=zone)) for zone in ("", "Europe/Berlin", "+05:30", "mixed")]


@pytest.mark.parametrize("missing", [(), ("-999", "x", "+inf")])
@pytest.mark.parametrize(("role", "style"), STYLES)
def test_a_plain_cell_is_read_as_polars_reads_it(role, style, missing):
    schema, n_plain = schema_of({"a": role}, Conventions(missing, {"a": style})), 0
    for cell in CELLS:
        if (plain := parse_plain({"a": [cell]}, schema, 1)) is None:
            continue
        n_plain += 1
        if isinstance(cell, np.datetime64):
            cell = pd.Timestamp(cell)
        cells = Table.of_frame(frame_of({"a": [cell]}))
        typed = ColumnReader(ReadOptions(), schema.conventions).as_trained(cells, schema.roles)
        expected = parse_typed(typed, schema, 1)
        np.testing.assert_array_equal(plain.raw.dense, expected.raw.dense, repr(cell))
        assert plain.levels == expected.levels, cell
        assert not (plain.raw.sparse != expected.raw.sparse).nnz, cell
    assert n_plain >= 10


@pytest.fixture(scope="module")
def fitted():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"amount": rng.normal(size=200), "kind": rng.choice(["a", "b"], 200)})
    labels = (frame.amount > 1) ^ (frame.kind == "a")
    return sy.AutoClassifier(n_estimators=6).fit(frame.to_dict("records"), labels), frame


def test_a_row_has_one_answer_alone_and_in_a_batch(fitted):
    model, frame = fitted
    alone = np.vstack([model.predict_proba(row) for row in frame.to_dict("records")])
    np.testing.assert_allclose(alone, model.predict_proba(frame), rtol=1e-12)
    assert model.shap_values(frame.iloc[0]).shape == (1, 2, 2)
    assert model.predict([]).shape == (0,)


def test_keys_are_matched_as_a_files_columns_are(fitted):
    model, _ = fitted
    given = [{"Amount": 2, "kind": "a", "other": []}, {"kind": "b"}]
    meant = pd.DataFrame({"amount": [2, None], "kind": ["a", "b"]})
    np.testing.assert_array_equal(model.predict_proba(given), model.predict_proba(meant))


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ({"kind": "a"}, "needs 'amount'.*None"),
        (defaultdict(float, kind="a"), "needs 'amount'"),
        ([{"amount": 1, "kind": "a"}, [1, "a"]], "Row 1"),
        ({"amount": [1, 2], "kind": "a"}, "'amount'"),
        ({"amount": 10**400, "kind": "a"}, "'amount'"),
        ({"amount": "much", "kind": "a"}, "'much'"),
    ],
)
def test_bad_records_are_refused(fitted, X, message):
    with pytest.raises(sy.InputError, match=message):
        fitted[0].predict(X)


def test_a_model_of_an_array_has_no_names_to_match():
    with pytest.raises(sy.InputError, match="without names"):
        sy.ForestClassifier(2).fit(np.eye(4), [0, 1, 0, 1]).predict({"0": 1})
