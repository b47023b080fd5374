"""Scores and weights as users give them, checked and turned into arrays."""

from typing import Any

import numpy as np

from steelyard.data.features import Floats
from steelyard.metrics.confusion import Values
from steelyard.runtime.errors import InputError

# Probabilities that were rounded for a file add up to 1 only roughly.
_ROUNDING_PER_CLASS = 0.005
_MOST_ROUNDING = 0.05


def check_length(values: Any, n_rows: int, what: str) -> None:
    if len(values) != n_rows:
        raise InputError(
            f"There are {n_rows:,} true labels but {len(values):,} {what}. Give one per row."
        )


def numbers(values: Any, n_rows: int, what: str) -> Floats:
    try:
        array = np.atleast_1d(np.asarray(values))
        if array.dtype != np.float32:
            array = array.astype(np.float64, copy=False, casting="unsafe")
    except (TypeError, ValueError) as error:
        raise InputError(f"The {what} must be numbers: {error}.") from error
    check_length(array, n_rows, what)
    if array.size and not (np.isfinite(array.min()) and np.isfinite(array.max())):
        row = np.argwhere(~np.isfinite(array))[0, 0]
        raise InputError(
            f"The {what} hold a missing or infinite value, first at position {row:,}. "
            "Fill it in, or leave that row out."
        )
    return array


def score_columns(scores: Any, n_rows: int) -> Floats:
    array = numbers(scores, n_rows, "scores")
    if array.ndim > 2 or (array.ndim == 2 and array.shape[1] == 0):
        raise InputError("The scores must be one column, or one column per class.")
    return array[:, None] if array.ndim == 1 else array


def row_values(values: Any, n_rows: int, what: str) -> Values:
    array = numbers(values, n_rows, what).astype(np.float64, copy=False)
    if array.size != n_rows or (array < 0).any():
        raise InputError(f"The {what} must be one number per row, and none below zero.")
    return array.reshape(n_rows)


def are_probabilities(scores: Floats) -> bool:
    if scores.min() < 0 or scores.max() > 1:
        return False
    n_columns = scores.shape[1]
    slack = min(_ROUNDING_PER_CLASS * n_columns, _MOST_ROUNDING) + 1e-6
    return n_columns == 1 or bool(np.abs(np.einsum("ij->i", scores) - 1).max() <= slack)
