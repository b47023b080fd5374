"""Which rows belong together, and stratified splits that keep them together."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse as sp

from steelyard.cells.labels import is_missing
from steelyard.runtime.arrays import Integers
from steelyard.runtime.errors import InputError
from steelyard.validation.placement import place_groups

ALWAYS_TRAINS = -1


def leak_groups(
    row_keys: Integers | None, codes: Integers, groups: ArrayLike | None = None
) -> NDArray[np.int32]:
    """Number from 0 the sets of rows that no split may part: copies, and the user's groups.

    The numbers follow the rows' order, so they do not depend on how keys or groups are spelled.
    """
    named = None if groups is None else group_numbers(groups, len(codes))
    copies = None if row_keys is None else _copies(row_keys, codes)
    if copies is None:
        return np.arange(len(codes), dtype=np.int32) if named is None else named
    if named is None:
        return copies
    from scipy.sparse.csgraph import connected_components

    nodes = int(named.max() + copies.max()) + 2
    links = (np.ones(len(codes), bool), (named, named.max() + 1 + copies))
    _, component = connected_components(sp.coo_array(links, shape=(nodes, nodes)), directed=False)
    return _numbered(component[named])


def group_numbers(groups: ArrayLike, n_rows: int) -> NDArray[np.int32]:
    """The user's groups as numbers. A row with no group is a group of its own."""
    values = np.asarray(groups)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.shape != (n_rows,):
        raise InputError(f"groups has shape {values.shape}. Give one for each of {n_rows} rows.")
    if values.dtype == object:
        seen: dict[object, int] = {}
        names = (object() if is_missing(name) else name for name in values)
        return np.fromiter((seen.setdefault(name, len(seen)) for name in names), np.int32, n_rows)
    return _numbered(values)


def stratified_folds(
    codes: Integers, groups: Integers | None, n_folds: int, rng: np.random.Generator
) -> NDArray[np.int32]:
    """A fold for each row, or ALWAYS_TRAINS. Any one fold leaves every class in the rest."""
    return _deal(codes, groups, np.full(n_folds, 1 / n_folds), rng)


def hold_out(
    codes: Integers, groups: Integers | None, share: float, rng: np.random.Generator
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Rows to train on, which hold every class, and about ``share`` of each class to test on."""
    tested = _deal(codes, groups, np.array([1 - share, share]), rng) == 1
    return np.flatnonzero(~tested), np.flatnonzero(tested)


def _deal(
    codes: Integers, groups: Integers | None, shares: NDArray[np.float64], rng: np.random.Generator
) -> NDArray[np.int32]:
    if not len(codes):
        return np.empty(0, np.int32)
    groups = np.arange(len(codes)) if groups is None else groups
    counts = _count_table(groups, codes)
    n_groups, n_classes = counts.shape
    starts, classes = counts.indptr.astype(np.int64), counts.indices.astype(np.int64)
    parts = counts.data / np.bincount(codes)[classes]
    owners = np.repeat(np.arange(n_groups), np.diff(starts))

    # Groups that hold much of a class go first, and single rows last, where they even things out.
    sizes = np.bincount(groups)
    sizes[owners[np.bincount(classes)[classes] == 1]] = 0
    several = np.flatnonzero(sizes > 1)
    bulk = np.bincount(owners, parts**2)[several] * rng.uniform(0.5, 1, len(several))
    singles = rng.permutation(np.flatnonzero(sizes == 1))
    order = np.concatenate([several[np.argsort(-bulk)], singles], dtype=np.int64)
    folds = np.full(n_groups, ALWAYS_TRAINS, np.int32)
    held = np.zeros((n_classes + 1, len(shares)))
    place_groups(order, starts, classes, parts, shares, held, folds)

    for code in np.flatnonzero(held[:-1].max(axis=1) > 1 - 0.5 / len(codes)):
        members = owners[classes == code]
        if (folds[members] != ALWAYS_TRAINS).all():
            folds[members[np.argmin(sizes[members])]] = ALWAYS_TRAINS
    return folds[groups]


def _copies(row_keys: Integers, codes: Integers) -> NDArray[np.int32] | None:
    """Numbers for the distinct rows; None if none repeats, or if rows repeat by nature."""
    ordered = np.sort(row_keys)
    if (ordered[1:] != ordered[:-1]).all():
        return None
    distinct = _numbered(row_keys)
    return None if repeat_by_nature(_count_table(distinct, codes)) else distinct


def repeat_by_nature(counts: sp.csr_array) -> bool:
    """Whether the features allow so few rows that new data will repeat these too.

    ``counts`` is by distinct row and class. The most varied class tells: oversampling leaves it
    alone, and pasting a file several times multiplies all its counts alike. Rows that meet by
    chance also tend to differ in their labels.
    """
    varied = np.bincount(counts.indices).argmax()
    in_varied = counts.indices == varied
    repeats = counts.data[in_varied].mean() / np.gcd.reduce(counts.data[in_varied])
    labels = np.diff(counts.indptr)
    disputed = counts.data[np.repeat(labels > 1, labels) & ~in_varied].sum()
    return bool(repeats >= 10 or (repeats >= 2 and 2 * disputed > counts.data[~in_varied].sum()))


def _count_table(groups: Integers, codes: Integers) -> sp.csr_array:
    return sp.csr_array((np.ones(len(codes), np.int64), (groups, codes)))


def _numbered(values: NDArray[np.generic]) -> NDArray[np.int32]:
    """Equal values get equal numbers, counted from 0 in order of first appearance."""
    distinct, inverse = np.unique(values, return_inverse=True, equal_nan=False)
    rows = np.arange(len(values))
    first = np.full(len(distinct), len(values))
    np.minimum.at(first, inverse, rows)
    first = first[inverse]
    numbers: NDArray[np.int32] = (np.cumsum(first == rows, dtype=np.int32) - 1)[first]
    return numbers
