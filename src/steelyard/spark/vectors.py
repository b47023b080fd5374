"""Columns of ML vectors or arrays, as Arrow holds them, to matrices and back."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_type
from pyspark.sql.types import ArrayType, DataType, NumericType
from scipy import sparse as sp

from steelyard.runtime.errors import InputError
from steelyard.spark.tasks import column

_SPARSE, _DENSE = 0, 1
_FULLEST_SPARSE = 0.25


def holds_vectors(kind: DataType) -> bool:
    is_array = isinstance(kind, ArrayType) and isinstance(kind.elementType, NumericType)
    return is_array or isinstance(kind, VectorUDT)


def stored_values(frame: DataFrame, name: str) -> Column:
    is_array = isinstance(frame.schema[name].dataType, ArrayType)
    return F.size(column(name) if is_array else F.unwrap_udt(column(name))["values"])


@dataclass(frozen=True)
class VectorForm:
    """One for a whole column, though Spark stores each row in whichever way is shorter."""

    width: int
    sparse: bool

    @classmethod
    def of(cls, frame: DataFrame, name: str) -> Self:
        width = stored = stored_values(frame, name)
        if isinstance(frame.schema[name].dataType, VectorUDT):
            width = F.coalesce(F.unwrap_udt(column(name))["size"], stored)
        widest, filled = frame.agg(F.max(width), F.avg(stored)).head(1)[0]
        if not widest or widest < 0:
            raise InputError(f"Column {name!r} has no values.")
        return cls(widest, filled < _FULLEST_SPARSE * widest)

    def matrix(self, vectors: pa.Array) -> Any:
        if isinstance(vectors, pa.ChunkedArray):
            vectors = vectors.combine_chunks()
        if vectors.null_count:
            raise InputError("Some rows have no vector of features. Fill or drop them.")
        is_struct = pa.types.is_struct(vectors.type)
        values = vectors.field("values") if is_struct else vectors
        widths = lengths = values.value_lengths().to_numpy()
        flat = values.flatten().to_numpy(zero_copy_only=False)
        is_sparse = np.zeros(len(vectors), bool)
        if is_struct:
            is_sparse = vectors.field("type").to_numpy() == _SPARSE
            widths = np.where(is_sparse, vectors.field("size").fill_null(0), lengths)
        if (odd := widths[widths != self.width]).size:
            raise InputError(f"A vector has {odd[0]:,} features, where {self.width:,} are needed.")
        if not (self.sparse or is_sparse.any()):
            return flat.reshape(-1, self.width)
        starts = np.append(0, np.cumsum(lengths))
        listed = vectors.field("indices").flatten().to_numpy() if is_sparse.any() else []
        indices = np.array(listed, np.int32)
        if not is_sparse.all():
            indices = np.arange(len(flat)) - np.repeat(starts[:-1], lengths)
            indices[np.repeat(is_sparse, lengths)] = listed
        block = sp.csr_array((flat.copy(), indices, starts), shape=(len(vectors), self.width))
        block.check_format()
        block.eliminate_zeros()
        return block if self.sparse else block.toarray()


def to_vectors(matrix: Any, kind: pa.DataType | None = None) -> pa.Array:
    """Sparse rows stay sparse, unless ``kind`` is a list."""
    n_rows, width = matrix.shape
    kind = kind or to_arrow_type(VectorUDT.sqlType())
    if sp.issparse(matrix):
        starts = matrix.indptr.astype(np.int32)
        form, sizes, flat = _SPARSE, pa.array(np.full(n_rows, width, np.int32)), matrix.data
        indices = pa.ListArray.from_arrays(starts, matrix.indices.astype(np.int32))
    else:
        starts = np.arange(n_rows + 1, dtype=np.int32) * width
        form, sizes, flat = _DENSE, pa.nulls(n_rows, pa.int32()), matrix.ravel()
        indices = pa.nulls(n_rows, pa.list_(pa.int32()))
    values = pa.ListArray.from_arrays(starts, flat)
    if not pa.types.is_struct(kind):
        return values.cast(kind)
    parts = [pa.array(np.full(n_rows, form, np.int8)), sizes, indices, values]
    typed = [part.cast(field.type) for part, field in zip(parts, kind, strict=True)]
    return pa.StructArray.from_arrays(typed, fields=list(kind))
