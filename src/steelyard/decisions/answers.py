"""A model's answers, with all that a user may ask about them."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from steelyard.runtime.errors import InputError


@dataclass(frozen=True, eq=False)
class Decisions:
    """What `decide` returns. Every array has one row for each row of X.

    Attributes
    ----------
    labels, codes
        The rule's answer, and its place in ``classes_``. They are there for abstentions too.
    probabilities, confidence
        Of every class, and of the answer.
    abstained
        Whether the confidence is below the least that was asked for, or that ``max_error`` needs.
    top_labels, top_probabilities
        The answer first, then the other classes from the likeliest down.
    reasons
        If asked for: the features that counted most toward the answer, as in ``explain``.
    """

    labels: NDArray[Any]
    codes: NDArray[np.intp]
    probabilities: NDArray[np.float64]
    confidence: NDArray[np.float64]
    abstained: NDArray[np.bool_]
    top_labels: NDArray[Any]
    top_probabilities: NDArray[np.float64]
    reasons: list[Any] | None

    @classmethod
    def of(
        cls,
        classes: NDArray[Any],
        probabilities: NDArray[np.float64],
        codes: NDArray[np.intp],
        top_k: int,
        min_confidence: float,
        reasons: list[Any] | None,
    ) -> Self:
        confidence = probabilities[np.arange(len(codes)), codes]
        top = _ranked(probabilities, codes, top_k)
        return cls(
            classes.take(codes),
            codes,
            probabilities,
            confidence,
            confidence < min_confidence,
            classes.take(top),
            np.take_along_axis(probabilities, top, axis=1),
            reasons,
        )


def explained(model: Any, rows: Any, top: int, labels: Any) -> list[Any]:
    if not hasattr(model, "explain"):
        raise InputError(f"{type(model).__name__} gives no reasons. Use a forest.")
    return list(model.explain(rows, top=top, labels=labels))


def _ranked(
    probabilities: NDArray[np.float64], codes: NDArray[np.intp], count: int
) -> NDArray[np.intp]:
    if not count:
        return np.empty((len(codes), 0), np.intp)
    keys = -probabilities
    keys[np.arange(len(codes)), codes] = -2
    return np.argsort(keys, axis=1, kind="stable")[:, :count]
