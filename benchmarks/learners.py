"""Each classifier beside its nearest peer: fit and prediction, on a small table and a large one."""

import warnings
from functools import partial

import imblearn.ensemble
import imblearn.over_sampling
import imblearn.pipeline
import numpy as np
from lightgbm import LGBMClassifier
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import IsolationForest, RandomForestClassifier, StackingClassifier
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC, OneClassSVM

import steelyard
from benchmarks import workloads
from benchmarks.harness import at_its_best, macro_f1, race, run


class Detector(BaseEstimator):
    """A one-class peer, fitted on as many common rows as ours is, that flags the rarest class."""

    def __init__(self, detector):
        self.detector = detector

    def fit(self, X, y):
        self.rarest_ = y.max()
        self.model_ = make_pipeline(StandardScaler(), self.detector).fit(X[y == 0][:2000])
        return self

    def predict(self, X):
        return np.where(self.model_.predict(X) < 0, self.rarest_, 0)


def logistic(**settings):
    return make_pipeline(StandardScaler(), LogisticRegression(**settings))


def same_name(name):
    return getattr(steelyard, name)(), "imbalanced-learn", getattr(imblearn.ensemble, name)()


PAIRS = {
    "BalancedRandomForestClassifier": same_name("BalancedRandomForestClassifier"),
    "BalancedBaggingClassifier": same_name("BalancedBaggingClassifier"),
    "EasyEnsembleClassifier": same_name("EasyEnsembleClassifier"),
    "RUSBoostClassifier": same_name("RUSBoostClassifier"),
    # Its authors' packages do not run on scikit-learn 1.9, and this grows the same trees.
    "SelfPacedEnsembleClassifier": (
        steelyard.SelfPacedEnsembleClassifier(),
        "balanced bagging",
        imblearn.ensemble.BalancedBaggingClassifier(n_estimators=50),
    ),
    "BoostedClassifier": (
        steelyard.BoostedClassifier(class_weight="balanced"),
        "LightGBM",
        LGBMClassifier(
            class_weight="balanced", min_child_samples=5, colsample_bytree=0.6, verbose=-1
        ),
    ),
    "LinearClassifier": (
        steelyard.LinearClassifier(class_weight="balanced"),
        "scikit-learn",
        logistic(class_weight="balanced"),
    ),
    "KernelClassifier": (
        steelyard.KernelClassifier(),
        "Nystroem",
        make_pipeline(StandardScaler(), Nystroem(n_components=256), LogisticRegression(C=100)),
    ),
    "OneClassClassifier, isolation": (
        steelyard.OneClassClassifier(),
        "scikit-learn",
        Detector(IsolationForest()),
    ),
    "OneClassClassifier, SVM": (
        steelyard.OneClassClassifier("svm"),
        "scikit-learn",
        Detector(OneClassSVM()),
    ),
    "ResampledClassifier": (
        steelyard.ResampledClassifier(LogisticRegression(), steelyard.SMOTE()),
        "imbalanced-learn",
        imblearn.pipeline.make_pipeline(imblearn.over_sampling.SMOTE(), LogisticRegression()),
    ),
    "Pipeline": (
        steelyard.make_pipeline(StandardScaler(), steelyard.SMOTE(), LogisticRegression()),
        "imbalanced-learn",
        imblearn.pipeline.make_pipeline(
            StandardScaler(), imblearn.over_sampling.SMOTE(), LogisticRegression()
        ),
    ),
    "TunedClassifier": (
        steelyard.TunedClassifier(steelyard.LinearClassifier()),
        "calibration alone",
        CalibratedClassifierCV(logistic(), ensemble=False),
    ),
    "BlendedClassifier": (
        steelyard.BlendedClassifier(
            [("forest", steelyard.ForestClassifier(20)), ("linear", steelyard.LinearClassifier())]
        ),
        "StackingClassifier",
        StackingClassifier([("forest", RandomForestClassifier(20)), ("linear", logistic())], cv=3),
    ),
}


def fit_and_predict(name, size, ours, peer_name, peer, X, y, new_X, new_y):
    warnings.simplefilter("ignore")
    peers = at_its_best(peer)
    if name == "RUSBoostClassifier":
        # The peer stops at its first bad round, so equal work is as many rounds as it made.
        peers = [peer.set_params(random_state=0)]
        ours.set_params(n_estimators=len(peer.fit(X, y).estimators_))
        size += f", {ours.n_estimators} rounds"
    fits = (partial(model.fit, X, y) for model in (ours, *peers))
    race(f"{name}, fit, {size}", next(fits), peer_name, *fits)
    mine, theirs = (macro_f1(new_y, model.predict(new_X)) for model in (ours, peers[0]))
    work = f"{name}, predict, {size} (macro-F1 {mine:.3f} and {theirs:.3f})"
    predictions = (partial(model.predict, new_X) for model in (ours, *peers))
    race(work, next(predictions), peer_name, *predictions)


def tables(n_rows, n_classes, names=PAIRS):
    X, y = workloads.made_up(2 * n_rows, n_classes)
    halves = X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]
    for name in names:
        fit_and_predict(name, f"{n_rows:,} rows", *PAIRS[name], *halves)


def texts():
    ours, peer = (kind(class_weight="balanced") for kind in (steelyard.LinearClassifier, LinearSVC))
    for corpus in ("r52", "sogouc"):
        split = workloads.tfidf(corpus)
        fit_and_predict("LinearClassifier", corpus, ours, "LinearSVC", peer, *split)


PARTS = {"small": partial(tables, 1000, 3), "large": partial(tables, 100_000, 2), "texts": texts}

if __name__ == "__main__":
    run(PARTS)
