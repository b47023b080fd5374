"""Fit CatBoost or AutoGluon on one split. It runs in the peers' own environment.

    python peer_tables.py PEER TRAIN.parquet TEST.parquet OUT.npz

The labels are the codes 0, 1, ... in the column ``label``.
"""

import importlib
import sys
import tempfile
import time

import numpy as np
import pandas as pd


def catboost(train, test):
    from catboost import CatBoostClassifier

    labels, named = train.pop("label"), list(test.select_dtypes(exclude="number"))
    train, test = (part.fillna(dict.fromkeys(named, "?")) for part in (train, test))
    model = CatBoostClassifier(
        auto_class_weights="SqrtBalanced", thread_count=1, verbose=0, allow_writing_files=False
    )
    start = time.process_time()
    model.fit(train, labels, cat_features=named)
    return time.process_time() - start, model.predict(test).ravel(), model.predict_proba(test)


def autogluon(train, test):
    from autogluon.tabular import TabularPredictor

    # AutoGluon imports its learners as it fits them, which must not be timed.
    for learner in ("catboost", "fastai.tabular.all", "lightgbm", "torch", "xgboost"):
        importlib.import_module(learner)
    with tempfile.TemporaryDirectory() as folder:
        # By default it drops classes of under ten rows.
        rare = {"label_count_threshold": 2}
        model = TabularPredictor(
            "label", eval_metric="f1_macro", path=folder, verbosity=0, learner_kwargs=rare
        )
        start = time.process_time()
        model.fit(train, presets="medium_quality", num_cpus=1, raise_on_model_failure=True)
        seconds = time.process_time() - start
        return seconds, model.predict(test), model.predict_proba(test).sort_index(axis=1)


if __name__ == "__main__":
    peer, train, test, out = sys.argv[1:]
    fit = {"CatBoost": catboost, "AutoGluon": autogluon}[peer]
    seconds, answers, probabilities = fit(pd.read_parquet(train), pd.read_parquet(test))
    np.savez(out, seconds=seconds, answers=answers, probabilities=probabilities)
