"""Weighted multinomial logistic regression on a dense matrix."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy
from numpy.typing import NDArray

from steelyard.archive.state import Reader, State
from steelyard.runtime.arrays import Floats, Integers, normalised_exp
from steelyard.runtime.threads import blocks

_CELLS_AT_ONCE = 2**21
_MOST_ROTATED_COLUMNS = 600
# About the loss's curvature per row and class near the optimum, times the number of classes.
_USUAL_CURVATURE = 0.1


@dataclass(frozen=True)
class Softmax:
    """``softmax(matrix @ coefficients + intercepts)``."""

    coefficients: NDArray[np.float32]
    intercepts: NDArray[np.float32]

    def __call__(self, matrix: Any) -> NDArray[np.float64]:
        return normalised_exp(np.asfortranarray(matrix @ self.coefficients) + self.intercepts)

    @property
    def centred_coefficients(self) -> NDArray[np.float32]:
        """Less each coefficient's mean over the classes, since softmax ignores a shift."""
        return np.asarray(self.coefficients - self.coefficients.mean(axis=1, keepdims=True))

    def to_state(self) -> State:
        return {"coefficients": self.coefficients, "intercepts": self.intercepts}

    @classmethod
    def from_state(cls, state: Reader, n_columns: int, n_classes: int) -> Self:
        return cls(
            finite_array(state, "coefficients", (n_columns, n_classes)),
            finite_array(state, "intercepts", (n_classes,)),
        )


def finite_array(state: Reader, name: str, shape: tuple[int | None, ...]) -> NDArray[np.float32]:
    array = state.array(name, np.float32, shape)
    state.require((np.abs(array) < 1e12).all(), f"{name} must be finite")
    return array


def fit_softmax(
    matrix: Floats,
    codes: Integers,
    weights: Floats,
    n_classes: int,
    cost: float,
    max_iter: int = 100,
    tolerance: float = 1e-4,
) -> Softmax:
    """Minimise ``cost * weighted log loss + |coefficients|² / 2``, as scikit-learn does.

    Its solver needs several times the steps on correlated columns, and warns from worker threads.
    """
    weights = weights.astype(np.float32)
    mean = weights @ matrix / weights.sum()
    columns = np.ones((matrix.shape[1] + 1, len(matrix)), np.float32)
    np.subtract(matrix.T, mean[:, None], out=columns[:-1])
    penalties = np.append(np.full(len(mean), 1 / cost), 0)[:, None]
    basis = _even_curvature(columns, weights * np.float32(_USUAL_CURVATURE / n_classes), penalties)

    def misfit_of(rows: slice, values: Floats) -> tuple[Any, Floats]:
        odds = values.T.astype(np.float32) @ columns[:, rows]
        own = codes[rows] * np.int64(odds.shape[1]) + np.arange(odds.shape[1])
        odds -= odds.max(axis=0)
        own_logits = odds.flat[own]
        # Further down, float32 turns subnormal and slow.
        total = np.exp(np.maximum(odds, -30, out=odds), out=odds).sum(axis=0)
        odds *= weights[rows] / total
        odds.ravel()[own] -= weights[rows]
        misfit = (weights[rows] * (np.log(total) - own_logits)).sum(dtype=np.float64)
        return misfit, columns[:, rows] @ odds.T

    def loss(position: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        values = basis @ position.reshape(-1, n_classes)
        misfit, slopes = 0.0, penalties * values
        for rows in blocks(len(codes), _CELLS_AT_ONCE // n_classes):
            part, part_slopes = misfit_of(rows, values)
            misfit, slopes = misfit + part, slopes + part_slopes
        gradient = basis.T @ slopes
        return misfit + (penalties * values**2).sum() / 2, gradient.ravel()

    start = np.zeros(len(columns) * n_classes)
    options = {"maxiter": max_iter, "ftol": tolerance}
    found = scipy.optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x
    values = (basis @ found.reshape(-1, n_classes)).astype(np.float32)
    return Softmax(values[:-1], (values[-1] - mean @ values[:-1]).astype(np.float32))


def _even_curvature(columns: Floats, curvatures: Floats, penalties: Floats) -> Any:
    """A basis in which the loss curves about equally in every direction."""
    if len(columns) > _MOST_ROTATED_COLUMNS:
        diagonal = np.einsum("cr,cr,r->c", columns, columns, curvatures) + penalties[:, 0]
        return scipy.sparse.diags_array(diagonal**-0.5)
    scaled = columns * np.sqrt(curvatures)
    hessian = (scaled @ scaled.T).astype(np.float64) + np.diag(penalties[:, 0])
    return inverse_root(hessian, 1e-4 * hessian.diagonal())


def inverse_root(matrix: Floats, ridge: Floats | float) -> NDArray[np.float64]:
    """R such that ``R.T @ matrix @ R`` is near the identity. The ridge absorbs float32 rounding."""
    identity = np.eye(len(matrix))
    while True:
        try:
            root = np.linalg.cholesky(matrix + identity * ridge)
            return np.asarray(scipy.linalg.solve_triangular(root, identity, lower=True).T)
        except np.linalg.LinAlgError:
            ridge = ridge * 10 + 1e-12
