"""The centroid model against SciPy's multivariate t and scikit-learn's discriminant."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from scipy.stats import multivariate_t
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import steelyard as sy

pytestmark = [pytest.mark.kernels, pytest.mark.filterwarnings("ignore::steelyard.Note")]


def table(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "kind": rng.choice(["a", "a", "a", "a", "b", "c", None], 300),
            "x": rng.standard_cauchy(300),
            "gappy": rng.choice([1.0, 2.5, 7, np.nan], 300),
            "flag": rng.random(300) < 0.8,
        }
    )
    signal = (frame.x > 0) * 1 + (frame.kind == "b") + frame.gappy.isna()
    return frame, np.minimum(signal + rng.integers(2, size=300), 2).to_numpy()


@pytest.mark.parametrize("columns", [["kind", "x", "gappy", "flag"], ["kind"], ["x"]])
def test_probabilities_follow_the_tempered_t_densities(columns):
    (frame, y), (new, _) = table(0), table(1)
    weights = np.random.default_rng(0).uniform(0.5, 2, 300)
    model = sy.CentroidClassifier(degrees_of_freedom=3, ridge=0.1).fit(frame[columns], y, weights)
    new.loc[:2, "x"], new.loc[4, "kind"] = [np.nan, np.inf, -1e300], "new"
    seen, asked = (model.design_.matrix(model.encoder_.transform(it)) for it in (frame, new))
    means = np.array([np.average(seen[y == it], 0, weights[y == it]) for it in range(3)])
    shape = np.cov((seen - means[y]).T, aweights=weights, ddof=0) + 0.1 * np.eye(seen.shape[1])
    densities = np.column_stack([multivariate_t(it, shape, df=3).logpdf(asked) for it in means])
    expected = softmax(0.6 * densities + np.log(np.bincount(y, weights)), axis=1)
    found = model.predict_proba(new)
    np.testing.assert_allclose(found, expected, atol=1e-5)
    np.testing.assert_array_equal(model.predict_proba(new.iloc[7]), found[7:8])


def test_with_light_tails_it_ranks_as_linear_discriminant_analysis_does():
    frame, y = table(0)
    frame = frame[["x", "gappy", "flag"]]
    model = sy.CentroidClassifier(degrees_of_freedom=1e9, ridge=1e-9).fit(frame, y > 1)
    matrix = model.design_.matrix(model.encoder_.transform(frame))
    theirs = LinearDiscriminantAnalysis().fit(matrix, y > 1).decision_function(matrix)
    assert np.corrcoef(np.diff(model.predict_log_proba(frame))[:, 0], theirs)[0, 1] > 0.9999


def test_the_default_model_blends_it_in_where_a_few_rare_rows_differ_by_their_mean():
    rng = np.random.default_rng(0)
    y = np.arange(400) < 20
    X = (rng.normal(size=(400, 20)) + 0.7 * y[:, None]) @ rng.normal(size=(20, 20))
    members = sy.AutoClassifier(n_estimators=30).fit(X, y).choice_["members"]
    assert max(members, key=members.get) == "centroid model with class weights"
