"""Several labels a row, beside one-against-rest SVMs and LibMultiLabel's thresholding.

That thresholding fails on new SciPy (1.11 works), so peers run in the Python named by PEER_PYTHON.
"""

import functools
import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import workloads
from benchmarks.harness import record, record_quality, record_speed, run
from benchmarks.multilabel_peer import split
from steelyard import MultiLabelClassifier, evaluate

SETS = ["reuters_90", "goemotions", "bibtex"]


def path_of(name):
    return workloads.data_folder() / "multilabel" / f"{name}.parquet"


@functools.cache
def peers(name):
    python, script = os.environ.get("PEER_PYTHON", sys.executable), "multilabel_peer.py"
    command = [python, "-P", Path(__file__).with_name(script), path_of(name)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


@functools.cache
def ours(name):
    train, labels, test, truth = split(path_of(name))
    MultiLabelClassifier().fit(train[:300], labels[:300])
    start = time.perf_counter()
    model = MultiLabelClassifier().fit(train, labels)
    seconds, result = time.perf_counter() - start, evaluate(truth, model.predict(test))
    return {"seconds": seconds, "macro": result.macro_f1, "micro": result.micro_f1}


def quality():
    for mean in ("macro", "micro"):
        scores = [(ours(it)[mean], max(peer[mean] for peer in peers(it).values())) for it in SETS]
        for name, (mine, theirs) in zip(SETS, scores, strict=True):
            record_quality(f"Multi-label {mean}-F1, {name}", mine, "best peer", theirs)
        mine, theirs = np.mean(scores, axis=0)
        record_quality(f"Multi-label {mean}-F1, mean", mine, "best peer", theirs)


def speed():
    for name in SETS:
        theirs = peers(name)["thresholding"]["seconds"]
        record_speed(f"Multi-label fit, {name}", ours(name)["seconds"], "LibMultiLabel", theirs)


def memory():
    """It runs first, since the peak is the process's. The labels are words of the texts."""
    texts = pl.read_parquet(path_of("goemotions"))["text"][:50_000]
    words = texts.str.to_lowercase().str.extract_all(r"[a-z]{4,}").list.unique()
    counts = words.explode(empty_as_null=False).value_counts().sort("count", "text")
    chosen = set(counts["text"][-1000:])
    MultiLabelClassifier().fit(texts.to_list(), [[*chosen.intersection(it)] for it in words])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    record("1,000 labels on 50,000 texts", f"{peak:.2f} GB")


PARTS = {"memory": memory, "quality": quality, "speed": speed}

if __name__ == "__main__":
    run(PARTS)
