"""Folds that are equally hard, so that scores vary less between them."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from sklearn.model_selection import BaseCrossValidator, cross_val_predict

from steelyard.runtime.allowed import check_allowed, count_from
from steelyard.runtime.arrays import Integers
from steelyard.runtime.errors import InputError, quoted
from steelyard.validation.groups import group_numbers


class InstanceHardnessCV(BaseCrossValidator):
    """A splitter that deals each class's rows to the folds in order of cross-validated score.

    It serves to choose among models. The spread of its scores understates the real uncertainty.

    Parameters
    ----------
    estimator : classifier with `predict_proba`
    n_splits : int
    pos_label : label or None
        The class, of two, whose probability orders the rows. By default the second.
    """

    __metadata_request__split: ClassVar = {"groups": True}

    def __init__(self, estimator: Any, *, n_splits: int = 5, pos_label: Any = None) -> None:
        self.estimator, self.n_splits, self.pos_label = estimator, n_splits, pos_label

    def split(self, X: Any, y: Any, groups: Any = None) -> Iterator[tuple[Integers, Integers]]:
        """The training and test rows of each fold. Rows of one of `groups` stay together."""
        check_allowed(vars(self), {"n_splits": count_from(2)})
        classes, codes = np.unique(y, return_inverse=True)
        if len(classes) != 2:
            raise InputError(f"InstanceHardnessCV needs two classes, and y has {len(classes)}.")
        positive = classes[1] if self.pos_label is None else self.pos_label
        if positive not in classes.tolist():
            raise InputError(f"pos_label is {positive!r}. Pass one of {quoted(classes)}.")
        scores = cross_val_predict(self.estimator, X, y, cv=self.n_splits, method="predict_proba")
        units = np.arange(len(codes)) if groups is None else group_numbers(groups, len(codes))
        if len(sizes := np.bincount(units)) < self.n_splits:
            raise InputError(f"There are only {len(sizes)} groups. Lower n_splits.")
        keys = scores[:, classes.tolist().index(positive)], codes.ravel()
        order = np.lexsort([np.bincount(units, key) / sizes for key in keys])
        folds = (np.argsort(order) % self.n_splits)[units]
        for fold in range(self.n_splits):
            yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits
