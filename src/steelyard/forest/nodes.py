"""Trees as plain nodes: the way in for other libraries' trees, and the way out for exporters."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from steelyard.forest.checks import check_packed
from steelyard.forest.layout import (
    BY_LIST,
    BY_MASK,
    MASK_LEVELS,
    MISSING_LEFT,
    Packed,
    empty_packed,
)
from steelyard.forest.trees import Trees


class Split(NamedTuple):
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


class Leaf(NamedTuple):
    """``values`` maps outputs (at least one) to what the leaf adds to them."""

    values: Mapping[int, float]
    weight: float = 1.0
    """In proportion to the training rows that ended here. Only explanations use it."""


Node = Split | Leaf


def build_trees(trees: Sequence[Sequence[Node]], n_features: int, n_outputs: int) -> Trees:
    """Pack trees, each a list of nodes in any order but with the root first."""
    packed = _pack(trees)
    check_packed(packed, n_features, n_outputs)
    return Trees(packed, n_features, n_outputs)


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


def _pack(trees: Sequence[Sequence[Node]]) -> Packed:
    # A threshold, feature, kind, link and worth for each node.
    fields: list[tuple[float, int, int, int, float]] = []
    entries: list[tuple[float, int, int]] = []
    node_starts, entry_starts = [0], [0]
    skips, masks = [0] * sum(map(len, trees)), {}
    for tree in trees:
        waiting = [(0, -1)]
        for place in range(len(fields), len(fields) + len(tree)):
            number, right_of = waiting.pop()
            if right_of >= 0:
                skips[right_of] = place - right_of
            node, link = tree[number], len(entries) - entry_starts[-1]
            if isinstance(node, Leaf):
                fields.append((np.nan, 0, 0, link, node.weight))
                entries += _run(node.values)
                continue
            waiting += (node.right, place), (node.left, -1)
            kind = MISSING_LEFT * node.missing_left
            if node.levels is not None and max(node.levels, default=0) < MASK_LEVELS:
                kind, masks[place] = kind | BY_MASK, sum(1 << int(it) for it in set(node.levels))
            elif node.levels is not None:
                kind |= BY_LIST
                entries += _run(dict.fromkeys(node.levels, 0.0))
            threshold = node.threshold if node.levels is None else 0.0
            fields.append((threshold, node.feature, kind, link * (kind >= BY_LIST), node.gain))
        node_starts.append(len(fields))
        entry_starts.append(len(entries))
    out = empty_packed(len(trees), len(fields), len(entries))
    thresholds = out.nodes["threshold"]
    columns = thresholds, out.nodes["feature"], out.kinds, out.links, out.worth
    for column, values in zip(columns, zip(*fields, strict=True), strict=True):
        column[:] = values
    thresholds.view(np.uint64)[list(masks)] = list(masks.values())
    out.nodes["skip"], out.entries[:] = skips, entries
    out.node_starts[:], out.entry_starts[:] = node_starts, entry_starts
    return out


def _run(values: Mapping[int, float]) -> list[tuple[float, int, int]]:
    last = len(values) - 1
    return [(values[key], key, last - place) for place, key in enumerate(sorted(values))]
