"""LightGBM's trees as ours, so that a saved model needs neither LightGBM nor a pickle."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from steelyard.forest.nodes import Leaf, Node, Split, build_trees
from steelyard.forest.trees import Trees
from steelyard.runtime.arrays import Integers

# The bits of a split's decision_type.
_BY_LEVEL, _DEFAULT_LEFT, _HAD_GAPS = 1, 2, 8


def convert(booster: Any, columns: Integers, n_features: int, n_classes: int) -> Trees:
    """Trees whose totals are logits. ``columns`` are the features that the booster was given."""
    # The model's text takes a fifth of the time that dump_model() does.
    sections = booster.model_to_string().partition("\nend of trees")[0].split("\nTree=")[1:]
    features, trees = columns.tolist(), list[list[Node]]()
    for number, section in enumerate(sections):
        lines = (line.partition("=") for line in section.splitlines())
        tree = {name: values.split() for name, _, values in lines}
        # Two classes share one logit. Halving it gives each of them reasons of its own.
        outputs = {0: -0.5, 1: 0.5} if n_classes == 2 else {number % n_classes: 1.0}
        trees.append([*_splits(tree, features), *_leaves(tree, outputs)])
    return build_trees(trees, n_features, n_classes)


def _splits(tree: dict[str, list[str]], features: list[int]) -> Iterator[Split]:
    gains = [max(float(gain), 0.0) for gain in tree["split_gain"]]
    # LightGBM writes leaf n as ~n; here the leaves follow the splits.
    lefts, rights = (
        [child if child >= 0 else len(gains) + ~child for child in map(int, tree[side])]
        for side in ("left_child", "right_child")
    )
    columns, kinds = map(int, tree["split_feature"]), map(int, tree["decision_type"])
    fields = zip(columns, lefts, rights, map(float, tree["threshold"]), kinds, gains, strict=True)
    for column, left, right, threshold, kind, gain in fields:
        if kind & _BY_LEVEL:
            yield Split(features[column], left, right, 0.0, _levels(tree, threshold), False, gain)
        else:
            # In a column that had no gaps in training, LightGBM reads a gap as zero.
            missing_left = bool(kind & _DEFAULT_LEFT) if kind & _HAD_GAPS else threshold >= 0
            yield Split(features[column], left, right, threshold, None, missing_left, gain)


def _levels(tree: dict[str, list[str]], number: float) -> list[int]:
    """Each split by level has a set of bits, in a run of 32-bit words."""
    start, stop = map(int, tree["cat_boundaries"][int(number) : int(number) + 2])
    words = np.array(tree["cat_threshold"][start:stop], "<u4")
    return np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little")).tolist()


def _leaves(tree: dict[str, list[str]], outputs: dict[int, float]) -> Iterator[Leaf]:
    values = map(float, tree["leaf_value"])
    for value, count in zip(values, map(int, tree["leaf_count"]), strict=True):
        yield Leaf({output: part * value for output, part in outputs.items()}, count)
