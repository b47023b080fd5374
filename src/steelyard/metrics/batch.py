"""Labels, scores and weights as users give them, checked and turned into arrays."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from steelyard.cells.labels import distinct_labels
from steelyard.metrics.confusion import Values
from steelyard.runtime.arrays import Floats, Integers
from steelyard.runtime.errors import InputError, note
from steelyard.runtime.limits import MAX_CLASSES, check_limit

# Probabilities that were rounded for a file add up to 1 only roughly.
_ROUNDING_PER_CLASS = 0.005
_MOST_ROUNDING = 0.05
_MOST_GRADES = 20
_LARGEST = 1e50


class Batch(NamedTuple):
    """Rows with their classes as codes."""

    truth: Integers
    predicted: Integers | None
    scores: Floats | None
    weights: Values | None
    amounts: Values | None

    def take(self, rows: Integers) -> Self:
        columns: list[Any] = [None if column is None else column[rows] for column in self]
        return type(self)(*columns)


def read_batch(
    y_true: Any, y_pred: Any, scores: Any, weights: Any, amounts: Any
) -> tuple[Batch, list[Any], list[Any]]:
    """The rows, and the true and the predicted labels that their codes stand for."""
    true_labels, truth = distinct_labels(y_true)
    if len(_fractions(true_labels)) > _MOST_GRADES:
        raise InputError("The true labels are continuous, as prices are. They must be classes.")
    answers, predicted = true_labels[:0], None
    if y_pred is not None:
        try:
            answers, predicted = distinct_labels(y_pred)
        except InputError as error:
            raise InputError(f"The predictions must be one label per row. {error}") from error
        _check_length(predicted, len(truth), "predictions")
    remedy = "Check the columns of labels."
    check_limit(max(len(true_labels), len(answers)), MAX_CLASSES, "classes", remedy)
    batch = Batch(
        truth,
        predicted,
        None if scores is None else _score_columns(scores, len(truth)),
        None if weights is None else _row_values(weights, len(truth), "weights"),
        None if amounts is None else _row_values(_sizes(amounts), len(truth), "amounts"),
    )
    return batch, true_labels.tolist(), answers.tolist()


def read_abstained(abstained: Any, n_rows: int) -> NDArray[np.bool_] | None:
    """None if every row was answered."""
    if abstained is None:
        return None
    flags = np.asarray(abstained)
    if flags.shape != (n_rows,) or not np.isin(flags, (0, 1)).all():
        raise InputError(f"abstained must be True or False for each of the {n_rows:,} rows.")
    return flags.astype(bool) if flags.any() else None


def _sizes(amounts: Any) -> Floats:
    """As in training, a refund of 50 puts as much at stake as a payment of 50."""
    values = numbers(amounts, "amounts")
    if (values < 0).any():
        note("Negative amounts count by their size.")
    return np.abs(values)


def _fractions(labels: NDArray[Any]) -> NDArray[Any]:
    return labels[labels % 1 != 0] if labels.dtype.kind == "f" else labels[:0]


def _check_length(values: Any, n_rows: int, what: str) -> None:
    if len(values) != n_rows:
        raise InputError(
            f"There are {n_rows:,} true labels but {len(values):,} {what}. Give one per row."
        )


def numbers(values: Any, what: str) -> Floats:
    try:
        array = np.atleast_1d(np.asarray(values))
        if array.dtype != np.float32:
            array = array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"The {what} must be numbers: {error}.") from error
    if not np.isfinite(array).all():
        row = np.argwhere(~np.isfinite(array))[0, 0]
        raise InputError(
            f"The {what} hold a missing or infinite value, first at position {row:,}. "
            "Fill it in, or leave that row out."
        )
    return array


def _score_columns(scores: Any, n_rows: int) -> Floats:
    array = numbers(scores, "scores")
    _check_length(array, n_rows, "rows of scores")
    if array.ndim > 2 or array.size == 0:
        raise InputError("The scores must be one column, or one column per class.")
    return array[:, None] if array.ndim == 1 else array


def _row_values(values: Any, n_rows: int, what: str) -> Values:
    array = numbers(values, what).astype(np.float64, copy=False)
    _check_length(array, n_rows, what)
    if array.size != n_rows or array.min() < 0 or array.max() > _LARGEST:
        raise InputError(
            f"The {what} must be one number per row, none below zero or above {_LARGEST:g}."
        )
    return array.reshape(n_rows)


def rows_add_up(scores: Floats) -> bool:
    """Whether each row could be the probabilities of all the classes."""
    n_columns = scores.shape[1]
    slack = min(_ROUNDING_PER_CLASS * n_columns, _MOST_ROUNDING) + 1e-6
    return n_columns == 1 or bool(np.abs(np.einsum("ij->i", scores) - 1).max() <= slack)
