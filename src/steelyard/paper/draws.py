"""The documents of one run: the split, the cut to size, and the cut to imbalance."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from steelyard.cells.labels import Codes
from steelyard.runtime.arrays import Integers
from steelyard.validation.splits import hold_out

TEST_SHARE = 0.3

_RANK_JITTER = 0.2


@dataclass(frozen=True)
class Draw:
    """One repeat's split. Every smaller training set is a prefix of each class's rows."""

    members: list[Integers]
    """Each class's training rows, shuffled."""
    test: Integers
    ranks: NDArray[np.intp]
    """Per class, its place from commonest to rarest in the imbalanced set."""
    n_rows: int

    @classmethod
    def of(cls, codes: Codes, groups: Codes, rng: np.random.Generator) -> Self:
        train, test = hold_out(codes, groups, TEST_SHARE, rng)
        train = rng.permutation(train)
        members: list[Integers] = [train[codes[train] == code] for code in range(codes.max() + 1)]
        # Classes of about one size take turns at being rare; a small one is never made the head.
        jittered = np.bincount(codes) * rng.uniform(1, 1 + _RANK_JITTER, len(members))
        return cls(members, test, np.argsort(np.argsort(-jittered)), len(codes))

    def counts(self, size: int, ratio: int) -> NDArray[np.intp]:
        """Training rows by class: ``size``'s share of them, cut in geometric steps to ``ratio``."""
        whole = np.array([len(rows) for rows in self.members])
        counts = whole * size / self.n_rows
        if ratio > 1:
            largest = counts[self.ranks.argmin()]
            steps = np.geomspace(largest, largest / ratio, len(counts))
            counts = np.minimum(counts, steps[self.ranks])
        return np.array(counts.round().clip(min=1), np.intp)

    def rows(self, size: int, ratio: int) -> Integers:
        counts = self.counts(size, ratio)
        return np.concatenate([rows[:n] for rows, n in zip(self.members, counts, strict=True)])
