"""What a sampler is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from steelyard.features.blocks import Features
from steelyard.runtime.arrays import Floats, Integers
from steelyard.runtime.errors import note
from steelyard.sampling.balance import Counts
from steelyard.sampling.column_kinds import ColumnKinds
from steelyard.sampling.strategy import ClassCounts
from steelyard.validation.by_class import rows_by_class


@dataclass(frozen=True)
class Pool:
    """The rows to treat. Other rows of `features` are never read."""

    features: Features
    codes: Integers
    classes: NDArray[Any]
    rows: Integers
    rng: np.random.Generator
    n_jobs: int | None = -1
    budget: int | None = None
    """The most new rows that may be made, or None to make all that are asked for."""

    copied_sparse: NDArray[np.bool_] | None = None
    """Which columns of the sparse block are categories."""

    findings: dict[str, Any] = field(default_factory=dict)
    """Fitted attributes that come to light in resampling, which must not change the sampler."""

    room: Callable[[int], Floats | None] = lambda n_rows: None
    """Where the dense block of so many new rows could be written, to save copying it later."""

    @cached_property
    def counts(self) -> Counts:
        return self.count(self.rows)

    @cached_property
    def members(self) -> list[Integers]:
        """Each class's rows, in order."""
        places = rows_by_class(self.codes.take(self.rows), len(self.classes))
        return [self.rows.take(own) for own in places]

    @cached_property
    def columns(self) -> ColumnKinds:
        columns = ColumnKinds.of(self.features, self.rows)
        return columns if self.copied_sparse is None else columns.with_copied(self.copied_sparse)

    @property
    def sizes(self) -> ClassCounts:
        return ClassCounts(self.classes, self.counts, self.in_learner)

    @property
    def in_learner(self) -> bool:
        return self.budget is not None

    @property
    def values_per_row(self) -> float:
        return float(self.features.dense.shape[1] + self.features.sparse.nnz / len(self.features))

    def note(self, message: str) -> None:
        """A learner's pools are many and partial, so what holds of one is not worth saying."""
        if not self.in_learner:
            note(message)

    def count(self, rows: Integers) -> Counts:
        return np.bincount(self.codes[rows], minlength=len(self.classes))

    def narrowed(self, rows: Integers) -> Self:
        return replace(self, rows=rows)


@dataclass(frozen=True)
class Resampled:
    """The real rows that stay, and the new rows with their parents."""

    kept: Integers
    new: Features
    parents: Integers
    partners: Integers
    """The row that each new row stepped toward, or -1 for a centre of several."""

    steps: Floats
    shortfall: Floats | float = 1.0
    """Per class, the rows asked for over those that the budget allowed: its weight."""

    @classmethod
    def selection(cls, pool: Pool, kept: Integers) -> Self:
        none = np.zeros(0, np.int64)
        return cls(kept, pool.features.take(none), none, none, np.zeros(0))
