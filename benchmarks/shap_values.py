"""SHAP values beside the shap library's, on the same trees."""

from functools import partial

import numpy as np

from benchmarks import workloads
from benchmarks.harness import in_turn, record, record_speed, run
from benchmarks.shap_peer import peer_explainer
from steelyard import ForestClassifier


def forest(name, n_rows=100):
    frame, labels = workloads.small_table(name)
    X = workloads.as_matrix(frame).astype(np.float64)
    train, test = workloads.seven_three(labels)
    # shap uses one thread, so ours does too.
    model = ForestClassifier(100, n_jobs=1, random_state=0).fit(X[train], labels[train])
    rows, found = X[test[:n_rows]], {}

    def explain(explainer):
        found[explainer] = explainer.shap_values(rows)

    mine, peer = in_turn(
        *(partial(explain, it) for it in (model, peer_explainer(model))), patience=2
    )
    work = f"{name}, 100 trees, {len(rows)} rows, one thread"
    record_speed(f"SHAP values, {work}", mine, "shap", peer)
    gap = np.abs(np.subtract(*found.values())).max()
    record(f"SHAP values, largest difference, {name}", "", "shap", "", f"{gap:.0e}")


PARTS = {name: partial(forest, name) for name in ("mammography", "adult", "satimage", "yeast")}

if __name__ == "__main__":
    run(PARTS)
