"""Time and memory of the jobs that have no peer, on made-up data of five shapes."""

import sys
from contextlib import chdir
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import steelyard
from benchmarks.harness import duration, in_turn, record, run, seconds, whole_process
from benchmarks.workloads import made_up_table

EXPLAINED_ROWS = 20
# Later commands use the files that earlier ones write.
COMMANDS = [
    "train known.csv --label label -o model --report report.html",
    "train known.csv --label label --test new.csv",
    "retune model --metric balanced_accuracy -o retuned",
    "predict model new.csv -o out.csv",
    "predict model new.csv --coverage 0.9 -o out.csv",
    "predict model few.csv --shap -o out.csv",
    "evaluate new.csv --model model --by region",
    "evaluate new.csv --model model --model retuned",
    "monitor model new.csv",
    "review known.csv --label label -o out.csv",
    "review unlabelled.csv --model model -o out.csv",
    "export model -o out.onnx",
    "train known_tags.csv --label label --label-separator ; -o tags",
    "predict tags new_tags.csv -o out.csv",
    "evaluate new_tags.csv --model tags",
]


def classes(n_rows, n_classes, n_columns):
    """A long tail of classes, each a blob."""
    rng = np.random.default_rng(0)
    codes = (n_classes * rng.random(n_rows) ** 2).astype(int)
    centres = rng.normal(size=(n_classes, n_columns)) * (16 / n_columns) ** 0.5
    numbers = centres[codes] + rng.normal(size=(n_rows, n_columns))
    return pl.DataFrame(numbers.round(3)), np.char.add("class ", codes.astype(str))


def texts(n_rows, n_classes, n_words):
    """Words of Zipf's frequencies, of which one in twenty depends on the class."""
    rng = np.random.default_rng(0)
    codes = (n_classes * rng.random(n_rows) ** 2).astype(int)
    letters = rng.choice(list("etaoinshrdlucmfw"), (50_000, 9))
    words = np.array(["".join(word[: rng.integers(2, 10)]) for word in letters], object)
    ranks = (len(words) ** rng.random((n_rows, n_words))).astype(int)
    ranks += (rng.random(ranks.shape) < 0.05) * 300 * codes[:, None]
    frame = pl.DataFrame({"text": [" ".join(row) for row in words[ranks % len(words)]]})
    return frame, np.char.add("class ", codes.astype(str))


def write_files(frame, labels, n_known):
    rng = np.random.default_rng(1)
    frame = frame.with_columns(
        region=np.char.add("region ", rng.integers(20, size=len(frame)).astype(str)),
        label=pl.Series(labels.tolist()),
    )
    tags = frame.with_columns(label=pl.concat_str("label", "region", separator=";")).drop("region")
    for suffix, rows in {"": frame, "_tags": tags}.items():
        rows[:n_known].write_csv(f"known{suffix}.csv")
        rows[n_known:].write_csv(f"new{suffix}.csv")
    frame[n_known:].drop("label").write_csv("unlabelled.csv")
    frame[-EXPLAINED_ROWS:].write_csv("few.csv")


def calls():
    """The same jobs in Python, on the models that the commands saved."""
    model, tags = steelyard.load("model"), steelyard.load("tags")
    new = pl.read_csv("unlabelled.csv")
    return {
        "predict_proba": partial(model.predict_proba, new),
        "predict_set": partial(model.predict_set, new, 0.9),
        "drift": partial(model.drift, new),
        "next_to_label": partial(model.next_to_label, new),
        "shap_values": partial(model.shap_values, new[-EXPLAINED_ROWS:]),
        "predict, several labels": partial(tags.predict, new),
    }


def measure(make, n_known, n_new):
    frame, labels = make(n_known + n_new)
    shape = f"{n_known:,} and {n_new:,} rows, {frame.width:,} columns, {len(set(labels))} classes"
    with TemporaryDirectory() as folder, chdir(folder):
        write_files(frame, labels, n_known)
        for command in COMMANDS:
            if command.startswith("export") and "text" in frame:
                continue
            words = [sys.executable, "-m", "steelyard", "--quiet", *command.split()]
            taken, memory = whole_process(words)
            record(f"`{command}`, {shape}", f"{duration(taken)}, {memory:.0f} MB")
        for name, call in calls().items():
            record(f"`{name}`, {shape}", duration(in_turn(call, repeats=1)[0]))


def embed():
    for n_rows, n_words in [(500, 10), (10_000, 10), (200, 5_000)]:
        rows = texts(n_rows, 1, n_words)[0]["text"]
        embedder = steelyard.TextEmbedder("all-MiniLM-L6-v2").fit(rows)
        embedder.transform(rows[:1])
        taken = seconds(partial(embedder.transform, rows))
        record(f"`TextEmbedder`, {n_rows:,} texts of {n_words:,} words", duration(taken))


# By name: what makes the rows, how many are trained on, and how many are new.
SHAPES = {
    "small": (partial(made_up_table, n_classes=3), 500, 500),
    "tall": (made_up_table, 100_000, 1_000_000),
    "classes": (partial(classes, n_classes=300, n_columns=20), 20_000, 100_000),
    "wide": (partial(classes, n_classes=3, n_columns=1000), 3_000, 20_000),
    "texts": (partial(texts, n_classes=10, n_words=500), 5_000, 100_000),
}
PARTS = {name: partial(measure, *shape) for name, shape in SHAPES.items()} | {"embed": embed}

if __name__ == "__main__":
    run(PARTS)
