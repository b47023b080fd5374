"""Which rows a tree holds out, and how often it draws each of the others."""

from typing import NamedTuple

from steelyard.forest.layout import Array
from steelyard.forest.primitives import LOW_HALF, at, random_bits, scaled_below
from steelyard.forest.workspace import Growth
from steelyard.runtime.jit import lean_kernel, lean_step

N_FOLDS = 3


class Bag(NamedTuple):
    """The rows that trees draw from."""

    seed: int
    codes: Array
    rates: Array
    """float32: a row is drawn this many times, times a multiple, rounded at random."""
    multiples: Array
    """256 equally likely float32."""
    seats: Array
    """uint32: cohort << 2 | fold. Fold 3 is never held out."""


@lean_step
def tree_seed(seed: int, number: int) -> int:
    return random_bits(seed, 2 * number + 1)


@lean_step
def _round_seed(seed: int, turn: int) -> int:
    return random_bits(seed, 2 * (turn // N_FOLDS))


@lean_step
def _is_held(seat: int, round_seed: int, step: int) -> bool:
    """In each round of three turns, a cohort holds out each of its folds once, in random order."""
    fold = scaled_below(random_bits(round_seed, seat >> 2), N_FOLDS) + step
    return bool(seat & 3 == fold - N_FOLDS * (fold >= N_FOLDS))


@lean_kernel
def mark_held(seats: Array, seed: int, turns: Array, held: Array) -> None:
    """Fill ``held``, of turns by rows."""
    for place in range(len(turns)):
        round_seed, step = _round_seed(seed, turns[place]), turns[place] % N_FOLDS
        for row in range(len(seats)):
            held[place, row] = _is_held(seats[row], round_seed, step)


@lean_kernel
def assign_seats(codes: Array, groups: Array, folds: Array, counters: Array, seats: Array) -> None:
    """Seat each group. A cohort is three groups of a class, one from each fold; 0 is kept free.

    ``seats`` is per group and starts at zero. ``counters`` is classes by folds, and starts at
    each class's first cohort.
    """
    for row in range(len(codes)):
        group, fold = at(groups[row]), folds[row]
        if fold < 0:
            seats[group] = N_FOLDS
        elif seats[group] == 0:
            seats[group] = counters[at(codes[row]), at(fold)] << 2 | fold
            counters[at(codes[row]), at(fold)] += 1


@lean_step
def draw_samples(bag: Bag, number: int, class_bits: int, growth: Growth) -> int:
    """Fill the samples of a tree, among which is every class that has weight; say how many."""
    seed, samples, seen = ~tree_seed(bag.seed, number), growth.samples, growth.counts
    round_seed, step = _round_seed(bag.seed, number), number % N_FOLDS
    heaviest = (1 << (31 - class_bits)) - 1
    n_samples = 0
    for row in range(len(bag.codes)):
        bits = random_bits(seed, row)
        exact = float(bag.rates[row]) * bag.multiples[at(bits >> 32 & 255)]
        weight = min(int(exact + (bits & LOW_HALF) * 2.0**-32), heaviest)
        samples[at(n_samples)] = (weight << class_bits | bag.codes[row]) << 32 | row
        is_drawn = (weight > 0) & (not _is_held(bag.seats[row], round_seed, step))
        n_samples += is_drawn
        seen[at(bag.codes[row])] |= is_drawn

    n_seen = 0
    for code in range(len(seen)):
        n_seen += seen[code]
    if n_seen < len(seen):
        # Each class that was missed takes its row with the highest lot, which is at least 2.
        for row in range(len(bag.codes)):
            code = bag.codes[row]
            if seen[code] != 1 and bag.rates[row] > 0:
                lot = (random_bits(~seed, row) >> 32 | 1) << 32 | row
                if not _is_held(bag.seats[row], round_seed, step):
                    seen[code] = max(seen[code], lot)
    for code in range(len(seen)):
        if seen[code] > 1:
            samples[at(n_samples)] = (1 << class_bits | code) << 32 | seen[code] & LOW_HALF
            n_samples += 1
        seen[code] = 0
    return n_samples
