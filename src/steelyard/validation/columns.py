"""The columns of parsed rows, as the leak checks see them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from steelyard.cells.roles import Role
from steelyard.features.parsed import Parsed
from steelyard.runtime.arrays import Floats

_SAMPLE_ROWS = 4000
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


def dense_names(parsed: Parsed) -> list[str]:
    """A bare matrix's columns go by position."""
    return parsed.schema.sources or [str(place) for place in range(parsed.raw.dense.shape[1])]


def columns_of(parsed: Parsed) -> list[Column]:
    """One for each input column in the dense block, and those of a narrow sparse matrix."""
    dense, names, sparse = parsed.raw.dense, dense_names(parsed), parsed.raw.sparse
    narrow = sparse.shape[1] <= min(_WIDEST_SPARSE, _MOST_SPARSE_CELLS / len(parsed))
    if not names and not parsed.raw.terms and narrow:
        dense, names = sparse.toarray(), [str(place) for place in range(sparse.shape[1])]
    rows = np.sort(np.random.default_rng(0).permutation(len(dense))[:_SAMPLE_ROWS])
    found: dict[str, Column] = {}
    roles = parsed.roles
    for place, name in enumerate(names):
        role = roles.get(name, Role.CATEGORY if _has_levels(parsed, place) else Role.NUMBER)
        if name not in found and role in (Role.NUMBER, Role.CATEGORY, Role.DATE):
            found[name] = column_of(name, role, dense[:, place], rows)
    return list(found.values())


def _has_levels(parsed: Parsed, place: int) -> bool:
    return place < len(parsed.raw.levels) and bool(parsed.raw.levels[place])


def column_of(name: str, role: Role, values: Floats, rows: NDArray[np.intp] | slice) -> Column:
    distinct, counts = np.unique(values[rows], return_counts=True)
    size = float(counts.sum())
    collision = (counts @ (counts - 1.0) + 1) / max(size * (size - 1), 1)
    unique = bool(collision * len(values) < 0.5)
    return Column(name, role, values, distinct[np.isfinite(distinct)], float(collision), unique)
