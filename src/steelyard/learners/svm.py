"""Linear SVMs on a sparse matrix, each class against the rest."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.data.features import Floats, Integers
from steelyard.learners.softmax import Softmax
from steelyard.learners.svm_kernel import descend
from steelyard.runtime.threads import blocks, map_threads

# A column's coefficients for this many classes are two cache lines.
_CLASSES_AT_ONCE = 32
_MOST_PASSES = 20
_FLAT_ENOUGH = 0.1
_LOGIT_PER_MARGIN = 3.0


def fit_svm(
    matrix: sp.csr_array,
    codes: Integers,
    costs: Floats,
    n_classes: int,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> Softmax:
    """``costs`` are per row. Margins are scaled to pass for logits, and are not calibrated."""
    seed = rng.integers(2**63)
    rows = np.flatnonzero(costs > 1e-30)
    entries = (
        matrix.indptr.astype(np.int64),
        matrix.indices.astype(np.int32),
        matrix.data.astype(np.float32),
    )

    def solve(classes: slice) -> NDArray[np.float32]:
        width = classes.stop - classes.start
        duals = np.zeros((len(codes), width), np.float32)
        coefficients = np.zeros((matrix.shape[1] + 1, width), np.float32)
        labels = (codes - classes.start).astype(np.int32), costs.astype(np.float32)
        shuffler, steps = np.random.default_rng(seed), np.empty(width, np.float32)
        for _ in range(_MOST_PASSES):
            order = shuffler.permutation(rows)
            if descend(*entries, order, *labels, duals, coefficients, steps) < _FLAT_ENOUGH:
                break
        return coefficients * np.float32(_LOGIT_PER_MARGIN)

    values = np.hstack(map_threads(solve, blocks(n_classes, _CLASSES_AT_ONCE), n_jobs))
    return Softmax(values[:-1], values[-1])
