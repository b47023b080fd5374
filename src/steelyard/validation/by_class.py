"""Rows sorted into their classes, and drawn from each."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from steelyard.runtime.arrays import Integers

_FEWEST_KEPT = 3
_FEWEST_SCREENED = 4000


def rows_by_class(codes: Integers, n_classes: int = 0) -> list[NDArray[np.intp]]:
    """The positions of each class's rows, in order."""
    sizes = np.bincount(codes, minlength=n_classes)
    # As narrow as can be, since NumPy sorts small integers by radix.
    order = np.argsort(codes.astype(np.min_scalar_type(len(sizes))), kind="stable")
    return np.split(order, np.cumsum(sizes)[:-1])


def class_cap(sizes: Integers, budget: int) -> int:
    """The most rows a class may have if small classes stay whole, and all fit the budget."""
    ordered = np.sort(sizes)
    caps = (budget - (np.cumsum(ordered) - ordered)) // np.arange(len(sizes), 0, -1)
    return int(caps.max())


def draw_from(
    members: list[Any], wanted: Integers, rng: np.random.Generator, replace: bool = False
) -> NDArray[np.intp]:
    """That many rows of each class, in order. A class that need not shrink stays as it is."""
    parts = [
        rows if count >= len(rows) else rng.choice(rows, count, replace=replace, shuffle=False)
        for rows, count in zip(members, wanted, strict=True)
    ]
    return np.sort(np.concatenate(parts))


def thinned(
    codes: Integers, most: int, rng: np.random.Generator
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """About ``most`` rows, with small classes kept whole; and how many each of them stands for."""
    if len(codes) <= most:
        return np.arange(len(codes)), np.ones(len(codes))
    sizes = np.bincount(codes)
    wanted = np.minimum(sizes, max(class_cap(sizes, most), _FEWEST_KEPT))
    rows = draw_from(rows_by_class(codes), wanted, rng)
    return rows, (sizes / wanted.clip(1))[codes[rows]]


def screening_rows(codes: Integers) -> NDArray[np.intp]:
    """Enough rows of each class that, if a tenth have a twin, some hundred twins meet."""
    most = max(_FEWEST_SCREENED, int(30 * len(codes) ** 0.5))
    return thinned(codes, most, np.random.default_rng(0))[0]
