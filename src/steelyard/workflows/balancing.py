"""A file's table, resampled: real rows as they were written, and new rows in the same style."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from steelyard.cells.clocks import written_clocks
from steelyard.cells.conventions import Style
from steelyard.cells.labels import encode_labels
from steelyard.cells.options import DecimalMark
from steelyard.cells.roles import Role
from steelyard.runtime.arrays import Integers
from steelyard.runtime.errors import note
from steelyard.runtime.limits import check_limit
from steelyard.sampling.base import Sampler
from steelyard.sampling.provenance_columns import PROVENANCE_COLUMNS, provenance_columns
from steelyard.workflows.dataset import Dataset

_MOST_LIBSVM_COLUMNS = 2_000


class BalancedFile(NamedTuple):
    cells: pl.DataFrame
    classes: NDArray[np.generic]
    before: Integers
    after: Integers


def balance_dataset(dataset: Dataset, sampler: Sampler) -> BalancedFile:
    """IDs, texts and vectors are copied, and never compared."""
    if n_synthetic := dataset.synthetic.sum():
        note(f"Left out {n_synthetic:,} synthetic row(s) of an earlier balancing.")
    dataset = dataset.without_synthetic()
    X, y, cells = dataset.X, dataset.y, dataset.table.cells.drop(PROVENANCE_COLUMNS, strict=False)
    if not isinstance(X, pl.DataFrame):
        remedy = "Balance the matrix in Python, or train on the file as it is."
        check_limit(X.shape[1], _MOST_LIBSVM_COLUMNS, "columns to write out", remedy)
        X = pl.DataFrame(X.toarray(), [f"feature_{n + 1}" for n in range(X.shape[1])], orient="row")
        cells = X.with_columns(cells[dataset.label])
    copied = (Role.ID, Role.TEXT, Role.VECTOR)
    X = X.drop(name for name, role in dataset.roles.items() if role in copied)
    X = X if X.width else pl.DataFrame({"": np.zeros(len(y), bool)})
    if "categorical_features" in sampler.get_params():
        categories = [name for name, role in dataset.roles.items() if role == Role.CATEGORY]
        sampler.set_params(categorical_features=categories)
    classes, codes = encode_labels(y)
    X_out, _ = sampler.fit_resample(X, y)
    provenance = sampler.provenance_
    cells, own = cells[provenance.parent], X[provenance.parent]
    cells = cells.with_columns(
        _as_cells(column, cells[column.name], dataset.conventions.style(column.name)).zip_with(
            column.ne_missing(own[column.name]), cells[column.name]
        )
        for column in X_out
        if not column.equals(own[column.name])
    )
    marked = cells.hstack(provenance_columns(provenance, codes, dataset.table.rows))
    return BalancedFile(marked, classes, np.bincount(codes), np.bincount(codes[provenance.parent]))


def _as_cells(numbers: pl.Series, parents: pl.Series, style: Style) -> pl.Series:
    """Numbers with the decimal mark of their column, and its unit where the parent has it."""
    if parents.dtype.is_numeric() or parents.dtype.is_temporal():
        return numbers.cast(parents.dtype)
    if style.clock:
        return written_clocks(numbers, not parents.str.contains(r"^[^:]*:[^:]*$").all())
    cells = numbers.cast(pl.String)
    if style.decimal is DecimalMark.COMMA:
        cells = cells.str.replace(".", ",", literal=True)
    if style.unit:
        after = parents.cast(pl.String).str.strip_chars().str.ends_with(style.unit)
        cells = (cells + style.unit).zip_with(after.fill_null(False), style.unit + cells)
    return cells.alias(numbers.name).cast(parents.dtype)
