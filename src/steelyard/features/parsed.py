"""Rows as typed columns and term counts, before any encoder is fitted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.cells.roles import Role
from steelyard.features.blocks import Features
from steelyard.features.matrices import (
    number_features,
)
from steelyard.features.row_keys import combined, row_keys
from steelyard.features.schema import Schema
from steelyard.runtime.arrays import Integers

if TYPE_CHECKING:
    import polars as pl

    from steelyard.features.text.vocabulary import Vocabulary


@dataclass(frozen=True, eq=False)
class Parsed:
    """Rows that have been read once, and that any steelyard classifier takes as X."""

    schema: Schema

    raw: Features
    """Texts are counts, not yet weighted; category codes are positions in ``levels``."""

    levels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    text_keys: NDArray[np.uint64] | None = None
    """A hash of each normalised text, with a column for each text column."""
    vocabularies: "Mapping[str, Vocabulary]" = field(default_factory=dict)
    texts: "Mapping[str, pl.Series]" = field(default_factory=dict)
    """Each text column as written, for a classifier that asks for embeddings."""
    stated: frozenset[str] = frozenset()
    """The columns whose roles the user gave, which the leak check leaves as they are."""

    def __len__(self) -> int:
        return len(self.raw)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.schema.n_columns

    @property
    def roles(self) -> dict[str, Role]:
        return self.schema.roles

    def take(self, rows: Integers) -> Self:
        keys = None if self.text_keys is None else self.text_keys[rows]
        positions = np.arange(len(self))[rows] if self.texts else rows
        texts = {name: column.gather(positions) for name, column in self.texts.items()}
        return replace(self, raw=self.raw.take(rows), text_keys=keys, texts=texts)

    def __getitem__(self, key: Any) -> Self:
        """Rows, in the ways that scikit-learn's splitters ask for them."""
        rows = key[0] if isinstance(key, tuple) else key
        return self.take(np.atleast_1d(np.arange(len(self))[rows]))

    def term_counts(self) -> dict[str, sp.csr_array]:
        names, counts = self.schema.having(Role.TEXT), self.raw.sparse
        if len(names) <= 1:
            return dict.fromkeys(names, counts)
        width = counts.shape[1] // len(names)
        return {name: counts[:, i * width : (i + 1) * width] for i, name in enumerate(names)}

    def row_keys(self) -> NDArray[np.uint64]:
        """Equal for rows that match in all but IDs, and the case, spacing and marks of texts."""
        if self.text_keys is None:
            return row_keys(self.raw)
        # Texts that count as copies may still differ in their embeddings.
        dense = self.raw.dense[:, : self.schema.dense_width - self.schema.embedded_width]
        return row_keys(number_features(dense)) + combined(self.text_keys)
