"""Frames, lists and arrays of objects as containers, read and written a column at a time.

A new row is its parent's row with the numbers replaced. Whatever else a column holds (levels,
texts, dates, decimals, lists) is copied, so it is valid, and consistent with the rest.
"""

import copy
import re
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.cells.frames import CellTypeError, column_labels, is_numpy_number, to_polars
from steelyard.cells.inference import typed_strings
from steelyard.cells.roles import Role
from steelyard.features.blocks import Features, empty_block
from steelyard.features.matrices import dense_block, number_features
from steelyard.runtime.arrays import Floats, Integers, take_rows
from steelyard.runtime.containers import is_arrow, is_frame, is_pandas
from steelyard.runtime.errors import InputError
from steelyard.runtime.limits import check_dense_size
from steelyard.sampling.containers import EXACT_INTEGERS, Container, SparseContainer, chosen_columns
from steelyard.sampling.pool import Resampled

_FEW_LEVELS = 20
_PLAIN_LEVEL = re.compile(r"(?!\d+[-/.:]\d+[-/.:])[!-~]+( [!-~]+){0,2}")


def table_container(X: Any, categorical: Any) -> Container:
    if isinstance(X, pl.LazyFrame):
        X = X.collect()
    if is_pandas(X) and X.ndim == 2:
        dtypes = set(X.dtypes) if X.size and categorical is None else {None}
        if all(getattr(dtype, "fill_value", None) == 0 for dtype in dtypes):
            return _SparseFrame(X, X, None)
        if all(map(is_numpy_number, dtypes)) and (frame := _NumberFrame(X, X, None)).is_exact:
            return frame
        return _Pandas(X, X, categorical)
    if is_arrow(X) and is_frame(X) and not nw.dependencies.is_pyarrow_table(X):
        import pyarrow as pa

        return _Batch(X, pa.table(X), categorical)
    if is_frame(X):
        return _Frame(X, X, categorical)
    if X is None or isinstance(X, str | bytes | dict):
        raise InputError(f"X must be a table, an array or a list of texts, not {type(X).__name__}.")
    cells = np.array(X, object) if isinstance(X, list | tuple) else np.asarray(X)
    if np.ma.isMaskedArray(X):
        cells = np.where(np.ma.getmaskarray(X), np.array(None), cells)
    if cells.ndim == 1 and any(isinstance(cell, str) for cell in cells[:1000].tolist()):
        cells = cells[:, np.newaxis]
    return _Cells(X, cells, categorical)


class _Table(Container):
    def __init__(self, X: Any, table: Any, categorical: Any) -> None:
        named = not isinstance(table, np.ndarray)
        super().__init__(X, table.shape, column_labels(table) if named else None)
        self.table = table
        self.categorical = chosen_columns(categorical, self.names, self.shape[1])
        self.blended: list[int] = []

    def _read(self) -> Features:
        check_dense_size(*self.shape)
        dense = np.empty(self.shape, order="F")
        levels = np.zeros(self.shape[1], np.int32)
        for position, column in enumerate(self._columns()):
            dtype = column.dtype
            if dtype == pl.String and not self.categorical[position]:
                column = _in_role(column.alias(str(self.names[position]) if self.names else ""))
            if self.categorical[position] or not (
                column.dtype.is_numeric() or column.dtype.is_temporal() or dtype == pl.Boolean
            ):
                column = _codes(column)
                levels[position] = int(column.to_numpy().max(initial=0)) + 1
            dense[:, position] = values = column.to_physical().cast(pl.Float64).to_numpy()
            exact = dtype.is_float() or (
                dtype.is_integer() and not (np.abs(values) >= EXACT_INTEGERS).any()
            )
            if exact and not levels[position] and not self._holds_decimals(position):
                self.blended.append(position)
        self.holds_levels = levels > 0
        if self.encoder is not None and levels.any():
            dense[:, levels > 0] = codes = self._as_encoded(self._category_columns())
            levels[levels > 0] = codes.max(axis=0) + 1
        return Features(dense, levels, empty_block(self.shape[0]), False)

    def _category_columns(self) -> Any:
        positions = np.flatnonzero(self.holds_levels)
        if isinstance(self.table, np.ndarray):
            return self.table[:, positions]
        return nw.from_native(self.table, eager_only=True)[:, positions.tolist()].to_native()

    def _holds_decimals(self, position: int) -> bool:
        """Python's exact numbers, which are read as floats."""
        table = self.table
        if not isinstance(table, np.ndarray) and not is_pandas(table):
            return False
        is_array = isinstance(table, np.ndarray)
        if (table.dtype if is_array else self._pandas_types[position]).name != "object":
            return False
        cells = table[:, position] if is_array else table.iloc[:, position]
        return bool(set(map(type, cells)) & {Decimal, Fraction})

    @cached_property
    def _pandas_types(self) -> list[Any]:
        return list(self.table.dtypes)

    def _columns(self) -> list[pl.Series]:
        names = [str(position) for position in range(self.shape[1])]
        try:
            return to_polars(self.table, names).get_columns()
        except CellTypeError:
            return [self._column_or_nothing(names, name) for name in names]

    def _column_or_nothing(self, names: list[str], name: str) -> pl.Series:
        """Cells that are no single value take no part in distances, and are copied."""
        try:
            return to_polars(self.table, names, [name]).to_series()
        except CellTypeError:
            return pl.repeat(None, self.shape[0], eager=True)

    def _changes(self, result: Resampled) -> dict[int, Floats]:
        """The new values of each blended column. Where one is NaN, its parent's is missing."""
        columns = np.ascontiguousarray(result.new.dense.T[self.blended])
        return dict(zip(self.blended, columns, strict=True))

    def _copies(self, result: Resampled) -> Any:
        return take_rows(self.table, np.concatenate([result.kept, result.parents]), renumber=True)


def _in_role(strings: pl.Series) -> pl.Series:
    """Strings as a classifier reads them, for distances. IDs and texts take no part."""
    levels = strings.drop_nulls().unique()
    # Inference costs more than the sampling of a small table, and a few short words need none.
    if len(levels) < _FEW_LEVELS and all(map(_PLAIN_LEVEL.fullmatch, levels.to_list())):
        return strings
    # A column that a classifier would refuse is only copied here, so it need not be read.
    with suppress(InputError):
        column, role = typed_strings(strings)
        if role in (Role.CATEGORY, Role.NUMBER, Role.DATE):
            return column
    return pl.repeat(None, len(strings), eager=True)


def _codes(column: pl.Series) -> pl.Series:
    """Levels numbered from 1, with 0 for a missing one."""
    if column.dtype.is_nested() or column.dtype in (pl.Null, pl.Object):
        return pl.zeros(len(column), pl.UInt32, eager=True)
    if column.dtype in (pl.Categorical, pl.Enum):
        column = column.cast(pl.String)
    levels = column.drop_nulls().unique().sort()
    numbers = np.arange(1, len(levels) + 1)
    return column.replace_strict(levels, numbers, default=0, return_dtype=pl.UInt32).fill_null(0)


class _Frame(_Table):
    """Polars, Arrow, and whatever else Narwhals knows."""

    def _take(self, rows: Integers, renumber: bool) -> Any:
        return nw.from_native(self.table, eager_only=True)[rows].to_native()

    def _write(self, result: Resampled) -> Any:
        frame = nw.from_native(self.table, eager_only=True)
        new, backend = frame[result.parents], frame.implementation
        changed = [frame[:, position][rows] for position, rows in self._donors(result).items()]
        for position, values in self._changes(result).items():
            own, missing = new[:, position], np.isnan(values)
            filled = np.where(missing, 0, values)
            column = nw.Series.from_numpy(own.name, filled, backend=backend).cast(own.dtype)
            if missing.any():
                column = column.zip_with(nw.Series.from_numpy("", ~missing, backend=backend), own)
            changed.append(column)
        new = new.with_columns(changed)
        if backend.is_pyarrow():
            # A replaced column forgets its field's metadata, and that it cannot be null.
            new = nw.from_native(new.to_native().cast(self.table.schema), eager_only=True)
        kept = frame if len(result.kept) == len(frame) else frame[result.kept]
        return nw.concat([kept, new]).to_native()


class _Batch(_Frame):
    """An Arrow record batch, which Narwhals takes only as a table."""

    def rebuild(self, result: Resampled) -> Any:
        return super().rebuild(result).combine_chunks().to_batches()[0]


class _Pandas(_Table):
    def _write(self, result: Resampled) -> Any:
        import pandas as pd

        rows, n_kept = np.concatenate([result.kept, result.parents]), len(result.kept)
        changes, donors = self._changes(result), self._donors(result)
        columns = {}
        for position, (_, column) in enumerate(self.table.items()):
            dtype = column.dtype
            if position in donors:
                sources = np.concatenate([result.kept, donors[position]])
                columns[position] = take_rows(column, sources, renumber=True)
            elif position not in changes or dtype.name == "category":
                columns[position] = take_rows(column, rows, renumber=True)
            elif dtype.name == "object":
                cells = column.to_numpy()[rows]
                _replace_cells(cells[n_kept:], changes[position])
                columns[position] = pd.Series(cells, dtype=object)
            else:
                kept = column if n_kept == len(column) else column.iloc[result.kept]
                parts = [kept, pd.Series(changes[position]).astype(dtype)]
                columns[position] = pd.concat(parts, ignore_index=True)
        return self._framed(columns)

    def _framed(self, columns: dict[int, Any]) -> Any:
        import pandas as pd

        frame = pd.DataFrame(columns, copy=False).set_axis(self.table.columns, axis=1)
        frame.attrs = copy.deepcopy(self.table.attrs)
        return frame


class _NumberFrame(_Pandas):
    """A pandas frame of NumPy's numbers, which converts far sooner whole than by the column."""

    @cached_property
    def values(self) -> NDArray[np.float64]:
        check_dense_size(*self.shape)
        return np.asarray(self.table.to_numpy(np.float64))

    @property
    def is_exact(self) -> bool:
        return not (np.abs(self.values) >= EXACT_INTEGERS).any()

    def _read(self) -> Features:
        return number_features(dense_block(self.values))

    def _write(self, result: Resampled) -> Any:
        kept = self.values if len(result.kept) == self.shape[0] else self.values[result.kept]
        joined = np.empty((self.shape[1], len(kept) + len(result.parents)))
        joined[:, : len(kept)], joined[:, len(kept) :] = kept.T, result.new.dense.T
        typed = zip(joined, self.table.dtypes, strict=True)
        return self._framed(dict(enumerate(part.astype(kind, copy=False) for part, kind in typed)))


class _SparseFrame(_Table):
    """A pandas frame whose columns are all sparse, which is never made dense."""

    def _read(self) -> Features:
        self.matrix = SparseContainer(sp.csr_array(self.table.sparse.to_coo()), None)
        return self.matrix.features

    def _write(self, result: Resampled) -> Any:
        import pandas as pd

        by_column = self.matrix.rebuild(result).tocsc()
        columns = {
            position: pd.arrays.SparseArray.from_spmatrix(by_column[:, [position]]).astype(dtype)
            for position, dtype in enumerate(self.table.dtypes)
        }
        return pd.DataFrame(columns).set_axis(self.table.columns, axis=1)


class _Cells(_Table):
    """Lists, texts, and arrays that floats cannot stand for."""

    def _write(self, result: Resampled) -> Any:
        donors = self._donors(result)
        if not (self.blended or donors):
            return self._take(np.concatenate([result.kept, result.parents]), renumber=True)
        cells, n_kept = self._copies(result), len(result.kept)
        for position, values in self._changes(result).items():
            _replace_cells(cells[n_kept:, position], values)
        for position, rows in donors.items():
            cells[n_kept:, position] = self.table[rows, position]
        if np.ma.isMaskedArray(self.X):
            masked = np.equal(cells, None)  # type: ignore[call-overload]
            return np.ma.array(np.where(masked, 0, cells).astype(self.X.dtype), mask=masked)
        return cells.tolist() if isinstance(self.X, list | tuple) else cells

    def _take(self, rows: Integers, renumber: bool) -> Any:
        return self.X[rows] if isinstance(self.X, np.ndarray) else super()._take(rows, renumber)


def _replace_cells(cells: NDArray[Any], values: Floats) -> None:
    known = ~np.isnan(values)
    if cells.dtype == object and all(isinstance(cell, int | np.integer) for cell in cells[known]):
        whole = values[known] == np.rint(values[known])
        if whole.all():
            cells[known] = values[known].astype(np.int64)
            return
    cells[known] = values[known]
