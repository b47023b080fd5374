"""Columns that name an entity, such as a patient, whose rows share a label."""

import numpy as np

from steelyard.cells.roles import Role
from steelyard.runtime.arrays import Integers
from steelyard.validation.columns import Column, column_of, keys_of
from steelyard.validation.groups import (
    Groups,
    apart,
    first_rows,
    label_agreement,
    numbered,
    pairs_within,
)

_FEWEST_ENTITIES = 15
_FEWEST_COMBINATIONS = 30
_MOST_ROWS_EACH = 200
_LEAST_BEYOND = 0.12
_EXACT = 0.95
_UNRELATED = 0.22
_MOSTLY = 0.6
_MOST_COLLISION = 0.1
_STANDS_OUT = 5
_FEWEST_REPEATS = 0.1
_AGREEMENT = 0.8
_SCREENED_AGREEMENT = 0.6
_BEYOND_NEIGHBOURS = 0.4
_ROWS_TO_SCREEN = 20_000


def may_name_entities(column: Column, codes: Integers, rows: Integers) -> bool:
    """A quick and lenient test on some rows, which clears most columns."""
    if len(column.sample) < _FEWEST_ENTITIES or column.collision * len(codes) < _FEWEST_REPEATS:
        return False
    values, codes = column.values[rows], codes[rows]
    distinct, sizes = np.unique(values, return_counts=True)
    named = np.flatnonzero(~np.isin(values, distinct[sizes > _MOST_COLLISION * len(rows)]))
    left, right = (named[side] for side in pairs_within(values[named]))
    return label_agreement(codes, left, right) >= _SCREENED_AGREEMENT


def entity_groups(column: Column, codes: Integers, groups: Groups) -> Groups | None:
    """A number for each entity, if rows that ``groups`` does not yet join share their label.

    A shop or a manager that only makes a label likelier does not reach the agreement.
    """
    values = column.values
    rows = np.flatnonzero(~np.isnan(values))
    if len(rows) > _ROWS_TO_SCREEN:
        # Whole entities are sampled, so that their rows still meet.
        fraction = np.modf(np.abs(values[rows].astype(np.float64)) * 7919.6180339887)[0]
        enough = max(_ROWS_TO_SCREEN / len(rows), 100 / len(column.sample))
        rows = rows[fraction < enough]
    rows = np.random.default_rng(0).permutation(rows)
    left, right = (rows[side] for side in pairs_within(values[rows]))
    distinct, sizes = np.unique(values[rows], return_counts=True)
    # A value that very many rows hold, such as 0 or "unknown", names no one.
    second = np.sort(sizes)[-2:].min(initial=len(rows))
    stock = distinct[sizes > min(_MOST_COLLISION * len(rows), _STANDS_OUT * second)]
    new = (groups[left] != groups[right]) & ~np.isin(values[left], stock)
    left, right = left[new], right[new]
    if len(left) < _FEWEST_REPEATS * len(rows) or len(np.unique(values[left])) < _FEWEST_ENTITIES:
        return None
    if len(left) < 0.5 * np.count_nonzero(np.isin(values[rows], stock)):
        return None
    agreement = label_agreement(codes, left, right)
    if agreement < _AGREEMENT:
        return None
    if column.role is Role.NUMBER and (column.sample % 1).any():
        # A measurement that repeats in one class alone is coarser there, as round amounts are.
        repeats = np.bincount(codes[left], minlength=codes.max() + 1) / np.bincount(codes).clip(1)
        if np.sort(repeats)[-2] < 0.2 * repeats.max():
            return None
    if column.role in (Role.NUMBER, Role.DATE):
        # A measurement that predicts well also agrees with the values next to it.
        firsts = rows[np.unique(values[rows], return_index=True)[1]]
        differ = codes[firsts[1:]] != codes[firsts[:-1]]
        shares = np.bincount(codes[firsts]) / len(firsts)
        if differ.mean() <= (1 - agreement + _BEYOND_NEIGHBOURS) * (1 - shares @ shares):
            return None
    return apart(numbered(values), np.isin(values, stock))


def combined_entities(
    columns: list[Column], codes: Integers, groups: Groups, screened: Integers
) -> Groups | None:
    """A number for each combination of these columns' values, if those name entities."""
    left, right = pairs_within(keys_of(columns, screened))
    if (agreement := label_agreement(codes[screened], left, right)) < _SCREENED_AGREEMENT:
        return None
    most = agreement - np.clip(10 * (1 - agreement), _LEAST_BEYOND, _BEYOND_NEIGHBOURS)
    # Two columns may have been proposed only for their labels, so they need more proof.
    most = _UNRELATED if len(columns) == 2 else most
    if _neighbours_agree(columns, codes, screened, most):
        return None
    entities = numbered(keys_of(columns))
    sizes = np.bincount(entities)
    own = sizes[entities[screened]]
    is_usual = np.mean((own > 1) & (own <= _MOST_ROWS_EACH)) >= _MOSTLY
    if not is_usual or np.count_nonzero(sizes > 1) < _FEWEST_COMBINATIONS:
        return None
    column = column_of("", Role.ID, entities.astype(np.float64), screened)
    # Columns that combine freely, as shops and devices do, are a name only if labels hardly differ.
    is_free = column.collision < 2 * np.prod([_collision(it, screened) for it in columns])
    return None if is_free and agreement < _EXACT else entity_groups(column, codes, groups)


def _collision(column: Column, rows: Integers) -> float:
    return column_of(column.name, column.role, column.values, rows).collision


def _neighbours_agree(columns: list[Column], codes: Integers, rows: Integers, most: float) -> bool:
    """Whether the next combination, in the order of some column, tends to have the same label.

    That is so of columns that predict well together, and not of a name.
    """
    entities = numbered(keys_of(columns, rows))
    firsts = first_rows(entities)
    # The order of a category's levels may follow a pattern, and means nothing.
    values = [
        keys_of([it], rows[firsts]) if it.role is Role.CATEGORY else it.values[rows[firsts]]
        for it in columns
    ]
    following = np.empty_like(firsts)
    for last in range(0, len(values), len(values) // 12 + 1):
        order = np.lexsort(values[last:] + values[:last])
        following[order] = np.roll(firsts[order], -1)
        if label_agreement(codes[rows], np.arange(len(rows)), following[entities]) > most:
            return True
    return False
