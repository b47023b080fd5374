"""Users' X to features, and a sampler's result back to the container and types that X had.

Real rows are only ever taken from X itself, so they come back bit for bit.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp
from sklearn.base import clone

from steelyard.features.blocks import Features
from steelyard.features.matrices import (
    check_two_dimensional,
    dense_block,
    holds_terms,
    number_features,
    sparse_block,
    sparse_features,
)
from steelyard.runtime.arrays import Floats, Integers, take_rows
from steelyard.runtime.errors import InputError
from steelyard.runtime.threads import blocks, map_threads
from steelyard.sampling.pool import Resampled

EXACT_INTEGERS = 2**53
_BLOCK_CELLS = 2**20


def names_categories(choice: Any) -> bool:
    return not (choice is None or (isinstance(choice, str) and choice == "auto"))


def label_vector(y: Any) -> Any:
    """One label a row, from a vector, a lone column, or a column of flags for each class."""
    if isinstance(y, list | tuple):
        if not y or not isinstance(y[0], list | tuple | np.ndarray):
            return y
    elif len(getattr(y, "shape", ())) != 2:
        return y
    table = y.toarray() if sp.issparse(y) else np.asarray(y)
    if table.shape[1] == 1:
        return table[:, 0]
    if not (((table == 0) | (table == 1)).all() and (table.sum(axis=1) == 1).all()):
        raise InputError("Multilabel and multioutput targets are not supported.")
    return table.argmax(axis=1)


def chosen_columns(choice: Any, names: list[Any], width: int) -> NDArray[np.bool_]:
    """`categorical_features` as a mask."""
    chosen = np.zeros(width, bool)
    if choice is None or (isinstance(choice, str) and choice == "all"):
        return chosen | (choice is not None)
    items = list(choice) if np.ndim(choice) else [choice]
    if len(items) == width and all(isinstance(item, bool | np.bool_) for item in items):
        return np.array(items)
    for item in items:
        if isinstance(item, str) and item in names:
            chosen[names.index(item)] = True
        elif np.asarray(item).dtype.kind in "iu" and -width <= item < width:
            chosen[item] = True
        else:
            raise InputError(
                f"categorical_features has {item!r}, which is no column of X. Give names, "
                f"positions below {width}, or a mask of that length."
            )
    return chosen


class Container:
    """X as it came."""

    n_jobs: int | None = -1
    encoder: Any = None
    """A user's encoder of the category columns. Reading replaces it with a fitted clone."""

    def __init__(self, X: Any, shape: tuple[int, ...], names: list[Any] | None = None) -> None:
        check_two_dimensional(shape)
        if not shape[1]:
            raise InputError(
                f"X has no columns: 0 feature(s) (shape={shape}) while a minimum of 1 is required."
            )
        self.X, self.shape, self.names = X, shape, names or []
        self.holds_levels = np.zeros(shape[1], bool)
        """Which columns are categories, once they have been read."""

    @cached_property
    def features(self) -> Features:
        return self._read()

    def rebuild(self, result: Resampled) -> Any:
        """The kept rows, followed by the new ones."""
        if len(result.parents) and result.new.n_features:
            return self._write(result)
        rows = np.concatenate([result.kept, result.parents])
        return self._take(rows, renumber=len(result.parents) > 0)

    def room(self, n_new: int) -> Floats | None:
        """The part of the result that new rows will take, if they can be made in place."""
        return None

    def unread(self) -> "Container":
        """For a sampler that never looks at the values, which may then be anything."""
        self.features = number_features(np.empty((self.shape[0], 0)))
        return self

    def _take(self, rows: Integers, renumber: bool) -> Any:
        return take_rows(self.X, rows, renumber)

    def _as_encoded(self, columns: Any) -> Integers:
        """Codes for the category columns, equal where the encoder does not tell values apart."""
        self.encoder = clone(self.encoder)
        cells = np.asarray(self.encoder.inverse_transform(self.encoder.fit_transform(columns)))
        return np.column_stack(
            [np.unique(it.astype(str), return_inverse=True)[1] for it in cells.T]
        )

    def _donors(self, result: Resampled) -> dict[int, Integers]:
        """For each dense category column in which a new row differs from its parent: the real
        rows that hold the new rows' levels."""
        donors = {}
        for column in np.flatnonzero(self.features.levels).tolist():
            real, new = self.features.dense[:, column], result.new.dense[:, column]
            if (differs := real[result.parents] != new).any():
                codes, firsts = np.unique(real, return_index=True)
                donors[column] = np.where(differs, firsts[codes.searchsorted(new)], result.parents)
        return donors

    def _read(self) -> Features:
        raise NotImplementedError

    def _write(self, result: Resampled) -> Any:
        raise NotImplementedError


def fits_floats(array: NDArray[Any]) -> bool:
    if array.ndim != 2 or np.ma.isMaskedArray(array):
        return False
    if array.dtype.kind in "iu" and array.size:
        return bool(int(array.min()) > -EXACT_INTEGERS and int(array.max()) < EXACT_INTEGERS)
    return array.dtype.kind in "bf"


class ArrayContainer(Container):
    def __init__(self, X: NDArray[Any]) -> None:
        super().__init__(np.asarray(X), X.shape)
        self.result: NDArray[Any] = np.empty(0)

    def room(self, n_new: int) -> Floats | None:
        if self.X.dtype != self.features.dense.dtype:
            return None
        self.result = np.empty((len(self.X) + n_new, self.shape[1]), self.X.dtype)
        return self.result[len(self.X) :]

    def _read(self) -> Features:
        return number_features(dense_block(self.X))

    def _write(self, result: Resampled) -> Any:
        kept, new = result.kept, result.new.dense
        if np.may_share_memory(new, self.result) and len(kept) == len(self.X):
            self._fill(self.result[: len(kept)], kept, new[:0])
            return self.result
        return self._fill(np.empty((len(kept) + len(new), self.shape[1]), self.X.dtype), kept, new)

    def _take(self, rows: Integers, renumber: bool) -> Any:
        return self._fill(np.empty((len(rows), self.shape[1]), self.X.dtype), rows, self.X[:0])

    def _fill(self, joined: NDArray[Any], rows: Integers, new: Floats) -> Any:
        """On threads, since touching fresh memory is most of the cost of a large result."""

        def fill(block: slice) -> None:
            taken = rows[block]
            split = block.start + len(taken)
            if self.X.flags.c_contiguous:
                self.X.take(taken, axis=0, out=joined[block.start : split], mode="clip")
            else:
                joined[block.start : split] = self.X[taken]
            if split < block.stop:
                joined[split : block.stop] = new[split - len(rows) : block.stop - len(rows)]

        map_threads(fill, blocks(len(joined), max(1, _BLOCK_CELLS // self.shape[1])), self.n_jobs)
        return joined


class SparseContainer(Container):
    """Columns that are named as categories move to the dense block."""

    def __init__(self, X: Any, categorical: Any) -> None:
        super().__init__(X, X.shape)
        self.holds_levels = self.named = chosen_columns(categorical, [], X.shape[1])

    def _read(self) -> Features:
        block = sparse_block(self.X)
        if not self.named.any():
            return sparse_features(block, holds_terms(block))
        rest = block[:, ~self.named]
        columns = block[:, self.named].T.tocsr()
        codes = [np.unique(column.toarray(), return_inverse=True)[1] for column in columns]
        dense = np.column_stack(codes).astype(np.float64)
        if self.encoder is not None:
            dense[:] = self._as_encoded(columns.T.toarray())
        levels = dense.max(axis=0).astype(np.int32) + 1
        return replace(sparse_features(rest, holds_terms(rest)), dense=dense, levels=levels)

    def _write(self, result: Resampled) -> Any:
        rows = self.X.tocsr()
        new = result.new.sparse.astype(rows.dtype, copy=False)
        if self.named.any():
            order = np.argsort(np.argsort(self.named, kind="stable"))
            named = rows[:, self.named]
            copied = named[result.parents]
            if donors := self._donors(result):
                named, sources = named.tocsc(), range(named.shape[1])
                copied = sp.hstack(
                    [named[:, [at]][donors.get(at, result.parents)] for at in sources]
                )
            new = sp.hstack([new, copied], format="csr")[:, order]
            new.sort_indices()
        kept = rows if len(result.kept) == self.shape[0] else rows[result.kept]
        return type(self.X)(sp.vstack([kept, new], format="csr"))
