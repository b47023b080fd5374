"""Rows that are nearer to each other than to the rest, and share a label for that reason alone.

Noisy copies, repeated measures, overlapping windows, paraphrases and quoted replies all show one
sign: a row's nearest neighbour has its label, and the nearest row beyond its twins often has not.
The sets are those of single linkage. Only rows in which a few probes show the sign are all linked.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.runtime.arrays import Floats, Integers
from steelyard.validation.by_class import thinned
from steelyard.validation.groups import Groups, linked
from steelyard.validation.spaces import Space

_PROBES = 240
_FEWEST_PROBES = 60
_PROBED_ROWS = 30_000_000
_NEIGHBOURS = 24
_LINKS = 12
_MOST_SAMPLED = 10_000
_SMALL_CLASS = 100
_FEWEST_SETS = 10
_MORE_MISSES = 5
# In few dimensions, chance alone leaves gaps of several times the volume that reaches a twin.
_CHANCE_VOLUME = 12
# Links are added, shortest first, while their labels differ at under this share of chance.
_TOLERANCES = (0.05, 0.2, 0.45, 0.7, 0.85)


class _Evidence(NamedTuple):
    """Shares are of a class's rows, averaged over the classes."""

    gain: float
    """The share whose nearest neighbour has their label only while their twins are there."""

    coverage: float
    """The share that have a twin."""

    gap: float
    """How many times further than its twin the nearest other row typically is."""


# The plainer the twins are without their labels, the less they must gain.
_COPIES = _Evidence(gain=0.04, coverage=0.1, gap=5)
_ENOUGH = (_COPIES, _Evidence(0.05, 0.9, 1.8), _Evidence(0.2, 0, 0))


@dataclass(frozen=True, eq=False)
class Probes:
    """Some rows of each class, with their neighbours by [probe, rank]."""

    rows: Integers
    weights: Floats
    neighbours: Integers
    lengths: Floats
    hits: NDArray[np.bool_]
    """Whether the neighbour has the probe's label."""

    @classmethod
    def of(cls, space: Space, codes: Integers) -> Self:
        count = min(max(_PROBED_ROWS // len(codes), _FEWEST_PROBES), _PROBES)
        rows, stand_for = thinned(codes, count, np.random.default_rng(0))
        weights = stand_for / np.bincount(codes).clip(_SMALL_CLASS)[codes[rows]]
        neighbours, lengths = space.nearest(rows, _NEIGHBOURS)
        hits = (codes[neighbours] == codes[rows, None]) & np.isfinite(lengths)
        return cls(rows, weights / weights.sum(), neighbours, lengths, hits)

    def gain(self, ranks: Integers) -> float:
        """How much more often the nearest neighbour has the label than the one of that rank."""
        return float(self.weights @ (self.hits[:, 0] * 1.0 - self.hits[range(len(ranks)), ranks]))

    def gain_from(self, sets: Groups, groups: Groups) -> float:
        """How much the nearest neighbour outside ``groups`` owes to being in the probe's set."""
        outside = groups[self.neighbours] != groups[self.rows, None]
        beyond = outside & (sets[self.neighbours] != sets[self.rows, None])
        first = outside.argmax(axis=1)
        return self.gain(np.maximum(beyond.argmax(axis=1), first)) - self.gain(first)


def find_twins(
    space: Space, probes: Probes, codes: Integers, groups: Groups, copies_only: bool
) -> Groups | None:
    """A number for each set, if twins that ``groups`` does not yet join would flatter a figure.

    The rows must be distinct. With ``copies_only``, rows that are merely alike are no twins.
    """
    part, own, known = space, codes, groups
    while not _show_twins(probes, own, known):
        # A set may be larger than a probe's neighbourhood, and then it shows in a sample.
        if len(own) < 10 * _PROBES or probes.weights @ probes.hits[:, -1] < 0.7:
            return None
        rows = thinned(own, min(len(own) // 12, _MOST_SAMPLED), np.random.default_rng(0))[0]
        part, own, known = part.take(rows), own[rows], known[rows]
        probes = Probes.of(part, own)
    enough, best, least = (_COPIES,) if copies_only else _ENOUGH, None, 0.0
    for sets, found in _cuts(space, codes, groups):
        if found.gain > least and np.greater_equal(found, enough).all(axis=1).any():
            # Larger sets must earn their size, since they also hold out what is fair to learn from.
            best, least = sets, found.gain * (1.5 if found.gap >= _COPIES.gap else 1.08)
    return best


def _show_twins(probes: Probes, codes: Integers, groups: Groups) -> bool:
    """Whether labels stop agreeing, or distances jump, within the probes' neighbourhoods."""
    weights, last = probes.weights, probes.hits.shape[1] - 1
    if weights @ (groups[probes.neighbours[:, 0]] == groups[probes.rows]) > 0.9:
        return False
    far = (np.bincount(codes)[codes[probes.rows]] // 10).clip(1, last)
    if probes.gain(far) >= max(0.2, 2 * float(weights @ ~probes.hits[:, 0])):
        return True
    lengths = probes.lengths.clip(1e-9, 1e9)
    jumps = np.where(np.isfinite(probes.lengths[:, 1:]), lengths[:, 1:] / lengths[:, :-1], 1)
    for gap, coverage, gain in ((1.5, 0, 0.15), (1.5, 0.85, 0.03), (4, 0.1, 0.04)):
        jumped = jumps.max(axis=1) > gap
        if weights @ jumped >= coverage and probes.gain((jumps.argmax(1) + 1) * jumped) >= gain:
            return True
    return False


def _cuts(space: Space, codes: Integers, groups: Groups) -> Iterator[tuple[Groups, _Evidence]]:
    """The sets at several lengths of link, where the first link out is far likelier to miss."""
    n_rows, sizes = len(codes), np.bincount(codes)
    left, right, lengths = _spanning_tree(space, n_rows)
    links, differ = np.arange(len(left)), codes[left] != codes[right]
    if not differ.any():
        return
    by_chance = 1 - (sizes[codes[left]] + sizes[codes[right]]) / (2 * n_rows)
    weights = 1 / sizes.clip(_SMALL_CLASS)[codes]
    weights /= weights.sum()

    def first_links(sets: Integers, among: Integers) -> NDArray[np.intp]:
        first = np.full(n_rows, len(left))
        for side in (left, right):
            np.minimum.at(first, sets[side[among]], among)
        return first[sets]

    nearest = first_links(np.arange(n_rows), links).clip(max=links[-1])
    # A set that is much of its class is a cluster to learn, and no record.
    largest = np.minimum(sizes[codes[left]] / 4, n_rows / 15).clip(8, sizes[codes[left]] / 2)
    ends = np.unique([np.cumsum(it * by_chance - differ).argmax() for it in _TOLERANCES])
    # Labels place the end of the twins' links only roughly. A jump in length marks it exactly.
    steps = np.append(lengths[1:] / lengths[:-1], 1)
    jump = ends[0] // 2 + steps[ends[0] // 2 : ends[0] + 1].argmax()
    cuts = [links[: end + 1] for end in np.union1d(jump, ends)]
    # Where rows are sparse, twins are further apart than others are elsewhere.
    for cut in [*cuts, *(np.union1d(cut, nearest) for cut in cuts[-2:])]:
        sets = _bounded_sets(left, right, cut, largest, n_rows)
        exits = first_links(sets, np.flatnonzero(sets[left] != sets[right]))
        twinned = (np.bincount(sets)[sets] > 1) & (exits < len(left))
        twinned &= groups[left[nearest]] != groups[right[nearest]]
        exits, own, shares = exits[twinned], nearest[twinned], weights[twinned]
        beyond = np.where(sets[left[exits]] == sets[twinned], right[exits], left[exits])
        missed = codes[beyond] != codes[twinned]
        inside, outside = shares @ differ[own], shares @ missed
        if outside >= _MORE_MISSES * inside and len(np.unique(exits[missed])) >= _FEWEST_SETS:
            gap = float(np.median(lengths[exits] / lengths[own]))
            if gap >= _CHANCE_VOLUME ** (1 / space.values.shape[1]):
                yield sets, _Evidence(outside - inside, shares.sum(), gap)


def _bounded_sets(
    left: Integers, right: Integers, links: Integers, largest: Floats, n_rows: int
) -> Groups:
    """What these links join, less the longest links of any set that is too large."""
    while True:
        sets = linked(left[links], right[links], n_rows)
        excess = np.flatnonzero(np.bincount(sets)[sets[left[links]]] > largest[links])
        if not len(excess):
            return sets
        links = np.delete(links, excess[-(len(excess) // 8 + 1) :])


def _spanning_tree(space: Space, n_rows: int) -> tuple[Integers, Integers, Floats]:
    """The two ends and the length of each link, shortest first."""
    from scipy.sparse.csgraph import minimum_spanning_tree

    among, graph = np.arange(n_rows), sp.csr_array((n_rows, n_rows))
    # Large sets have no neighbour outside, so one row of each is searched again.
    for _ in range(3):
        part = space if len(among) == n_rows else space.take(among)
        found, lengths = part.nearest(np.arange(len(among)), _LINKS)
        own, rank = np.nonzero(np.isfinite(lengths))
        ends = among[own], among[found[own, rank]]
        graph += sp.csr_array((lengths[own, rank] + 1e-9, ends), graph.shape)
        left, right = graph.nonzero()
        among = np.unique(linked(left, right, n_rows), return_index=True)[1]
        if len(among) < 2:
            break
    tree = minimum_spanning_tree(graph).tocoo()
    order = np.argsort(tree.data, kind="stable")
    return tree.row[order], tree.col[order], tree.data[order]
