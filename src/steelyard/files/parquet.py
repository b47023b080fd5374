"""Parquet: one file, or a folder of parts."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path

import polars as pl

from steelyard.cells.frames import check_names
from steelyard.cells.zones import in_zone, offset_of
from steelyard.files.partitions import partition_columns
from steelyard.files.source import Source
from steelyard.runtime.errors import InputError, note, quoted
from steelyard.runtime.limits import check_dense_size
from steelyard.runtime.threads import blocks

UNTYPED_MARK = {"steelyard.cells": "as written"}
"""In a Parquet file whose strings are the cells of a text file, still to be typed."""

_BATCH_BYTES = 2**25
_MAPPED_BYTES = 2**27
_ROWS_TO_MEASURE = 1000
_PATH = "steelyard path"
# Polars would take columns from the folders above the table too, and read 007 as 7.
_scan = partial(pl.scan_parquet, glob=False, hive_partitioning=False)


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
        files = source.parquet_parts() if source.path.is_dir() else [source.path]
        parts = _scans(source, files)
        lengths = [part.select(pl.len()).collect().item() for part in parts]
        if whole or not any(lengths):
            check_dense_size(sum(lengths), parts[0].collect_schema().len())
            yield _with_known_zones(pl.concat(parts).collect())
            return
        largest = max(file.stat().st_size for file in files)
        for part, n_rows in zip(parts, lengths, strict=True):
            yield from map(_with_known_zones, _slices(part, n_rows, largest))


def _scans(source: Source, files: list[Path]) -> list[pl.LazyFrame]:
    """A scan for each run of like files, with the columns of all, in types wide enough for all."""
    keys = partition_columns(source.path, files) if source.path.is_dir() else []
    check_names(key.name for key in keys)
    paths = pl.Series([file.absolute().as_posix() for file in files])
    scans = []
    for own, run in groupby(paths, _readable_schema):
        added = [
            pl.col(_PATH).replace_strict(paths, key).alias(key.name)
            for key in keys
            if key.name not in own
        ]
        scan = _scan(list(run), include_file_paths=_PATH if added else None)
        scans.append(scan.with_columns(added).drop(_PATH) if added else scan)
    if len(scans) == 1:
        return scans
    schemas = [scan.collect_schema() for scan in scans]
    widest = max(schemas, key=len)
    if odd := [name for schema in schemas for name in schema if name not in widest]:
        raise InputError(
            f"{source.name} holds several tables: some files have {odd[0]!r}, and others have "
            "columns that those lack. Name one file, or move the others out."
        )
    if gaps := [name for name in widest if not all(name in schema for schema in schemas)]:
        note(f"Some files of {source.name} lack {quoted(gaps)}, which is missing in their rows.")
    empty = pl.concat([it.to_frame() for it in (widest, *schemas)], how="diagonal_relaxed")
    return [pl.concat([empty.lazy(), scan], how="diagonal_relaxed") for scan in scans]


def _readable_schema(file: str) -> pl.Schema:
    """Refuses the types that Polars fails on, which would otherwise pass for damage."""
    try:
        schema = _scan(file).collect_schema()
        types = {name: type_without_names(dtype) for name, dtype in schema.items()}
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        if "not yet implemented" not in str(error) or not find_spec("pyarrow"):
            raise
        import pyarrow.parquet as pq

        for field in pq.read_schema(file):
            if "list_view<" in str(field.type):
                raise _unreadable(field.name, file, "list views", "plain lists") from None
        raise
    check_names(schema)
    for name, kind in types.items():
        if any(int(digits) > 38 for digits in re.findall(r"precision=(\d+)", kind)):
            raise _unreadable(name, file, "decimals of over 38 digits", "floats")
        if re.search(r"Map\(.*Extension", kind):
            raise _unreadable(name, file, "maps of an extension type", "strings")
    return schema


def _unreadable(name: str, file: str, held: str, instead: str) -> InputError:
    return InputError(
        f"Column {name!r} of {file} holds {held}, which cannot be read. Save it as {instead}."
    )


def type_without_names(dtype: pl.DataType) -> str:
    """A type as Polars spells it, at every depth, less the names of its fields and levels."""
    return re.sub(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""", "", str(dtype))


def _slices(table: pl.LazyFrame, n_rows: int, n_bytes: int) -> Iterator[pl.DataFrame]:
    # For any slice Polars maps a whole row group, and some writers make a file just one.
    width, n_groups = table.collect_schema().len(), n_bytes // _MAPPED_BYTES + 1
    groups = [pl.nth(range(width)[part]) for part in blocks(width, -(-width // n_groups))]

    def rows(start: int, size: int) -> pl.DataFrame:
        parts = (table.select(group).slice(start, size).collect() for group in groups)
        return pl.DataFrame([column for part in parts for column in part])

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
