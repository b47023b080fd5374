"""The default table model against a default LightGBM: many rows at once, and one row at a time."""

import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import onnxruntime
import polars as pl
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import make_classification
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

import steelyard
from benchmarks import workloads
from benchmarks.harness import in_turn, race, record_speed, run

TABLES = ["creditcard_fraud", "adult", "fars"]
LONE_ROWS = 100


def noisy(n_rows, width):
    """A tenth of the rows are rare, and some labels are wrong, so that trees grow deep."""
    informative = min(width - 1, 20)
    X, y = make_classification(
        n_rows,
        width,
        n_informative=informative,
        n_redundant=0,
        weights=[0.9],
        flip_y=0.03,
        random_state=0,
    )
    return pl.DataFrame(X), y


MADE_UP = {
    "300 columns": partial(noisy, 12_000, 300),
    "4 columns": partial(noisy, 50_000, 4),
    "200,000 noisy rows": partial(noisy, 200_000, 12),
}


@cache
def fitted(name):
    """Our model, the peer's pipeline, and the test rows as a pandas frame."""
    frame, labels = MADE_UP[name]() if name in MADE_UP else workloads.table(name)
    frame, (train, test) = frame.to_pandas(), workloads.seven_three(labels)
    codes = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    levels = codes, make_column_selector(dtype_exclude="number")
    encoder = make_column_transformer(levels, remainder="passthrough")
    models = steelyard.AutoClassifier(), make_pipeline(encoder, LGBMClassifier(verbose=-1))
    return *(model.fit(frame.iloc[train], labels[train]) for model in models), frame.iloc[test]


def bulk(names=TABLES):
    for name in names:
        ours, pipeline, rows = fitted(name)
        # The peer is given its rows already encoded.
        peer = partial(pipeline[-1].predict_proba, pipeline[0].transform(rows))
        race(
            f"Predict {len(rows):,} rows, {name}",
            partial(ours.predict_proba, rows),
            "LightGBM",
            peer,
        )


def onnx_runner(model, rows):
    """A function that runs the model's export on each row, whose inputs are made beforehand."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as folder:
        steelyard.export_onnx(model, Path(folder) / "model.onnx")
        session = onnxruntime.InferenceSession(Path(folder) / "model.onnx", options)

    def tensor(cell, kind):
        return np.array([[str(cell)]], object) if "string" in kind else np.array([[cell]], float)

    inputs = session.get_inputs()
    feeds = [{it.name: tensor(row[it.name], it.type) for it in inputs} for row in rows]
    return partial(each, partial(session.run, None), feeds)


def each(function, rows):
    return list(map(function, rows))


def one_row():
    for name in TABLES:
        ours, pipeline, rows = fitted(name)
        dicts = rows.head(LONE_ROWS).to_dict("records")
        frames = [rows.iloc[[row]] for row in range(LONE_ROWS)]
        runs = partial(each, ours.predict, dicts), partial(each, pipeline.predict, frames)
        mine, peer, onnx = np.divide(in_turn(*runs, onnx_runner(ours, dicts), repeats=5), LONE_ROWS)
        record_speed(f"One row from a dict, {name}", mine, "OrdinalEncoder and LightGBM", peer)
        record_speed(f"One row from a dict, {name}", mine, "onnxruntime", onnx)


PARTS = {
    "bulk": bulk,
    "others": partial(bulk, ["bank_marketing", "shuttle", "mammography", *MADE_UP]),
    "one_row": one_row,
}

if __name__ == "__main__":
    run(PARTS)
