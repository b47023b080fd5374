"""Shares as users state them, and the weights that put rows at a stated prevalence."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steelyard.cells.labels import distinct_labels
from steelyard.cells.matching import find_label
from steelyard.metrics.confusion import Values, ratio
from steelyard.runtime.errors import InputError

EQUAL = "equal"


def stated_shares(prevalence: Any, classes: Any, sizes: Values, positive: int | None) -> Values:
    """Each class's share of the rows to come. With no prevalence, its share of ``sizes``."""
    if isinstance(prevalence, str) and prevalence.strip().lower() == EQUAL:
        return np.asarray((sizes > 0) / np.count_nonzero(sizes))
    return _shares(sizes, shares_by_class(prevalence, "prevalence", classes, positive))


def class_factors(support: Values, shares: Values) -> Values:
    """The weight for each class's rows that gives these shares, at the same total."""
    shares = np.where(support > 0, shares, 0)
    return np.nan_to_num(ratio(shares / shares.sum() * support.sum(), support), nan=1)


def row_factors(factors: Mapping[Any, float], labels: Any) -> Values:
    """Each row's class's factor."""
    distinct, codes = distinct_labels(labels)
    known, values = list(factors), list(factors.values())
    return np.array([values[find_label(known, label)] for label in distinct.tolist()])[codes]


def need_positive(positive: int | None, what: str) -> int:
    if positive is None:
        raise InputError(f"{what} is about one class. Name the positive class.")
    return positive


def shares_by_class(
    given: Any, what: str, classes: NDArray[Any], positive: int | None
) -> dict[int, float]:
    if given is None:
        return {}
    if isinstance(given, Mapping):
        return {
            find_label(classes, label): read_share(share, what) for label, share in given.items()
        }
    return {need_positive(positive, f"A {what}"): read_share(given, what)}


def read_share(given: Any, what: str) -> float:
    part, _, whole = str(given).strip().replace("%", "/100").partition("/")
    try:
        share = float(part) / float(whole or 1)
    except (ValueError, ZeroDivisionError):
        share = np.nan
    if not 0 < share < 1:
        raise InputError(
            f"The {what} must be a share above 0 and below 1, such as 0.05, 5% or 50/1000, "
            f"and not {given!r:.40}."
        )
    return share


def _shares(sizes: NDArray[np.float64], stated: dict[int, float]) -> NDArray[np.float64]:
    """The classes that are not named share what is left, in their own proportions."""
    shares = sizes.copy()
    shares[list(stated)] = 0
    left = 1 - sum(stated.values())
    if left <= 0 if shares.any() else abs(left) > 1e-3:
        raise InputError("The prevalences of all the classes must add up to 1.")
    if shares.any():
        shares *= left / shares.sum()
    shares[list(stated)] = list(stated.values())
    return shares
