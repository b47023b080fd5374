"""Formats that name and type their own columns: Parquet and JSON Lines."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from steelyard.cells.frames import check_names
from steelyard.cells.zones import in_zone, offset_of
from steelyard.files.source import BLOCK_CHARACTERS, Source
from steelyard.runtime.errors import InputError
from steelyard.runtime.limits import check_dense_size
from steelyard.runtime.threads import blocks

UNTYPED_MARK = {"steelyard.cells": "as written"}
"""In a Parquet file whose strings are the cells of a text file, still to be typed."""

_BATCH_BYTES = 2**25
_MAPPED_BYTES = 2**27
_ROWS_TO_MEASURE = 1000
_ARRAY = re.compile(r"\s*\[")
# Python writes these, though JSON lacks them. Strings are matched too, so as to be passed over.
_CONSTANTS = {"NaN": "null", "Infinity": '"inf"', "-Infinity": '"-inf"'}
_CONSTANT = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?|NaN|-?Infinity')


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
        # Or Polars panics on a zone such as +05:30.
        os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
        in_parts = source.path.is_dir()
        files = source.parquet_parts() if in_parts else [source.path.resolve()]
        table = pl.scan_parquet(files, glob=False, hive_partitioning=in_parts)
        n_rows, width = table.select(pl.len()).collect().item(), table.collect_schema().len()
        check_names(table.collect_schema())
        if whole or not n_rows:
            check_dense_size(n_rows, width)
            yield _with_known_zones(table.collect())
            return
        # For any slice Polars maps a whole row group, and some writers make a file just one.
        n_groups = max(file.stat().st_size for file in files) // _MAPPED_BYTES + 1
        groups = [pl.nth(range(width)[part]) for part in blocks(width, -(-width // n_groups))]

        def rows(start: int, size: int) -> pl.DataFrame:
            parts = (table.select(group).slice(start, size).collect() for group in groups)
            return _with_known_zones(pl.DataFrame([column for part in parts for column in part]))

        start, size = 0, _rows_in_batch(rows(0, _ROWS_TO_MEASURE))
        while start < n_rows:
            frame = rows(start, size)
            yield frame
            start, size = start + size, _rows_in_batch(frame)


def _with_known_zones(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(
        in_zone(frame[name].to_physical().cast(pl.Datetime(dtype.time_unit)), dtype.time_zone)
        for name, dtype in frame.schema.items()
        if isinstance(dtype, pl.Datetime) and dtype.time_zone and offset_of(dtype.time_zone)
    )


def _rows_in_batch(frame: pl.DataFrame) -> int:
    row_bytes = frame.estimated_size() / max(1, frame.height) + 16 * max(1, frame.width)
    return max(1, int(_BATCH_BYTES / row_bytes))


def json_frames(source: Source) -> Iterator[pl.DataFrame]:
    """Any line may bring a new key, so one pass finds the columns and a second reads them."""
    types: dict[str, set[pl.DataType]] = {}
    frames: list[pl.DataFrame] = []
    for line, block in _json_blocks(source):
        frame = _parsed(source, block, line, None)
        check_names(frame.columns)
        frames = [] if line else [frame]
        for name, dtype in frame.schema.items():
            types.setdefault(name, set()).add(dtype)
    if frames:
        yield from frames
        return
    schema = pl.Schema({name: _common_type(found) for name, found in types.items()})
    for line, block in _json_blocks(source):
        yield _parsed(source, block, line, schema)


def _common_type(found: set[pl.DataType]) -> pl.DataType:
    found = found - {pl.Null()}
    if len(found) == 1:
        return found.pop()
    if found and found <= {pl.List(inner) for inner in (pl.Null, pl.Int64, pl.Float64)}:
        return pl.List(pl.Float64)
    return pl.Float64() if found == {pl.Int64(), pl.Float64()} else pl.String()


def _json_blocks(source: Source) -> Iterator[tuple[int, str]]:
    """Blocks of lines, each with the number of lines before it. An array is one block."""
    with source.text() as stream:
        line = 0
        while block := source.block(stream):
            if not line and _ARRAY.match(block):
                source.check_whole_size(source.path.stat().st_size)
                parts, size = [block], len(block)
                while part := stream.read(BLOCK_CHARACTERS):
                    source.check_whole_size(size := size + len(part))
                    parts.append(part)
                block = "".join(parts)
            # JSON has no bare carriage return inside a value.
            block = block.replace("\r\n", "\n").replace("\r", "\n")
            if "NaN" in block or "Infinity" in block:
                block = _CONSTANT.sub(lambda found: _CONSTANTS.get(found[0], found[0]), block)
            if not block.isspace():
                yield line, block
            line += block.count("\n")


def _parsed(source: Source, block: str, line: int, schema: pl.Schema | None) -> pl.DataFrame:
    in_array = not line and _ARRAY.match(block)
    try:
        read = pl.read_json if in_array else pl.read_ndjson
        return read(block.encode(), schema=schema, infer_schema_length=None)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        for number, text in enumerate([] if in_array else block.split("\n"), line + 1):
            if text.strip() and not _is_object(text):
                raise InputError(
                    f"Line {number:,} of {source.name} is not one JSON object: {text[:60]!r}. "
                    "Mend or remove it."
                ) from error
        raise source.damaged(error) from error


def _is_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except (ValueError, RecursionError):
        return False
