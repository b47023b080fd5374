"""The leak check's share of `train`, in CPU time: python -m benchmarks.leak_cost FILE..."""

import sys
import warnings
from time import process_time

from steelyard.selection.methods import build_method
from steelyard.validation.schemes import Validation
from steelyard.workflows.dataset import load_dataset
from steelyard.workflows.file_examples import file_examples
from steelyard.workflows.training import run_training

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for path in sys.argv[1:]:
        examples = file_examples(load_dataset(path, "label"), n_jobs=1)[0]
        began = process_time()
        examples = examples.checked()
        kinds = [leak.kind for leak in examples.leaks]
        checking = process_time() - began
        run_training(build_method("auto", n_jobs=1, random_state=0), examples, Validation(), 0)
        rest = process_time() - began - checking
        print(f"{path}: {checking:.2f} s beside {rest:.1f} s ({checking / rest:.1%}), {kinds}")
