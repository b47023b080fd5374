"""Each command's job as people script it: ``python peer_commands.py JOB FILE...``.

A job imports only what it needs, since importing is much of a small job's time.
"""

import pickle
import sys
from pathlib import Path

TREES = 50


def numbers_and_labels(path):
    """Polars reads quickest. The benchmark's categories are "level N", which gives their codes."""
    import polars as pl

    frame = pl.read_csv(path)
    codes = pl.col(pl.String).str.strip_prefix("level ").cast(pl.Float64)
    return frame, frame.drop("label").with_columns(codes).to_numpy(), frame["label"].to_numpy()


def smote_forest():
    from imblearn.over_sampling import SMOTE
    from imblearn.pipeline import make_pipeline
    from sklearn.ensemble import RandomForestClassifier

    return make_pipeline(SMOTE(), RandomForestClassifier(TREES, n_jobs=-1))


def loaded(model):
    return pickle.loads(Path(model).read_bytes())


def inspect(data):
    import pandas as pd

    frame = pd.read_csv(data, engine="pyarrow")
    print(frame.describe(include="all"), frame.nunique(), frame.isna().sum())
    print(frame["label"].value_counts(), frame.duplicated().sum())


def train(data, model):
    from sklearn.metrics import classification_report
    from sklearn.model_selection import train_test_split

    _, X, y = numbers_and_labels(data)
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.3, stratify=y)
    print(classification_report(y_test, smote_forest().fit(X_train, y_train).predict(X_test)))
    Path(model).write_bytes(pickle.dumps(smote_forest().fit(X, y)[-1]))


def predict(model, data, output):
    import polars as pl

    (frame, X, _), forest = numbers_and_labels(data), loaded(model)
    chances = forest.predict_proba(X)
    prediction = pl.Series("prediction", forest.classes_.tolist()).gather(chances.argmax(axis=1))
    frame.with_columns(prediction, *pl.DataFrame(chances)).write_csv(output)


def evaluate(model, data):
    from sklearn.metrics import classification_report

    _, X, y = numbers_and_labels(data)
    print(classification_report(y, loaded(model).predict(X)))


def evaluate_column(data):
    import polars as pl
    from sklearn.metrics import classification_report

    print(classification_report(*pl.read_csv(data, columns=["label", "prediction"])))


def balance(data, output):
    import polars as pl
    from imblearn.over_sampling import SMOTE

    X, y = SMOTE().fit_resample(*numbers_and_labels(data)[1:])
    pl.DataFrame(X).with_columns(label=pl.Series(y.tolist())).write_csv(output)


def compare(data):
    from sklearn.model_selection import cross_val_score

    _, X, y = numbers_and_labels(data)
    # The command's forests have 250 trees.
    treated = smote_forest().set_params(randomforestclassifier__n_estimators=250)
    for model in (treated[-1], treated):
        print(cross_val_score(model, X, y, scoring="f1_macro", cv=2))


def retune(model, data, output):
    from sklearn.model_selection import TunedThresholdClassifierCV

    tuned = TunedThresholdClassifierCV(loaded(model), cv="prefit", refit=False)
    Path(output).write_bytes(pickle.dumps(tuned.fit(*numbers_and_labels(data)[1:])))


def export(model, output):
    import numpy as np
    from skl2onnx import to_onnx

    forest = loaded(model)
    exported = to_onnx(forest, np.zeros((1, forest.n_features_in_)))
    Path(output).write_bytes(exported.SerializeToString())


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
