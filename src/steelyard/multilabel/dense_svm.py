"""Linear SVMs for many labels on dense columns, where coordinate descent converges too slowly."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp
from scipy.optimize import minimize

from steelyard.learners.linear.softmax import Softmax
from steelyard.metrics.confusion import Values
from steelyard.runtime.arrays import Floats
from steelyard.runtime.threads import blocks, map_threads

_LABELS_AT_ONCE = 64
_FEW_LABELS = 16
_MOST_STEPS = 50
_LOGIT_PER_MARGIN = 3.0


def fit_dense_svm(
    matrix: Floats, truth: sp.csr_array, costs: Floats, n_jobs: int | None
) -> Softmax:
    """The squared hinge loss, by L-BFGS. Margins are scaled as `fit_svm` scales them."""
    design = np.column_stack([matrix, np.ones(len(matrix), np.float32)])
    costs = costs.astype(np.float32)[:, None]
    # The columns are whitened, with a ridge for the penalty, so that few steps are needed.
    spreads, axes = np.linalg.eigh(((design * costs).T @ design).astype(np.float64))
    scales = (1 + 0.25 * spreads.clip(0)) ** -0.5
    whitening = (axes * scales).astype(np.float32)
    design, penalties = design @ whitening, scales[:, None] ** 2

    def solve(labels: slice) -> NDArray[np.float32]:
        sides = truth[:, labels].toarray().astype(np.float32) * 2 - 1
        shape = design.shape[1], sides.shape[1]

        def loss(flat: Values) -> tuple[float, Values]:
            values = flat.reshape(shape)
            shortfalls = np.maximum(1 - sides * (design @ values.astype(np.float32)), 0)
            pulls = costs * shortfalls
            total = (pulls * shortfalls).sum(dtype=np.float64) + (penalties * values**2).sum() / 2
            return total, (penalties * values - 2 * design.T.dot(pulls * sides)).ravel()

        start, options = np.zeros(shape).ravel(), {"maxiter": _MOST_STEPS, "ftol": 1e-5}
        found = minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x
        return np.asarray(_LOGIT_PER_MARGIN * whitening @ found.reshape(shape), np.float32)

    # Two groups at least, for two cores. How they are cut must not depend on the cores.
    n_labels = truth.shape[1]
    n_groups = max(-(-n_labels // _LABELS_AT_ONCE), 1 + (n_labels > _FEW_LABELS))
    values = np.hstack(map_threads(solve, blocks(n_labels, -(-n_labels // n_groups)), n_jobs))
    return Softmax(values[:-1], values[-1])
