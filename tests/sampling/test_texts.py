"""Inside a learner, ARSA-BM's new texts adapt to how far the classes overlap."""

import numpy as np
import pytest
from scipy import sparse as sp
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import normalize

from steelyard import ARSABM, ForestClassifier
from steelyard.features.matrices import sparse_block, sparse_features
from steelyard.sampling.bounded import balance_for_learner
from steelyard.sampling.pool import Pool
from steelyard.sampling.texts import centre_error

SIZES = np.array([200, 60, 30, 20, 10, 10])
CODES = np.repeat(np.arange(len(SIZES)), SIZES).astype(np.int32)
ROWS = np.arange(len(CODES))


def counts_of(topical, seed=0):
    """Texts of ten words, each its class's own with this chance, and else of any class."""
    rng = np.random.default_rng(seed)
    shape = len(CODES), 10
    own, common = 1000 + 20 * CODES[:, None] + rng.integers(20, size=shape), rng.zipf(1.2, shape)
    words = np.where(rng.random(shape) < topical, own, common % 1120)
    return sp.csr_array(
        (np.ones(words.size), (np.repeat(ROWS, 10), words.ravel())), (len(ROWS), 1120)
    )


def balanced(matrix):
    features, rng = sparse_features(sparse_block(matrix), True), np.random.default_rng(0)
    return balance_for_learner(ARSABM(), features, CODES, ROWS, len(SIZES), rng)


def test_the_centre_error_is_that_of_leaving_each_text_out():
    X = normalize(counts_of(0.2)).toarray()
    wrong = []
    for row in ROWS:
        centres = [X[(code == CODES) & (row != ROWS)].sum(axis=0) for code in range(len(SIZES))]
        wrong.append((normalize(centres) @ X[row]).argmax() != CODES[row])
    features = sparse_features(sparse_block(sp.csr_array(X)), True)
    pool = Pool(features, CODES, np.arange(len(SIZES)), ROWS, np.random.default_rng(0))
    assert centre_error(pool) == pytest.approx(np.average(wrong, weights=1 / SIZES[CODES]))


@pytest.mark.parametrize(("topical", "largest_gets_rows"), [(0.9, False), (0.05, True)])
def test_the_largest_class_gets_rows_only_where_classes_overlap(topical, largest_gets_rows):
    result = balanced(normalize(counts_of(topical)))
    added = np.bincount(CODES[result.parents], minlength=len(SIZES))
    assert (added[0] > 0) == largest_gets_rows
    assert added.sum() <= (SIZES[0] - SIZES).sum()
    np.testing.assert_allclose((SIZES + added) * result.shortfall, SIZES[0])


def test_counts_stay_whole_and_terms_stay_in_their_class():
    X = counts_of(0.05)
    result = balanced(X)
    new = result.new.sparse
    assert (new.data == np.round(new.data)).all()
    for code in range(len(SIZES)):
        assert set(new[CODES[result.parents] == code].indices) <= set(X[code == CODES].indices)


def test_the_largest_class_keeps_its_texts_where_classes_overlap():
    train, test = (normalize(counts_of(0.1, seed)) for seed in (0, 1))
    recalls = [
        (forest.fit(train, CODES).predict(test[CODES == 0]) == 0).mean()
        for step in ("shared", "auto")
        for forest in [ForestClassifier(48, sampler=ARSABM(sparse_step=step), random_state=0)]
    ]
    assert recalls[1] > recalls[0] + 0.05


def test_out_of_bag_votes_on_texts_of_noise_score_a_half():
    y, scores = ROWS >= 290, []
    for seed in range(10):
        forest = ForestClassifier(24, sampler=ARSABM(), oob_score=True, random_state=seed, n_jobs=1)
        forest.fit(normalize(counts_of(0, seed)), y)
        scores.append(roc_auc_score(y, forest.oob_decision_function_[:, 1]))
    assert np.mean(scores) == pytest.approx(0.5, abs=0.05)
