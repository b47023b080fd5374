"""Which rows must be held out together, and which are, settled by hashes in every task alike."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pyspark import RDD
from scipy import sparse as sp

from steelyard.features.row_keys import Keys
from steelyard.forest.growing.bags import oob_folds_of
from steelyard.forest.growing.draws import N_FOLDS
from steelyard.runtime.limits import check_limit
from steelyard.spark.blocks import Block, hashed, salt_for, uniform
from steelyard.spark.tasks import merged
from steelyard.validation.copies import allows_few_rows, repeat_by_nature
from steelyard.validation.groups import linked, numbered, pairs_within, stock_values
from steelyard.validation.splits import hold_out

_KEYS_SAMPLED = 20_000
_ROWS_PER_LINK_TASK = 2_000_000
_MOST_LINKS = 2_000_000
_FEW_GROUPS = 200


def with_leak_groups(
    blocks: RDD[Block], n_rows: int, grouped: bool, checked: bool = False
) -> RDD[Block]:
    """What `leak_groups` does for rows in memory: the user's groups, joined with copies.

    In blocks that a `SampleCheck` has ``checked``, all rows of one key are copies.
    """
    natural = not checked and _repeat_by_nature(blocks)

    def own_groups(block: Block) -> Block:
        alone = block.ids if natural else block.keys
        return replace(block, groups=np.where(block.groups == 0, alone, block.groups))

    blocks = blocks.map(own_groups)
    if natural or not grouped:
        return blocks
    known, roots = _linked_groups(blocks, n_rows)
    return blocks.map(
        lambda block: replace(block, groups=looked_up(block.groups, known, roots, block.groups))
    )


def _repeat_by_nature(blocks: RDD[Block]) -> bool:
    keys, codes, counts = merged(blocks.map(_key_sample), _joined_samples)
    distinct = np.unique(keys, return_inverse=True)[1]
    if not repeat_by_nature(sp.csr_array((counts, (distinct, codes)))):
        return False
    # The largest block tells best.
    return merged(blocks.map(lambda it: (len(it.keys), allows_few_rows(it.parsed))), max)[1]


_KeySample = tuple[Keys, NDArray[np.int32], NDArray[np.int64]]


def _key_sample(block: Block) -> _KeySample:
    return _joined_samples((block.keys, block.codes, np.ones(len(block.keys), np.int64)))


def _joined_samples(*samples: _KeySample) -> _KeySample:
    """The lowest keys are a fair sample of the distinct rows, and come with exact counts."""
    keys, codes, counts = map(np.concatenate, zip(*samples, strict=True))
    order = np.lexsort((codes, keys))
    keys, codes = keys[order], codes[order]
    starts = np.flatnonzero(np.append(True, (keys[1:] != keys[:-1]) | (codes[1:] != codes[:-1])))
    totals, starts = np.add.reduceat(counts[order], starts), starts[:_KEYS_SAMPLED]
    return keys[starts], codes[starts], totals[:_KEYS_SAMPLED]


def _linked_groups(blocks: RDD[Block], n_rows: int) -> tuple[Keys, Keys]:
    """The groups that share a row with another, and for each the least group of its chain."""
    n_tasks = n_rows // _ROWS_PER_LINK_TASK + 1

    def by_key(block: Block) -> Iterator[tuple[int, Keys]]:
        pairs = np.column_stack([block.keys, block.groups])
        tasks = block.keys % n_tasks
        yield from ((int(task), pairs[tasks == task]) for task in np.unique(tasks))

    def links(parts: Iterable[Keys]) -> Iterator[Keys]:
        keys, groups = np.concatenate([np.empty((0, 2), np.uint64), *parts]).T
        if len(keys):
            own = ~stock_values(numbered(keys), numbered(groups))
            keys, groups = keys[own], groups[own]
        ends = groups[np.column_stack(pairs_within(keys))]
        yield _distinct_links(np.sort(ends[ends[:, 0] != ends[:, 1]], axis=1))

    shuffled = blocks.flatMap(by_key).partitionBy(n_tasks, int).values()
    pairs = merged(shuffled.mapPartitions(links), _distinct_links)
    known, ends = np.unique(pairs, return_inverse=True)
    left, right = ends.reshape(-1, 2).T
    chains = linked(left, right, len(known))
    return known, known[np.unique(chains, return_index=True)[1]][chains]


def _distinct_links(*parts: Keys) -> Keys:
    links = np.unique(np.concatenate(parts), axis=0)
    check_limit(len(links), _MOST_LINKS, "pairs of groups that share a row", "Drop the copies.")
    return links


@dataclass(frozen=True)
class SmallClassGroups:
    """Up to a few hundred groups of each class.

    A hash splits a large class evenly enough. A small one is split by the rules for local rows.
    """

    groups: Keys
    codes: NDArray[np.int32]

    @classmethod
    def of(cls, groups: Keys, codes: NDArray[np.int32]) -> Self:
        order = np.lexsort((groups, codes))
        groups, codes = groups[order], codes[order]
        new = np.append(True, (groups[1:] != groups[:-1]) | (codes[1:] != codes[:-1]))
        groups, codes = groups[new], codes[new]
        kept = np.arange(len(codes)) - codes.searchsorted(codes) <= _FEW_GROUPS
        return cls(groups[kept], codes[kept])

    def joined(self, other: Self) -> Self:
        return self.of(np.append(self.groups, other.groups), np.append(self.codes, other.codes))

    def oob_folds(self, groups: Keys, seed: int) -> NDArray[np.uint32]:
        """Which trees hold each row out, as `oob_folds_of` gives it."""
        bits = hashed(groups, salt=salt_for(seed, "oob_folds"))
        oob_folds = ((bits >> np.uint64(34) << np.uint64(2)) + bits % N_FOLDS).astype(np.uint32)
        known, numbers, codes = self._small_classes()
        if not len(known):
            return oob_folds
        dealt = np.empty(len(known), np.uint32)
        dealt[numbers] = oob_folds_of(
            codes, numbers, np.ones(len(codes)), np.random.default_rng(seed)
        )
        return looked_up(groups, known, dealt, oob_folds)

    def tested(self, groups: Keys, share: float, seed: int) -> NDArray[np.bool_]:
        """Whether each row is in a hold-out of about this share."""
        known, numbers, codes = self._small_classes()
        dealt = np.zeros(len(known), bool)
        dealt[numbers[hold_out(codes, numbers, share, np.random.default_rng(seed))[1]]] = True
        return looked_up(groups, known, dealt, uniform(groups, salt_for(seed, "test")) < share)

    def _small_classes(self) -> tuple[Keys, NDArray[np.intp], NDArray[np.int32]]:
        small = np.bincount(self.codes)[self.codes] <= _FEW_GROUPS
        known, numbers = np.unique(self.groups[small], return_inverse=True)
        return known, numbers, self.codes[small]


def looked_up(keys: Keys, known: Keys, values: NDArray[Any], others: NDArray[Any]) -> NDArray[Any]:
    if not len(known):
        return others
    places = np.minimum(known.searchsorted(keys), len(known) - 1)
    return np.where(known[places] == keys, values[places], others)
