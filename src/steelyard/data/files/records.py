"""Formats that name and type their own columns: Parquet and JSON Lines."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from steelyard.data.files.source import Source
from steelyard.data.limits import check_dense_size
from steelyard.runtime.errors import InputError

UNTYPED_MARK = {"steelyard.cells": "as written"}
"""In a Parquet file whose strings are the cells of a text file, still to be typed."""

_BATCH_BYTES = 2**25
_ROWS_TO_MEASURE = 1000


@contextmanager
def _refusing_damage(source: Source) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise source.damaged(error) from error


def is_untyped_parquet(source: Source) -> bool:
    if source.path.is_dir():
        return False
    with _refusing_damage(source), source.path.open("rb") as stream:
        return UNTYPED_MARK.items() <= pl.read_parquet_metadata(stream).items()


def parquet_frames(source: Source, whole: bool) -> Iterator[pl.DataFrame]:
    with _refusing_damage(source):
        if source.path.is_dir():
            table = pl.scan_parquet(source.parquet_parts(), glob=False, hive_partitioning=True)
        else:
            table = pl.scan_parquet(source.path.resolve(), glob=False)
        n_rows = table.select(pl.len()).collect().item()
        if whole:
            check_dense_size(n_rows, table.collect_schema().len())
            yield table.collect()
            return
        # Polars' own batches are read ahead without bound while a slower model scores them.
        start, size = 0, _rows_in_batch(table.head(_ROWS_TO_MEASURE).collect())
        while start < n_rows or not start:
            frame = table.slice(start, size).collect()
            yield frame
            start, size = start + size, _rows_in_batch(frame)


def _rows_in_batch(frame: pl.DataFrame) -> int:
    row_bytes = frame.estimated_size() / max(1, frame.height) + 16 * max(1, frame.width)
    return max(1, int(_BATCH_BYTES / row_bytes))


def json_frames(source: Source) -> Iterator[pl.DataFrame]:
    """Any line may bring a new key, so one pass finds the columns and a second reads them."""
    schemas = [_parsed(source, block, line, None).clear() for line, block in _json_blocks(source)]
    types: dict[str, set[pl.DataType]] = {}
    for name, dtype in (item for frame in schemas for item in frame.schema.items()):
        types.setdefault(name, set()).add(dtype)
    schema = pl.Schema({name: _common_type(found) for name, found in types.items()})
    for line, block in _json_blocks(source):
        yield _parsed(source, block, line, schema)


def _common_type(found: set[pl.DataType]) -> pl.DataType:
    found = found - {pl.Null()}
    if len(found) == 1:
        return found.pop()
    return pl.Float64() if found == {pl.Int64(), pl.Float64()} else pl.String()


def _json_blocks(source: Source) -> Iterator[tuple[int, str]]:
    with source.text() as stream:
        line = 0
        while block := source.block(stream):
            # JSON has no bare carriage return inside a value.
            block = block.replace("\r\n", "\n").replace("\r", "\n")
            if not block.isspace():
                yield line, block
            line += block.count("\n")


def _parsed(source: Source, block: str, line: int, schema: pl.Schema | None) -> pl.DataFrame:
    try:
        return pl.read_ndjson(block.encode(), schema=schema, infer_schema_length=None)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        for number, text in enumerate(block.split("\n"), line + 1):
            if text.strip() and not _is_object(text):
                raise InputError(
                    f"Line {number:,} of {source.name} is not one JSON object: {text[:60]!r}. "
                    "JSON Lines has an object on each line, with null for a missing value."
                ) from error
        raise source.damaged(error) from error


def _is_object(text: str) -> bool:
    try:
        # int refuses NaN and Infinity, which Python writes and JSON lacks.
        return isinstance(json.loads(text, parse_constant=int), dict)
    except (ValueError, RecursionError):
        return False
