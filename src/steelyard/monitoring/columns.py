"""Which of a model's columns are monitored, and the counts that rows are reduced to."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from steelyard.archive.state import Reader, State
from steelyard.cells.missing import is_missing_spelling
from steelyard.cells.roles import Role
from steelyard.features.encoder import Encoder
from steelyard.features.parsed import Parsed
from steelyard.metrics.confusion import Values
from steelyard.runtime.arrays import Floats

QUANTILES = np.array([0, 0.02, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.98, 1])
LEVELS_KEPT = 40
OTHER, UNSEEN, MISSING = range(LEVELS_KEPT, LEVELS_KEPT + 3)
_VECTOR_PARTS = 16
_SPARSE_COLUMNS = 256


@dataclass(frozen=True, eq=False)
class ColumnCounts:
    """Sums over rows, which add up across batches. A profile stacks them along a first axis."""

    numbers: Values
    """Per number: the rows below each edge and up to it, in turn; and last, those with a value."""

    levels: Values
    """Per category: the rows of each kept level, and then of OTHER, UNSEEN and MISSING."""

    unknown: Values
    """Per text: the sum over rows of the share of a row's words that training lacked."""

    @property
    def parts(self) -> tuple[Values, Values, Values]:
        return self.numbers, self.levels, self.unknown

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(np.add, self.parts, other.parts))

    def __mul__(self, factor: float) -> Self:
        return type(self)(*(part * factor for part in self.parts))


@dataclass(frozen=True, eq=False)
class ColumnBins:
    """The numbers are dense features, then sparse ones, then each text's length in words."""

    encoder: Encoder
    sparse_columns: NDArray[np.int32]
    """The best filled columns of a sparse matrix."""

    edges: NDArray[np.float32]
    """Per number, its `QUANTILES` in training."""

    kept_levels: NDArray[np.int32]
    """Per category, the encoder's codes of its commonest levels, padded with -1."""

    @classmethod
    def of(cls, encoder: Encoder, rows: Parsed) -> Self:
        columns = np.empty(0, np.int32)
        if not encoder.schema.roles and rows.raw.sparse.shape[1]:
            filled, counts = np.unique(rows.raw.sparse.indices, return_counts=True)
            best = np.argsort(-counts, kind="stable")[:_SPARSE_COLUMNS]
            columns = np.sort(filled[best]).astype(np.int32)
        kept = np.full((len(encoder.categories), LEVELS_KEPT), -1, np.int32)
        for own, name in zip(kept, encoder.categories, strict=True):
            codes, counts = _level_counts(encoder, rows, name)
            totals = np.bincount(codes[codes >= 0], counts[codes >= 0])
            best = np.argsort(-totals, kind="stable")[: min(np.count_nonzero(totals), LEVELS_KEPT)]
            own[: len(best)] = best
        values = cls(encoder, columns, np.empty(0, np.float32), kept).sorted_numbers(rows)
        last = np.maximum(np.count_nonzero(values == values, axis=1) - 1, 0)
        edges = np.take_along_axis(values, np.rint(last[:, None] * QUANTILES).astype(np.intp), 1)
        return cls(encoder, columns, np.where(np.isnan(edges), np.float32(0), edges), kept)

    @cached_property
    def _dense_columns(self) -> list[int]:
        schema = self.encoder.schema
        if not schema.roles:
            return list(range(schema.dense_width))
        widths = {Role.NUMBER: 1, Role.DATE: 1, Role.VECTOR: _VECTOR_PARTS}
        firsts: dict[str, int] = {}
        return [
            place
            for place, name in enumerate(schema.sources)
            if place - firsts.setdefault(name, place) < widths.get(schema.roles[name], 0)
        ]

    @cached_property
    def number_names(self) -> list[str]:
        features = [*self._dense_columns, *self.sparse_columns.tolist()]
        return [*map(self.encoder.source, features), *self.encoder.term_weights]

    @cached_property
    def number_roles(self) -> NDArray[np.str_]:
        roles = self.encoder.roles
        return np.array([roles.get(name, Role.NUMBER).value for name in self.number_names], str)

    def level_name(self, category: int, place: int) -> str:
        levels = list(self.encoder.categories.values())[category]
        return list(levels)[int(self.kept_levels[category, place])]

    def sorted_numbers(self, rows: Parsed) -> NDArray[np.float32]:
        """Numbers by rows, NaN last. As float32, so that a value's precision cannot matter."""
        parts = [rows.raw.dense.T[self._dense_columns]]
        if len(self.sparse_columns):
            parts.append(rows.raw.sparse[:, self.sparse_columns].toarray().T)
        for owners, _ in self._words(rows):
            lengths = np.bincount(owners, minlength=len(rows))
            parts.append(np.where(lengths, lengths, np.nan)[None])
        values = np.empty((sum(map(len, parts)), len(rows)), np.float32)
        with np.errstate(over="ignore"):
            np.concatenate(parts, out=values)
        values.sort(axis=1)
        return values

    def count(self, rows: Parsed, values: Floats, in_training: bool = False) -> ColumnCounts:
        """``values`` are the `sorted_numbers`.

        In training, a word or a level counts as unknown if no other row has it, which is how
        often a new row will have an unknown one (Good-Turing).
        """
        numbers = np.empty((len(values), 2 * len(QUANTILES) + 1))
        for below, column, limits in zip(numbers, values, self._limits, strict=True):
            below[:] = column.searchsorted(limits, "right")
        levels = np.zeros((len(self.kept_levels), MISSING + 1))
        for own, kept, name in zip(levels, self.kept_levels, self.encoder.categories, strict=True):
            codes, counts = _level_counts(self.encoder, rows, name)
            own[:OTHER] = counts @ ((codes[:, None] == kept) & (kept >= 0))
            own[UNSEEN], own[MISSING] = counts[codes == -1].sum(), counts[codes == -2].sum()
            own[OTHER] = len(rows) - own.sum()
        unknown = []
        for owners, frequencies in self._words(rows):
            lengths = np.bincount(owners, minlength=len(rows))
            unknown.append(np.sum(1 / lengths[owners[frequencies <= in_training]]))
        return ColumnCounts(numbers, levels, np.array(unknown, np.float64))

    def lone_level_shares(self, rows: Parsed) -> Values:
        """Per category, the share of rows whose level no other row has."""
        found = (_level_counts(self.encoder, rows, name) for name in self.encoder.categories)
        return np.array([np.sum(counts[codes >= 0] == 1) / len(rows) for codes, counts in found])

    @cached_property
    def _limits(self) -> NDArray[np.float32]:
        limits = np.full((len(self.edges), 2 * len(QUANTILES) + 1), np.inf, np.float32)
        limits[:, :-1:2] = np.nextafter(self.edges, np.float32(-np.inf))
        limits[:, 1::2] = self.edges
        return limits

    def _words(self, rows: Parsed) -> list[tuple[NDArray[np.intp], NDArray[np.int32]]]:
        """Per text column, for each word of each row: the row, and the training texts with it."""
        found, counter = [], self.encoder.schema.counter
        for name, counts in rows.term_counts().items():
            assert counter
            is_word = counts.indices < counter.word_buckets
            owners = np.repeat(np.arange(len(rows)), np.diff(counts.indptr))[is_word]
            frequencies = self.encoder.term_weights[name].frequencies
            found.append((owners, frequencies[counts.indices[is_word]]))
        return found

    def to_state(self) -> State:
        return {
            "sparse_columns": self.sparse_columns,
            "edges": self.edges,
            "kept_levels": self.kept_levels,
        }

    @classmethod
    def from_state(cls, state: Reader, encoder: Encoder) -> Self:
        columns = state.array("sparse_columns", np.int32, (None,))
        width = 0 if encoder.schema.roles else encoder.schema.sparse_width
        state.require(((columns >= 0) & (columns < width)).all(), "profiled columns must exist")
        kept = state.array("kept_levels", np.int32, (len(encoder.categories), LEVELS_KEPT))
        sizes = np.array([len(levels) for levels in encoder.categories.values()])
        state.require(((kept >= -1) & (kept < sizes[:, None])).all(), "profiled levels must exist")
        edges = state.array("edges", np.float32, (None, len(QUANTILES)))
        bins = cls(encoder, columns, edges, kept)
        in_order = (edges[:, 1:] >= edges[:, :-1]).all() and len(edges) == len(bins.number_names)
        state.require(in_order, "each profiled number needs its quantiles, in order")
        return bins


def _level_counts(
    encoder: Encoder, rows: Parsed, name: str
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The encoder's code of each level in the rows (-1 unseen, -2 missing), and its count."""
    cells, learned = rows.levels[name], encoder.categories[name]
    places = np.fmin(rows.raw.dense[:, encoder.schema.category_positions[name]], len(cells))
    counts = np.bincount(places.astype(np.intp))
    used = np.flatnonzero(counts)

    def code(place: int) -> int:
        if place == len(cells):
            return -2
        if (level := encoder.level_meant(name, cells[place])) is not None:
            return learned[level]
        return -2 if is_missing_spelling(cells[place].strip()) else -1

    return np.array([*map(code, used.tolist())], np.intp), counts[used]
