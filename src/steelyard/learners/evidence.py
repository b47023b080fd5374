"""The held-out scores that a model keeps, so that its decisions can be tuned again."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from steelyard.archive.state import Reader, State
from steelyard.data.by_class import class_cap, rows_by_class
from steelyard.data.features import Floats, Integers

_MOST_ROWS = 40_000
_MOST_CELLS = 600_000
_FEWEST_PER_CLASS = 10


@dataclass(frozen=True, eq=False)
class Evidence:
    """A bounded number of rows that stand for all the held-out ones."""

    scores: NDArray[np.float32]
    codes: NDArray[np.int32]
    portions: NDArray[np.float64]
    """How much of its class each row stands for."""

    counts: NDArray[np.float64]
    """How many independent rows it stands for: under one for a copy, or a member of a group."""

    columns: dict[str, NDArray[np.float64]]
    """The amounts that costs may depend on, by their column's name."""

    @classmethod
    def of(
        cls,
        scores: Floats,
        codes: Integers,
        weights: Floats | None = None,
        groups: Integers | None = None,
        columns: Mapping[str, Floats] | None = None,
    ) -> Self:
        weights = np.ones(len(codes)) if weights is None else weights
        counted = np.flatnonzero(weights > 0)
        sizes = np.bincount(codes[counted], minlength=scores.shape[1])
        budget = min(_MOST_ROWS, _MOST_CELLS // len(sizes))
        most = max(_FEWEST_PER_CLASS, class_cap(sizes, budget))
        kept, portions, counts = [np.empty(0, np.intp)], [np.empty(0)], [np.empty(0)]
        for code, places in enumerate(rows_by_class(codes[counted])):
            if not len(rows := counted[places]):
                continue
            starts = _strata(len(rows), most)
            if len(starts) < len(rows):
                rows = rows[np.argsort(scores[rows, code])]
            parts = weights[rows] / weights[rows].sum()
            together = parts if groups is None else np.bincount(groups[rows], parts)
            kept.append(rows[starts])
            portions.append(np.add.reduceat(parts, starts))
            counts.append(np.diff(starts, append=len(rows)) / len(rows) / (together**2).sum())
        rows = np.concatenate(kept)
        return cls(
            scores[rows].astype(np.float32),
            codes[rows].astype(np.int32),
            np.concatenate(portions),
            np.concatenate(counts),
            {name: column[rows].astype(np.float64) for name, column in (columns or {}).items()},
        )

    @property
    def support(self) -> NDArray[np.float64]:
        """Per class: as many independent rows of equal weight as would say as much."""
        totals = np.bincount(self.codes, self.counts, self.scores.shape[1])
        return totals.astype(np.float64).round(6)

    def amounts(self, column: str | int | None) -> NDArray[np.float64] | None:
        return None if column is None else self.columns.get(str(column))

    def weights(self, shares: Floats) -> NDArray[np.float64]:
        """Row weights that give the classes these shares, and no class less than its support."""
        scale = (self.support[shares > 0] / shares[shares > 0]).max()
        return np.asarray(self.portions * shares[self.codes] * scale)

    def resampled(self, rng: np.random.Generator, draws: int) -> NDArray[np.float64]:
        """For each row and each draw of the Bayesian bootstrap, a factor on the row's weight."""
        counts = self.counts[:, None]
        return rng.standard_gamma(counts, (len(counts), draws)) / counts

    def to_state(self) -> State:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: Reader, n_classes: int) -> Self:
        scores = state.array("scores", np.float32, (None, n_classes))
        shape = scores.shape[:1]
        codes = state.array("codes", np.int32, shape)
        portions, counts = (state.array(name, np.float64, shape) for name in ("portions", "counts"))
        section = state.section("columns")
        columns = {
            name: section.array(name, np.float64, shape) for name in state.value("columns", dict)
        }
        in_range = [
            (scores >= 0) & (scores <= 2),
            (codes >= 0) & (codes < n_classes),
            (portions >= 0) & (portions <= 2),
            (counts > 0) & (counts < 1e15),
            *(~np.isinf(column) & ~(column < 0) for column in columns.values()),
        ]
        state.require(all(part.all() for part in in_range), "held-out scores are out of range")
        return cls(scores, codes, portions, counts, columns)


def _strata(n_rows: int, most: int) -> NDArray[np.intp]:
    """Where each run of ranks starts. The worst-scored rows set cut-offs, so they stand alone."""
    if n_rows <= most:
        return np.arange(n_rows)
    widths = np.geomspace(1, n_rows, most)
    extra = np.floor((widths - 1) * (n_rows - most) / n_rows).astype(np.intp)
    return np.asarray(np.arange(most) + np.append(0, extra[:-1]))
