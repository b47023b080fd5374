"""The finished runs, looked up as arrays of runs by repeats."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steelyard.metrics.confusion import Values, ratio
from steelyard.paper.plan import Plan, Run

Figures = dict[str, float]


@dataclass(frozen=True)
class Results:
    plan: Plan
    classes: NDArray[Any]
    figures: dict[tuple[int, Run], Figures]

    def values(self, name: str, runs: Sequence[Run]) -> Values:
        """A row for each run and a column for each repeat. An undefined figure is NaN."""
        repeats = range(self.plan.repeats)
        return np.array([[self.figures[i, run].get(name, np.nan) for i in repeats] for run in runs])

    def means(self, name: str, runs: Sequence[Run]) -> Values:
        return mean_and_spread(self.values(name, runs))[0]

    def by_class(self, name: str, run: Run) -> Values:
        """A row for each class and a column for each repeat."""
        return np.vstack([self.values(key, [run]) for key in class_columns(name, self.classes)])

    def f1_by_rank(self, run: Run) -> Values:
        """As ``by_class``, but from each repeat's commonest class to its rarest."""
        order = self.by_class("rank", run).argsort(axis=0)
        return np.take_along_axis(self.by_class("f1", run), order, axis=0)


def class_columns(name: str, classes: NDArray[Any]) -> list[str]:
    return [f"{name} {label}" for label in classes.tolist()]


def mean_and_spread(values: Values) -> tuple[Values, Values]:
    """Over the repeats in which the figure is defined. The spread is the standard deviation."""
    defined = np.count_nonzero(~np.isnan(values), axis=-1)
    mean = ratio(np.nansum(values, axis=-1), defined)
    squares = np.nansum((values - mean[..., np.newaxis]) ** 2, axis=-1)
    return mean, np.sqrt(ratio(squares, defined - 1))
