"""The columns of parsed rows, as the leak checks see them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from steelyard.cells.roles import Role
from steelyard.features.matrices import number_features
from steelyard.features.parsed import Parsed
from steelyard.features.row_keys import Keys, row_keys
from steelyard.features.set_aside import dense_names
from steelyard.runtime.arrays import Floats, Integers

_SAMPLE_ROWS = 4000
_MEASURED = 0.02
_PER_VECTOR = 32
_WIDEST_SPARSE = 200
_MOST_SPARSE_CELLS = 10_000_000


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    role: Role
    values: Floats
    """Numbers, the codes of levels, or days since 1970."""

    sample: Floats
    """The distinct values in a sample of the rows, in order, without the missing one."""

    collision: float
    """The chance that two rows have the same value."""

    nearly_unique: bool

    @property
    def is_measured(self) -> bool:
        return self.role is Role.NUMBER and self.collision < _MEASURED

    @cached_property
    def deviation(self) -> float:
        """The standard deviation of some rows, or of the distinct values if those are all alike."""
        values = self.values[:: len(self.values) // _SAMPLE_ROWS + 1]
        values = values[np.isfinite(values)]
        spread = values.std(dtype=np.float64) if len(values) else 0
        return float(spread or self.sample.std(dtype=np.float64))

    def differs(self, left: Integers, right: Integers) -> NDArray[np.bool_]:
        first, second = self.values[left], self.values[right]
        return np.asarray((first != second) & ~(np.isnan(first) & np.isnan(second)))

    def standardised(self, out: Floats, rows: Integers | slice = slice(None)) -> None:
        """Write the distances from a middle value, in standard deviations. A missing one is 0."""
        np.subtract(self.values[rows], self.sample[len(self.sample) // 2], out)
        out /= self.deviation
        out[~(np.abs(out) < 1e15)] = 0

    @cached_property
    def step(self) -> float:
        """The last decimal place that is used, or else the sixth significant digit."""
        values = self.sample[:: len(self.sample) // 200 + 1].astype(np.float64)
        floor = min(1e-5 * np.abs(values).max(), 1e-3 * values.std())
        for decimals in range(7):
            shifted = values * 10.0**decimals
            if (np.abs(shifted - np.rint(shifted)) <= 1e-7 * np.abs(shifted).clip(1, 1e5)).all():
                return float(max(10.0**-decimals, floor))
        return float(floor)


def columns_of(parsed: Parsed) -> list[Column]:
    """One for each input column in the dense block, and those of a narrow sparse matrix."""
    dense, names, sparse = parsed.raw.dense, dense_names(parsed), parsed.raw.sparse
    narrow = sparse.shape[1] <= min(_WIDEST_SPARSE, _MOST_SPARSE_CELLS / len(parsed))
    if not names and not parsed.raw.terms and narrow:
        dense, names = sparse.toarray(), [str(place) for place in range(sparse.shape[1])]
    rows = sample_rows(len(dense))
    found: dict[str, Column] = {}
    roles = parsed.roles
    for place, name in enumerate(names):
        role = roles.get(name, Role.CATEGORY if _has_levels(parsed, place) else Role.NUMBER)
        if name not in found and role in (Role.NUMBER, Role.CATEGORY, Role.DATE):
            found[name] = column_of(name, role, dense[:, place], rows)
    return list(found.values())


def vector_columns(parsed: Parsed) -> dict[str, list[Column]]:
    """Some numbers of each of the user's vectors, under its name. Embeddings follow their texts."""
    schema, found = parsed.schema, {}
    for name, width in schema.vector_widths.items():
        numbers = parsed.raw.dense[:, schema.vector_spans[name]].T[:: width // _PER_VECTOR + 1]
        rows = sample_rows(len(parsed))
        found[name] = [column_of(name, Role.NUMBER, values, rows) for values in numbers]
    return found


def keys_of(columns: list[Column], rows: Integers | slice = slice(None)) -> Keys:
    """Equal for rows that agree in these columns."""
    return row_keys(number_features(np.array([it.values[rows] for it in columns]).T), 1)


def sample_rows(n_rows: int) -> NDArray[np.intp]:
    return np.sort(np.random.default_rng(0).choice(n_rows, min(n_rows, _SAMPLE_ROWS), False))


def _has_levels(parsed: Parsed, place: int) -> bool:
    return place < len(parsed.raw.levels) and bool(parsed.raw.levels[place])


def column_of(name: str, role: Role, values: Floats, rows: Integers | slice) -> Column:
    distinct, counts = np.unique(values[rows], return_counts=True)
    size = float(counts.sum())
    collision = (counts @ (counts - 1.0) + 1) / max(size * (size - 1), 1)
    unique = bool(collision * len(values) < 0.5)
    return Column(name, role, values, distinct[np.isfinite(distinct)], float(collision), unique)
