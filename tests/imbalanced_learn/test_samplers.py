import itertools
from collections import Counter

import imblearn
import numpy as np
import pandas as pd
import polars as pl
import pytest
from imblearn.metrics.pairwise import ValueDifferenceMetric
from scipy import sparse as sp
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.preprocessing import OneHotEncoder

import steelyard as sy
from tests.sampling.samplers import blobs

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.Note")

X, Y = blobs([160, 40], 3)
X = X * [1, 5, 0.2] + 1


def search(k):
    return NearestNeighbors(n_neighbors=k, metric="cosine")


class Spy(ClassifierMixin, BaseEstimator):
    def fit(self, X, y, sample_weight=None):
        self.X_, self.classes_ = X, np.unique(y)
        return self


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("EditedNearestNeighbours", {"n_neighbors": search(4)}),
        ("RepeatedEditedNearestNeighbours", {"n_neighbors": search(3)}),
        ("NearMiss", {"n_neighbors": search(3)}),
        ("NearMiss", {"n_neighbors": search(3), "version": 2}),
        ("NearMiss", {"n_neighbors": search(3), "n_neighbors_ver3": search(30), "version": 3}),
    ],
)
def test_a_neighbours_estimator_selects_the_peer_s_rows(name, params):
    ours, theirs = (getattr(it, name)(**params) for it in (sy, imblearn.under_sampling))
    for sampler in (ours, theirs):
        sampler.fit_resample(X, Y)
    assert ours.sample_indices_.tolist() == sorted(theirs.sample_indices_)


@pytest.mark.parametrize("kind", [sy.SMOTE, sy.BorderlineSMOTE, sy.SVMSMOTE, sy.ARSABM])
def test_partners_come_from_the_neighbours_estimator(kind):
    sampler = kind(k_neighbors=search(2), random_state=0)
    sampler.fit_resample(X, Y)
    rare, origin = np.flatnonzero(Y), sampler.provenance_
    closest = rare[search(1).fit(X[rare]).kneighbors()[1][:, 0]]
    assert (origin.partner[200:] == closest[rare.searchsorted(origin.parent[200:])]).all()


@pytest.mark.parametrize("kind", [sy.CondensedNearestNeighbour, sy.OneSidedSelection])
def test_a_classifier_judges_as_a_count_does(kind):
    kept = [
        kind(n_neighbors=it, standardize=False, random_state=0).fit_resample(X, Y)[0]
        for it in (1, KNeighborsClassifier(1))
    ]
    np.testing.assert_array_equal(*kept)


def levels_table():
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1, 2], [300, 40, 60])
    return rng.binomial(5, 0.3 + 0.1 * y[:, None], (400, 6)), y


@pytest.mark.parametrize("params", [{}, {"k": 2, "r": 1}, {"n_categories": [7] * 6}], ids=str)
def test_the_value_difference_metric_is_the_peer_s(params):
    codes, y = levels_table()
    ours, theirs = (
        it(**params).fit(codes, y) for it in (sy.ValueDifferenceMetric, ValueDifferenceMetric)
    )
    np.testing.assert_allclose(ours.pairwise(codes[:9], codes), theirs.pairwise(codes[:9], codes))


@pytest.mark.parametrize("form", [np.array, sp.csr_array, pd.DataFrame, pl.DataFrame, "strings"])
def test_smoten_gives_each_column_the_neighbours_commonest_level(form):
    codes, y = levels_table()
    sampler = sy.SMOTEN(random_state=0)
    out, _ = sampler.fit_resample(
        codes.astype(str).tolist() if form == "strings" else form(codes), y
    )
    new = (out.toarray() if sp.issparse(out) else np.asarray(out).astype(int))[400:]
    distances = ValueDifferenceMetric().fit(codes, y).pairwise(codes)
    distances[(y[:, None] != y) | np.eye(400, dtype=bool)] = np.inf
    parents = sampler.provenance_.parent[400:]
    ordered = np.sort(distances[parents], axis=1)
    untied = ordered[:, 5] - ordered[:, 4] > 1e-9
    assert untied.mean() > 0.5
    for row, parent in zip(new[untied], parents[untied], strict=True):
        for level, votes in zip(row, codes[distances[parent].argsort()[:5]].T, strict=True):
            assert Counter(votes)[level] == max(Counter(votes).values())
    assert len(set(map(tuple, new)) - set(map(tuple, codes))) > 10


def test_an_encoder_decides_which_levels_are_alike():
    frame = pd.DataFrame({"x": X[:, 0], "code": np.arange(200) % 67})
    merged = OneHotEncoder(max_categories=1)
    sampler = sy.SMOTENC(["code"], categorical_encoder=merged, random_state=0)
    out, _ = sampler.fit_resample(frame, Y)
    plain = sy.SMOTE(random_state=0).fit_resample(frame[["x"]], Y)[0]
    np.testing.assert_allclose(out["x"], plain["x"])
    assert (out["code"] == frame["code"].to_numpy()[sampler.provenance_.parent]).all()
    assert sampler.categorical_encoder_.feature_names_in_.tolist() == ["code"]


@pytest.mark.parametrize("choice", [["grade"], [2], [False, False, True, False]], ids=str)
@pytest.mark.parametrize("wrap", [lambda it: it, lambda it: sy.SMOTETomek(smote=it)])
def test_a_learner_copies_the_named_columns_and_blends_the_rest(choice, wrap):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"id": [f"u{n}" for n in range(200)], "x": X[:, 0]})
    frame["grade"], frame["count"] = rng.choice([0.5, 1.5, 7.25], 200), rng.choice([0, 50, 99], 200)
    seen = sy.ResampledClassifier(Spy(), wrap(sy.SMOTENC(choice)), random_state=0).fit(frame, Y)
    assert set(seen.estimator_.X_[:, 1]) == {0.5, 1.5, 7.25}
    assert len(set(seen.estimator_.X_[:, 2])) > 3


def test_a_learner_refuses_a_name_that_is_no_column():
    forest = sy.ForestClassifier(3, sampler=sy.SMOTENC(["b"]))
    sy.TunedClassifier(forest).fit(pd.DataFrame(X, columns=list("abc")), Y)
    with pytest.raises(sy.InputError, match="'b', which is no column"):
        forest.fit(pd.DataFrame(X, columns=list("xyz")), Y)


def test_strings_count_in_distances_as_a_classifier_reads_them():
    days = np.datetime64("2020-01-01") + np.random.default_rng(0).integers(900, size=200)
    typed = pl.DataFrame({"x": X[:, 0], "price": X[:, 1].round(2), "day": days})
    written = typed.with_columns(
        pl.col("price", "day").cast(pl.String),
        user_id=pl.Series([f"u{n // 3 * 2 + n % 2}" for n in range(200)]),
    )
    samplers = [sy.SMOTE(random_state=0) for _ in range(2)]
    samplers[0].fit_resample(typed, Y)
    out, _ = samplers[1].fit_resample(written, Y)
    np.testing.assert_array_equal(*(it.provenance_.partner for it in samplers))
    assert out.schema == written.schema


@pytest.mark.parametrize("kind", [sy.RandomOverSampler, sy.RandomUnderSampler])
@pytest.mark.parametrize("form", [np.array, list])
def test_random_samplers_take_images(kind, form):
    images, sampler = np.arange(200 * 12).reshape(200, 2, 2, 3), kind()
    out, _ = sampler.fit_resample(form(images), Y)
    np.testing.assert_array_equal(out, images[sampler.sample_indices_])


def test_replacement_redraws_every_class_that_the_strategy_names():
    for strategy, redrawn in (("all", True), ("auto", False)):
        sampler = sy.RandomUnderSampler(
            sampling_strategy=strategy, replacement=True, random_state=0
        )
        out, labels = sampler.fit_resample(X, Y)
        assert (len(np.unique(out[labels == 1], axis=0)) < 40) == redrawn


def test_a_strategy_beside_a_sampler_acts():
    sampler = sy.SMOTETomek(smote=sy.SMOTE(), sampling_strategy=0.5)
    assert sampler.fit(X, Y).sampling_strategy_ == {1: 40}


def test_make_imbalance_passes_keywords_on(capsys):
    _, labels = sy.make_imbalance(X, Y, sampling_strategy=lambda y, n: {1: n}, verbose=True, n=7)
    assert labels.sum() == 7
    assert "1: 7" in capsys.readouterr().out


def head(X, y, n):
    return X[:n], y[:n]


def test_a_function_is_a_sampler():
    frame, labels = pd.DataFrame(X).assign(n=3).rename(columns=str), pd.Series(Y, name="y")
    ours, theirs = (
        it.FunctionSampler(func=head, kw_args={"n": 50}).fit_resample(frame, labels)
        for it in (sy, imblearn)
    )
    pd.testing.assert_frame_equal(ours[0], theirs[0])
    pd.testing.assert_series_equal(ours[1], theirs[1])
    sampler = sy.FunctionSampler(func=head, kw_args={"n": 50})
    assert len(sy.ResampledClassifier(Spy(), sampler).fit(X, Y).estimator_.X_) == 50
    assert sampler.set_params(validate=False).fit_resample("a" * 60, "b" * 60)[1] == "b" * 50
    with pytest.raises(TypeError, match=r"[Ss]parse"):
        sy.FunctionSampler(accept_sparse=False).fit_resample(sp.csr_array(X), Y)


def test_a_function_in_a_learner_decides_the_counts_of_a_large_table():
    def redraw(X, y):
        rows = np.concatenate([np.flatnonzero(y == label)[:20].repeat(2) for label in (0, 1)])
        return X[rows], y[rows]

    model = sy.ResampledClassifier(Spy(), sy.FunctionSampler(func=redraw))
    assert len(model.fit(*blobs([9000, 50])).estimator_.X_) == 80


def test_batches_are_balanced_and_keep_rows_with_their_labels_and_weights():
    options = {"sample_weight": np.arange(200), "batch_size": 32, "random_state": 0}
    batches, steps = sy.balanced_batch_generator(sp.csr_array(X), Y, **options)
    rows, labels, weights = map(np.concatenate, zip(*itertools.islice(batches, 3), strict=True))
    assert (steps, np.bincount(labels).tolist()) == (2, [40, 40])
    np.testing.assert_array_equal(rows, X[weights])
    sequence = sy.BalancedBatchGenerator(sp.csr_array(X), Y, keep_sparse=True, **options)
    np.testing.assert_array_equal(sequence[1][0].toarray(), rows[32:64])
    with pytest.raises(sy.InputError, match="sample_indices_"):
        sy.balanced_batch_generator(X, Y, sampler=sy.SMOTE())


@pytest.mark.parametrize("pos_label", [None, 0])
def test_folds_by_hardness_are_the_peer_s_and_keep_groups_whole(pos_label):
    ours, theirs = (
        it.InstanceHardnessCV(LogisticRegression(), n_splits=3, pos_label=pos_label)
        for it in (sy, imblearn.model_selection)
    )
    np.testing.assert_equal(list(ours.split(X, Y)), list(theirs.split(X, Y)))
    groups = np.arange(200) // 4
    for train, test in ours.split(X, Y, groups):
        assert not set(groups[train]) & set(groups[test])
