"""Stratified splits that keep each leak group whole."""

import numpy as np
from numpy.typing import NDArray

from steelyard.runtime.arrays import Integers
from steelyard.validation.copies import count_table
from steelyard.validation.placement import place_groups

ALWAYS_TRAINS = -1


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
    counts = count_table(groups, codes)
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
