"""Decision rules, calibration and splits, beside scikit-learn's."""

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import brier_score_loss
from sklearn.model_selection import StratifiedGroupKFold, TunedThresholdClassifierCV

from benchmarks import workloads
from benchmarks.harness import in_turn, macro_f1, record, record_quality, record_speed, run
from steelyard import ARSABM, ForestClassifier, TunedClassifier, Validation


def balanced_forest(seed=0, trees=250, **goal):
    return TunedClassifier(ForestClassifier(trees, sampler=ARSABM()), random_state=seed, **goal)


def table_splits():
    for name in workloads.all_tables():
        frame, labels = workloads.small_table(name)
        for train, test in workloads.three_folds(labels):
            yield frame[train], labels[train], frame[test], labels[test]


def rule():
    """The default rule against the likeliest class of the same balanced forest."""
    for work, splits in {
        "all tables": table_splits(),
        "R52": [workloads.tfidf("r52")],
        "SogouC 50:1": (workloads.tfidf("sogouc 50:1", seed) for seed in range(3)),
    }.items():
        scores = []
        for X, y, new_X, new_y in splits:
            model = balanced_forest().fit(X, y)
            scores.append([macro_f1(new_y, m.predict(new_X)) for m in (model, model.estimator_)])
        ours, untuned = np.mean(scores, axis=0)
        record_quality(f"Tuned rule, macro-F1, {work}", ours, "argmax", untuned)


def calibration():
    """Brier scores. The peers get the same forest's votes, on rows that it was not trained on."""
    scores = []
    for X, y, new_X, new_y in table_splits():
        model = balanced_forest(trees=100).fit(X, y)
        votes, new_votes = (
            model.estimator_.oob_decision_function_,
            model.estimator_.predict_proba(new_X),
        )
        passed_on = FrozenEstimator(Votes().fit(votes, y))
        peers = [
            CalibratedClassifierCV(passed_on, method=method, cv=2)
            .fit(votes, y)
            .predict_proba(new_votes)
            for method in ("sigmoid", "isotonic", "temperature")
        ]
        answers = [model.predict_proba(new_X), new_votes, *peers]
        scores.append(
            [
                brier_score_loss(new_y, p, labels=model.classes_, scale_by_half=False)
                for p in answers
            ]
        )
    ours, *others = np.mean(scores, axis=0)
    for name, peer in zip(
        ["uncalibrated", "sigmoid", "isotonic", "temperature"], others, strict=True
    ):
        record("Brier score, all tables", f"{ours:.4f}", name, f"{peer:.4f}", f"{ours - peer:+.4f}")


class Votes(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict_proba(self, X):
        return X

    def predict(self, X):
        return self.classes_[X.argmax(axis=1)]


def promises(repeats=100):
    """How often a recall floor holds for the final forest on new rows, and the alerts' share."""

    def draw(rng, common, rare):
        y = np.repeat([0, 1], [common, rare])
        return rng.normal(size=(len(y), 6)) + y[:, None] * [2, 1.5, 1, 0, 0, 0], y

    rare_rows = draw(np.random.default_rng(repeats), 0, 5000)[0]
    all_rows = draw(np.random.default_rng(repeats + 1), 9000, 1000)[0]
    recalls, alerts = {0.95: [], 0.8: []}, []
    for seed in range(repeats):
        model = balanced_forest(seed).fit(*draw(np.random.default_rng(seed), 1800, 200))
        votes = model.predict_proba(rare_rows)
        for floor, found in recalls.items():
            found.append(model.retune(min_recall=floor).rule_.decide(votes).mean())
        alerts.append(model.retune(alerts=0.05).predict(all_rows).mean())
    for floor, found in recalls.items():
        held = np.mean(np.array(found) >= floor)
        work = f"Recall floor {floor}, {repeats} forests"
        record(work, f"mean recall {np.mean(found):.3f}, held {held:.0%}")
    record(f"5% of alerts, {repeats} forests", f"{np.mean(alerts):.2%} flagged")


def speed():
    frame, labels = workloads.table("mammography")
    X = workloads.as_matrix(frame)
    peer = TunedThresholdClassifierCV(RandomForestClassifier(100, n_jobs=-1), scoring="f1_macro")
    ours = TunedClassifier(ForestClassifier(100))
    times = in_turn(lambda: ours.fit(X, labels), lambda: peer.fit(X, labels), repeats=1)
    record_speed("Tuned forest, mammography", times[0], "TunedThresholdClassifierCV", times[1])

    rng = np.random.default_rng(0)
    codes, groups = (rng.random(200_000) < 0.02).astype(int), rng.integers(20_000, size=200_000)
    times = in_turn(
        lambda: Validation("kfold").splits(codes, groups, None, rng),
        lambda: list(StratifiedGroupKFold().split(codes, codes, groups)),
        repeats=1,
    )
    record_speed("Folds of 20,000 groups", times[0], "StratifiedGroupKFold", times[1])


PARTS = {"rule": rule, "calibration": calibration, "promises": promises, "speed": speed}

if __name__ == "__main__":
    run(PARTS)
