"""Rows as points, in which the leak checks look for each row's nearest others."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.cells.roles import Role
from steelyard.runtime.arrays import Floats, Integers
from steelyard.runtime.threads import blocks
from steelyard.validation.columns import Column
from steelyard.validation.neighbours import least_places, nearest_others

_MOST_COLUMNS = 96
_MOST_CELLS = 15_000_000
_LEVEL_DIMENSIONS = 3
_MOST_LEVELS = 14
_POSTINGS = 1500
_FEWEST_TERMS = 4
_TEXTS_AT_ONCE = 500
_ENTRIES_AT_ONCE = 2**21

Neighbours = tuple[NDArray[np.intp], Floats]


@dataclass(frozen=True, eq=False)
class TableSpace:
    """Numbers in standard deviations, and each level of a category at a random point."""

    values: Floats

    @classmethod
    def of(cls, columns: list[Column]) -> Self | None:
        # A category of many levels may name an entity, which has a test of its own.
        most = {Role.NUMBER: np.inf, Role.CATEGORY: _MOST_LEVELS}
        used = [it for it in columns if 1 < len(it.sample) <= most.get(it.role, 0)]
        if len(used) < 2:
            return None
        n_rows, rng = len(used[0].values), np.random.default_rng(0)
        used = used[:: len(used) // min(_MOST_COLUMNS, max(_MOST_CELLS // n_rows, 12)) + 1]
        widths = [_LEVEL_DIMENSIONS if it.role is Role.CATEGORY else 1 for it in used]
        values = np.empty((sum(widths), n_rows), np.float32)
        for column, part in zip(used, np.split(values, np.cumsum(widths)), strict=False):
            if column.role is Role.CATEGORY:
                levels = np.fmax(column.values, -1).astype(np.intp) + 1
                points = rng.standard_normal((len(part), levels.max() + 1), np.float32)
                (points / np.linalg.norm(points, axis=0)).take(levels, 1, part, "clip")
            else:
                column.standardised(part[0])
        return cls(values.T)

    def take(self, rows: Integers) -> Self:
        return type(self)(self.values[rows])

    def nearest(self, rows: Integers, count: int) -> Neighbours:
        return nearest_others(self.values, rows, count)


@dataclass(frozen=True, eq=False)
class TextSpace:
    """Terms weighted by their rarity. A distance is minus the logarithm of a cosine."""

    values: sp.csr_array

    @classmethod
    def of(cls, counts: sp.csr_array) -> Self:
        frequencies = np.bincount(counts.indices).take(counts.indices)
        # A term of one text, such as a ticket's number, teaches a model nothing about its copy.
        rarities = np.log(counts.shape[0] / np.arange(counts.shape[0] + 1).clip(1))
        rarities[1] /= 2
        weights, lengths = rarities.astype(np.float32).take(frequencies), np.diff(counts.indptr)
        squares = sp.csr_array((weights**2, counts.indices, counts.indptr), counts.shape)
        # Very short texts are alike by chance.
        norms = np.where(lengths < _FEWEST_TERMS, np.inf, np.sqrt(squares.sum(axis=1)).clip(1e-9))
        squares.data = weights / np.repeat(norms, lengths)
        return cls(squares)

    def take(self, rows: Integers) -> Self:
        return type(self)(self.values[rows])

    def nearest(self, rows: Integers, count: int) -> Neighbours:
        """Among the texts that share one of its rarer terms. Beyond those, distance is infinite."""
        found = np.concatenate(
            [self._candidates(rows[part], count) for part in blocks(len(rows), _TEXTS_AT_ONCE)]
        )
        left, right, cosines = np.repeat(rows, count), found.ravel(), np.zeros(found.size)
        pairs = np.flatnonzero(left != right)
        size = _ENTRIES_AT_ONCE * self.values.shape[0] // (self.values.nnz + 1) + 1
        for part in (pairs[it] for it in blocks(len(pairs), size)):
            cosines[part] = (self.values[left[part]] * self.values[right[part]]).sum(axis=1)
        with np.errstate(divide="ignore"):
            lengths = -np.log(cosines.clip(0, 1 - 1e-6)).reshape(found.shape)
        order = np.argsort(lengths, axis=1)
        return np.take_along_axis(found, order, axis=1), np.take_along_axis(lengths, order, axis=1)

    @cached_property
    def _postings(self) -> sp.csr_array:
        return self.values.T.tocsr()

    def _candidates(self, rows: Integers, count: int) -> NDArray[np.intp]:
        """By each text's rarest terms, so that the work is bounded. The row itself fills gaps."""
        terms = self.values[rows].tocoo()
        holders = self._postings.indptr[terms.col + 1] - self._postings.indptr[terms.col]
        order = np.lexsort((holders, terms.row))
        totals = np.cumsum(holders[order])
        before = np.append(0, totals)[terms.row.searchsorted(terms.row)]
        kept = order[totals - before <= _POSTINGS]
        rare = sp.csr_array((terms.data[kept], (terms.row[kept], terms.col[kept])), terms.shape)
        shared = rare @ self._postings
        sizes = np.diff(shared.indptr)
        filled = np.arange(max(sizes.max(), count)) < sizes[:, None]
        scores, others = np.zeros(filled.shape, np.float32), np.tile(rows, (filled.shape[1], 1)).T
        scores[filled], others[filled] = -shared.data, shared.indices
        scores[others == rows[:, None]] = 0
        return np.take_along_axis(others, least_places(scores, count), axis=1).astype(np.intp)


Space = TableSpace | TextSpace
