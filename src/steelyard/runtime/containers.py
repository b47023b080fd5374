"""Which library a user's table or column comes from, told without importing that library."""

from typing import Any

from narwhals import dependencies as known


def is_frame(X: Any) -> bool:
    """Narwhals would import every plugin to tell, and knows no Arrow batch."""
    return hasattr(type(X), "columns")


def is_pandas(X: Any) -> bool:
    """A frame or a series."""
    return known.is_pandas_like_dataframe(X) or known.is_pandas_like_series(X)


def is_polars(X: Any) -> bool:
    return known.is_polars_dataframe(X) or known.is_polars_series(X)


def is_arrow(X: Any) -> bool:
    """A table, a record batch or a column."""
    pa = known.get_pyarrow()
    return pa is not None and isinstance(X, pa.Table | pa.RecordBatch | pa.ChunkedArray | pa.Array)
