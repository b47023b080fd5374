"""One small model of each kind, and the rows that it is asked about.

``python -m tests.archive.specimens`` saves those that the current format's folder lacks. A saved
specimen is never written again: it stands for the models that users already have.
"""

import json
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse as sp

import steelyard as sy
from steelyard.archive.model_file import FORMAT

FOLDER = Path(__file__).parent / "saved"
ROWS = np.arange(90)
LABELS = np.array(["常见"] * 60 + ["rare"] * 20 + ["rarest"] * 10)
_CODES = np.unique(LABELS, return_inverse=True)[1]
# No random generator, whose stream may change between releases of NumPy.
_NUMBERS = np.column_stack([ROWS * 37 % 23 / 8 + _CODES, ROWS * 11 % 17 - 2 * _CODES, ROWS % 7])
_WORDS = ["银行 利率 rate", "足球 比赛 goal", "医生 治疗 cure", "今天 today"]

INPUTS = {
    "numbers": _NUMBERS,
    "sparse": sp.csr_array(_NUMBERS * (ROWS % 4 > 0)[:, None]),
    "vectors": pl.DataFrame(
        {
            "vector": np.tile(_NUMBERS, 6),
            "remark": [
                f"{_WORDS[code]} and some more words, number w{row}"
                for row, code in enumerate(_CODES)
            ],
        }
    ),
    "table": pl.DataFrame(
        {
            "amount": np.where(ROWS % 9 == 0, np.nan, _NUMBERS[:, 0]),
            "shop": [f"shop {row % 3 + code}" for row, code in zip(ROWS, _CODES, strict=True)],
            "day": np.datetime64("2024-01-01") + ROWS * 7 % 90,
            "remark": [
                f"{_WORDS[code]} {_WORDS[row % 4]} and some more words, number w{row}"
                for row, code in zip(ROWS, _CODES, strict=True)
            ],
        }
    ),
}


def _forest(**parameters):
    return sy.ForestClassifier(6, **parameters)


KINDS = {
    "forest-table": ("table", lambda: _forest(sampler=sy.ARSABM(), oob_score=True)),
    "forest-sparse": ("sparse", lambda: _forest(class_weight={"rare": 2})),
    "balanced-forest": ("numbers", lambda: sy.BalancedRandomForestClassifier(n_estimators=4)),
    "balanced-bagging": ("numbers", lambda: sy.BalancedBaggingClassifier(n_estimators=3)),
    "easy-ensemble": ("numbers", lambda: sy.EasyEnsembleClassifier(n_estimators=2)),
    "rusboost": ("numbers", lambda: sy.RUSBoostClassifier(n_estimators=3)),
    "self-paced": ("numbers", lambda: sy.SelfPacedEnsembleClassifier(n_estimators=3)),
    "boosted": ("table", lambda: sy.BoostedClassifier(n_estimators=4)),
    "crossed": ("table", lambda: sy.CrossedClassifier(4, n_rounds=4)),
    "linear": ("table", sy.LinearClassifier),
    "kernel": ("numbers", sy.KernelClassifier),
    "centroid": ("table", sy.CentroidClassifier),
    "isolation": ("numbers", lambda: sy.OneClassClassifier(n_estimators=4)),
    "one-class-svm": ("numbers", lambda: sy.OneClassClassifier(detector="svm")),
    "resampled": (
        "numbers",
        lambda: sy.ResampledClassifier(estimator=sy.LinearClassifier(), sampler=sy.SMOTE()),
    ),
    "tuned-costs": (
        "table",
        lambda: sy.TunedClassifier(_forest(), costs={"rare": {"常见": "amount"}}, amount="amount"),
    ),
    "tuned-recall": ("numbers", lambda: sy.TunedClassifier(_forest(), min_recall={"rare": 0.5})),
    "auto": ("numbers", lambda: sy.AutoClassifier(n_estimators=6)),
    "auto-vectors": ("vectors", lambda: sy.AutoClassifier(n_estimators=6)),
    "kernel-ridge": ("vectors", sy.KernelRidgeClassifier),
    "multilabel": ("table", sy.MultiLabelClassifier),
    "vectorizer": ("table", lambda: sy.TextVectorizer(64, user_words=["足球比赛"])),
}


def fitted(kind):
    form, make = KINDS[kind]
    model = make()
    if isinstance(model, sy.TextVectorizer):
        return model.fit(INPUTS[form]["remark"].to_list())
    if kind == "multilabel":
        return model.fit(INPUTS[form], np.equal.outer(LABELS, np.unique(LABELS)[:2]))
    return model.set_params(random_state=0).fit(INPUTS[form], LABELS)


def answers(kind, model):
    X = INPUTS[KINDS[kind][0]][::9]
    if isinstance(model, sy.TextVectorizer):
        return {"labels": [], "values": model.transform(X["remark"].to_list()).toarray().tolist()}
    return {"labels": model.predict(X).tolist(), "values": model.predict_proba(X).tolist()}


if __name__ == "__main__":
    folder = FOLDER / f"format-{FORMAT}"
    folder.mkdir(parents=True, exist_ok=True)
    for kind in KINDS:
        if not (path := folder / f"{kind}.steelyard").exists():
            model = fitted(kind)
            model.save(path)
            path.with_suffix(".json").write_text(json.dumps(answers(kind, model)) + "\n")
