"""One tree of a forest, in the form that scikit-learn's tools for trees read."""

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp
from scipy.special import entr
from sklearn.tree import DecisionTreeClassifier

from steelyard.forest.nodes import Leaf, read_nodes
from steelyard.forest.paths import node_depths
from steelyard.forest.settings import Settings
from steelyard.forest.trees import Trees
from steelyard.runtime.arrays import Array

_NO_CHILD = -1
_NO_SPLIT = -2


def tree_template(settings: Settings) -> DecisionTreeClassifier:
    """An unfitted tree with these settings. Class weights belong to the bag, not to the tree."""
    tree = DecisionTreeClassifier()
    shared = (tree.get_params().keys() & vars(settings).keys()) - {"class_weight"}
    return tree.set_params(**{name: getattr(settings, name) for name in shared})


@dataclass(frozen=True, eq=False)
class TreeArrays:
    """The arrays of scikit-learn's ``tree_``, by node. Features are the encoder's."""

    children_left: Array
    children_right: Array
    feature: Array
    threshold: Array
    """NaN at a split by category."""
    levels: dict[int, list[int]]
    """For each split by category, the codes of the levels that go left."""
    missing_go_to_left: Array
    value: Array
    impurity: Array
    weighted_n_node_samples: Array
    """The node's share of the tree's weight, times the forest's training rows."""
    n_node_samples: Array
    """The same, rounded. Trees do not keep counts of distinct rows."""
    node_count: int
    n_leaves: int
    max_depth: int
    n_features: int
    n_classes: Array
    n_outputs: int = 1

    @classmethod
    def of(cls, tree: Trees, n_rows: float, criterion: str) -> Self:
        nodes = read_nodes(tree, 0)
        left, right = np.full((2, len(nodes)), _NO_CHILD)
        feature, threshold = np.full(len(nodes), _NO_SPLIT), np.full(len(nodes), float(_NO_SPLIT))
        missing_left, levels = np.zeros(len(nodes), np.uint8), {}
        totals = np.zeros((len(nodes), tree.n_outputs))
        for place, node in reversed(list(enumerate(nodes))):
            if isinstance(node, Leaf):
                totals[place, list(node.values)] = np.array([*node.values.values()]) * node.weight
                continue
            left[place], right[place], feature[place] = node.left, node.right, node.feature
            threshold[place], missing_left[place] = node.threshold, node.missing_left
            totals[place] = totals[node.left] + totals[node.right]
            if node.levels is not None:
                threshold[place], levels[place] = np.nan, list(node.levels)
        weights = totals.sum(axis=1)
        shares = totals / weights[:, None]
        impurities = shares * (1 - shares) if criterion == "gini" else entr(shares) / np.log(2)
        return cls(
            children_left=left,
            children_right=right,
            feature=feature,
            threshold=threshold,
            levels=levels,
            missing_go_to_left=missing_left,
            value=shares[:, None, :],
            impurity=impurities.sum(axis=1),
            weighted_n_node_samples=weights * n_rows,
            n_node_samples=np.rint(weights * n_rows).astype(np.int64),
            node_count=len(nodes),
            n_leaves=(len(nodes) + 1) // 2,
            max_depth=int(node_depths(tree).max()),
            n_features=tree.n_features,
            n_classes=np.array([tree.n_outputs]),
        )


class ForestTree(DecisionTreeClassifier):
    """A read-only tree of a `ForestClassifier`. It takes the same rows as its forest.

    As in scikit-learn's forests, its classes are positions in the forest's ``classes_``.
    """

    _whole_forest: Any
    _number: int

    @classmethod
    def of(cls, forest: Any, number: int, parameters: dict[str, Any]) -> Self:
        self = cls(**parameters)
        self._whole_forest, self._number = forest, number
        self.n_classes_, self.n_outputs_ = forest.n_classes_, 1
        self.classes_ = np.arange(forest.n_classes_, dtype=np.float64)
        self.n_features_in_ = forest.encoder_.n_features
        return self

    @cached_property
    def _forest(self) -> Any:
        """The forest of this tree alone."""
        forest = copy.copy(self._whole_forest)
        forest.trees_ = forest.trees_[self._number]
        return forest

    @cached_property
    def tree_(self) -> TreeArrays:
        return TreeArrays.of(self._forest.trees_, self._forest.trained_sizes_.sum(), self.criterion)

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        return np.asarray(self._forest.feature_importances_)

    def __sklearn_clone__(self) -> DecisionTreeClassifier:
        return DecisionTreeClassifier(**self.get_params())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        raise TypeError("A forest's tree is read-only. Fit sklearn.base.clone(tree) instead.")

    def predict_proba(self, X: Any, check_input: bool = True) -> NDArray[np.float64]:
        return np.asarray(self._forest.predict_proba(X))

    def predict(self, X: Any, check_input: bool = True) -> NDArray[np.float64]:
        return np.asarray(self.classes_[self.predict_proba(X).argmax(axis=1)])

    def apply(self, X: Any, check_input: bool = True) -> NDArray[np.int32]:
        return np.asarray(self._forest.apply(X)[:, 0])

    def decision_path(self, X: Any, check_input: bool = True) -> sp.csr_array:
        return self._forest.decision_path(X)[0]
