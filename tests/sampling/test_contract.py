"""What every sampler promises."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import steelyard as sy
from tests.sampling.samplers import ALL, CLEANING, COMBINED, OVER, UNDER, blobs, documents, each
from tests.sampling.samplers import seeded as fresh

SIZES = [60, 25, 12]


def check_counts(sampler, y, y_out):
    before, after = np.bincount(y), np.bincount(np.asarray(y_out))
    assert len(after) == len(before)
    assert after.min() > 0
    if sampler in OVER:
        assert (after == before.max()).all()
    elif sampler in UNDER:
        assert (after == before.min()).all()
    elif sampler in CLEANING:
        assert (after <= before).all()
        assert after[before.argmin()] == before.min()


def mixed_frame():
    numbers, y = blobs(SIZES)
    rng, n = np.random.default_rng(1), len(y)
    city = rng.integers(6, size=n)
    hot = rng.integers(3, size=n)
    frame = pl.DataFrame(
        {
            "real": numbers[:, 0],
            "single": numbers[:, 1].astype(np.float32),
            "gappy": pl.Series(numbers[:, 2]).scatter([1, 5, 9, 40], None),
            "count": pl.Series(rng.integers(250, size=n), dtype=pl.UInt8).scatter([2, 7], None),
            "huge": 2**60 + rng.integers(100, size=n),
            "flag": rng.random(n) < 0.5,
            "postcode": [f"0{1234 + 1111 * code}" for code in city],
            "country": pl.Series(np.array(list("aabbcc"))[city], dtype=pl.Categorical),
            **{f"hot{level}": (hot == level).astype(np.int8) for level in range(3)},
            "day": [dt.date(2024, 1, 1) + dt.timedelta(int(d)) for d in rng.integers(300, size=n)],
            "at": pl.Series(rng.integers(10**15, size=n)).cast(pl.Datetime("us", "Asia/Shanghai")),
            "price": [Decimal(int(cents)) / 100 for cents in rng.integers(999, size=n)],
            "tags": [[int(code)] for code in city],
            "empty": pl.Series([None] * n, dtype=pl.Float64),
        }
    )
    return frame, y


@each(ALL)
def test_arrays(sampler):
    X, y = blobs(SIZES)
    X.flags.writeable = False
    used = fresh(sampler)
    X_out, y_out = used.fit_resample(X, y, sample_weight=X[:, 0], groups=list(range(len(y))))
    check_counts(sampler, y, y_out)
    assert sampler in OVER or len(y_out) != len(y)
    origin = used.provenance_
    real = ~origin.synthetic
    assert len(origin) == len(X_out) == len(y_out)
    assert (np.diff(origin.parent[real]) > 0).all()
    assert real[: real.sum()].all()
    assert X_out[real].tobytes() == X[origin.parent[real]].tobytes()
    assert (y_out == y[origin.parent]).all()
    assert (used.sample_weight_ == X[origin.parent, 0]).all()
    assert used.groups_ == origin.parent.tolist()
    assert ((X.min(axis=0) <= X_out) & (X_out <= X.max(axis=0))).all()


@each(ALL)
@pytest.mark.parametrize("kind", ["polars", "arrow", "pandas", "nullable"])
def test_frames_come_back_as_they_came_with_valid_values(sampler, kind):
    frame, y = mixed_frame()
    X = {"polars": frame, "arrow": frame.to_arrow()}.get(kind)
    if X is None:
        X = frame.to_pandas().set_axis(np.arange(len(y))[::-1])
        X = X.convert_dtypes() if kind == "nullable" else X
    used = fresh(sampler)
    X_out, y_out = used.fit_resample(X, y)
    check_counts(sampler, y, y_out)
    assert type(X_out) is type(X)
    if isinstance(X, pd.DataFrame):
        assert X_out.dtypes.equals(X.dtypes)
    else:
        assert X_out.schema == X.schema
    out, parents = pl.DataFrame(X_out), pl.DataFrame(X)[used.provenance_.parent]
    real = ~used.provenance_.synthetic
    assert out.filter(real).equals(parents.filter(real))
    if isinstance(sampler, sy.SMOTEN):
        # Each column is voted on, so a new row has its class's values, but not one parent's.
        for label in np.unique(y):
            made, known = out.filter(y_out == label), pl.DataFrame(X).filter(y == label)
            assert all(
                set(map(str, made[name])) == set(map(str, known[name])) for name in made.columns
            )
        return
    blended = ["real", "single", "gappy", "count"]
    assert out.drop(blended).equals(parents.drop(blended))
    assert out.select(pl.all().is_null()).equals(parents.select(pl.all().is_null()))
    assert (out["count"].drop_nulls() % 1 == 0).all()


@each(ALL)
@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csc_array])
def test_word_counts_stay_sparse(sampler, kind):
    X, y = documents(SIZES, n_words=60 if isinstance(sampler, sy.SMOTEN) else 2000)
    used = fresh(sampler)
    X_out, y_out = used.fit_resample(kind(X), y)
    check_counts(sampler, y, y_out)
    assert (type(X_out), X_out.dtype) == (kind, X.dtype)
    assert X_out.data.min() >= 1
    assert X_out.nnz / len(y_out) < 14
    real = np.flatnonzero(~used.provenance_.synthetic)
    assert (X_out.tocsr()[real] != X[used.provenance_.parent[real]]).nnz == 0


@each(ALL)
@pytest.mark.parametrize("sizes", [[40, 15, 2], [40, 15, 1], [2, 1], [1, 1], [30] + [2] * 25])
def test_tiny_and_many_classes(sampler, sizes):
    X, y = blobs(sizes)
    check_counts(sampler, y, fresh(sampler).fit_resample(X, y)[1])


@each(ALL)
def test_identical_rows(sampler):
    _, y = blobs(SIZES)
    X_out, y_out = fresh(sampler).fit_resample(np.ones((len(y), 2)), y)
    check_counts(sampler, y, y_out)
    assert (X_out == 1).all()


@each(ALL)
@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_missing_and_infinite_values_pass_through(sampler, kind):
    X, y = blobs(SIZES)
    X[::5, 0], X[3, 1] = np.nan, np.inf
    used = fresh(sampler)
    X_out, y_out = used.fit_resample(kind(X), y)
    check_counts(sampler, y, y_out)
    X_out = sparse.csr_array(X_out).toarray()
    same = np.isfinite(X_out) == np.isfinite(X[used.provenance_.parent])
    # For SMOTEN a missing value is a level, which the neighbours vote on.
    assert (same[: len(X)] if isinstance(sampler, sy.SMOTEN) else same).all()


@each(ALL)
def test_the_result_depends_on_the_seed_alone(sampler):
    X, y = blobs([900, 300, 40])
    one = fresh(sampler, n_jobs=1).fit_resample(X, y)[0]
    assert one.tobytes() == fresh(sampler, n_jobs=3).fit_resample(X, y)[0].tobytes()


@each(ALL)
def test_a_column_s_units_change_nothing(sampler):
    X, y = blobs(SIZES)
    units = np.array([2.0**14, 1, 2.0**-40, 2.0**100])
    plain = fresh(sampler).fit_resample(X, y)[0]
    np.testing.assert_allclose(fresh(sampler).fit_resample(X * units, y)[0] / units, plain)


@each([sy.ARSABM(), sy.SMOTE(), sy.NearMiss(), sy.TomekLinks(), *COMBINED])
def test_labels_come_back_as_they_came(sampler):
    X, codes = blobs(SIZES)
    names = np.array(["b", "a", "c"])[codes]
    for y in (names.tolist(), pd.Series(names, dtype="category", name="y"), pl.Series("y", names)):
        used = fresh(sampler)
        y_out = used.fit_resample(X, y)[1]
        assert type(y_out) is type(y)
        assert getattr(y_out, "dtype", None) == getattr(y, "dtype", None)
        assert list(y_out) == names[used.provenance_.parent].tolist()


@each([sy.SMOTE(), sy.RandomUnderSampler()])
def test_a_record_batch_comes_back_as_one(sampler):
    frame, y = mixed_frame()
    batch = frame.to_arrow().to_batches()[0]
    out, _ = fresh(sampler).fit_resample(batch, y)
    assert type(out) is type(batch)
    assert pl.DataFrame(out).equals(fresh(sampler).fit_resample(frame, y)[0])


@each(ALL)
def test_saved_as_parameters(sampler, tmp_path):
    used = fresh(sampler)
    used.fit_resample(*blobs(SIZES))
    used.save(tmp_path / "sampler")
    assert repr(sy.load(tmp_path / "sampler")) == repr(used)


@pytest.mark.parametrize(
    ("sampler", "message"),
    [
        (sy.ARSABM(threshold=1.5), "threshold must be"),
        (sy.ARSABM(target="middle"), "target must be one of"),
        (sy.SMOTE(k_neighbors=0), "k_neighbors must be"),
        (sy.SMOTE(sampling_strategy="most"), "none of"),
        (sy.SMOTE(sampling_strategy=1.5), r"in \(0, 1\]"),
        (sy.SMOTE(sampling_strategy={7: 50}), "names 7"),
        (sy.SMOTE(sampling_strategy={0: 5}), "at least"),
        (sy.SMOTE(sampling_strategy={2: 10**12}), "past the limit"),
        (sy.SMOTENC([9]), "no column"),
        (sy.NearMiss(sampling_strategy={2: 50}), "at most"),
        (sy.NearMiss(sampling_strategy={2: 0}), "at least 1"),
        (sy.TomekLinks(sampling_strategy=0.5), "cannot promise"),
    ],
    ids=str,
)
def test_bad_parameters_are_named(sampler, message):
    with pytest.raises(sy.InputError, match=message):
        sampler.fit_resample(*blobs(SIZES))


def test_bad_input_is_named():
    X, y = blobs(SIZES)
    for bad, message in [
        ((X[:-1], y), "96 rows"),
        ((X[:, 0], y), "2D"),
        ((X[:, :0], y), "no columns"),
        ((X, y * 0), "one class"),
        ((X, y, y[:3]), "sample_weight has 3"),
    ]:
        with pytest.raises(sy.InputError, match=message):
            sy.SMOTE().fit_resample(*bad)
