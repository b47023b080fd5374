"""`steelyard train` as a whole process: the main job, start-up, and a large skewed table."""

import os
import statistics
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import duration, record, record_speed, run, whole_process
from benchmarks.workloads import SCRATCH, data_folder, sogouc_folder

STEELYARD = [sys.executable, "-m", "steelyard", "--quiet"]
TRAIN = [*STEELYARD, "train", "-o", SCRATCH / "model.steelyard"]
HERE = Path(__file__).parent


def median_run(command, repeats=3, env=None):
    runs = [whole_process(command, env) for _ in range(repeats)]
    return [statistics.median(figures) for figures in zip(*runs, strict=True)]


def corpus():
    folder = sogouc_folder()
    reading = ["--encoding", "gb18030", "--encoding-errors", "replace"]
    command = [*TRAIN, folder, *reading, "--method", "arsa-forest"]
    whole_process([*command, "--trees", 3])
    ours, our_memory = median_run(command)
    peer, peer_memory = whole_process([sys.executable, HERE / "peer_train_script.py", folder])
    record_speed("`train --method arsa-forest`, SogouC", ours, "script", peer)
    sizes = f"{our_memory:.0f} MB", "script", f"{peer_memory:.0f} MB"
    record("Its peak memory", *sizes, f"{peer_memory / our_memory:.1f}x")
    seconds, memory = whole_process([*TRAIN, folder, *reading])
    record("`train` (auto), SogouC", f"{seconds:.3g} s, {memory:.0f} MB")


def start_up():
    record("`steelyard --help`", duration(median_run([*STEELYARD, "--help"], 7)[0]))
    example = [*TRAIN, HERE.parent / "examples" / "page_blocks.csv", "--label", "label"]
    with TemporaryDirectory() as empty:
        env = os.environ | {"NUMBA_CACHE_DIR": empty}
        first, later = whole_process(example, env)[0], median_run(example, env=env)[0]
    record("The example's `train`, first time", duration(first))
    record("The example's `train`, compiled", duration(later))


def skewed():
    table = data_folder() / "tables" / "kddcup99_10pct.parquet"
    seconds, memory = whole_process([*TRAIN, table, "--label", "label", "--method", "arsa-forest"])
    work = "`train --method arsa-forest`, kddcup99_10pct"
    record(work, f"{seconds:.0f} s, {memory:.0f} MB")


PARTS = {"corpus": corpus, "start-up": start_up, "skewed": skewed}

if __name__ == "__main__":
    SCRATCH.mkdir(parents=True, exist_ok=True)
    run(PARTS)
