"""The leak check's share of `train`, in CPU time."""

from functools import partial
from time import process_time

from benchmarks.harness import duration, record, run
from benchmarks.workloads import data_folder
from steelyard.cells.options import ReadOptions
from steelyard.selection.methods import build_method
from steelyard.validation.schemes import Validation
from steelyard.workflows.dataset import load_dataset
from steelyard.workflows.file_examples import file_examples
from steelyard.workflows.training import run_training
from steelyard.workflows.training_set import LocalSet


def share(name):
    path = data_folder() / f"{name}.parquet"
    options = ReadOptions(roles={"split": "id"} if name.startswith("text") else {})
    # The first pass loads the kernels.
    for _ in range(2):
        examples = file_examples(load_dataset(path, "label", options), n_jobs=1)[0]
        began = process_time()
        examples = examples.checked()
        kinds = ", ".join(leak.kind for leak in examples.leaks) or "no leak"
        checking = process_time() - began
    method = build_method("auto", n_jobs=1, random_state=0)
    run_training(LocalSet.of(method, examples, Validation(), 0))
    rest = process_time() - began - checking
    times = duration(checking), "the rest of `train`", duration(rest)
    record(f"Leak check, {path.stem} ({kinds})", *times, f"{checking / rest:.1%}")


TABLES = "pima", "yeast", "satimage", "hiva", "adult", "creditcard_fraud", "kddcup99_10pct"
SETS = (*(f"tables/{name}" for name in TABLES), "text/tnews", "text/reuters_r52")
PARTS = {name.partition("/")[2]: partial(share, name) for name in SETS}

if __name__ == "__main__":
    run(PARTS)
