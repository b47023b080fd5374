"""The cost of each kind of mistake, laid out as a confusion matrix is."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from steelyard.metrics.confusion import Values
from steelyard.metrics.labels import find_label, plain
from steelyard.runtime.errors import InputError


def cost_matrix(costs: Any, classes: Iterable[Any]) -> Values:
    """Costs by ``[true class, predicted class]``, from such an array or ``{true: {predicted: cost}}``.

    In a mapping, a mistake that is left out costs 1, and a right answer 0.
    """
    labels = plain(classes)
    cells = costs
    if isinstance(costs, Mapping):
        cells = (1 - np.eye(len(labels))).astype(object)
        for truth, row in costs.items():
            if not isinstance(row, Mapping):
                raise InputError("Give costs as {true class: {predicted class: cost}}.")
            for predicted, cost in row.items():
                cells[find_label(labels, truth), find_label(labels, predicted)] = cost
    try:
        matrix = np.array(cells, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"Costs must be numbers: {error}.") from error
    if matrix.shape != (len(labels), len(labels)) or not np.isfinite(matrix).all():
        raise InputError(
            f"Costs need a finite number for each true class (rows) and each predicted class "
            f"(columns): {len(labels)} by {len(labels)}."
        )
    return matrix
