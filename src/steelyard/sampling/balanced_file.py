"""A file's table, resampled: real rows as they were written, and new rows in the same style."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from steelyard.data.features import Integers
from steelyard.data.files.columns import Style
from steelyard.data.files.dataset import Dataset
from steelyard.data.files.options import DecimalMark
from steelyard.data.files.reading import Reading
from steelyard.data.labels import encode_labels
from steelyard.data.limits import check_limit
from steelyard.data.roles import Role
from steelyard.runtime.errors import note
from steelyard.sampling.base import Sampler
from steelyard.sampling.marks import MARK_COLUMNS, mark_columns, read_marks

_MOST_LIBSVM_COLUMNS = 2_000


class BalancedFile(NamedTuple):
    cells: pl.DataFrame
    classes: NDArray[np.generic]
    before: Integers
    after: Integers


def balance_dataset(dataset: Dataset, sampler: Sampler) -> BalancedFile:
    """Load the dataset with `aside=MARK_COLUMNS`. IDs and texts are copied, and never compared."""
    X, y, cells = dataset.X, dataset.y, dataset.table.cells.drop(MARK_COLUMNS, strict=False)
    numbers_in_file = dataset.table.rows
    if not isinstance(X, pl.DataFrame):
        remedy = "Balance the matrix in Python, or train on the file as it is."
        check_limit(X.shape[1], _MOST_LIBSVM_COLUMNS, "columns to write out", remedy)
        X = pl.DataFrame(X.toarray(), [f"feature_{n + 1}" for n in range(X.shape[1])], orient="row")
        cells = X.with_columns(cells[dataset.label])
    if (marks := read_marks(dataset.aside)) is not None and marks.synthetic.any():
        note(f"Left out {marks.synthetic.sum():,} synthetic row(s) of an earlier balancing.")
        real = np.flatnonzero(~marks.synthetic)
        X, y, cells, numbers_in_file = X[real], y[real], cells[real], numbers_in_file[real]
    X = X.drop(name for name, role in dataset.roles.items() if role in (Role.ID, Role.TEXT))
    X = X if X.width else pl.DataFrame({"": np.zeros(len(y), bool)})
    if "categorical_features" in sampler.get_params():
        categories = [name for name, role in dataset.roles.items() if role == Role.CATEGORY]
        sampler.set_params(categorical_features=categories)
    classes, codes = encode_labels(y)
    X_out, _ = sampler.fit_resample(X, y)
    provenance = sampler.provenance_
    cells, own = cells[provenance.parent], X[provenance.parent]
    styles = Reading.from_state(dataset.reading).styles
    cells = cells.with_columns(
        _as_cells(column, cells[column.name], styles.get(column.name, Style())).zip_with(
            column.ne_missing(own[column.name]), cells[column.name]
        )
        for column in X_out
        if not column.equals(own[column.name])
    )
    marked = cells.hstack(mark_columns(provenance, codes, numbers_in_file))
    return BalancedFile(marked, classes, np.bincount(codes), np.bincount(codes[provenance.parent]))


def _as_cells(numbers: pl.Series, parents: pl.Series, style: Style) -> pl.Series:
    """Numbers with the decimal mark of their column, and its unit where the parent has it."""
    if parents.dtype.is_numeric():
        return numbers.cast(parents.dtype)
    cells = numbers.cast(pl.String)
    if style.decimal is DecimalMark.COMMA:
        cells = cells.str.replace(".", ",", literal=True)
    if style.unit:
        after = parents.cast(pl.String).str.strip_chars().str.ends_with(style.unit)
        cells = (cells + style.unit).zip_with(after.fill_null(False), style.unit + cells)
    return cells.alias(numbers.name).cast(parents.dtype)
