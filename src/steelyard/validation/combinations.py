"""Sets of columns that may together name an entity: a site and a number, or a join's columns."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from steelyard.cells.roles import Role
from steelyard.runtime.arrays import Integers
from steelyard.validation.columns import Column

_MOST_COLUMNS = 40
_MOST_PAIRED = 6
_PROBES = 48
_SEARCHED_ROWS = 30_000
_PAIRS = 4000


def likely_combinations(columns: list[Column], codes: Integers) -> Iterator[list[Column]]:
    """Those that agree in neighbouring rows, those that agree in the likest rows, and pairs."""
    columns = [it for it in columns if len(it.sample) > 1 and not it.nearly_unique]
    columns = sorted(columns, key=lambda it: it.collision)[:_MOST_COLUMNS]
    if len(columns) < 2:
        return
    rng, n_rows = np.random.default_rng(0), len(codes)
    collisions = np.array([it.collision for it in columns])
    rows = rng.integers(1, n_rows, _PAIRS)
    rows = rows[codes[rows] == codes[rows - 1]]
    for same in (_agree(columns, rows, rows - 1), _likest(columns, collisions, rng)):
        if len(steady := _steady(same, collisions)) > 1:
            yield [columns[place] for place in steady]
    names = [it for it in columns if it.role is not Role.NUMBER or not (it.sample % 1).any()]
    names.sort(key=lambda it: it.role is Role.NUMBER)
    numbers = [it for it in names[_MOST_PAIRED:] if it.role is Role.NUMBER][: _MOST_PAIRED // 2]
    yield from map(list, combinations(names[:_MOST_PAIRED] + numbers, 2))


def _agree(columns: list[Column], left: Integers, right: Integers) -> NDArray[np.bool_]:
    """By [column, pair]."""
    return np.array([~it.differs(left, right) for it in columns])


def _likest(
    columns: list[Column], collisions: NDArray[np.float64], rng: np.random.Generator
) -> NDArray[np.bool_]:
    """How some rows agree with the row that shares most information with each."""
    n_rows = min(len(columns[0].values), _SEARCHED_ROWS)
    probes = rng.choice(n_rows, min(_PROBES, n_rows), replace=False)
    scores = np.zeros((len(probes), n_rows), np.uint8)
    bits = -np.log2(collisions)
    for column, weight in zip(columns, bits * min(2, 255 / bits.sum()), strict=True):
        values = np.ascontiguousarray(column.values[:n_rows])
        scores += (values == values[probes, None]).view(np.uint8) * np.uint8(weight)
    scores[range(len(probes)), probes] = 0
    return _agree(columns, probes, scores.argmax(axis=1))


def _steady(same: NDArray[np.bool_], collisions: NDArray[np.float64]) -> NDArray[np.intp]:
    """The columns that nearly always agree in those pairs that look like rows of one entity."""
    if not same.size:
        return np.empty(0, np.intp)
    excess = (same.mean(axis=1) - collisions) / (1 - collisions).clip(1e-9)
    core = excess >= max(0.3, 0.6 * excess[collisions < 0.5].max(initial=0))
    bits = -np.log(collisions) * core
    alike = bits @ same >= 0.75 * bits.sum()
    if not core.any() or not alike.any():
        return np.empty(0, np.intp)
    return np.flatnonzero(core & (same[:, alike].mean(axis=1) >= 0.95))
