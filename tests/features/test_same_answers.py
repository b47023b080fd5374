"""One model gives a row one answer, from a file, a frame, a dict, Spark or ONNX."""

import datetime

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import steelyard as sy
from steelyard.cells.options import ReadOptions
from steelyard.runtime import threads
from steelyard.workflows.dataset import load_dataset
from steelyard.workflows.model_inputs import batches_for

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.runtime.errors.Note")

ROW = st.fixed_dictionaries(
    {
        "amount": st.sampled_from(["-999", "", "3", "12.5", "-4", "70"]),
        "code": st.sampled_from(["007", "012", "300", "999", ""]),
        "agreed": st.sampled_from(["Yes", "yes", "YES", "No", "no", " Yes", "maybe", ""]),
        "at": st.datetimes(datetime.datetime(2024, 1, 1), datetime.datetime(2024, 3, 1)).map(
            lambda moment: moment.isoformat(timespec="seconds")
        ),
    }
)
ROWS = st.lists(ROW, min_size=1, max_size=12)


def training_cells(offset):
    rng = np.random.default_rng(0)
    hours = rng.integers(0, 60 * 24, 400)
    cells = pd.DataFrame(
        {
            "amount": rng.choice(["-999", "3", "12.5", "-4", "70"], 400),
            "code": rng.choice(["007", "012", "300"], 400),
            "agreed": rng.choice(["Yes", "Yes", "yes", " Yes", "No"], 400),
            "at": [f"{np.datetime64('2024-01-01T00:00:00') + 3600 * h}{offset}" for h in hours],
        }
    )
    points = (cells.amount == "-999") * 1 + (cells.code == "007") + (cells.agreed != "No")
    return cells.assign(label=points + (hours % 24 < 6) >= 3)


def trained(folder, offset=""):
    """Through a file, and saved twice, since all that reads a cell must be in the model."""
    training_cells(offset).to_csv(folder / "train.csv", index=False)
    dataset = load_dataset(folder / "train.csv", "label", ReadOptions(missing=("-999",)))
    sy.ForestClassifier(12, random_state=0).fit(dataset.parsed(), dataset.y).save(folder / "model")
    sy.load(folder / "model").save(folder / "again")
    return sy.load(folder / "again")


def from_file(model, path):
    return np.vstack([model.predict_proba(X) for _, X in batches_for(model, path, ReadOptions())])


@pytest.fixture(scope="module", params=["", "-04:00", "+05:30"])
def served(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    model = trained(folder, request.param)
    sy.export_onnx(model, folder / "model.onnx")
    return model, onnxruntime.InferenceSession(folder / "model.onnx"), folder, request.param


@settings(max_examples=15)
@given(ROWS)
def test_files_frames_and_onnx_agree(served, rows):
    model, session, folder, offset = served
    cells = pd.DataFrame(rows)
    cells.to_csv(folder / "local.csv", index=False)
    cells.assign(at=cells["at"] + offset).to_csv(folder / "zoned.csv", index=False)
    expected = from_file(model, folder / "local.csv")
    typed = pd.read_csv(folder / "zoned.csv", parse_dates=["at"])
    typed.to_parquet(folder / "typed.parquet")
    frames = [cells, typed, pa.table(typed), pd.read_csv(folder / "local.csv")]
    frames.append(pl.read_csv(folder / "zoned.csv", try_parse_dates=True))
    for frame in [*frames, rows, typed.to_dict("records"), frames[-1].to_dicts()]:
        np.testing.assert_array_equal(model.predict_proba(frame), expected)
    for row in (rows[0], cells.iloc[0], typed.iloc[0], typed.iloc[0].to_dict()):
        np.testing.assert_array_equal(model.predict_proba(row), expected[:1])
    for name in ("zoned.csv", "typed.parquet"):
        np.testing.assert_array_equal(from_file(model, folder / name), expected)
    inputs = {
        "amount": typed[["amount"]].to_numpy(float),
        "code": cells[["code"]].to_numpy(object),
        "agreed": cells[["agreed"]].to_numpy(object),
        "at": cells[["at"]].to_numpy().astype("M8[s]").astype(float),
    }
    np.testing.assert_allclose(session.run(["probabilities"], inputs)[0], expected, atol=1e-6)


def test_a_model_without_a_zone_reads_each_time_by_its_own_clock(tmp_path):
    model, cells = trained(tmp_path), training_cells("")
    for zoned in (cells["at"] + "+09:00", pd.to_datetime(cells["at"]).dt.tz_localize("Asia/Tokyo")):
        assert (model.predict_proba(cells.assign(at=zoned)) == model.predict_proba(cells)).all()


def test_a_named_zone_is_kept():
    cells = training_cells("")
    times = pd.to_datetime(cells["at"]).dt.tz_localize("Asia/Kolkata").to_frame()
    model = sy.ForestClassifier(5).fit(times, cells.label)
    for same in (cells, times.assign(at=times["at"].dt.tz_convert("UTC"))):
        assert (model.predict_proba(same) == model.predict_proba(times)).all()


def test_times_without_an_offset_are_refused_after_training_on_several():
    cells = training_cells("")
    mixed = cells["at"] + np.resize(["-04:00", "+02:00"], len(cells))
    model = sy.ForestClassifier(3).fit(cells[["at"]].assign(at=mixed), cells.label)
    with pytest.raises(sy.InputError, match="no UTC offset"):
        model.predict(cells)
    some = cells[["at"]].assign(at=mixed.where(cells.index != 5, cells["at"]))
    with pytest.raises(sy.InputError, match="no UTC offset"):
        model.predict(pl.from_pandas(some))
    with pytest.raises(sy.InputError, match="no UTC offset"):
        sy.ForestClassifier(3).fit(some.assign(x=cells.index % 7), cells.label)


@pytest.mark.parametrize("zone", ["-04:00", "+05:30", "Z"])
def test_a_time_without_an_offset_is_read_alike_beside_times_that_have_one(zone):
    cells = training_cells("")
    every, some = (
        pl.DataFrame({"at": (cells["at"] + np.resize(offsets, len(cells))).tolist()})
        for offsets in ([zone], [zone, ""])
    )
    model = sy.ForestClassifier(5, random_state=0).fit(every, cells.label)
    expected = model.predict_proba(every)
    assert (model.predict_proba(some) == expected).all()
    assert (model.predict_proba(some.to_dicts()) == expected).all()
    assert (model.fit(some, cells.label).predict_proba(every) == expected).all()


def test_short_comments_are_text_in_a_frame_as_in_a_list():
    texts = ["fine", "nice people", "all fine"] * 20 + ["slow", "slow delivery"] * 5
    labels, new = [0] * 60 + [1] * 10, ["so slow", "fine people"]
    model = sy.LinearClassifier(random_state=0).fit(pd.DataFrame({"said": texts}), labels)
    expected = sy.LinearClassifier(random_state=0).fit(texts, labels).predict_proba(new)
    np.testing.assert_allclose(model.predict_proba(pd.DataFrame({"said": new})), expected)
    assert expected.argmax(axis=1).tolist() == [1, 0]


def test_a_column_that_was_empty_in_training_is_ignored():
    frame = pd.DataFrame({"x": np.arange(40.0), "remark": np.nan})
    model = sy.ForestClassifier(5).fit(frame, frame.x > 30)
    assert (model.predict(frame.assign(remark="late")) == model.predict(frame)).all()


def test_wide_one_hot_columns_are_a_table():
    from scipy import sparse as sp
    from sklearn.preprocessing import OneHotEncoder

    rng = np.random.default_rng(0)
    flags = OneHotEncoder().fit_transform(rng.integers(0, 500, (3000, 3)))
    assert not sy.parse(flags).schema.terms
    assert not sy.parse(sp.hstack([flags, rng.random((3000, 2))])).schema.terms


def test_a_failed_fit_leaves_the_model_whole():
    X = np.random.default_rng(0).normal(size=(200, 2))
    model = sy.AutoClassifier(n_estimators=6).fit(X, X[:, 0] > 1)
    before = model.held_out_evaluation().macro_f1, model.choice_, model.predict_proba(X).tolist()
    with pytest.raises(sy.InputError):
        model.set_params(min_recall={2: 0.9}).fit(X[:41], [0, 1] * 20 + [2])
    after = model.held_out_evaluation().macro_f1, model.choice_, model.predict_proba(X).tolist()
    assert after == before


def test_n_jobs_holds_for_the_members(monkeypatch):
    X = np.random.default_rng(0).normal(size=(60_000, 3))
    model = sy.AutoClassifier(n_estimators=6).fit(X[:300], X[:300, 0] > 1).set_params(n_jobs=1)
    pools, real = [], threads.ThreadPoolExecutor
    monkeypatch.setattr(
        threads, "ThreadPoolExecutor", lambda n, **kw: pools.append(n) or real(n, **kw)
    )
    model.predict(X)
    assert max(pools, default=1) == 1
