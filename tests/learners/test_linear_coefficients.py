import numpy as np
import polars as pl
import pytest
from scipy import sparse as sp
from scipy.special import softmax

import steelyard as sy
from steelyard.learners.linear.svm_kernel import Problem, fill_term_scales


def log_odds(model, X):
    return np.diff(np.log(model.predict_proba(X)))[:, 0]


def test_coefficients_are_the_slopes_at_the_median_row():
    rng = np.random.default_rng(0)
    X = rng.normal([0, 500, -3], [1, 100, 0.01], (401, 3))
    y = X[:, 0] - X[:, 1] / 100 + rng.normal(size=401) > -5
    model = sy.LinearClassifier().fit(X, y)
    median, steps = np.median(X, axis=0, keepdims=True), X.std(axis=0) / 50
    slopes = (log_odds(model, median + np.diag(steps)) - log_odds(model, median)) / steps
    np.testing.assert_allclose(model.coef_, [slopes], rtol=0.02)
    logit = median @ model.coef_[0] + model.intercept_
    np.testing.assert_allclose(logit, log_odds(model, median), atol=1e-3)


def test_coefficients_of_terms_give_the_probabilities():
    texts, labels = ["red apple", "green pear", "ripe plum", "sour plum"] * 3, [0, 1, 2, 2] * 3
    model = sy.LinearClassifier(random_state=0).fit(texts, labels)
    logits = model.encoder_.transform(texts).sparse @ model.coef_.T + model.intercept_
    np.testing.assert_allclose(softmax(logits, axis=1), model.predict_proba(texts), atol=1e-5)


def test_a_category_has_one_coefficient_and_an_unfitted_model_none():
    table = pl.DataFrame({"kind": ["a", "b", "c"] * 30, "size": [1.5, None] * 45})
    model = sy.LinearClassifier().fit(table, table["kind"] == "b")
    assert model.coef_.shape == (1, 2)
    assert model.coef_[0, 0] > 1
    assert not hasattr(sy.LinearClassifier(), "coef_")


def test_term_scales_match_a_dense_reference():
    rng = np.random.default_rng(0)
    dense = (rng.random((40, 9)) * (rng.random((40, 9)) < 0.4)).astype(np.float32)
    codes, rows = rng.integers(-1, 4, 40, np.int32), sp.csr_array(dense)
    scales, slacks = np.ones((9, 3), np.float32), np.ones(40, np.float32)
    entries = rows.indptr.astype(np.int64), rows.indices, rows.data
    members = (np.equal.outer(codes, range(3)) @ [1, 2, 4]).astype(np.uint32)
    problem = Problem(*entries, members, slacks, scales, np.empty((40, 3), np.float32))
    fill_term_scales(problem, (dense > 0).sum(axis=0, dtype=np.float32), 2)
    assert (scales[:2] == 1).all()
    for code in range(3):
        own, others = dense[codes == code, 2:], dense[codes != code, 2:]
        gaps = abs((own > 0).mean(axis=0) ** 0.5 - (others > 0).mean(axis=0) ** 0.5)
        expected = 0.1 + 0.9 * gaps / (own**2 @ gaps).mean()
        assert scales[2:, code] == pytest.approx(expected, rel=1e-4)
