"""A folder of Parquet files, read by Spark and shown to each task as local tables."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

import polars as pl
import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from steelyard.data.files.options import Format
from steelyard.data.files.table import Origin, Table
from steelyard.runtime.errors import InputError
from steelyard.runtime.output import PathLike
from steelyard.spark.tasks import from_batches, in_one_task, merged

Result = TypeVar("Result")

FILE, ROW = "steelyard file", "steelyard row"
_GLOB = re.compile(r"([\\*?\[\]{}])")
_ROWS_TO_PEEK_AT = 2000


def as_table(batch: pa.RecordBatch | pa.Table | pl.DataFrame, origin: Origin) -> Table:
    cells = pl.DataFrame(batch)
    return Table(cells.drop(ROW), cells[ROW].to_numpy(), origin)


@dataclass(frozen=True)
class ParquetFolder:
    frame: DataFrame
    """With each row's number in its file."""

    origin: Origin

    @classmethod
    def open(cls, spark: SparkSession, path: PathLike, in_order: bool = False) -> Self:
        """Spark reads the largest files first, so the rows' own order costs a sort."""
        if not Path(path).exists():
            raise InputError(f"There is no file or folder {path}. Check the name.")
        try:
            reader = spark.read.option("mergeSchema", "true")
            frame = reader.parquet("file://" + _GLOB.sub(r"\\\1", str(Path(path).resolve())))
        except AnalysisException as error:
            raise InputError(
                f"Spark finds no Parquet table in {path}: {error.getMessage()}"
            ) from None
        hidden = frame.metadataColumn("_metadata")
        frame = frame.withColumns({FILE: hidden["file_path"], ROW: hidden["row_index"] + F.lit(1)})
        frame = (frame.orderBy(FILE, ROW) if in_order else frame).drop(FILE)
        return cls(frame, Origin(f"a file in {path}", Format.PARQUET, untyped=False))

    @property
    def columns(self) -> list[str]:
        return [name for name in self.frame.columns if name != ROW]

    def find(self, name: str) -> str:
        empty = pl.DataFrame(schema=[*self.columns, ROW])
        return as_table(empty, self.origin).find(name)

    def peek(self, function: Callable[[Table], Result]) -> Result:
        """A function of the first few rows."""
        origin = self.origin
        first = self.frame.limit(_ROWS_TO_PEEK_AT)
        found = in_one_task(first, lambda rows: [function(as_table(rows, origin))])
        if found is None:
            raise InputError("The Parquet files have no rows. Name a folder that has some.")
        return found[0]

    def visit(
        self,
        function: Callable[[Iterator[Table]], Result],
        merge: Callable[[Result, Result], Result],
    ) -> Result:
        """A function of each partition's tables, merged."""
        origin = self.origin
        parts = from_batches(
            self.frame, lambda rows: [function(as_table(it, origin) for it in rows)]
        )
        return merged(parts, merge)
