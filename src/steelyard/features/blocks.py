"""Rows as samplers and learners see them: a dense block beside a sparse one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.runtime.arrays import Floats, Integers

if TYPE_CHECKING:
    from steelyard.features.schema import Schema


@dataclass(frozen=True)
class Features:
    """Either block may have no columns. Features are numbered dense first, then sparse.

    Nothing writes to the blocks, which may be the user's own memory.
    """

    dense: Floats
    """float32 or float64, in C or Fortran order. NaN is a missing value or an unseen level."""

    levels: NDArray[np.int32]
    """Per dense column: 0 for a number, or how many levels its category codes count from 0."""

    sparse: sp.csr_array
    """float32 or float64, with sorted indices and no duplicate entries. NaN is missing."""

    terms: bool
    """Whether the sparse block holds the terms of texts, and not numbers stored sparsely."""

    vectors: tuple[int, ...] = ()
    """The widths of the long vectors, users' own and then embeddings, that end the dense block."""

    schema: "Schema | None" = None
    """Of training rows: the columns that they were encoded from, which a sampler may name."""

    def __len__(self) -> int:
        return len(self.dense)

    @property
    def n_features(self) -> int:
        return int(self.dense.shape[1] + self.sparse.shape[1])

    def without_vectors(self) -> Self:
        width = len(self.levels) - sum(self.vectors)
        dense = np.ascontiguousarray(self.dense[:, :width])
        return replace(self, dense=dense, levels=self.levels[:width], vectors=(), schema=None)

    def take(self, rows: Integers) -> Self:
        sparse = self.sparse[rows] if self.sparse.shape[1] else empty_block(len(rows))
        return replace(self, dense=self.dense[rows], sparse=sparse)

    def part(self, rows: slice) -> Self:
        """Consecutive rows, which share this memory."""
        if rows.stop - rows.start == len(self):
            return self
        starts = self.sparse.indptr[rows.start : rows.stop + 1]
        entries = slice(starts[0], starts[-1])
        stored = self.sparse.data[entries], self.sparse.indices[entries], starts - starts[0]
        sparse = sp.csr_array(stored, shape=(len(starts) - 1, self.sparse.shape[1]))
        return replace(self, dense=self.dense[rows], sparse=sparse)

    def stacked_on(self, others: Sequence[Self]) -> Self:
        """These rows, followed by those of the others."""
        parts = [self, *others]
        return replace(
            self,
            dense=np.concatenate([part.dense for part in parts]),
            sparse=sp.vstack([part.sparse for part in parts], format="csr"),
        )


def empty_block(n_rows: int) -> sp.csr_array:
    return sp.csr_array((n_rows, 0), dtype=np.float32)
