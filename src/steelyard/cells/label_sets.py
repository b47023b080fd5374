"""Several labels a row, from lists or a 0/1 matrix or frame, and back to that form."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.cells.labels import distinct_labels, is_missing
from steelyard.cells.matching import Spellings, plain
from steelyard.runtime.arrays import Integers
from steelyard.runtime.containers import is_frame, is_pandas
from steelyard.runtime.errors import InputError, quoted
from steelyard.runtime.limits import MAX_CLASSES, check_limit

FORMS = ("lists", "array", "sparse", "pandas", "polars")
_COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)


@dataclass(frozen=True, eq=False)
class LabelSets:
    labels: NDArray[Any]
    matrix: sp.csr_array
    """Rows by labels, boolean, with only the true cells stored."""

    form: str = "lists"

    @classmethod
    def of(cls, y: Any, form: str | None = None) -> Self:
        """Equally long lists of 0 and 1 are a matrix, unless ``form`` is "lists"."""
        if isinstance(y, cls):
            return y
        if sp.issparse(y):
            return cls(np.arange(y.shape[1]), _flags(y), "sparse")
        if is_frame(y):
            return cls._of_frame(y)
        if isinstance(y, np.ndarray) and y.ndim == 2 and y.dtype.kind in "biuf":
            return cls(np.arange(y.shape[1]), _flags(y), "array")
        rows = _rows(y)
        if form != "lists" and _is_matrix(rows):
            return cls.of(np.array(rows))
        flat = list(chain.from_iterable(rows))
        if not flat:
            return cls(np.empty(0, object), sp.csr_array((len(rows), 0), dtype=bool))
        labels, codes = distinct_labels(flat)
        owners = np.repeat(np.arange(len(rows)), list(map(len, rows)))
        return cls.of_pairs(labels, owners, codes, len(rows))

    @classmethod
    def of_pairs(cls, labels: NDArray[Any], rows: Integers, codes: Integers, n_rows: int) -> Self:
        """A label that a row repeats counts once."""
        check_limit(len(labels), MAX_CLASSES, "labels", "Leave out the rarest.")
        cells = np.ones(len(rows), bool), (rows, codes)
        return cls(labels, sp.csr_array(cells, shape=(n_rows, len(labels))))

    @classmethod
    def _of_frame(cls, frame: Any) -> Self:
        names = plain(getattr(frame, "column_names", frame.columns))
        if len(set(names)) < len(names):
            raise InputError("Two columns of labels have the same name. Rename one.")
        columns = [np.asarray(frame[name]) for name in names]
        if len(names) == 1 and is_label_sets(columns[0]):
            return cls.of(columns[0])
        labels = np.array(names, object if isinstance(names[0], str) else None)
        form = "pandas" if is_pandas(frame) else "polars"
        return cls(labels, _flags(np.column_stack(columns)), form)

    def __len__(self) -> int:
        return int(self.matrix.shape[0])

    @property
    def counts(self) -> NDArray[np.intp]:
        """The rows of each label."""
        return np.bincount(self.matrix.indices, minlength=len(self.labels))

    @property
    def is_named(self) -> bool:
        """False for a bare matrix, whose labels are known only by position."""
        return self.form not in ("array", "sparse")

    def take(self, rows: Integers) -> Self:
        return replace(self, matrix=self.matrix[rows])

    def over(self, labels: Iterable[Any]) -> Self:
        """With these labels first, and then any others that are here. "1" is the label 1."""
        known = plain(labels)
        if not self.is_named:
            if len(known) != len(self.labels):
                raise InputError(
                    f"A matrix of labels has {len(self.labels):,} columns, where there are "
                    f"{len(known):,} labels. Give it one column for each, in order."
                )
            return replace(self, labels=np.array(known, object))
        places, spellings = {label: at for at, label in enumerate(known)}, Spellings(known)
        own = plain(self.labels)
        meant = (it if (found := spellings.find(it)) is None else found for it in own)
        codes = np.array([places.setdefault(label, len(places)) for label in meant], np.intp)
        rows, columns = self.matrix.nonzero()
        moved = self.of_pairs(np.array(list(places), object), rows, codes[columns], len(self))
        return replace(moved, form=self.form)

    def lists(self) -> list[list[Any]]:
        flat = self.labels[self.matrix.indices].tolist()
        return [flat[start:stop] for start, stop in pairwise(self.matrix.indptr.tolist())]

    def as_given(self, index: Any = None) -> Any:
        """In the form that `of` was given. ``index`` is for pandas."""
        if self.form == "lists":
            return self.lists()
        flags = self.matrix.astype(np.int64)
        if self.form == "pandas":
            import pandas as pd

            return pd.DataFrame(flags.toarray(), index, self.labels.tolist())
        if self.form == "polars":
            import polars as pl

            return pl.DataFrame(flags.toarray(), self.labels.tolist(), orient="row")
        return flags if self.form == "sparse" else flags.toarray()


def is_label_sets(y: Any) -> bool:
    """Whether rows hold collections of labels. One column of plain labels is not that."""
    shape: Any = getattr(y, "shape", ())
    if isinstance(y, LabelSets) or len(shape) == 2:
        return isinstance(y, LabelSets) or shape[1] > 1
    if str(getattr(y, "dtype", getattr(y, "type", ""))).lower().startswith(("list", "large_list")):
        return True
    if not isinstance(y, list | tuple) and not (shape and str(getattr(y, "dtype", "")) == "object"):
        return False
    first = next((row for row in y if row is not None), None)
    return isinstance(first, _COLLECTIONS) and getattr(first, "ndim", 1) == 1


def is_column(y: Any) -> bool:
    """Whether each row is a list of one label, which is also a way to write a single column."""
    return isinstance(y, list | tuple) and all(
        isinstance(row, list | tuple | np.ndarray) and len(row) == 1 for row in y
    )


def _rows(y: Any) -> list[Any]:
    if isinstance(y, str) or not isinstance(y, Iterable):
        raise InputError("Give the labels as a list for each row, or as a 0/1 matrix or frame.")
    rows = list(next((getattr(y, it)() for it in ("to_pylist", "to_list") if hasattr(y, it)), y))
    for place, row in enumerate(rows):
        if isinstance(row, _COLLECTIONS):
            continue
        if not is_missing(row):
            raise InputError(
                f"Row {place:,} has {quoted([row])} where a list of labels belongs. Split joined "
                "labels into lists. For one label a row, use AutoClassifier."
            )
        rows[place] = ()
    return rows


def _is_matrix(rows: list[Any]) -> bool:
    width = len(rows[0]) if rows else 0
    return width > 1 and all(
        len(row) == width
        and not isinstance(row, set | frozenset)
        and all(isinstance(cell, int | float | np.generic) and cell in (0, 1) for cell in row)
        for row in rows
    )


def _flags(matrix: Any) -> sp.csr_array:
    check_limit(matrix.shape[1], MAX_CLASSES, "labels", "Leave out the rarest.")
    try:
        numbers = matrix if matrix.dtype.kind in "biu" else matrix.astype(np.float64)
        stored = sp.csr_array(numbers, copy=True)
    except (TypeError, ValueError):
        stored = sp.csr_array([[np.nan]])
    stored.sum_duplicates()
    stored.eliminate_zeros()
    if (stored.data != 1).any():
        raise InputError(
            "A matrix or frame of labels must hold only 0 and 1, with none missing. "
            "Correct it, or give a list of labels for each row."
        )
    return stored.astype(bool)
