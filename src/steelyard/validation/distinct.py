"""The rows that are left when copies count once, in the forms that the leak checks search."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from steelyard.features.parsed import Parsed
from steelyard.runtime.arrays import Integers
from steelyard.validation.columns import Column, columns_of, vector_columns
from steelyard.validation.groups import Groups, apart
from steelyard.validation.spaces import Space, TableSpace, TextSpace

_LONG_VECTOR = 16


@dataclass(frozen=True, eq=False)
class Distinct:
    """``parsed`` and ``columns`` hold the chosen ``rows``; ``codes`` and ``copies`` are of all."""

    parsed: Parsed
    columns: list[Column]
    codes: Integers
    copies: Groups
    rows: Integers

    @property
    def own_codes(self) -> Integers:
        return self.codes if len(self.rows) == len(self.codes) else self.codes[self.rows]

    @cached_property
    def _vectors(self) -> list[list[Column]]:
        return list(vector_columns(self.parsed).values())

    @property
    def every_column(self) -> list[Column]:
        return self.columns + [column for vector in self._vectors for column in vector]

    @property
    def parts(self) -> list[list[Column]]:
        """A long vector is also searched alone, since the columns beside it may differ freely."""
        whole = self.every_column
        return [whole, *(it for it in self._vectors if _LONG_VECTOR <= len(it) < len(whole))]

    def at(self, places: Integers) -> Self:
        if len(places) == len(self.rows):
            return self
        parsed = self.parsed.take(places)
        columns = columns_of(parsed) if len(places) else []
        return replace(self, parsed=parsed, columns=columns, rows=self.rows[places])

    def spread(self, sets: Groups) -> Groups:
        """Sets of these rows, as groups of all rows."""
        among_all = np.full(self.copies.max() + 1, -1)
        among_all[self.copies[self.rows]] = sets
        return apart(among_all[self.copies], among_all[self.copies] < 0)

    def spaces(self) -> Iterator[tuple[list[str], Space]]:
        for part in self.parts:
            if space := TableSpace.of(part):
                yield [], space
        raw, weighting = self.parsed.raw, self.parsed.schema.weighting
        # Subwords are left out, or a few long names would outweigh the rest of a text.
        words = slice((weighting and weighting.first_subword) or None)
        for name, counts in (self.parsed.term_counts() or {"": raw.sparse}).items():
            if raw.terms and (counts := counts[:, words] if words.stop else counts).nnz:
                yield [name] if name else [], TextSpace.of(counts)
