"""The key=value folders inside a Parquet table, which stand for columns."""

from pathlib import Path
from urllib.parse import unquote

import polars as pl

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def partition_columns(root: Path, parts: list[Path]) -> list[pl.Series]:
    """A column per key, with a value for each part. Folders above ``root`` do not count."""
    rows = []
    for part in parts:
        pairs = (folder.partition("=") for folder in part.relative_to(root).parts[:-1])
        rows.append({unquote(key): unquote(value) for key, mark, value in pairs if key and mark})
    keys = dict.fromkeys(key for row in rows for key in row)
    columns = (pl.Series(key, [row.get(key) for row in rows], pl.String) for key in keys)
    return [_typed(column.replace(_NO_VALUE, None)) for column in columns]


def _typed(cells: pl.Series) -> pl.Series:
    """Numbers or booleans only if that changes no spelling, so 007 stays a code."""
    if cells.is_in(["true", "false"]).all():
        return cells == "true"
    for dtype in (pl.Int64, pl.Float64):
        numbers = cells.cast(dtype, strict=False)
        if numbers.cast(pl.String).equals(cells):
            return numbers
    return cells
