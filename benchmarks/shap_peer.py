"""Our trees in the shap library, for the benchmarks and the tests."""

import numpy as np
import shap

from steelyard.forest.nodes import Leaf, read_nodes


def peer_explainer(forest):
    """shap's TreeExplainer over a forest's own trees, which must split only on numbers."""
    trees = []
    for number in range(len(forest.trees_)):
        nodes = read_nodes(forest.trees_, number)
        left, right, default, features = np.full((4, len(nodes)), -1)
        thresholds, weights = np.zeros((2, len(nodes)))
        values = np.zeros((len(nodes), len(forest.classes_)))
        for place, node in reversed(list(enumerate(nodes))):
            if isinstance(node, Leaf):
                weights[place] = node.weight
                values[place, list(node.values)] = list(node.values.values())
                continue
            left[place], right[place] = children = [node.left, node.right]
            default[place] = node.left if node.missing_left else node.right
            features[place], thresholds[place] = node.feature, node.threshold
            weights[place] = weights[children].sum()
            values[place] = weights[children] @ values[children] / weights[place]
        trees.append(
            {
                "children_left": left,
                "children_right": right,
                "children_default": default,
                "features": features,
                "thresholds": thresholds,
                "values": values / len(forest.trees_),
                "node_sample_weight": weights,
            }
        )
    return shap.TreeExplainer({"trees": trees}, feature_perturbation="tree_path_dependent")
