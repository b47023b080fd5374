"""Every public estimator runs through scikit-learn's checks. Each exception has its reason."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator
from sklearn.utils.estimator_checks import check_estimator

import steelyard as sy

# Not an estimator, and it imports Keras.
_NAMES = [name for name in dir(sy) if name[0].isupper() and name != "BalancedBatchGenerator"]
ESTIMATORS = [
    name
    for name in _NAMES
    if isinstance(getattr(sy, name), type) and issubclass(getattr(sy, name), BaseEstimator)
]
QUICK = {"n_estimators": 3, "n_jobs": 1, "random_state": 0}
FOREST = sy.ForestClassifier(5, n_jobs=1, random_state=0)
ARGUMENTS = {
    "AutoClassifier": {"validation": "holdout"},
    "BlendedClassifier": {"estimators": [("forest", FOREST)]},
    "EasyEnsembleClassifier": {"n_estimators": 1},
    "ForestClassifier": {"n_estimators": 6},
    "Pipeline": {"steps": [("under", sy.RandomUnderSampler(random_state=0)), ("forest", FOREST)]},
    "ResampledClassifier": {"estimator": FOREST, "sampler": sy.RandomOverSampler()},
    "SMOTENC": {"categorical_features": [0]},
    "TunedClassifier": {"estimator": FOREST},
    "WithoutVectors": {"estimator": FOREST},
}

NOT_REPEATS = "rows are drawn, binned, scaled or split, so a weight of two is not quite two rows"
BY_RULE = {"check_classifiers_train": "the rule's answer need not be the likeliest class"}
IN_PLACE = "like scikit-learn's Pipeline, it fits its steps in place"
EXCUSED = {
    "AutoClassifier": BY_RULE,
    "TunedClassifier": BY_RULE,
    "KernelRidgeClassifier": {
        "check_methods_subset_invariance": "a float32 product rounds by its batch's shape"
    },
    "MultiLabelClassifier": {
        "check_classifiers_train": "a row's probabilities need not sum to one",
        "check_supervised_y_2d": "one column is a 0/1 matrix of one label, not a list of classes",
    },
    "Pipeline": {
        "check_estimators_overwrite_params": IN_PLACE,
        "check_dont_overwrite_parameters": IN_PLACE,
        "check_estimators_nan_inf": "like scikit-learn's, its tags omit that its steps take NaN",
    },
}
EVERYWHERE = {
    f"check_sample_weight_equivalence_on_{kind}_data": NOT_REPEATS for kind in ("dense", "sparse")
}


def as_label_sets(y):
    y = y if y is None else np.asarray(y)
    return [{label} for label in y.tolist()] if np.ndim(y) == 1 else y


class OneLabelARow(sy.MultiLabelClassifier):
    """Most checks give a class a row, which the model refuses. Here that is a list of one label."""

    def fit(self, X, y, sample_weight=None):
        return super().fit(X, as_label_sets(y), sample_weight)

    def score(self, X, y, sample_weight=None):
        return super().score(X, as_label_sets(y), sample_weight)

    def predict(self, X):
        probabilities = self.predict_proba(X)
        if self.form_ != "lists":
            return super().predict(X)
        return self.classes_.take(probabilities.argmax(axis=1))

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output, tags.target_tags.single_output = False, True
        return tags


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ESTIMATORS)
def test_scikit_learn_checks(name):
    kind = OneLabelARow if name == "MultiLabelClassifier" else getattr(sy, name)
    quick = {key: value for key, value in QUICK.items() if key in kind._get_param_names()}
    model = kind(**quick | ARGUMENTS.get(name, {}))
    excused = EVERYWHERE | EXCUSED.get(name, {})
    check_estimator(model, expected_failed_checks=excused, on_skip=None)
