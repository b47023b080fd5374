"""A column of any type works from fit to predict to export, or is refused by its name."""

import datetime
import uuid
from decimal import Decimal

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steelyard import ForestClassifier, InputError, export_onnx
from steelyard.cells.labels import encode_labels
from steelyard.files.reading import DEFAULTS
from steelyard.files.writers import write_table
from steelyard.workflows.dataset import load_dataset
from steelyard.workflows.model_inputs import batches_for

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.Note")

Y = np.arange(40) % 2
UNITS = ["s", "ms", "us", "ns"]
INTEGERS = [pa.type_for_alias(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
DECIMALS = [pa.decimal32(5, 1), pa.decimal64(12, 0), pa.decimal128(30, 4), pa.decimal256(60, 4)]
ZONES = [None, "UTC", "Asia/Tokyo", "+05:30", "-03:00"]
# Each type with two values, which tell the classes apart.
PLAIN = [
    *((kind, [1, 100]) for kind in INTEGERS),
    (pa.uint64(), [1, 2**64 - 1]),
    *((kind, [0.5, 2.5]) for kind in (pa.float16(), pa.float32(), pa.float64())),
    *((kind, [Decimal(1), Decimal(200)]) for kind in DECIMALS),
    (pa.decimal128(5, -2), [Decimal(100), Decimal(200)]),
    (pa.bool_(), [False, True]),
    *((kind, ["a", "b"]) for kind in (pa.string(), pa.large_string(), pa.string_view())),
    *(
        (kind, [datetime.date(2020, 1, 1), datetime.date(2024, 6, 1)])
        for kind in (pa.date32(), pa.date64())
    ),
    *((pa.timestamp(unit, zone), [0, 2 * 10**9]) for unit in UNITS[:3] for zone in ZONES),
    (pa.timestamp("ns"), [0, 10**18]),
    *((pa.duration(unit), [0, 10**9]) for unit in UNITS),
    *((pa.time32(unit), [0, 80_000]) for unit in UNITS[:2]),
    *((pa.time64(unit), [0, 10**10]) for unit in UNITS[2:]),
]
OTHERS = [
    (pa.null(), [None, None]),
    *((kind, [b"a", b"\xff"]) for kind in (pa.binary(), pa.binary(1), pa.binary_view())),
    (pa.month_day_nano_interval(), [(1, 2, 3), (4, 5, 6)]),
    (pa.uuid(), [uuid.UUID(int=1).bytes, uuid.UUID(int=2).bytes]),
    (pa.json_(), ["{}", "[]"]),
    (pa.bool8(), [0, 1]),
]
LISTS = [pa.list_, pa.large_list, pa.list_view, lambda kind: pa.list_(kind, 1)]
WRAPPERS = [
    lambda cells: cells.dictionary_encode(),
    lambda cells: pa.compute.run_end_encode(cells),
    lambda cells: pa.StructArray.from_arrays([cells], ["inner"]),
    lambda cells: pa.MapArray.from_arrays(range(len(Y) + 1), ["key"] * len(Y), cells),
    lambda cells: pa.UnionArray.from_sparse(pa.array([0] * len(Y), pa.int8()), [cells]),
    *(
        lambda it, make=make: pa.array([[c] for c in it.to_pylist()], make(it.type))
        for make in LISTS
    ),
]


def cells_of(kind, values, gap=False):
    cells = [None if gap and row == 0 else values[label] for row, label in enumerate(Y)]
    return pa.array(cells, kind)


def fitted(table, folder):
    model = ForestClassifier(3, max_features=None, random_state=0, n_jobs=1).fit(table, Y)
    answers = model.predict(table)
    inputs = export_onnx(model, folder / "model.onnx")
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    assert [it.name for it in session.get_inputs()] == list(inputs)
    return answers


def through_parquet(table, folder):
    pq.write_table(table.append_column("label", pa.array(Y)), folder / "rows.parquet")
    dataset = load_dataset(folder / "rows.parquet", "label")
    model = ForestClassifier(3, max_features=None, random_state=0, n_jobs=1)
    model.fit(dataset.parsed(), Y)
    ((read, X),) = batches_for(model, folder / "rows.parquet", DEFAULTS)
    for ending in ("csv", "jsonl", "parquet"):
        write_table([read.cells], folder / f"out.{ending}")
    return model.predict(X)


@pytest.mark.parametrize(("kind", "values"), PLAIN, ids=str)
def test_a_plain_type_is_learned_from(kind, values, tmp_path):
    table = pa.table({"odd": cells_of(kind, values)})
    assert (fitted(table, tmp_path) == Y).all()
    if getattr(kind, "precision", 0) > 38:
        with pytest.raises(InputError, match=r"'odd'.*38 digits"):
            through_parquet(table, tmp_path)
    elif getattr(kind, "scale", 0) >= 0:
        assert (through_parquet(table, tmp_path) == Y).all()


@settings(max_examples=120, deadline=None, derandomize=True)
@given(
    st.sampled_from(PLAIN) | st.sampled_from(OTHERS),
    st.none() | st.sampled_from(WRAPPERS),
    st.booleans(),
    st.sampled_from(["arrow", "pandas", "parquet"]),
)
def test_any_type_works_or_is_named(tmp_path_factory, typed, wrap, gap, holder):
    folder, cells = tmp_path_factory.mktemp("types"), cells_of(*typed, gap)
    try:
        table = pa.table({"odd": wrap(cells) if wrap else cells, "x": Y / 2})
        if holder == "parquet":
            pq.write_table(table, folder / "rows.parquet")
        X = table.to_pandas(types_mapper=pd.ArrowDtype) if holder == "pandas" else table
    except (pa.ArrowException, TypeError):
        return  # Arrow cannot make this one.
    try:
        outcome = (through_parquet if holder == "parquet" else fitted)(X, folder)
    except InputError as error:
        outcome = str(error)
    assert "'odd'" in outcome if isinstance(outcome, str) else (outcome == Y)[1:].all()


@pytest.mark.parametrize(
    "table",
    [
        pl.DataFrame({"odd": pl.Series([1, 2**100] * 20, dtype=pl.Int128)}),
        pl.DataFrame({"odd": pl.Series([1, 2**127] * 20, dtype=pl.UInt128)}),
        pd.DataFrame({"odd": [1, 2**70] * 20}),
        pd.DataFrame({"odd": [1, 2**200] * 20}),
        pd.DataFrame({"odd": pd.PeriodIndex(["2020-01", "2024-06"] * 20, freq="M")}),
        pl.DataFrame({"": Y / 2}),
    ],
)
def test_types_that_arrow_lacks(table, tmp_path):
    assert (fitted(table, tmp_path) == Y).all()


def test_pandas_periods_in_parquet_are_learned_from(tmp_path):
    frame = pd.DataFrame({"odd": pd.PeriodIndex(["2020-01", "2024-06"] * 20, freq="M")})
    assert (through_parquet(pa.Table.from_pandas(frame), tmp_path) == Y).all()
    assert load_dataset(tmp_path / "rows.parquet").X["odd"][1] == datetime.datetime(2024, 6, 1)


def test_wide_labels_are_narrowed_or_refused():
    assert encode_labels(pl.Series([1, 0], dtype=pl.Int128))[0].tolist() == [0, 1]
    assert encode_labels([Decimal(1), Decimal(0)])[0].dtype == np.int64
    with pytest.raises(InputError, match="64 bits"):
        encode_labels([2**70, 1])
