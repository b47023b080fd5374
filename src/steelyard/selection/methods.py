"""Every remedy for imbalance by name: the one list that `train --method` and `compare` share."""

import difflib
from collections.abc import Callable
from typing import Any, NamedTuple

import steelyard
from steelyard.decisions.classifier import DecidingClassifier
from steelyard.runtime.errors import InputError


class Method(NamedTuple):
    description: str
    make: Callable[[], Any]
    """The remedy, before its decisions are tuned. Its modules load only when it is asked for."""


def _learner(description: str, kind: str, **parameters: Any) -> Method:
    return Method(description, lambda: getattr(steelyard, kind)(**parameters))


def _sampled_forest(description: str, sampler: str) -> Method:
    def make() -> Any:
        return steelyard.ForestClassifier(sampler=getattr(steelyard, sampler)())

    return Method(f"{description}, then the forest", make)


METHODS = {
    "auto": _learner("blend or choose among strong models", "AutoClassifier"),
    "forest": _learner("only move the forest's threshold", "ForestClassifier"),
    "weighted-forest": _learner(
        "the forest with class weights", "ForestClassifier", class_weight="balanced"
    ),
    "arsa-forest": _sampled_forest("ARSA-BM", "ARSABM"),
    "smote-forest": _sampled_forest("SMOTE", "SMOTE"),
    "oversample-forest": _sampled_forest("random oversampling", "RandomOverSampler"),
    "borderline-forest": _sampled_forest("borderline SMOTE", "BorderlineSMOTE"),
    "adasyn-forest": _sampled_forest("ADASYN", "ADASYN"),
    "svm-smote-forest": _sampled_forest("SVM SMOTE", "SVMSMOTE"),
    "kmeans-smote-forest": _sampled_forest("k-means SMOTE", "KMeansSMOTE"),
    "undersample-forest": _sampled_forest("random undersampling", "RandomUnderSampler"),
    "nearmiss-forest": _sampled_forest("NearMiss", "NearMiss"),
    "tomek-forest": _sampled_forest("Tomek links", "TomekLinks"),
    "enn-forest": _sampled_forest("edited nearest neighbours", "EditedNearestNeighbours"),
    "smote-enn-forest": _sampled_forest("SMOTE and edited neighbours", "SMOTEENN"),
    "smote-tomek-forest": _sampled_forest("SMOTE and Tomek links", "SMOTETomek"),
    "balanced-forest": _learner(
        "a forest that undersamples for each tree", "BalancedRandomForestClassifier"
    ),
    "balanced-bagging": _learner(
        "bagging of undersampled trees", "BalancedBaggingClassifier", n_estimators=50
    ),
    "easy-ensemble": _learner("AdaBoost on several undersamples", "EasyEnsembleClassifier"),
    "rusboost": _learner("AdaBoost that undersamples each round", "RUSBoostClassifier"),
    "self-paced": _learner("undersampling toward the hard rows", "SelfPacedEnsembleClassifier"),
    "cost-boost": _learner(
        "LightGBM, reweighted by cost or rarity", "BoostedClassifier", class_weight="balanced"
    ),
    "linear": _learner(
        "a linear model with class weights", "LinearClassifier", class_weight="balanced"
    ),
    "kernel": _learner(
        "a kernel model with class weights", "KernelClassifier", class_weight="sqrt"
    ),
    "isolation-forest": _learner("one-class: an isolation forest", "OneClassClassifier"),
    "one-class-svm": _learner("one-class: an SVM", "OneClassClassifier", detector="svm"),
}


def find_method(name: str) -> Method:
    if name not in METHODS:
        close = difflib.get_close_matches(str(name), METHODS, 1)
        hint = f" Did you mean {close[0]}?" if close else ""
        raise InputError(f"There is no method {name!r}.{hint} Use one of: {', '.join(METHODS)}.")
    return METHODS[name]


def build_method(
    name: str,
    *,
    trees: int | None = None,
    max_depth: int | None = None,
    time_budget: float | None = None,
    n_jobs: int | None = -1,
    random_state: Any = None,
    **goal: Any,
) -> DecidingClassifier:
    """The named remedy, to be calibrated and tuned. ``goal`` is as for `TunedClassifier`."""
    remedy = find_method(name).make().set_params(n_jobs=n_jobs, random_state=random_state)
    for parameter, value, what in [
        ("n_estimators", trees, "number of trees"),
        ("max_depth", max_depth, "depth"),
        ("time_budget", time_budget, "time budget"),
    ]:
        if value is None:
            continue
        if not hasattr(remedy, parameter):
            raise InputError(f"The method {name} takes no {what}. Leave it out, or use auto.")
        remedy.set_params(**{parameter: value})
    if isinstance(remedy, DecidingClassifier):
        return remedy.set_params(**goal)  # type: ignore[no-any-return]
    if hasattr(remedy, "costs") and goal.get("costs") is not None and goal.get("amount") is None:
        remedy.set_params(costs=goal["costs"], class_weight=None)
    return steelyard.TunedClassifier(remedy, random_state=random_state, **goal)
