import numpy as np
import polars as pl
from scipy import sparse as sp

from steelyard.archive.state import Reader
from steelyard.features.encoder import Encoder
from steelyard.features.numeric import NumericLayout


def encoded(X):
    return Encoder().fit_transform(X)


def test_worked_example_uses_training_rows_alone():
    encoder = Encoder()
    training = encoder.fit_transform(pl.DataFrame({"c": ["a", "b", "a"], "x": [1.0, 3.0, None]}))
    new = encoder.transform(pl.DataFrame({"c": ["b", None], "x": [None, 12.0]}))
    layout = NumericLayout.learn(training)
    assert layout.matrix(new).tolist() == [[2, 1, 0, 1], [12, 0, 0, 0]]
    assert (layout.centres, layout.scales) == ([2], [1])
    assert layout.sources.tolist() == [1, 1, 0, 0]
    restored = NumericLayout.from_state(Reader(layout.to_state()), encoder.levels, 0)
    np.testing.assert_array_equal(restored.matrix(new), layout.matrix(new))


def test_many_levels_go_sparse_or_keep_the_commonest():
    features = encoded(pl.DataFrame({"c": [f"v{i}" for i in range(1000)] * 3 + ["v999"]}))
    assert NumericLayout.learn(features).matrix(features).nnz == 3001
    bounded = NumericLayout.learn(features, sparse_ok=False).matrix(features)
    assert bounded.shape == (3001, 256)
    assert bounded[-1].sum() == 1


def test_a_plain_array_can_pass_untouched():
    X = np.array([[1.0, 2.0], [3.0, 5.0]])
    assert NumericLayout.learn(encoded(X)).matrix(encoded(X)) is X
    X[0, 0] = np.nan
    kept = NumericLayout.learn(encoded(X), impute=False).matrix(encoded(X))
    np.testing.assert_array_equal(kept, X)


def test_extreme_constant_and_empty_columns_stay_finite():
    features = encoded(np.array([[1e300, 0.1, np.nan], [-1e300, 0.1, np.nan]]))
    layout = NumericLayout.learn(features)
    standard = (layout.matrix(features) - layout.centres) / layout.scales
    assert standard.tolist() == [[1, 0, 0], [-1, 0, 0]]


def test_sparse_numbers_stay_sparse():
    features = encoded(sp.csr_array([[-4.0, 0], [2, np.nan]]))
    matrix = NumericLayout.learn(features).matrix(features)
    assert matrix.toarray().tolist() == [[-4, 0], [2, 0]]


def test_text_beside_numbers_has_indices_that_liblinear_takes():
    texts = ["one two three four five six seven eight", "nine ten a b c d e f"]
    features = encoded(pl.DataFrame({"x": [1, 3], "c": ["u", "v"], "t": texts}))
    matrix = NumericLayout.learn(features).matrix(features)
    assert matrix.indices.dtype == np.int32
    assert matrix[:, :3].toarray().tolist() == [[1, 1, 0], [3, 0, 1]]
    assert (matrix[:, 3:] != features.sparse).nnz == 0
