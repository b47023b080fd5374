"""Prediction sets that hold the true class for a stated share of each class's rows."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steelyard.decisions.calibration import Calibration
from steelyard.metrics.confusion import Values
from steelyard.runtime.arrays import Integers
from steelyard.runtime.errors import note, quoted
from steelyard.validation.held_out import HeldOut

# Held-out scores are kept as float32, and a new score that ties with one must still reach it.
_ROUNDING = 1e-5


def set_thresholds(
    held_out: HeldOut,
    calibration: Calibration,
    shares: Values,
    coverage: float,
    classes: NDArray[Any],
) -> Values:
    """Per class, the probability from which it is in a row's set (Mondrian conformal)."""
    codes, support = held_out.codes, held_out.support
    # Divided by their shares, the probabilities of different classes can be pooled.
    scale = np.maximum(shares, 1e-12)
    own = calibration(held_out.scores)[np.arange(len(codes)), codes] / scale[codes]
    rows = held_out.weights * support[codes]
    needed = math.ceil(coverage / (1 - coverage) - 1e-9)
    small = support < needed
    thresholds = np.zeros(len(classes))
    for code in np.flatnonzero(~small):
        thresholds[code] = _quantile(own[codes == code], rows[codes == code], coverage)
    if small.any():
        outcome = "They are in every set."
        if support[small].sum() >= needed:
            thresholds[small] = _quantile(own[small[codes]], rows[small[codes]], coverage)
            outcome = "They are pooled, so the coverage holds for them together."
        note(
            f"A coverage of {coverage:g} needs {needed} independent held-out rows of a class, "
            f"and these have fewer: {quoted(classes[small])}. {outcome}"
        )
    # Out-of-bag votes come from fewer trees, so they are unanimous more often than new rows' are.
    # A threshold near 1 would then fall short, so a class as likely as the coverage is always in.
    return np.asarray(np.minimum(thresholds * scale, coverage) * (1 - _ROUNDING))


def set_members(probabilities: Values, thresholds: Values) -> tuple[Integers, Integers]:
    """Each member's row and class, likeliest first. An empty set gets the likeliest class."""
    inside = probabilities >= thresholds
    empty = np.flatnonzero(~inside.any(axis=1))
    inside[empty, probabilities[empty].argmax(axis=1)] = True
    rows, codes = np.nonzero(inside)
    shared = np.flatnonzero(np.bincount(rows)[rows] > 1)
    own = rows[shared], codes[shared]
    codes[shared] = own[1][np.lexsort((-probabilities[own], own[0]))]
    return rows, codes


def _quantile(scores: Values, rows: Values, coverage: float) -> float:
    """The highest score that a new row falls below with a chance of at most 1 - coverage."""
    order = np.argsort(scores)
    below = np.cumsum(rows[order]) - rows[order]
    allowed = max((rows.sum() + 1) * (1 - coverage) - 1, 0) + 1e-6
    return float(scores[order[np.count_nonzero(below <= allowed) - 1]])
