"""Honest bagging: rows are held out first, by class and in whole groups, and then drawn."""

import math
from bisect import bisect_left

import numpy as np

from steelyard.forest.growing.draws import (
    N_FOLDS,
    Bag,
    assign_oob_folds,
    chance_of_draw,
    list_samples,
    mark_held,
)
from steelyard.forest.growing.workspace import MAX_WEIGHT, STATE, class_bits, new_growth
from steelyard.runtime.arrays import Array, Integers
from steelyard.runtime.primitives import LOW_HALF
from steelyard.validation.splits import stratified_folds

_ROWS_DEALT = 200
_RATE_LEVELS = 256
_SCALES = np.linspace(1, 1 / 4, 49)
_THINNING_POWER = 1.1
"""Trees on fewer rows find a rare class a little less often. This makes up for it, as measured."""


def oob_folds_of(
    codes: Integers, groups: Integers, weights: Array, rng: np.random.Generator
) -> Array:
    """Per row, the OOB fold that decides which trees hold it out. Every tree keeps every class."""
    # Rows without weight are dealt as a class of their own, since they cannot stand for theirs.
    strata = np.where(weights > 0, codes, codes.max() + 1).astype(np.int32)
    folds = _folds(strata, groups, rng)
    sizes = np.bincount(strata)
    counters = np.repeat(1 + np.cumsum(sizes) - sizes, N_FOLDS).reshape(-1, N_FOLDS)
    oob_folds = np.zeros(groups.max() + 1, np.uint32)
    assign_oob_folds(strata, groups.astype(np.int32), folds, counters, oob_folds)
    oob_folds = oob_folds[groups]

    # Groups of mixed classes could leave all of a class in triplets that hold it out together.
    # So one triplet for each class and fold joins triplet 0, and they are held out in step.
    representatives = np.zeros((len(sizes), N_FOLDS + 1), np.uint32)
    representatives[strata, folds] = oob_folds >> 2
    is_joined = np.zeros(len(codes) + 1, bool)
    is_joined[representatives] = True
    oob_folds[is_joined[oob_folds >> 2]] &= 3
    return oob_folds


def _folds(strata: Array, groups: Integers, rng: np.random.Generator) -> Array:
    """Groups and small classes are dealt with care. For the rest, chance does as well."""
    is_alone = (np.bincount(groups) == 1)[groups]
    chances = _ROWS_DEALT / np.maximum(np.bincount(strata, is_alone), 1)
    dealt = np.flatnonzero(~is_alone | (rng.random(len(strata)) < chances[strata]))
    folds = rng.integers(N_FOLDS, size=len(strata), dtype=np.int32)
    renumbered = np.unique(groups[dealt], return_inverse=True)[1]
    folds[dealt] = stratified_folds(strata[dealt], renumbered, N_FOLDS, rng)
    return folds


def never_held(n_rows: int) -> Array:
    return np.full(n_rows, N_FOLDS, np.uint32)


def held_out(oob_folds: Array, seed: int, hold_outs: Array) -> Array:
    """Hold-outs by rows: whether the row is held out."""
    held = np.empty((len(hold_outs), len(oob_folds)), np.bool_)
    mark_held(oob_folds, seed, hold_outs, held)
    return held


def bootstrap_bag(seed: int, codes: Integers, rates: Array, oob_folds: Array) -> Bag:
    """Each row is drawn ``rates`` times on average, over trees of which a third hold it out."""
    rates = rates * min(1.0, MAX_WEIGHT / 4 / rates.sum())
    return Bag(seed, codes.astype(np.uint16), rates.astype(np.float32), True, oob_folds)


def thinned_rates(rates: Array) -> Array:
    """Rates scaled down so that light and heavy rows enter a tree in a weighted bootstrap's ratio.

    A weighted bootstrap takes nearly every heavy row, but a tree here holds a third of them out.
    Full-depth trees follow the distinct rows that they see, whatever their weights, so unless
    light rows are thinned to match, weights lose half their effect.
    """
    heaviest = rates.max()
    if rates.min(where=rates > 0, initial=heaviest) == heaviest:
        return rates
    # Rates are grouped, so that the search costs the same for any number of rows.
    levels = (np.sqrt(rates / heaviest) * _RATE_LEVELS).astype(np.intp)
    counts = np.bincount(levels)
    means, counts = np.bincount(levels, rates)[counts > 0] / counts[counts > 0], counts[counts > 0]
    wanted = counts @ np.expm1(-means) / np.expm1(-means[-1])

    def is_thin_enough(scale: float) -> bool:
        chances = chance_of_draw(means * scale)
        return bool(counts @ chances / chances[-1] <= wanted * 1.01)

    scale = _SCALES[bisect_left(_SCALES[:-1], True, key=is_thin_enough)]
    return np.asarray(rates * scale**_THINNING_POWER)


def drawn_rows(bag: Bag, numbers: range) -> list[Array]:
    """For each of those trees, its rows, each as often as it was drawn."""
    if not bag.varies:
        return [np.arange(len(bag.codes), dtype=np.int32) for _ in numbers]
    n_classes, unused = int(bag.codes.max()) + 1, (np.zeros(1, STATE), np.zeros(1, np.bool_))
    growth = new_growth(*unused, len(bag.codes), n_classes, np.zeros(0, np.int8))
    bag, bits, drawn = bag._replace(balances=False), class_bits(n_classes), []
    for number in numbers:
        samples = growth.samples[: list_samples(bag, number, bits, growth)]
        drawn.append(np.repeat((samples & LOW_HALF).astype(np.int32), samples >> (32 + bits)))
    return drawn


def with_bag(
    bags: list[tuple[Bag, range]], bag: Bag | None, numbers: range
) -> list[tuple[Bag, range]]:
    """Bags and the trees drawn from each. Warm starts on the same rows share one."""
    if bag is None:
        return bags
    if bags and all(np.array_equal(getattr(bags[-1][0], n), getattr(bag, n)) for n in Bag._fields):
        bag = bags[-1][0]
    return [*bags, (bag, numbers)]


def whole_bag(seed: int, codes: Integers, weights: Array, n_classes: int) -> Bag:
    """Every row in every tree. Weights become whole numbers, as fine as will fit."""
    room = min(MAX_WEIGHT / 2 / weights.sum(), 2.0 ** (30 - class_bits(n_classes)) / weights.max())
    is_whole = room >= 1 and (weights == np.round(weights)).all()
    scale = 1.0 if is_whole else 2.0 ** math.floor(math.log2(room))
    rates = np.ceil(weights * scale).astype(np.float32)
    return Bag(seed, codes.astype(np.uint16), rates, False, never_held(len(codes)))


def among_all(bag: Bag, rows: Integers, codes: Integers) -> Bag:
    """A bag of some rows, as one of all the rows that never draws the others."""
    rates = np.zeros(len(codes), np.float32)
    rates[rows] = bag.rates
    return bag._replace(
        codes=codes.astype(np.uint16), rates=rates, oob_folds=never_held(len(codes))
    )
