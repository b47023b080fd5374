"""Leak groups: the sets of rows that no split may part."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse as sp

from steelyard.cells.labels import is_missing
from steelyard.features.parsed import Parsed
from steelyard.runtime.arrays import Integers
from steelyard.runtime.errors import InputError
from steelyard.validation.copies import count_table, natural_repeats

Groups = NDArray[np.int32]

# A row that more of the user's groups hold is a stock value, and no copy of one record.
MOST_GROUPS_SHARING = 10
_FEWEST_DISAGREEMENTS = 5


def leak_groups(
    row_keys: Integers | None,
    codes: Integers,
    groups: ArrayLike | None = None,
    rows: Parsed | None = None,
) -> Groups:
    """The user's groups joined with copies, numbered from 0.

    The numbers follow the rows' order, so they do not depend on how keys or groups are spelled.
    """
    named = None if groups is None else group_numbers(groups, len(codes))
    copies = find_copies(row_keys, codes, rows, named)[0]
    return copies if named is None else joined(named, copies)


def find_copies(
    row_keys: Integers | None, codes: Integers, rows: Parsed | None, named: Integers | None = None
) -> tuple[Groups, NDArray[np.bool_]]:
    """A number for each record, and which rows repeat by nature and so stand alone."""
    alone = np.arange(len(codes), dtype=np.int32), np.zeros(len(codes), bool)
    if row_keys is None:
        return alone
    ordered = np.sort(row_keys)
    if (ordered[1:] != ordered[:-1]).all():
        return alone
    distinct = numbered(row_keys)
    natural = natural_repeats(distinct, codes, rows)
    if named is not None:
        natural |= stock_values(distinct, named)
    return (apart(distinct, natural) if natural.any() else distinct), natural


def stock_values(distinct: Integers, named: Integers) -> NDArray[np.bool_]:
    """Per row: whether so many of the user's groups hold it that it joins none of them."""
    holders = np.diff(count_table(distinct, named).indptr)
    return np.asarray(holders > max(MOST_GROUPS_SHARING, 3 * np.median(holders)))[distinct]


def apart(groups: Integers, alone: NDArray[np.bool_]) -> Groups:
    """The same groups, but with each of these rows in a group of its own."""
    return numbered(np.where(alone, -1 - np.arange(len(groups)), groups))


def joined(first: Groups, second: Groups) -> Groups:
    """Rows are together if they are in either grouping, or by a chain of the two."""
    if second.max() == len(second) - 1:
        return first
    offset = int(first.max()) + 1
    return numbered(linked(first, offset + second, offset + int(second.max()) + 1)[first])


def linked(left: Integers, right: Integers, n_rows: int) -> Groups:
    """The connected components of these pairs."""
    from scipy.sparse.csgraph import connected_components

    graph = sp.coo_array((np.ones(len(left), bool), (left, right)), shape=(n_rows, n_rows))
    return np.asarray(connected_components(graph, directed=False)[1], np.int32)


def pairs_within(keys: NDArray[np.generic]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Each row with the one before it that has its key: the fewest pairs that link all."""
    order = np.argsort(keys)
    ordered = keys[order]
    # A stable sort is several times slower, so it is left for the rows that have a twin.
    twins = np.zeros(len(keys), bool)
    same = np.flatnonzero(ordered[1:] == ordered[:-1])
    twins[order[same]] = twins[order[same + 1]] = True
    order = np.flatnonzero(twins)[np.argsort(keys[twins], kind="stable")]
    ordered = keys[order]
    same = np.flatnonzero(ordered[1:] == ordered[:-1])
    return order[same], order[same + 1]


def label_agreement(codes: Integers, left: Integers, right: Integers) -> float:
    """Cohen's kappa of the pairs' labels; 0 if chance would hardly ever make them differ."""
    shares = np.bincount(codes) / len(codes)
    by_chance = (1 - (shares[codes[left]] + shares[codes[right]]) / 2).sum()
    if by_chance < _FEWEST_DISAGREEMENTS:
        return 0.0
    return float(1 - np.count_nonzero(codes[left] != codes[right]) / by_chance)


def first_rows(groups: Integers) -> NDArray[np.intp]:
    """Of groups that are numbered in order of first appearance."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(groups), prepend=-1))


def group_numbers(groups: ArrayLike, n_rows: int) -> NDArray[np.int32]:
    """The user's groups as numbers. A row with no group is a group of its own."""
    if str(getattr(groups, "dtype", "")).endswith("Int128") and hasattr(groups, "to_list"):
        # NumPy has no such type, and floats would merge neighbouring IDs.
        groups = np.array(groups.to_list(), object)
    values = np.asarray(groups)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.shape != (n_rows,):
        raise InputError(f"groups has shape {values.shape}. Give one for each of {n_rows} rows.")
    if values.dtype == object:
        seen: dict[object, int] = {}
        names = (object() if is_missing(name) else name for name in values)
        return np.fromiter((seen.setdefault(name, len(seen)) for name in names), np.int32, n_rows)
    return numbered(values)


def numbered(values: NDArray[np.generic]) -> NDArray[np.int32]:
    """Equal values get equal numbers, counted from 0 in order of first appearance."""
    distinct, inverse = np.unique(values, return_inverse=True, equal_nan=False)
    rows = np.arange(len(values))
    first = np.full(len(distinct), len(values))
    np.minimum.at(first, inverse, rows)
    first = first[inverse]
    numbers: NDArray[np.int32] = (np.cumsum(first == rows, dtype=np.int32) - 1)[first]
    return numbers
