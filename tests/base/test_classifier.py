import numpy as np
import pandas as pd
import pytest
from scipy import sparse as sp
from scipy.special import softmax
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from steelyard import InputError, parse
from steelyard.archive.state import Reader
from steelyard.base.classifier import Classifier
from steelyard.validation.examples import Examples


class Centres(Classifier):
    """The least that a subclass can be: the nearest class centre."""

    def fit(self, X, y, sample_weight=None, groups=None):
        examples = self._begin_fit(Examples.of(X, y, sample_weight, groups))
        members = np.eye(len(self.classes_))[examples.codes]
        if examples.weights is not None:
            members *= examples.weights[:, None]
        self.centres_ = members.T @ matrix(examples.features) / (members.sum(0)[:, None] + 1e-12)
        return self

    def predict_proba(self, X):
        rows = matrix(self._encode(X))
        return softmax(2 * rows @ self.centres_.T - (self.centres_**2).sum(1), axis=1)


def matrix(features):
    return np.nan_to_num(np.hstack([features.dense, features.sparse.toarray()]).astype(float))


@parametrize_with_checks([Centres()])
def test_a_subclass_passes_scikit_learns_checks(estimator, check):
    check(estimator)


def test_feature_names_are_those_of_the_latest_fit():
    frame = pd.DataFrame({"a": [0.0, 1.0], "b": [1.0, 0.0]})
    model = Centres().fit(frame, ["x", "y"])
    assert model.feature_names_in_.tolist() == ["a", "b"]
    assert model.predict(frame[["b", "a"]]).tolist() == ["x", "y"]
    assert not hasattr(model.fit(frame.set_axis([0, 1], axis=1), [0, 1]), "feature_names_in_")


def test_parsed_rows_go_through_scikit_learns_cross_validation():
    frame = pd.DataFrame({"kind": [1, 2] * 10})
    parsed = parse(frame, roles={"kind": "category"})
    assert cross_val_score(Centres(), parsed, frame["kind"], cv=2).tolist() == [1, 1]


@pytest.mark.parametrize("y", [["b", "a"], np.array(["b", "a"], object), [True, False], [7.0, 2.0]])
def test_classes_are_restored_in_their_own_type(y):
    model = Centres().fit(sp.eye_array(2), y)
    restored = Centres()
    restored.restore(Reader(model.fitted_state()))
    np.testing.assert_array_equal(restored.classes_, model.classes_, strict=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": [1, 1]}, "only one class, 1"),
        ({"y": [0, 1, 1]}, "y has 3"),
        ({"sample_weight": [1, -1]}, "negative"),
        ({"sample_weight": [1, None]}, "missing"),
        ({"groups": [1]}, "groups has 1"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        Centres().fit(**{"X": np.eye(2), "y": [0, 1]} | arguments)
