"""Rows for another library's estimator, which must get them in the form that the user gave."""

from collections.abc import Callable
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.features.background import (
    LEAST_BIN_ROWS,
    Background,
    bin_edges,
    sample_rows,
    shuffled_bins,
)
from steelyard.features.blocks import Features
from steelyard.features.matrices import holds_terms, number_features, sparse_block, sparse_features
from steelyard.runtime.arrays import Array, Floats, take_rows
from steelyard.runtime.errors import InputError
from steelyard.shapley.permutations import PermutationShap


def foreign_background(X: Any, weights: Floats | None = None) -> Any:
    """Made-up rows of X's type, from each column's quantiles.

    None if a column holds texts or IDs, whose cells must not be kept, or X is no table.
    """
    try:
        return _summary(X, weights)
    except (TypeError, ValueError):
        # The estimator may take forms of X that we cannot read, and its fit must still succeed.
        return None


def _summary(X: Any, weights: Floats | None) -> Any:
    if sp.issparse(X):
        block = sparse_block(X)
        rows = sparse_features(block, holds_terms(block))
        return Background.of(rows, weights).rows(rows.levels, block.shape[1], rows.terms).sparse
    if not _is_frame(X) and not isinstance(X, np.ndarray):
        if not isinstance(X, list | tuple) or not isinstance(X[0], list | tuple | np.ndarray):
            return None
    elif len(X.shape) != 2:
        return None
    sample = _table(take_rows(X, sample_rows(len(X), weights)))
    columns = sample.iter_columns() if isinstance(sample, nw.DataFrame) else sample.T
    picks = []
    for column in columns:
        if (quantiles := _quantile_rows(np.asarray(column))) is None:
            return None
        picks.append(quantiles)
    places = np.column_stack(picks)
    return _gathered(sample, np.take_along_axis(places, shuffled_bins(*places.shape), axis=0))


def foreign_game(
    predict: Callable[[Any], NDArray[np.float64]], X: Any, background: Any
) -> tuple[PermutationShap, Features]:
    """The estimator of the values, and the rows of X as it takes them."""
    if sp.issparse(X) or sp.issparse(background):
        own, theirs = (sparse_block(sp.csr_array(part)) for part in (X, background))
        _check_shapes(own, theirs)
        starts, width = sparse_features(theirs, False), own.shape[1]
        game = PermutationShap(lambda rows: predict(rows.sparse), starts, np.arange(width), width)
        return game, sparse_features(own, False)
    pool, n_starts = _pooled(_table(background), _table(X)), len(background)
    width = pool.shape[1] if len(pool.shape) > 1 else 1
    # Each feature is the number of the pool's row that supplies its cell.
    places = np.repeat(np.arange(len(pool), dtype=np.float64)[:, None], width, axis=1)
    game = PermutationShap(
        lambda rows: predict(_gathered(pool, rows.dense.astype(np.intp))),
        number_features(places[:n_starts]),
        np.arange(width),
        width,
    )
    return game, number_features(places[n_starts:])


def _is_frame(X: Any) -> bool:
    return bool(nw.dependencies.is_into_dataframe(X))


def _table(X: Any) -> Any:
    if _is_frame(X):
        return nw.from_native(X, eager_only=True)
    array = np.asarray(X)
    # NumPy turns the numbers in a list of mixed rows into strings.
    return np.asarray(X, object) if array.dtype.kind == "U" else array


def _pooled(background: Any, X: Any) -> Any:
    _check_shapes(X, background)
    if not (isinstance(X, nw.DataFrame) and isinstance(background, nw.DataFrame)):
        return np.concatenate([np.asarray(background), np.asarray(X)])
    if set(X.columns) != set(background.columns) or X.implementation != background.implementation:
        raise InputError(
            "X must be the same kind of frame as the background, with the same columns. "
            "Pass it as it was passed to fit, or pass a background like it."
        )
    X = X[:, [X.columns.index(name) for name in background.columns]]
    if X.implementation.is_pandas_like():
        return nw.concat([background, X])
    # Unlike pandas, the others join only columns of one type.
    common = [
        nw.col(name).cast(nw.Float64 if kind.is_numeric() else kind)
        for name, kind in background.schema.items()
        if kind != X.schema[name]
    ]
    return nw.concat([part.with_columns(common) if common else part for part in (background, X)])


def _check_shapes(X: Any, background: Any) -> None:
    if X.shape[1:] != background.shape[1:]:
        raise InputError(
            f"X has shape {X.shape} and the background {background.shape}. "
            "Pass the columns that the model was trained on."
        )


def _gathered(table: Any, places: Array) -> Any:
    """A native table in which each cell comes from the row that ``places`` names for it."""
    if isinstance(table, np.ndarray):
        return np.take_along_axis(table, places if table.ndim > 1 else places[:, 0], axis=0)
    columns = [
        nw.maybe_reset_index(column[rows].to_frame())
        for column, rows in zip(table.iter_columns(), places.T, strict=True)
    ]
    return nw.concat(columns, how="horizontal").to_native()


def _quantile_rows(cells: Array) -> Array | None:
    """The row in the middle of each bin. A string counts only if several rows share it."""
    edges = bin_edges(len(cells))
    if cells.dtype.kind in "biufmM" or all(isinstance(cell, int | float) for cell in cells):
        order = np.argsort(cells.astype(np.float64) if cells.dtype == object else cells)
    else:
        keys = np.array([str(cell) for cell in cells], object)
        _, codes, counts = np.unique(keys, return_inverse=True, return_counts=True)
        order = np.argsort(codes)
        order = order[counts[codes[order]] >= LEAST_BIN_ROWS]
    if not len(order):
        return None
    return np.asarray(order[(edges[:-1] + edges[1:]) * len(order) // (2 * len(cells))])
