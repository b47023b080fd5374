"""The step from a parent toward a target, new = x + u * (target - x), in its three forms.

Each new row draws from a seed of its own, so the result does not depend on who computes it.
"""

from typing import NamedTuple

import numpy as np

from steelyard.runtime.arrays import Array
from steelyard.runtime.jit import kernel, lean_kernel, step
from steelyard.runtime.primitives import at, random_share

COPIED, WHOLE, TERM, COUNT = 1, 2, 4, 8


class Moves(NamedTuple):
    """Per new row: its parent, its target, how far it goes, and its seed."""

    parent: Array
    target: Array
    step: Array
    seed: Array


class CsrRows(NamedTuple):
    """Sparse rows with sorted columns."""

    starts: Array
    columns: Array
    values: Array


@step
def _blend(own: float, target: float, u: float, kind: int, seed: int, column: int) -> float:
    """The literal step for one value. Where either end is missing or infinite, the parent's own."""
    gap = target - own
    if kind & COPIED or gap - gap != 0:
        return own
    if kind & WHOLE:
        return own + np.floor(u * gap + random_share(seed, column))  # type: ignore[no-any-return]
    return own + u * gap


@kernel
def step_dense(
    parents: Array, targets: Array, kinds: Array, special: Array, moves: Moves, new: Array
) -> None:
    """Every column steps as a real number, in vectors; then the `special` ones are put right."""
    for row in range(len(new)):
        own, target = parents[moves.parent[row]], targets[moves.target[row]]
        u, seed, values = moves.step[row], moves.seed[row], new[row]
        for column in range(len(kinds)):
            gap = target[column] - own[column]
            values[column] = own[column] + (u * gap if gap - gap == 0 else 0.0)
        for column in special:
            values[column] = _blend(own[column], target[column], u, kinds[column], seed, column)


@step
def _value_at(rows: CsrRows, row: int, column: int) -> float:
    low, high = rows.starts[row], rows.starts[row + 1]
    while low < high:
        middle = (low + high) >> 1
        if rows.columns[middle] == column:
            return rows.values[middle]  # type: ignore[no-any-return]
        if rows.columns[middle] < column:
            low = middle + 1
        else:
            high = middle
    return 0.0


@kernel
def step_sparse(
    parents: CsrRows, centres: CsrRows, kinds: Array, moves: Moves, support: bool, new: CsrRows
) -> None:
    """The literal step, on the parent's own columns alone if `support`."""
    end = 0
    for row in range(len(moves.parent)):
        parent, target = moves.parent[row], moves.target[row]
        own, own_stop = parents.starts[parent], parents.starts[parent + 1]
        other = centres.starts[target]
        other_stop = other if support else centres.starts[target + 1]
        while own < own_stop or other < other_stop:
            own_column = parents.columns[own] if own < own_stop else len(kinds)
            other_column = centres.columns[other] if other < other_stop else len(kinds)
            column = own_column if own_column < other_column else other_column
            value = parents.values[own] if own_column == column else 0.0
            toward = centres.values[other] if other_column == column else 0.0
            if support:
                toward = _value_at(centres, target, column)
            own += own_column == column
            other += other_column == column
            value = _blend(value, toward, moves.step[row], kinds[column], moves.seed[row], column)
            new.columns[end], new.values[end] = column, value
            end += new.values[end] != 0
        new.starts[row + 1] = end


@lean_kernel
def sample_terms(
    parents: CsrRows, pools: CsrRows, sizes: Array, kinds: Array, moves: Moves, new: CsrRows
) -> None:
    """Keep each term with probability 1 - u, and draw u documents' worth from the target's pool.

    A pool holds the entries of `sizes` documents, by column. One draw falls in each stretch of
    size / u entries, so the draws come out in order and merge with the parent without a sort.
    """
    end = at(0)
    for row in range(len(moves.parent)):
        parent, target, seed = moves.parent[row], moves.target[row], moves.seed[row]
        u = abs(moves.step[row])
        own, own_stop = at(parents.starts[parent]), at(parents.starts[parent + 1])
        first, length = pools.starts[target], pools.starts[target + 1] - pools.starts[target]
        stretch, draws, begin = sizes[target] / u, 0, end
        while True:
            position = (draws + random_share(seed, len(kinds) + draws)) * stretch
            draws += 1
            spent = not position < length
            drawn = at(first if spent else first + int(position))
            drawn_column = len(kinds) if spent else pools.columns[drawn]
            while own < own_stop and parents.columns[own] <= drawn_column:
                column = parents.columns[own]
                new.columns[end], new.values[end] = column, parents.values[own]
                stays = (random_share(seed, column) >= u) | (kinds[at(column)] & TERM == 0)
                end += at(stays & (parents.values[own] != 0))
                own += at(1)
            if spent:
                break
            value, kind, last = pools.values[drawn], kinds[at(drawn_column)], end - at(1)
            if not kind & TERM or not abs(value) > 0:
                continue
            if end == begin or new.columns[last] != drawn_column:
                new.columns[end], new.values[end] = drawn_column, value
                end += at(1)
            elif kind & COUNT:
                new.values[last] += value
        new.starts[row + 1] = end
