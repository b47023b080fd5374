"""Linear SVMs on a sparse matrix, each class against the rest."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp
from scipy.special import ndtri

from steelyard.learners.linear.softmax import Softmax
from steelyard.learners.linear.svm_kernel import Problem, descend
from steelyard.runtime.arrays import Floats, Integers
from steelyard.runtime.threads import blocks, map_threads

# A column's coefficients for this many classes are two cache lines.
_CLASSES_AT_ONCE = 32
_MOST_PASSES = 15
_FLAT_ENOUGH = 0.1
_LOGIT_PER_MARGIN = 3.0
_LEAST_RATE = 5e-4
_LEAST_SCALE = 0.1


def fit_svm(
    matrix: sp.csr_array,
    codes: Integers,
    costs: Floats,
    n_classes: int,
    first_term: int,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> Softmax:
    """``costs`` are per row. The columns from ``first_term`` on are terms of texts.

    Margins are scaled to pass for logits, and are not calibrated.
    """
    seed, counted = rng.integers(2**63), costs > 1e-30
    if not counted.all():
        matrix, codes, costs = matrix[counted], codes[counted], costs[counted]
    matrix = matrix.astype(np.float32, copy=False)
    entries = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data
    squares, slacks = matrix.power(2), (0.5 / costs).astype(np.float32)

    def solve(classes: slice) -> NDArray[np.float32]:
        own = (codes - classes.start).astype(np.int32)
        width = classes.stop - classes.start
        term_scales = np.ones((matrix.shape[1], width), np.float32)
        if first_term < matrix.shape[1]:
            term_scales[first_term:] = _term_scales(squares[:, first_term:], own, width)
        curvatures = squares @ term_scales + (1 + slacks[:, None])
        problem = Problem(*entries, own, slacks, term_scales, curvatures)
        duals = np.zeros_like(curvatures)
        coefficients = np.zeros((matrix.shape[1] + 1, width), np.float32)
        shuffler, steps = np.random.default_rng(seed), np.empty(width, np.float32)
        for _ in range(_MOST_PASSES):
            order = shuffler.permutation(len(codes))
            if descend(problem, order, duals, coefficients, steps) < _FLAT_ENOUGH:
                break
        return coefficients * np.float32(_LOGIT_PER_MARGIN)

    # Two groups at least, for two cores. How they are cut must not depend on the cores.
    n_groups = max(-(-n_classes // _CLASSES_AT_ONCE), 1 + (n_classes > 3))
    values = np.hstack(map_threads(solve, blocks(n_classes, -(-n_classes // n_groups)), n_jobs))
    return Softmax(values[:-1], values[-1])


def _term_scales(squares: sp.csr_array, codes: Integers, n_classes: int) -> Floats:
    """Terms by classes: more for a term whose rate in the class is far from its rate outside.

    This is Forman's bi-normal separation, scaled so that a class's own rows keep their length.
    It lets a class of a few documents rest on its key words, and not on all that they contain.
    """
    n_rows, n_terms = squares.shape
    entry_codes = np.repeat(codes, np.diff(squares.indptr))
    inside = (entry_codes >= 0) & (entry_codes < n_classes)
    cells = squares.indices[inside] * np.int64(n_classes) + entry_codes[inside]

    def by_cell(weights: Floats | None) -> NDArray[np.float32]:
        totals = np.bincount(cells, weights, n_terms * n_classes)
        return totals.reshape(n_terms, n_classes).astype(np.float32)

    def score(counts: Floats, sizes: Floats) -> Floats:
        return np.asarray(ndtri((counts / sizes.clip(1)).clip(_LEAST_RATE, 1 - _LEAST_RATE)))

    within, sizes = by_cell(None), (codes[:, None] == np.arange(n_classes)).sum(0, np.float32)
    outside = np.bincount(squares.indices, minlength=n_terms).astype(np.float32)[:, None] - within
    separations = np.abs(score(within, sizes) - score(outside, n_rows - sizes))
    lengths = (by_cell(squares.data[inside]) * separations).sum(axis=0) / sizes.clip(1)
    return np.asarray(_LEAST_SCALE + separations * ((1 - _LEAST_SCALE) / lengths.clip(0.05)))
