"""Linear SVMs on a sparse matrix, each class against the rest."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.learners.linear.softmax import Softmax
from steelyard.learners.linear.svm_kernel import Problem, descend, fill_curvatures, fill_term_scales
from steelyard.runtime.arrays import Floats, Integers
from steelyard.runtime.threads import blocks, map_threads

# A column's coefficients for this many classes are two cache lines.
_CLASSES_AT_ONCE = 32
_MOST_PASSES = 15
_FLAT_ENOUGH = 0.1
_LOGIT_PER_MARGIN = 3.0
# An intercept couples all the rows, which slows descent. On many texts it starts from the class's
# share and takes small steps, and half the passes then do as well.
_MANY_TEXTS = 500
_INTERCEPT_SCALE = 0.05
_MOST_PASSES_ON_TEXTS = 7


def fit_svm(
    matrix: sp.csr_array,
    codes: Integers | sp.csr_array,
    costs: Floats,
    n_classes: int,
    first_term: int,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> Softmax:
    """``costs`` are per row. The columns from ``first_term`` on are terms of texts.

    ``codes`` are each row's class, or a 0/1 matrix of rows by labels.
    Margins are scaled to pass for logits, and are not calibrated.
    """
    seed, counted = rng.integers(2**63), costs > 1e-30
    if not counted.all():
        matrix, codes, costs = matrix[counted], codes[counted], costs[counted]
    matrix = matrix.astype(np.float32, copy=False)
    entries = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data
    slacks, has_terms = (0.5 / costs).astype(np.float32), first_term < matrix.shape[1]
    frequencies = np.bincount(matrix.indices, minlength=matrix.shape[1]).astype(np.float32)
    is_quick = has_terms and len(costs) >= _MANY_TEXTS

    def solve(classes: slice) -> NDArray[np.float32]:
        width = classes.stop - classes.start
        bits = np.zeros(n_classes, np.uint32)
        bits[classes] = 1 << np.arange(width)
        own = bits[codes] if isinstance(codes, np.ndarray) else (codes @ bits).astype(np.uint32)
        term_scales = np.ones((matrix.shape[1], width), np.float32)
        curvatures = np.empty((len(own), width), np.float32)
        scale = _INTERCEPT_SCALE if is_quick else 1.0
        problem = Problem(*entries, own, slacks, term_scales, curvatures, scale)
        if has_terms:
            fill_term_scales(problem, frequencies, first_term)
        fill_curvatures(problem)
        duals = np.zeros_like(curvatures)
        coefficients = np.zeros((matrix.shape[1] + 1, width), np.float32)
        for code in range(width if is_quick else 0):
            coefficients[-1, code] = 2 * np.average(own >> code & 1, weights=costs) - 1
        shuffler, steps = np.random.default_rng(seed), np.empty(width, np.float32)
        for _ in range(_MOST_PASSES_ON_TEXTS if is_quick else _MOST_PASSES):
            order = shuffler.permutation(len(own))
            if descend(problem, order, duals, coefficients, steps) < _FLAT_ENOUGH:
                break
        return coefficients * np.float32(_LOGIT_PER_MARGIN)

    # Two groups at least, for two cores. How they are cut must not depend on the cores.
    n_groups = max(-(-n_classes // _CLASSES_AT_ONCE), 1 + (n_classes > 3))
    values = np.hstack(map_threads(solve, blocks(n_classes, -(-n_classes // n_groups)), n_jobs))
    return Softmax(values[:-1], values[-1])
