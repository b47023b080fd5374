"""Which rows a tree holds out, and how often it draws each of the others."""

from typing import NamedTuple

import numpy as np

from steelyard.forest.growing.workspace import MAX_WEIGHT, Growth
from steelyard.runtime.arrays import Array
from steelyard.runtime.jit import lean_kernel, lean_step
from steelyard.runtime.primitives import LOW_HALF, at, random_bits, whole

N_FOLDS = 3
_POISSON = (155, 233, 252)
"""In 256ths, the chances that Poisson(1/2) is at most 0, 1 and 2."""
_WEIGHT_PER_DRAW = 64
"""Weights are whole numbers. Balancing scales them by at least this, so rounding matters little."""


class Bag(NamedTuple):
    """The rows that trees draw from."""

    seed: int
    codes: Array
    rates: Array
    """float32: a row that is not held out is drawn this many times, rounded at random."""
    varies: bool
    """Whether each rate is first multiplied by 1 + Poisson(1/2), as in a bootstrap."""
    oob_folds: Array
    """uint32: triplet << 2 | fold. Fold 3 is never held out."""
    balances: bool = False
    """Whether each tree then weights its draws so that its classes weigh the same."""


@lean_step
def tree_seed(seed: int, number: int) -> int:
    return random_bits(seed, 2 * number + 1)


@lean_step
def _round_seed(seed: int, hold_out: int) -> int:
    return random_bits(seed, 2 * (hold_out // N_FOLDS))


@lean_step
def _random_key(seed: int, count: int) -> int:
    """32 random bits, by arithmetic narrow enough to work on eight rows at once."""
    bits = np.uint32(np.uint32(np.uint32(count) + np.uint32(seed)) * np.uint32(0x9E3779B1))
    bits = np.uint32(np.uint32(bits ^ bits >> 16 ^ seed >> 32) * 0x7FEB352D)
    bits = np.uint32(np.uint32(bits ^ bits >> 15) * 0x846CA68B)
    return np.uint32(bits ^ bits >> 16)  # type: ignore[return-value]


@lean_step
def _is_held(oob_fold: int, round_seed: int, step: int) -> bool:
    """In each round of three trees, a triplet holds out each fold once, in random order."""
    fold = np.int32(((_random_key(round_seed, oob_fold >> 2) >> 8) * N_FOLDS >> 24) + step)
    return bool(np.int32(oob_fold & 3) == np.int32(fold - N_FOLDS * (fold >= N_FOLDS)))


@lean_kernel
def mark_held(oob_folds: Array, seed: int, hold_outs: Array, held: Array) -> None:
    """Fill ``held``, which is hold-outs by rows."""
    for place in range(len(hold_outs)):
        round_seed, step = _round_seed(seed, hold_outs[place]), hold_outs[place] % N_FOLDS
        for row in range(len(oob_folds)):
            held[place, row] = _is_held(oob_folds[row], round_seed, step)


@lean_kernel
def assign_oob_folds(
    codes: Array, groups: Array, folds: Array, counters: Array, oob_folds: Array
) -> None:
    """Give each group its OOB fold. A triplet is three groups of a class, one from each fold.

    ``oob_folds`` is per group and starts at zero. ``counters`` is classes by folds, and starts at
    each class's first triplet.
    """
    for row in range(len(codes)):
        group, fold = at(groups[row]), folds[row]
        if fold < 0:
            oob_folds[group] = N_FOLDS
        elif oob_folds[group] == 0:
            oob_folds[group] = counters[at(codes[row]), at(fold)] << 2 | fold
            counters[at(codes[row]), at(fold)] += 1


@lean_step
def draw_samples(bag: Bag, number: int, class_bits: int, growth: Growth) -> int:
    """Fill a tree's samples and say how many. Their classes' weights are left in `counts`."""
    seed, samples, weights = ~tree_seed(bag.seed, number), growth.samples, growth.weights
    round_seed, step = _round_seed(bag.seed, number), number % N_FOLDS
    heaviest = float((1 << (31 - class_bits)) - 1)
    for row in range(len(weights)):
        random_key = _random_key(seed, row)
        chance = np.int32(random_key & 255) if bag.varies else np.int32(0)
        multiple = 1 + (chance >= _POISSON[0]) + (chance >= _POISSON[1]) + (chance >= _POISSON[2])
        exact = float(bag.rates[row]) * np.int32(multiple) + np.int32(random_key >> 8) * 2.0**-24
        weight = np.int32(exact if exact < heaviest else heaviest)
        weights[row] = np.int32(0) if _is_held(bag.oob_folds[row], round_seed, step) else weight
    n_samples = whole(0)
    for row in range(len(weights)):
        code, weight = bag.codes[row], weights[row]
        samples[at(n_samples)] = (weight << class_bits | code) << 32 | row
        n_samples += weight > 0
        growth.counts[code] += weight
    n_samples = _add_missed_classes(bag, ~seed, round_seed, step, class_bits, growth, n_samples)
    if bag.balances:
        _balance_classes(samples[:n_samples], class_bits, growth.counts)
    return n_samples


@lean_kernel
def list_samples(bag: Bag, number: int, class_bits: int, growth: Growth) -> int:
    """`draw_samples`, for Python to call."""
    growth.counts[:] = 0
    return draw_samples(bag, number, class_bits, growth)


@lean_step
def _balance_classes(samples: Array, class_bits: int, counts: Array) -> None:
    """Scale the samples' weights so that every class has the same total."""
    mask, total = (1 << class_bits) - 1, 0
    for code in range(len(counts)):
        total = max(total, counts[code] * _WEIGHT_PER_DRAW)
    total = min(total, MAX_WEIGHT // 2 >> class_bits)
    for place in range(len(samples)):
        code, drawn = samples[place] >> 32 & mask, samples[place] >> (32 + class_bits)
        weight = max(int(drawn * total / counts[at(code)] + 0.5), 1)
        samples[place] = (weight << class_bits | code) << 32 | samples[place] & LOW_HALF
    for code in range(len(counts)):
        counts[code] = 0
    for place in range(len(samples)):
        counts[at(samples[place] >> 32 & mask)] += samples[place] >> (32 + class_bits)


def chance_of_draw(rates: Array) -> Array:
    """For bootstrap rates, the chance that a row that is not held out is drawn at least once."""
    odds = np.diff([0, *_POISSON, 256]) / 256
    return np.asarray(sum(p * np.minimum(rates * (k + 1), 1) for k, p in enumerate(odds)))


@lean_step
def _add_missed_classes(
    bag: Bag, seed: int, round_seed: int, step: int, class_bits: int, growth: Growth, n_samples: int
) -> int:
    """A class that no draw fell on takes the row with its best key, kept as a negative count."""
    counts, n_missed = growth.counts, 0
    for code in range(len(counts)):
        n_missed += counts[code] == 0
    for row in range(len(bag.codes) if n_missed else 0):
        code = bag.codes[row]
        if counts[code] <= 0 < bag.rates[row] and not _is_held(
            bag.oob_folds[row], round_seed, step
        ):
            counts[code] = min(counts[code], ~np.int64(_random_key(seed, row) >> 1) << 32 | row)
    for code in range(len(counts)):
        if counts[code] < 0:
            growth.samples[n_samples] = (1 << class_bits | code) << 32 | counts[code] & LOW_HALF
            n_samples += 1
            counts[code] = 1
    return n_samples
