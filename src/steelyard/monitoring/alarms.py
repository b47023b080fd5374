"""Alarms, and the test that each must pass: two shares that differ beyond chance."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import rel_entr

from steelyard.metrics.confusion import Values


@dataclass(frozen=True)
class Alarm:
    """One way in which new rows differ from the training rows.

    ``column`` is None for the model's scores and answers. ``expected`` and ``observed`` are the
    shares that the message quotes, and ``reliance`` is the column's share of the importances.
    """

    column: str | None
    kind: str
    message: str
    expected: float
    observed: float
    reliance: float | None = None


def significant(
    expected: ArrayLike,
    n_expected: ArrayLike,
    observed: ArrayLike,
    n_observed: ArrayLike,
    risk: float,
) -> NDArray[np.bool_]:
    """The two-sample G-test, with Chernoff's bound in place of the chi-squared tail.

    The bound is conservative for small counts, and also holds for means of values from 0 to 1.
    An undefined share is never significant.
    """
    p, q = np.clip(expected, 0, 1), np.clip(observed, 0, 1)
    m, n = np.asarray(n_expected), np.asarray(n_observed)
    with np.errstate(invalid="ignore", divide="ignore"):
        pooled = np.clip((m * p + n * q) / (m + n), 1e-15, 1 - 1e-15)

        def divergence(share: Values) -> Values:
            return np.asarray(rel_entr(share, pooled) + rel_entr(1 - share, 1 - pooled))

        return np.asarray(m * divergence(p) + n * divergence(q) > np.log(2 / risk))
