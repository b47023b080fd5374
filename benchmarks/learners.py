"""The ensembles beside imbalanced-learn's, with the same numbers of members."""

from functools import partial

import imblearn.ensemble

import steelyard
from benchmarks import workloads
from benchmarks.harness import in_turn, macro_f1, record_speed, run

KINDS = [
    "BalancedRandomForestClassifier",
    "BalancedBaggingClassifier",
    "EasyEnsembleClassifier",
    "RUSBoostClassifier",
]


def ensembles():
    for name in ["yeast4", "adult", "creditcard_fraud"]:
        frame, labels = workloads.table(name)
        matrix = workloads.as_matrix(frame)
        train, test = workloads.seven_three(labels)
        for kind in KINDS:
            ours = getattr(steelyard, kind)(random_state=0)
            peer = getattr(imblearn.ensemble, kind)(random_state=0)
            if "n_jobs" in peer.get_params():
                peer.set_params(n_jobs=-1)
            if kind == "RUSBoostClassifier":
                # The peer stops at its first bad round.
                ours.n_estimators = len(peer.fit(matrix[train], labels[train]).estimators_)
            fits = [partial(model.fit, matrix[train], labels[train]) for model in (ours, peer)]
            times = in_turn(*fits, patience=1.0)
            scores = [macro_f1(labels[test], m.predict(matrix[test])) for m in (ours, peer)]
            work = f"{kind}, {name} (macro-F1 {scores[0]:.3f} and {scores[1]:.3f})"
            record_speed(work, times[0], "imbalanced-learn", times[1])


PARTS = {"ensembles": ensembles}

if __name__ == "__main__":
    run(PARTS)
