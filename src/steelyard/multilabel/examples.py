"""Rows with several labels, as `Examples` for the leak check and for splits."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.cells.label_sets import LabelSets
from steelyard.cells.labels import check_classes
from steelyard.cells.roles import Role
from steelyard.runtime.arrays import Integers
from steelyard.runtime.errors import InputError
from steelyard.validation.examples import Examples
from steelyard.validation.leaks import Leak
from steelyard.validation.leaky_columns import VOCABULARY_WIDTH, find_leaky_columns, leak_of
from steelyard.validation.schemes import TrainTest, Validation

_MOST_LABELS_SCREENED = 50
_FEWEST_TO_JUDGE = 20


@dataclass(frozen=True, eq=False)
class MultiLabelExamples:
    rows: Examples
    """Each row's class is its rarest label, which is the one that says most about it."""

    sets: LabelSets

    @classmethod
    def of(
        cls,
        X: Any,
        y: Any,
        weights: Any = None,
        groups: Any = None,
        time: Any = None,
        estimator: Any = None,
    ) -> Self:
        if y is None:
            raise InputError("This requires y to be passed, but the target y is None.")
        sets = LabelSets.of(y)
        if sets.form == "lists" and sets.labels.dtype.kind == "f":
            check_classes(sets.labels, sets.counts)
        if not sets.matrix.nnz:
            raise InputError("No row has a label, so there is nothing to learn. Check the labels.")
        rows = Examples.of(X, np.zeros(len(sets), np.int32), weights, groups, time, estimator)
        classes = np.arange(len(sets.labels) + 1)
        return cls(replace(rows, classes=classes, codes=rarest_labels(sets.matrix)), sets)

    def __len__(self) -> int:
        return len(self.sets)

    def take(self, rows: Integers) -> Self:
        return type(self)(self.rows.take(rows), self.sets.take(rows))

    def checked(self, validation: Validation | None = None) -> Self:
        rows = self.rows.checked(validation)
        return self if rows is self.rows else type(self)(rows, self.sets.take(rows.positions))

    def leaks(self) -> list[Leak]:
        """Of `checked` rows. A column is leaky if it gives away any of the commonest labels.

        A text must give away most of them, since an honest one often holds the name of a tag.
        """
        check, found = self.rows.check, list[dict[str, float]]()
        if check is None:
            return []
        records, by_label = check.records[self.rows.positions], self.sets.matrix.tocsc()
        for label in np.argsort(-self.sets.counts, kind="stable")[:_MOST_LABELS_SCREENED]:
            codes = by_label[:, [label]].toarray().ravel().astype(np.int32)
            if codes.min() < codes.max():
                found.append(find_leaky_columns(self.rows.X, codes, records, check.entities))
        leaky = {name: share for one in found for name, share in one.items()}
        judged = found[: np.count_nonzero(self.sets.counts >= _FEWEST_TO_JUDGE)] or found
        are_words = self.rows.X.raw.dense.shape[1] > VOCABULARY_WIDTH
        for name in list(leaky) if are_words else self.rows.X.schema.having(Role.TEXT):
            if sum(name in one for one in judged) <= len(judged) / 2:
                leaky.pop(name, None)
        return leak_of(leaky) + check.leaks

    def splits(self, validation: Validation, rng: np.random.Generator) -> list[TrainTest]:
        """Stratified over all labels, by dealing out (row, label) pairs in their rows' groups."""
        rows = self.rows
        if rows.time is not None:
            return validation.splits(rows.codes, rows.groups, rows.time, rng)
        owners, labels = self.sets.matrix.nonzero()
        bare = np.flatnonzero(np.diff(self.sets.matrix.indptr) == 0)
        owners = np.append(owners, bare)
        codes = np.unique(np.append(labels, np.full(len(bare), -1)), return_inverse=True)[1]
        return [
            TrainTest(np.unique(owners[train]), np.unique(owners[test]))
            for train, test in validation.splits(codes, rows.groups[owners], None, rng)
        ]


def rarest_labels(matrix: sp.csr_array) -> NDArray[np.int32]:
    """Each row's rarest label, or one past the last label if it has none."""
    n_rows, n_labels = matrix.shape
    order = np.argsort(np.bincount(matrix.indices, minlength=n_labels), kind="stable")
    ranks = np.full(n_rows, n_labels)
    rows, labels = matrix.nonzero()
    np.minimum.at(ranks, rows, np.argsort(order)[labels])
    return np.append(order, n_labels).astype(np.int32)[ranks]
