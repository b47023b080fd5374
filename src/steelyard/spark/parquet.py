"""A folder of Parquet files, read by Spark and shown to each task as local tables."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial, reduce
from itertools import islice
from pathlib import Path
from typing import Self, TypeVar
from urllib.parse import urlparse
from urllib.request import url2pathname

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from steelyard.cells.frames import from_arrow
from steelyard.cells.gap_markers import marks_numbers
from steelyard.cells.options import Format, ReadOptions
from steelyard.cells.table import Origin, Table
from steelyard.files.parquet import is_untyped_parquet
from steelyard.files.partitions import partition_columns
from steelyard.files.reading import read_batches
from steelyard.files.source import Source
from steelyard.runtime.errors import InputError
from steelyard.runtime.output import PathLike
from steelyard.spark.tasks import in_one_task, merged_batches

Result = TypeVar("Result")

FILE, ROW = "steelyard file", "steelyard row"
_GLOB = re.compile(r"([\\*?\[\]{}])")
_ROWS_TO_PEEK_AT = 2000
_PARTITION_TYPES: dict[object, T.DataType] = {
    pl.String: T.StringType(),
    pl.Int64: T.LongType(),
    pl.Float64: T.DoubleType(),
    pl.Boolean: T.BooleanType(),
}


def _as_table(
    path: Path, origin: Origin, types: dict[str, pa.DataType], rows: pa.RecordBatch | pa.Table
) -> Table:
    fields = [field.with_type(types.get(field.name, field.type)) for field in rows.schema]
    cells = from_arrow(rows.cast(pa.schema(fields)) if types else rows)
    marked = partial(_marks_numbers, path, path.stat().st_mtime_ns) if origin.untyped else None
    return Table(cells.drop(ROW), cells[ROW].to_numpy(), origin, marked_elsewhere=marked)


@cache
def _marks_numbers(path: Path, modified: int, marker: str, label: str | None) -> bool:
    """Of the whole file. Workers outlive a job, so the time of its last change is in the key."""
    return any(marks_numbers(table, marker, label) for table in read_batches(path))


def _types_lost(frame: DataFrame) -> dict[str, pa.DataType]:
    """Spark reads a duration as a bare integer, and a time in its session's zone."""
    first = url2pathname(urlparse(min(frame.inputFiles())).path)
    return {
        field.name: field.type
        for field in pq.read_schema(first)
        if pa.types.is_duration(field.type) or pa.types.is_timestamp(field.type)
    }


def _require_parquet(source: Source) -> None:
    for file in islice(source.visible_files(), 1) if source.path.is_dir() else [source.path]:
        with file.open("rb") as stream:
            if stream.read(3) != b"PAR":
                raise InputError(
                    f"--spark reads only Parquet, which {file} is not. "
                    "Convert it, or leave out --spark."
                )


def _with_local_partitions(schema: T.StructType, source: Source) -> T.StructType:
    """Spark would read the folder zip=007 as 7."""
    keys = partition_columns(source.path, source.parquet_parts())
    kinds = {key.name: _PARTITION_TYPES[key.dtype] for key in keys}
    return T.StructType(
        [T.StructField(it.name, kinds[it.name]) if it.name in kinds else it for it in schema]
    )


def _read(spark: SparkSession, source: Source, paths: list[Path]) -> DataFrame:
    """The table, or some of its parts, with each row's file and its number there."""
    root = "file://" + str(source.path.resolve())
    within = (str(path.relative_to(source.path)) for path in paths)
    addresses = [_GLOB.sub(r"\\\1", f"{root}/{it}".removesuffix("/.")) for it in within]
    reader = spark.read.option("mergeSchema", "true")
    if paths != [source.path]:
        reader = reader.option("basePath", root)
    frame = reader.parquet(*addresses)
    if (schema := _with_local_partitions(frame.schema, source)) != frame.schema:
        frame = reader.schema(schema).parquet(*addresses)
    hidden = frame.metadataColumn("_metadata")
    return frame.withColumns({FILE: hidden["file_path"], ROW: hidden["row_index"] + F.lit(1)})


def _read_widened(spark: SparkSession, source: Source) -> DataFrame:
    """Spark merges no two types of number, such as int and bigint, but a union widens them."""
    alike: dict[object, list[Path]] = defaultdict(list)
    for part in source.parquet_parts():
        alike[tuple((it.name, it.type) for it in pq.read_schema(part))].append(part)
    if not alike:
        raise InputError(f"The files of {source.name} differ in their types. Save them alike.")
    frames = [_read(spark, source, parts) for parts in alike.values()]
    seen: dict[str, tuple[T.DataType, Path]] = {}
    for frame, (part, *_) in zip(frames, alike.values(), strict=True):
        for field in (it for it in frame.schema if it.dataType != T.NullType()):
            first, where = seen.setdefault(field.name, (field.dataType, part))
            kinds = {first, field.dataType}
            if len(kinds) > 1 and not all(isinstance(it, T.NumericType) for it in kinds):
                raise InputError(
                    f"Column {field.name!r} holds {first.simpleString()} in {where} and "
                    f"{field.dataType.simpleString()} in {part}, which Spark cannot read as one. "
                    "Save the parts with one type, or leave out --spark."
                )
    return reduce(lambda left, right: left.unionByName(right, allowMissingColumns=True), frames)


@dataclass(frozen=True)
class ParquetFolder:
    frame: DataFrame
    """With each row's number in its file."""

    as_table: Callable[[pa.RecordBatch | pa.Table], Table]
    """Rows of the frame, typed as they are when the same files are read without Spark."""

    @classmethod
    def open(cls, spark: SparkSession, path: PathLike, in_order: bool = False) -> Self:
        """Spark reads the largest files first, so the rows' own order costs a sort."""
        if not Path(path).exists():
            raise InputError(f"There is no file or folder {path}. Check the name.")
        source = Source(Path(path), str(path), ReadOptions())
        _require_parquet(source)
        try:
            frame = _read(spark, source, [source.path])
        except Exception as error:
            # The type of this error differs between a classic session and Spark Connect.
            if "CANNOT_MERGE" in str(error):
                frame = _read_widened(spark, source)
            elif isinstance(error, AnalysisException):
                cause = error.getMessage()
                raise InputError(f"Spark finds no Parquet table in {path}: {cause}") from None
            else:
                raise
        frame = (frame.orderBy(FILE, ROW) if in_order else frame).drop(FILE)
        origin = Origin(f"a file in {path}", Format.PARQUET, untyped=is_untyped_parquet(source))
        return cls(frame, partial(_as_table, source.path.resolve(), origin, _types_lost(frame)))

    @property
    def columns(self) -> list[str]:
        return [name for name in self.frame.columns if name != ROW]

    def find(self, name: str) -> str:
        return self.as_table(pa.table({column: [] for column in self.frame.columns})).find(name)

    def peek(self, function: Callable[[Table], Result]) -> Result:
        """A function of the first few rows."""
        as_table = self.as_table
        first = self.frame.limit(_ROWS_TO_PEEK_AT)
        found = in_one_task(first, lambda rows: [function(as_table(rows))])
        if found is None:
            raise InputError("The Parquet files have no rows. Name a folder that has some.")
        return found[0]

    def visit(
        self,
        function: Callable[[Iterator[Table]], Result],
        merge: Callable[[Result, Result], Result],
    ) -> Result:
        """A function of each partition's tables, merged."""
        as_table = self.as_table
        return merged_batches(self.frame, lambda rows: [function(map(as_table, rows))], merge)
