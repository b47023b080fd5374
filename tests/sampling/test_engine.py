"""The neighbour search and the synthesis engine, against their definitions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsClassifier

import steelyard as sy
from steelyard.features.blocks import Features
from steelyard.sampling.neighbours import nearest
from steelyard.sampling.pool import Pool
from steelyard.sampling.space import Space
from tests.sampling.samplers import blobs, documents


@given(
    st.sampled_from([2, 7, 65, 300, 1100]),
    st.sampled_from([0, 1, 3, 4, 11, 120]),
    st.integers(0, 3),
    st.sampled_from([0, 300]),
    st.integers(1, 9),
)
def test_neighbours_are_those_of_brute_force(n_rows, n_numbers, n_categories, n_terms, k):
    rng = np.random.default_rng(n_rows + k)
    n_numbers += not n_categories
    numbers = rng.normal(size=(n_rows, n_numbers)) * 10.0 ** rng.integers(-3, 4, n_numbers)
    levels = rng.integers(4, size=(n_rows, n_categories))
    terms = sparse.random_array((n_rows, n_terms), density=0.07, format="csr", rng=rng)
    kinds = np.repeat([0, 4], [n_numbers, n_categories]).astype(np.int32)
    features = Features(np.hstack([numbers, levels]), kinds, terms, n_terms > 0)
    rows = np.arange(n_rows)
    space = Space.of(Pool(features, rows * 0, np.arange(1), rows, rng))
    if n_rows == 2:
        assert nearest(space, rows, rows, k).rows.tolist() == [[1], [0]]
        return
    unit_terms = terms.toarray() / np.linalg.norm(terms.toarray(), axis=1, keepdims=True)
    one_hot = np.eye(4)[levels].reshape(n_rows, -1)
    points = np.hstack([numbers / numbers.std(axis=0), one_hot, unit_terms])
    distances = cdist(points, points) + np.diag(np.full(n_rows, np.inf))
    queries, among = rows[::2], rows[n_rows // 3 :]
    found = nearest(space, queries, among, k)
    expected = np.sort(distances[queries][:, among])[:, : min(k, len(among) - 1)]
    np.testing.assert_allclose(found.distances, expected, atol=1e-3)
    np.testing.assert_allclose(distances[queries[:, None], found.rows], expected, atol=1e-3)


@pytest.mark.parametrize("target", ["centre", "neighbour", "local"])
@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_numbers_take_the_literal_step(target, kind):
    X, y = blobs([90, 30], 6)
    X[np.abs(X) < 0.4] = 0
    sampler = sy.ARSABM(target=target, max_step=0.7, k_neighbors=3, random_state=0)
    new = sparse.csr_array(sampler.fit_resample(kind(X), y)[0]).toarray()[120:]
    parent, partner, step = (
        getattr(sampler.provenance_, name)[120:] for name in ("parent", "partner", "step")
    )
    rare, scaled = np.flatnonzero(y), X / X.std(axis=0)
    near = rare[cdist(scaled[parent], scaled[rare]).argsort()[:, 1:4]]
    toward = {
        "centre": X[rare].mean(axis=0),
        "neighbour": X[partner],
        "local": X[near].mean(axis=1),
    }
    np.testing.assert_allclose(new, X[parent] + step[:, None] * (toward[target] - X[parent]))
    assert 0.6 < step.max() < 0.7
    assert target != "neighbour" or (near == partner[:, None]).any(axis=1).all()


def weighted_terms():
    counts, y = documents([3000, 20], length=30)
    X = counts.astype(float)
    X.data = np.random.default_rng(0).random(X.nnz) + 0.5
    return X, y, X[y == 1].toarray()


@pytest.mark.parametrize("sparse_step", ["support", "literal"])
def test_support_is_the_literal_step_on_the_parent_s_terms(sparse_step):
    X, y, rare = weighted_terms()
    sampler = sy.ARSABM(sparse_step=sparse_step, random_state=0)
    new = sampler.fit_resample(X, y)[0][-50:].toarray()
    own, step = X[sampler.provenance_.parent[-50:]].toarray(), sampler.provenance_.step[-50:]
    literal = own + step[:, None] * (rare.mean(axis=0) - own)
    np.testing.assert_allclose(new, literal * (own > 0 if sparse_step == "support" else 1))


def test_sampled_rows_hold_real_values_and_average_to_the_centre():
    X, y, rare = weighted_terms()
    new = sy.ARSABM(random_state=0).fit_resample(X, y)[0][len(y) :]
    assert new.has_canonical_format
    real = X[y == 1]
    assert set(zip(new.indices, new.data, strict=True)) <= set(
        zip(real.indices, real.data, strict=True)
    )
    assert new.nnz / new.shape[0] == pytest.approx(real.nnz / 20, rel=0.06)
    np.testing.assert_allclose(new.mean(axis=0).A1, rare.mean(axis=0), rtol=0.2, atol=0.015)


def test_the_shared_step_thins_only_the_terms_of_one_text():
    X, y, rare = weighted_terms()
    sampled, shared = (
        sy.ARSABM(sparse_step=form, random_state=0).fit_resample(X, y)[0][len(y) :].getnnz(axis=0)
        for form in ("sampled", "shared")
    )
    lone = np.count_nonzero(rare, axis=0) == 1
    assert (shared[~lone] == sampled[~lone]).all()
    assert shared[lone].sum() / sampled[lone].sum() == pytest.approx(10 / (20 + 10), abs=0.01)


@pytest.mark.parametrize("k", [1, 3])
def test_condensing_is_hart_s_loop(k):
    X, y = blobs([700, 40], 2)
    sampler = sy.CondensedNearestNeighbour(n_neighbors=k, standardize=False, random_state=0)
    sampler.fit_resample(X, y)
    common = np.flatnonzero(y == 0)
    store = [*np.flatnonzero(y), *np.random.default_rng(0).choice(common, 1, replace=False)]
    for row in common[common != store[-1]]:
        voters = np.array(store)[cdist(X[[row]], X[store])[0].argsort()[:k]]
        if y[voters].mean() > 0.5:
            store.append(row)
    assert sampler.sample_indices_.tolist() == sorted(store)


def test_one_sided_selection_keeps_only_rows_that_its_seed_misjudges():
    X, y = blobs([300, 40], 2, apart=2)
    sampler = sy.OneSidedSelection(standardize=False, random_state=0)
    sampler.fit_resample(X, y)
    common = np.flatnonzero(y == 0)
    store = [*np.flatnonzero(y), *np.random.default_rng(0).choice(common, 1, replace=False)]
    wrong = common[KNeighborsClassifier(1).fit(X[store], y[store]).predict(X[common]) == 1]
    rows = np.sort([*store, *wrong])
    links = sy.TomekLinks(sampling_strategy=[0], standardize=False)
    links.fit_resample(X[rows], y[rows])
    assert sampler.sample_indices_.tolist() == rows[links.sample_indices_].tolist()


def test_adasyn_gives_offspring_in_proportion_to_hostile_neighbours():
    X, y = blobs([600, 40])
    sampler = sy.ADASYN(standardize=False, random_state=0)
    sampler.fit_resample(X, y)
    hostile = (y[cdist(X, X).argsort()[:, 1:6]] == 0).sum(axis=1) * y
    offspring = np.bincount(sampler.provenance_.parent[640:], minlength=640)
    assert np.abs(offspring - hostile / hostile.sum() * 560).max() < 1


def test_svm_smote_steps_from_support_vectors_outward_where_safe():
    from sklearn.svm import SVC

    X, y = blobs([300, 60])
    sampler = sy.SVMSMOTE(svm_estimator=SVC(kernel="linear"), standardize=False, random_state=0)
    sampler.fit_resample(X, y)
    parent, step = sampler.provenance_.parent[360:], sampler.provenance_.step[360:]
    assert set(parent) <= set(SVC(kernel="linear").fit(X, y).support_)
    safe = y[cdist(X[parent], X).argsort()[:, 1:11]].sum(axis=1) > 5
    assert ((step < 0) == safe).all()
    assert -0.5 < step.min() < 0


def test_kmeans_smote_passes_over_rows_in_another_class_s_cluster():
    X, y = blobs([200, 30], apart=20)
    strays = np.flatnonzero(y)[:5]
    X[strays] -= 20
    sampler = sy.KMeansSMOTE(kmeans_estimator=2, random_state=0)
    sampler.fit_resample(X, y)
    assert set(sampler.provenance_.parent[230:]) == set(np.flatnonzero(y)[5:])


def test_cluster_centroids_are_the_means_of_clusters():
    from sklearn.cluster import KMeans

    X, cluster = blobs([30, 30, 2], apart=50)
    sampler = sy.ClusterCentroids(estimator=KMeans(), random_state=0)
    new = sampler.fit_resample(X, cluster == 2)[0][2:]
    means = [X[cluster == number].mean(axis=0) for number in (0, 1)]
    np.testing.assert_allclose(np.sort(new, axis=0), means)
