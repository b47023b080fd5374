"""imbalanced-learn's public names, signatures and fitted attributes, each with ours beside it."""

import importlib
import inspect

import numpy as np
import pytest
from sklearn.datasets import make_classification

import steelyard as sy

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.Note")

MODULES = ["over_sampling", "under_sampling", "combine", "ensemble", "pipeline", "metrics"]
MODULES += ["model_selection", "datasets", "keras", "tensorflow"]
PEERS = {
    name: getattr(module, name)
    for module in (importlib.import_module(f"imblearn.{name}") for name in MODULES)
    for name in module.__all__
    if name != "fetch_datasets"
}
PEERS["FunctionSampler"] = importlib.import_module("imblearn").FunctionSampler
PEERS["ValueDifferenceMetric"] = importlib.import_module(
    "imblearn.metrics.pairwise"
).ValueDifferenceMetric
FITTED = [name for name, it in PEERS.items() if hasattr(it, "fit") and name != "Pipeline"]

# These are the parts of imbalanced-learn's own machinery that docs/samplers.md lists as absent.
MACHINERY = {"nn_", "nn_k_", "nn_m_", "nn_ver3_", "svm_estimator_", "kmeans_estimator_"}
MACHINERY |= {"median_std_", "samplers_", "pipelines_", "n_features_", "ohe_"}
SAMPLERS_MACHINERY = {"estimator_", "estimators_", "enn_"}
DEPRECATED = {"base_estimator_"}
# Inherited from scikit-learn's forest, and so compared with that in the forest's tests.
FOREST = set(dir(importlib.import_module("sklearn.ensemble").RandomForestClassifier))
FOREST |= {"estimator_", "estimators_", "n_outputs_"}


@pytest.mark.parametrize("name", PEERS)
def test_every_parameter_is_taken_in_its_place_with_its_default(name):
    theirs, ours = (inspect.signature(it).parameters for it in (PEERS[name], getattr(sy, name)))
    if name == "BalancedRandomForestClassifier":
        forest = inspect.signature(sy.ForestClassifier).parameters
        assert set(forest) - set(ours) == {"sampler"}
        theirs = {
            it: theirs[it] for it in [*forest, "sampling_strategy", "replacement"] if it in theirs
        }
    assert set(theirs) <= set(ours)
    for place, parameter in enumerate(theirs.values()):
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            assert list(ours)[place] == parameter.name
            assert ours[parameter.name].kind is parameter.kind
        if parameter.default is not parameter.empty and parameter.name != "n_jobs":
            assert ours[parameter.name].default == parameter.default, parameter.name


@pytest.mark.parametrize("name", FITTED)
def test_methods_and_fitted_attributes_are_there(name):
    X, y = make_classification(120, 5, weights=[0.7], class_sep=0.8, random_state=0)
    X = np.abs(X).round() if name in ("SMOTEN", "ValueDifferenceMetric") else X
    params = {"categorical_features": [0]} if name == "SMOTENC" else {}
    params |= {"n_estimators": 2} if "Classifier" in name else {}
    params |= {"cluster_balance_threshold": 0.1} if name == "KMeansSMOTE" else {}
    params |= {"cv": 2} if name == "InstanceHardnessThreshold" else {}
    theirs, ours = PEERS[name](**params), getattr(sy, name)(**params)
    for model in (theirs, ours):
        getattr(model, "fit_resample", model.fit)(X, y)
    excused = (
        MACHINERY | DEPRECATED | (SAMPLERS_MACHINERY if hasattr(ours, "fit_resample") else set())
    )
    excused |= FOREST if name == "BalancedRandomForestClassifier" else set()
    public = {it for it in dir(theirs) if it[0] != "_" and not it.endswith("_request")} - excused
    public = {it for it in public if hasattr(theirs, it)}
    wanted = [it for it in public if it.endswith("_") or inspect.isroutine(getattr(theirs, it))]
    assert [it for it in wanted if not hasattr(ours, it)] == []


@pytest.mark.parametrize("name", ["SMOTE", "RandomUnderSampler"])
@pytest.mark.parametrize("strategy", ["auto", "all", "not minority", "not majority", {1: 20}])
def test_the_plan_is_the_same(name, strategy):
    X, y = np.arange(60.0)[:, None], np.repeat([0, 1, 2], [30, 20, 10])
    theirs, ours = (it(sampling_strategy=strategy) for it in (PEERS[name], getattr(sy, name)))
    assert ours.fit(X, y).sampling_strategy_ == theirs.fit(X, y).sampling_strategy_
