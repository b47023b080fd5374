"""Our trees as ONNX's tree ensemble, with float64 thresholds and sums."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from onnx import numpy_helper

from steelyard.export.graph import ML, Tensor
from steelyard.export.inputs import FeatureTensor
from steelyard.forest.nodes import Leaf, Node, Split, read_nodes
from steelyard.forest.trees import Trees
from steelyard.runtime.arrays import Array

_FLOAT32_BITS = 24
# onnxruntime 1.32 folds tests for small whole numbers into one, even where they lead to leaves of
# different classes. It leaves fractions alone.
_LEVEL_SHIFT = 0.5

# Its mode, feature and value, whether a missing value passes, and the children on pass and fail.
Test = tuple[bytes, int, float, bool, int, int]


def tree_totals(trees: Trees, rows: FeatureTensor) -> Tensor:
    """As ``Trees.totals``."""
    # Arrays for each tree, since millions of tuples take many times the file's size in memory.
    tests, outputs = [], []
    for tree in range(len(trees)):
        nodes = read_nodes(trees, tree)
        own_tests = ((tree, number, *test) for number, test in _tests(nodes, rows.levels))
        own_outputs = (
            (tree, number, *output)
            for number, node in enumerate(nodes)
            if isinstance(node, Leaf)
            for output in node.values.items()
        )
        tests.append(np.fromiter(own_tests, "i4, i4, O, i4, f8, i1, i4, i4"))
        outputs.append(np.fromiter(own_outputs, "i4, i4, i4, f8"))
    tree_ids, numbers, modes, features, values, missing, passed, failed = _fields(tests)
    leaf_trees, leaves, targets, weights = _fields(outputs)

    # The operator rounds its sums to float32. So each weight comes in two parts: one so coarse that
    # its sums are exact, and a remainder so small that their rounding does not matter.
    largest = max(float(np.abs(weights).max()), 1e-30) * len(trees)
    grain = 2.0 ** (math.ceil(math.log2(largest)) + 1 - _FLOAT32_BITS)
    coarse = np.round(weights / grain) * grain
    parts = np.column_stack([coarse, weights - coarse])
    entry, part = np.nonzero((parts != 0) | [True, False])
    width, matrix = trees.n_outputs, rows.matrix
    if rows.levels.any():
        matrix += _LEVEL_SHIFT * np.pad(rows.levels > 0, (0, trees.n_features - len(rows.levels)))
    sums = matrix.graph.step(
        "TreeEnsembleRegressor",
        [matrix],
        np.float32,
        domain=ML,
        n_targets=2 * width,
        nodes_treeids=tree_ids,
        nodes_nodeids=numbers,
        nodes_modes=modes,
        nodes_featureids=features,
        nodes_values_as_tensor=numpy_helper.from_array(values),
        nodes_missing_value_tracks_true=missing,
        nodes_truenodeids=passed,
        nodes_falsenodeids=failed,
        target_treeids=leaf_trees[entry],
        target_nodeids=leaves[entry],
        target_ids=targets[entry] + width * part,
        target_weights_as_tensor=numpy_helper.from_array(parts[entry, part]),
    ).astype(np.float64)
    return sums.columns(np.arange(width)) + sums.columns(np.arange(width, 2 * width))


def _fields(records: list[Array]) -> list[Array]:
    return [np.concatenate([it[name] for it in records]) for name in records[0].dtype.names or ()]


def _tests(nodes: list[Node], levels: NDArray[np.int32]) -> Iterator[tuple[int, Test]]:
    """A split by level becomes a chain of tests for one level each, with numbers past the rest."""
    spare = len(nodes)
    for number, node in enumerate(nodes):
        if isinstance(node, Leaf):
            yield number, (b"LEAF", 0, 0.0, False, 0, 0)
        elif node.levels is None:
            test = node.feature, node.threshold, node.missing_left, node.left, node.right
            yield number, (b"BRANCH_LEQ", *test)
        else:
            listed, missing_passes, passed, failed = _shorter_side(node, int(levels[node.feature]))
            chain = [number, *range(spare, spare + len(listed) - 1), failed]
            spare += len(listed) - 1
            for link, level, following in zip(chain, listed, chain[1:], strict=False):
                test = node.feature, level + _LEVEL_SHIFT, missing_passes, passed, following
                yield link, (b"BRANCH_EQ", *test)


def _shorter_side(split: Split, n_levels: int) -> tuple[list[int], bool, int, int]:
    """Its levels (or one that never occurs), whether it takes missing values, it, and the other."""
    left = list(split.levels or ())
    if 2 * len(left) <= n_levels:
        return left or [-1], split.missing_left, split.left, split.right
    right = sorted(set(range(n_levels)).difference(left))
    return right or [-1], not split.missing_left, split.right, split.left
