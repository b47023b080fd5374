"""Scores of rows that a model did not train on, from which all tuning and judging is done."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from steelyard.archive.state import Reader, State
from steelyard.runtime.arrays import Floats, Integers
from steelyard.validation.by_class import class_cap, rows_by_class

_MOST_ROWS = 40_000
_MOST_CELLS = 600_000
_FEWEST_PER_CLASS = 10


@dataclass(frozen=True, eq=False)
class HeldOut:
    """One entry for each time that a row was scored: never, once, or once a repeat."""

    scores: NDArray[Any]
    """Entries by classes. For the members of a blend, members by entries by classes."""

    codes: NDArray[np.int32]
    rows: NDArray[Any]
    """Each entry's position in the input."""

    groups: NDArray[Any]
    folds: NDArray[np.intp]
    weights: NDArray[np.float64]
    amounts: Mapping[str, Floats] = field(default_factory=dict)
    """What costs may depend on, by the name of its column."""

    decisions: NDArray[np.intp] | None = None
    """The model's answers, where they may differ from its best scores."""

    counts: NDArray[np.float64] | None = None
    """In a `summary`, the independent rows behind each entry: under one for a copy."""

    abstained: NDArray[np.bool_] | None = None

    @classmethod
    def of(
        cls,
        scores: NDArray[Any],
        codes: Integers,
        weights: Floats | None = None,
        groups: Integers | None = None,
        amounts: Mapping[str, Floats] | None = None,
    ) -> Self:
        """Rows that were each scored once, in order."""
        rows = np.arange(len(codes))
        return cls(
            scores,
            codes.astype(np.int32, copy=False),
            rows,
            rows if groups is None else groups,
            np.zeros_like(rows),
            np.ones(len(rows)) if weights is None else np.asarray(weights, np.float64),
            amounts or {},
        )

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def predicted(self) -> NDArray[np.intp]:
        return self.scores.argmax(axis=-1) if self.decisions is None else self.decisions

    def take(self, entries: NDArray[Any]) -> Self:
        return type(self)(
            self.scores[..., entries, :],
            self.codes[entries],
            self.rows[entries],
            self.groups[entries],
            self.folds[entries],
            self.weights[entries],
            {name: column[entries] for name, column in self.amounts.items()},
            None if self.decisions is None else self.decisions[entries],
            None if self.counts is None else self.counts[entries],
            None if self.abstained is None else self.abstained[entries],
        )

    def joined(self, other: Self) -> Self:
        """The entries of both, which must be neither decided nor summarised."""
        names = "codes", "rows", "groups", "folds", "weights"
        codes, rows, groups, folds, weights = (
            np.append(getattr(self, name), getattr(other, name)) for name in names
        )
        scores = np.concatenate([self.scores, other.scores], axis=-2)
        amounts = {name: np.append(own, other.amounts[name]) for name, own in self.amounts.items()}
        return type(self)(scores, codes, rows, groups, folds, weights, amounts)

    def summary(self) -> Self:
        """A bounded number of entries that stand for all. Each class's weights sum to one."""
        scores, codes = self.scores, self.codes
        counted = np.flatnonzero(self.weights > 0)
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
            parts = self.weights[rows] / self.weights[rows].sum()
            together = np.bincount(np.unique(self.groups[rows], return_inverse=True)[1], parts)
            kept.append(rows[starts])
            portions.append(np.add.reduceat(parts, starts))
            counts.append(np.diff(starts, append=len(rows)) / len(rows) / (together**2).sum())
        chosen = self.take(np.concatenate(kept))
        return replace(
            chosen,
            scores=chosen.scores.astype(np.float32),
            weights=np.concatenate(portions),
            amounts={name: column.astype(np.float64) for name, column in chosen.amounts.items()},
            counts=np.concatenate(counts),
        )

    @property
    def support(self) -> NDArray[np.float64]:
        """Per class of a summary: its effective number of independent rows."""
        totals = np.bincount(self.codes, self.counts, self.scores.shape[1])
        return totals.astype(np.float64).round(6)

    def amount(self, column: str | int | None) -> Floats | None:
        return None if column is None else self.amounts.get(str(column))

    def weights_at(self, shares: Floats) -> NDArray[np.float64]:
        """A summary's weights at these class shares, with no class below its support."""
        scale = (self.support[shares > 0] / shares[shares > 0]).max()
        return np.asarray(self.weights * shares[self.codes] * scale)

    def resampled(self, rng: np.random.Generator, draws: int) -> NDArray[np.float64]:
        """For each entry and each draw of the Bayesian bootstrap, a factor on its weight."""
        counts = (np.ones(len(self)) if self.counts is None else self.counts)[:, None]
        return rng.standard_gamma(counts, (len(counts), draws)) / counts

    def to_state(self) -> State:
        """Of a summary. Positions, groups and folds mean nothing without the training rows."""
        return {
            "scores": self.scores,
            "codes": self.codes,
            "weights": self.weights,
            "counts": self.counts,
            "amounts": self.amounts,
        }

    @classmethod
    def from_state(cls, state: Reader, n_classes: int) -> Self:
        scores = state.array("scores", np.float32, (None, n_classes))
        shape = scores.shape[:1]
        codes = state.array("codes", np.int32, shape)
        weights, counts = (state.array(name, np.float64, shape) for name in ("weights", "counts"))
        section = state.section("amounts")
        amounts = {
            name: section.array(name, np.float64, shape) for name in state.value("amounts", dict)
        }
        in_range = [
            (scores >= 0) & (scores <= 2),
            (codes >= 0) & (codes < n_classes),
            (weights >= 0) & (weights <= 2),
            (counts > 0) & (counts < 1e15),
            *(~np.isinf(column) & ~(column < 0) for column in amounts.values()),
        ]
        state.require(all(part.all() for part in in_range), "held-out scores are out of range")
        return replace(cls.of(scores, codes, weights, amounts=amounts), counts=counts)


def _strata(n_rows: int, most: int) -> NDArray[np.intp]:
    """Where each run of ranks starts. The worst-scored rows set cut-offs, so they stand alone."""
    if n_rows <= most:
        return np.arange(n_rows)
    widths = np.geomspace(1, n_rows, most)
    extra = np.floor((widths - 1) * (n_rows - most) / n_rows).astype(np.intp)
    return np.asarray(np.arange(most) + np.append(0, extra[:-1]))
