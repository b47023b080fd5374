"""From SHAP values of logits to values that sum to the probabilities."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import exprel

from steelyard.runtime.arrays import normalised_exp
from steelyard.runtime.threads import blocks

_CELLS_AT_ONCE = 2**20


def rescale_to_probabilities(values: NDArray[np.float64], expected: NDArray[np.float64]) -> None:
    """Change rows by columns by classes in place, to sum to the change in the softmax.

    With p the row's probabilities, q those of the expected logits and d the change in the logits,
    p[k] - q[k] is the sum over j of p[k] q[j] - q[k] p[j]. Each term is d[k] - d[j] times the
    logarithmic mean of its two products, and so is shared among the columns as d[k] - d[j] is.
    """
    _, n_columns, n_classes = values.shape
    base = normalised_exp(expected[None])[0]
    for rows in blocks(len(values), _CELLS_AT_ONCE // (n_classes * (n_classes + n_columns)) + 1):
        part = values[rows]
        changes = part.sum(axis=1)
        products = normalised_exp(expected + changes)[:, :, None] * base
        gaps = np.abs(changes[:, :, None] - changes[:, None, :])
        slopes = np.maximum(products, products.transpose(0, 2, 1)) * exprel(-gaps)
        slopes[:, np.arange(n_classes), np.arange(n_classes)] = 0
        values[rows] = part * slopes.sum(axis=1)[:, None] - part @ slopes
