"""Trees as plain nodes: the way in for other libraries' trees, and the way out for exporters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from steelyard.forest.layout import (
    BY_LIST,
    BY_MASK,
    ENTRY,
    MASK_LEVELS,
    MISSING_LEFT,
    NODE,
    Packed,
)
from steelyard.forest.trees import Trees


@dataclass(frozen=True, slots=True)
class Split:
    """A row goes left if its value is at most the threshold or, given levels, is one of them.

    Children are positions in the tree's list of nodes. Only dense features split by level.
    """

    feature: int
    left: int
    right: int
    threshold: float = 0.0
    levels: Sequence[int] | None = None
    missing_left: bool = False
    gain: float = 0.0


@dataclass(frozen=True, slots=True)
class Leaf:
    """``values`` maps outputs (at least one) to what the leaf adds to them."""

    values: Mapping[int, float]
    weight: float = 1.0
    """In proportion to the training rows that ended here. Only explanations use it."""


Node = Split | Leaf


def build_trees(trees: Sequence[Sequence[Node]], n_features: int, n_outputs: int) -> Trees:
    """Pack trees, each a list of nodes in any order but with the root first."""
    joined = Trees.join([Trees(_pack(tree), n_features, n_outputs) for tree in trees])
    joined.check()
    return joined


def read_nodes(trees: Trees, tree: int) -> list[Node]:
    """One tree's nodes, numbered as `Trees.leaves` numbers them."""
    packed = trees[tree].packed
    entries = packed.entries.tolist()
    masks = packed.nodes["threshold"].view(np.uint64).tolist()

    def run(link: int) -> dict[int, float]:
        return {key: value for value, key, _ in entries[link : link + entries[link][2] + 1]}

    nodes: list[Node] = []
    fields = zip(*(part.tolist() for part in packed[:4]), strict=True)
    for place, ((threshold, feature, skip), kind, link, worth) in enumerate(fields):
        if not skip:
            nodes.append(Leaf({~link: 1.0} if link < 0 else run(link), worth))
            continue
        levels = list(run(link)) if kind & BY_LIST else None
        if kind & BY_MASK:
            levels = [level for level in range(MASK_LEVELS) if masks[place] >> level & 1]
            threshold = 0.0
        missing_left = bool(kind & MISSING_LEFT)
        nodes.append(
            Split(feature, place + 1, place + skip, threshold, levels, missing_left, worth)
        )
    return nodes


def _pack(tree: Sequence[Node]) -> Packed:
    nodes, links = np.zeros(len(tree), NODE), np.zeros(len(tree), np.int32)
    kinds, worth = np.zeros(len(tree), np.uint8), np.zeros(len(tree), np.float32)
    thresholds, features, skips = nodes["threshold"], nodes["feature"], nodes["skip"]
    entries: list[tuple[float, int, int]] = []

    def add_run(place: int, run: Mapping[int, float]) -> None:
        links[place] = len(entries)
        entries.extend((run[key], key, len(run) - 1 - i) for i, key in enumerate(sorted(run)))

    waiting: list[tuple[int, int | None]] = [(0, None)]
    for place in range(len(tree)):
        number, right_of = waiting.pop()
        if right_of is not None:
            skips[right_of] = place - right_of
        node = tree[number]
        if isinstance(node, Leaf):
            thresholds[place], worth[place] = np.nan, node.weight
            add_run(place, node.values)
            continue
        waiting += [(node.right, place), (node.left, None)]
        features[place], worth[place] = node.feature, node.gain
        kinds[place] = MISSING_LEFT * node.missing_left
        if node.levels is None:
            thresholds[place] = node.threshold
        elif max(node.levels, default=0) < MASK_LEVELS:
            kinds[place] |= BY_MASK
            thresholds.view(np.uint64)[place] = sum(1 << int(level) for level in set(node.levels))
        else:
            kinds[place] |= BY_LIST
            add_run(place, dict.fromkeys(node.levels, 0.0))
    starts = np.array([0, len(tree)]), np.array([0, len(entries)])
    return Packed(nodes, kinds, links, worth, np.array(entries, ENTRY), *starts)
