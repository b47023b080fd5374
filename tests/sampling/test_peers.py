"""steelyard's samplers in imbalanced-learn's checks and pipeline, and beside its samplers."""

import numpy as np
import pandas as pd
import pytest
from imblearn import over_sampling, pipeline, under_sampling
from imblearn.utils import estimator_checks
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler

import steelyard as sy
from tests.sampling.samplers import ALL, blobs, each, seeded


@each([sampler for sampler in ALL if not getattr(sampler, "shrinkage", None)])
def test_imbalanced_learn_s_checks(sampler):
    sampler = seeded(sampler)
    if getattr(sampler, "voting", None) == "auto":
        # As imbalanced-learn checks its own: "auto" chooses sparse rows, and makes dense ones.
        sampler.set_params(voting="soft")
    checks = list(estimator_checks.estimator_checks_generator(sampler))
    assert len(checks) == 17
    for instance, check in checks:
        check(instance)


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("TomekLinks", {}),
        ("TomekLinks", {"sampling_strategy": "all"}),
        ("EditedNearestNeighbours", {}),
        ("EditedNearestNeighbours", {"kind_sel": "mode", "n_neighbors": 4}),
        ("RepeatedEditedNearestNeighbours", {}),
        ("RepeatedEditedNearestNeighbours", {"kind_sel": "mode", "sampling_strategy": [0]}),
        ("AllKNN", {"n_neighbors": 5}),
        ("AllKNN", {"allow_minority": True, "n_neighbors": 4}),
        ("NeighbourhoodCleaningRule", {}),
        ("NeighbourhoodCleaningRule", {"n_neighbors": 5, "threshold_cleaning": 5}),
        ("NearMiss", {}),
        ("NearMiss", {"version": 2}),
        ("NearMiss", {"version": 3, "n_neighbors_ver3": 20}),
    ],
    ids=str,
)
@pytest.mark.parametrize("form", ["standardised", "raw", "sparse"])
@pytest.mark.parametrize("sizes", [[700, 200, 60], [150, 110], [500, 25]], ids=str)
def test_deterministic_samplers_select_the_same_rows(name, params, form, sizes):
    X, y = blobs(sizes, 40 if form == "sparse" else 3, apart=0.3 if form == "sparse" else 1)
    X[:, 0] *= 3
    if form == "sparse":
        X = sparse.csr_matrix(np.pad(X * (X > 0.3), ((0, 0), (0, 300))))
    ours = getattr(sy, name)(standardize=form == "standardised", **params)
    theirs = getattr(under_sampling, name)(**params)
    ours.fit_resample(X, y)
    theirs.fit_resample(StandardScaler().fit_transform(X) if form == "standardised" else X, y)
    emptied = ~np.isin(y, y[theirs.sample_indices_])  # We keep what is left of such a class.
    assert [row for row in ours.sample_indices_ if not emptied[row]] == sorted(
        theirs.sample_indices_
    )


def test_borderline_parents_are_the_rows_in_danger():
    X, y = blobs([400, 60])
    ours, theirs = sy.BorderlineSMOTE(standardize=False), over_sampling.BorderlineSMOTE()
    ours.fit_resample(X, y)
    theirs.fit_resample(X, y)
    assert set(ours.provenance_.parent[460:]) == set(theirs.in_danger_indices[1])


@pytest.mark.parametrize("make", [pipeline.make_pipeline, sy.make_pipeline])
def test_a_pipeline_resamples_in_fitting_only(make):
    X, y = blobs([200, 20])
    steps = StandardScaler(), sy.SMOTE(random_state=0), LogisticRegression()
    scaled = StandardScaler().fit_transform(X)
    by_hand = LogisticRegression().fit(*clone(steps[1]).fit_resample(scaled, y))
    model = make(*steps).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), by_hand.predict_proba(scaled))
    assert model.score(X, y) == by_hand.score(scaled, y)
    assert not hasattr(model, "transform")
    search = GridSearchCV(model, {"smote__k_neighbors": [1, 3]}, scoring="roc_auc", cv=2)
    assert search.fit(X, y).best_score_ > 0.8


@pytest.mark.parametrize("key", ["sample_weight", "logisticregression__sample_weight"])
def test_our_pipeline_carries_weights_through_samplers(key, tmp_path):
    X, y = blobs([200, 20])
    weights = np.random.default_rng(0).random(220)
    over, under = sy.SMOTE(random_state=0), under_sampling.TomekLinks()
    rows = under.fit_resample(*over.fit_resample(X, y))
    carried = over.provenance_.carry(weights)[under.sample_indices_]
    model = sy.make_pipeline(over, under, LogisticRegression(), memory=str(tmp_path))
    expected = LogisticRegression().fit(*rows, carried).coef_
    np.testing.assert_allclose(model.fit(X, y, **{key: weights})[-1].coef_, expected)


def test_our_pipeline_can_end_in_a_sampler():
    X, y = blobs([200, 20])
    chain = sy.make_pipeline(
        StandardScaler(), sy.SMOTE(sampling_strategy=0.5), sy.RandomUnderSampler()
    ).set_output(transform="pandas")
    X_out, y_out = chain.fit_resample(pd.DataFrame(X, columns=list("abcd")), y)
    assert np.bincount(y_out).tolist() == [100, 100]
    assert list(X_out) == list(chain.get_feature_names_out()) == list("abcd")
