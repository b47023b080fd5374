"""LIBSVM: a label, then index:value pairs, on each line."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from scipy import sparse as sp

from steelyard.cells.table import Table
from steelyard.files.source import Source
from steelyard.runtime.errors import InputError
from steelyard.runtime.limits import MAX_SPARSE_COLUMNS, check_limit

LABEL = "label"
FEATURES = "features"


def libsvm_frames(source: Source) -> Iterator[pl.DataFrame]:
    """Each line's label and features, as written. A line may have no label, or "1,5"."""
    with source.text() as stream:
        while block := source.block(stream):
            lines = pl.Series([block.replace("\r", "\n")]).str.split("\n").explode()
            lines = lines.str.replace("#.*", "").str.strip_chars()
            lines = lines.filter(lines != "")
            label = lines.str.extract(r"^([^\s:;]+)(?:\s|$)")
            features = lines.str.strip_prefix(label.fill_null("")).str.strip_chars()
            yield pl.DataFrame({LABEL: label, FEATURES: features})


def sparse_matrix(table: Table) -> sp.csr_array:
    """The matrix whose column numbers are the indices as written."""
    features, rows, name = table.cells[FEATURES], table.rows, table.origin.name
    # scikit-learn's reader is several times slower, and refuses labels that are words.
    if features.str.contains(r"qid:|  |[^ -~]").any():
        features = features.str.replace(r"^qid:\S*\s*", "").str.replace_all(r"\s+", " ")
    counts = np.where(features == "", 0, features.str.count_matches(" ", literal=True) + 1)
    pairs = features.filter(features != "").str.split(" ").explode(empty_as_null=False)
    halves = pairs.str.splitn(":", 2).struct.unnest()
    indices = halves[:, 0].cast(pl.UInt32, strict=False)
    values = halves[:, 1].cast(pl.Float64, strict=False)
    starts = np.concatenate([[0], np.cumsum(counts)])
    if len(bad := (indices.is_null() | values.is_null()).arg_true()):
        row = rows[np.searchsorted(starts, bad[0], side="right") - 1]
        raise InputError(
            f"Row {row:,} of {name} has {pairs[bad[0]][:40]!r} where LIBSVM has index:value. "
            "Mend it, or check that the file is LIBSVM."
        )
    columns = indices.to_numpy()
    width = int(columns.max(initial=0)) + 1
    check_limit(width, MAX_SPARSE_COLUMNS, "sparse columns", "Number the features from 1.")
    matrix = sp.csr_array(
        (values.to_numpy(writable=True), columns.astype(np.int32), starts), (len(features), width)
    )
    matrix.sum_duplicates()
    if matrix.nnz < len(values):
        row = rows[np.argmax(np.diff(matrix.indptr) < counts)]
        raise InputError(f"Row {row:,} of {name} gives one index twice. Remove one of the pairs.")
    matrix.eliminate_zeros()
    return matrix
