"""The fused kernel model and pooling, against their formulas in float64."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax

from steelyard import KernelClassifier
from steelyard.runtime.pooling import log_pool

pytestmark = pytest.mark.kernels


@pytest.mark.filterwarnings("ignore::steelyard.runtime.errors.Note")
@pytest.mark.parametrize("columns", [["kind", "x", "gappy", "flag"], ["kind"], ["x"]])
def test_probabilities_follow_the_formula(columns):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "kind": rng.choice(["a", "a", "a", "a", "b", "c", None], 300),
            "x": rng.standard_cauchy(300),
            "gappy": rng.choice([1.0, 2.5, 7, np.nan], 300),
            "flag": rng.random(300) < 0.8,
        }
    )
    labels = (frame.x > 0) * 1 + (frame.kind == "b") + frame.gappy.isna()
    model = KernelClassifier(n_landmarks=37, random_state=0).fit(frame[columns], labels)
    frame.loc[:3, "x"], frame.loc[4, "kind"] = [np.nan, np.inf, -1e300, 0], "new"
    matrix = model.design_.matrix(model.encoder_.transform(frame))
    near = np.exp(-cdist(matrix, model.landmarks_, "sqeuclidean").clip(0, 30))
    expected = softmax(near @ model.softmax_.coefficients + model.softmax_.intercepts, axis=1)
    found = model.predict_proba(frame)
    np.testing.assert_allclose(found, expected, atol=5e-5)
    np.testing.assert_array_equal(model.predict_proba(frame.iloc[7]), found[7:8])


def test_pooling_follows_the_formula():
    rng = np.random.default_rng(0)
    scores, weights, biases = rng.random((2, 5000, 9)), np.array([0.3, 2]), rng.normal(size=9)
    expected = softmax(0.3 * np.log(scores[0] + 0.1) + 2 * np.log(scores[1] + 1) + biases, axis=1)
    np.testing.assert_allclose(log_pool(scores, weights, [0.1, 1], biases), expected, rtol=1e-12)
