"""LightGBM's trees as ours, so that a saved model needs neither LightGBM nor a pickle."""

from typing import Any

from steelyard.data.features import Integers
from steelyard.forest.nodes import Leaf, Node, Split, build_trees
from steelyard.forest.trees import Trees


def convert(booster: Any, columns: Integers, n_features: int, n_classes: int) -> Trees:
    """Trees whose totals are logits. ``columns`` are the features that the booster was given."""
    features = columns.tolist()
    trees = []
    for number, tree in enumerate(booster.dump_model()["tree_info"]):
        # Two classes share one logit. Halving it gives each of them reasons of its own.
        outputs = {0: -0.5, 1: 0.5} if n_classes == 2 else {number % n_classes: 1.0}
        trees.append(_nodes(tree["tree_structure"], features, outputs))
    return build_trees(trees, n_features, n_classes)


def _nodes(root: dict[str, Any], features: list[int], outputs: dict[int, float]) -> list[Node]:
    waiting = [root]
    nodes: list[Node] = []
    for node in waiting:
        if "leaf_value" in node:
            values = {output: part * node["leaf_value"] for output, part in outputs.items()}
            nodes.append(Leaf(values, node.get("leaf_count", 1)))
            continue
        place = features[node["split_feature"]], len(waiting), len(waiting) + 1
        waiting += [node["left_child"], node["right_child"]]
        threshold, gain = node["threshold"], max(node["split_gain"], 0.0)
        if node["decision_type"] == "==":
            levels = [int(level) for level in str(threshold).split("||")]
            nodes.append(Split(*place, levels=levels, gain=gain))
        else:
            # In a column that had no gaps in training, LightGBM reads a gap as zero.
            left = node["default_left"] if node["missing_type"] == "NaN" else threshold >= 0
            nodes.append(Split(*place, threshold, missing_left=left, gain=gain))
    return nodes
