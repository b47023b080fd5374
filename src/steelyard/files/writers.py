"""Tables to files, a batch at a time, whole or not at all."""

import io
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import IO, Any

import polars as pl

from steelyard.cells.frames import without_extension
from steelyard.cells.table import Table
from steelyard.files.formulas import guarded
from steelyard.files.parquet import UNTYPED_MARK, type_without_names
from steelyard.files.source import COMPRESSORS
from steelyard.runtime import progress
from steelyard.runtime.errors import InputError
from steelyard.runtime.limits import check_limit
from steelyard.runtime.output import PathLike, atomic_output, check_output
from steelyard.runtime.printable import printable

_SEPARATORS = {"": ",", ".csv": ",", ".txt": ",", ".tsv": "\t", ".tab": "\t"}
_JSON_LINES = (".jsonl", ".ndjson")
_PARQUET = (".parquet", ".pq")
# The highest levels, which are the defaults, take many times longer and save little.
_LEVELS: dict[str, dict[str, int]] = {".gz": {"compresslevel": 2}, ".xz": {"preset": 1}}
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 2**20 - 1, 2**14, 2**15 - 1
_EXACT_NUMBER = r"^(0|-?[1-9]\d*|-?(0|[1-9]\d*)\.\d*[1-9])$"


def check_table_output(path: PathLike | None, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse, before any work is done, an output that `write_table` could not write."""
    if path is not None and str(path) != "-":
        check_output(path, inputs)
        _endings(path)


def write_table(
    parts: Iterable[pl.DataFrame | Table], path: PathLike | None, untyped: bool = False
) -> None:
    """Write parts of one schema in the format that the name ends in; None or - is stdout.

    ``untyped`` says that strings are the cells of a text file, and may stand for numbers.
    """
    tables = (it if isinstance(it, Table) else Table.of_frame(it) for it in parts)
    frames = (table.cells for table in tables)
    if path is None or str(path) == "-":
        _write_delimited(tables, sys.stdout.buffer, ",", on_screen=sys.stdout.isatty())
        sys.stdout.buffer.flush()
        return
    ending, packing = _endings(path)
    with ExitStack() as stack:
        stack.enter_context(progress.task(f"Writing {path}"))
        stream: IO[bytes] = stack.enter_context(atomic_output(path))
        if packing:
            stream = stack.enter_context(
                COMPRESSORS[packing](stream, "wb", **_LEVELS.get(packing, {}))
            )
        if ending in _SEPARATORS:
            _write_delimited(tables, stream, _SEPARATORS[ending])
        elif ending in _JSON_LINES:
            for frame in frames:
                stream.write(_without_bytes(frame).write_ndjson().encode())
        elif ending in _PARQUET:
            _write_parquet(frames, stream, UNTYPED_MARK if untyped else None)
        else:
            _write_workbook(frames, stream, untyped)


def _endings(path: PathLike) -> tuple[str, str]:
    """The ending that gives the format, and any after it that gives the compression."""
    name = Path(Path(path).name.lower())
    packing = name.suffix if name.suffix in COMPRESSORS else ""
    ending = name.with_suffix("").suffix if packing else name.suffix
    if ending not in (*_SEPARATORS, *_JSON_LINES, *(() if packing else (*_PARQUET, ".xlsx"))):
        raise InputError(
            f"Cannot write {path}. End the name in .parquet or .xlsx, or in .csv, .tsv or .jsonl "
            f"with or without one of {', '.join(COMPRESSORS)}."
        )
    return ending, packing


def _without_bytes(frame: pl.DataFrame) -> pl.DataFrame:
    """For formats of text, which have no extension types either."""
    extended = (name for name, it in frame.schema.items() if isinstance(it, pl.BaseExtension))
    frame = frame.with_columns(without_extension(frame[name]) for name in extended)
    for name, dtype in frame.schema.items():
        if dtype.is_nested() and re.search("Binary|Extension", type_without_names(dtype)):
            raise InputError(f"Column {name!r} holds {dtype}, which is not text. Write Parquet.")
    return frame.with_columns(pl.col(pl.Binary).bin.encode("hex"))


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    """With strings in place of the types that a spreadsheet has no cell for."""
    if all(it == pl.String or it.is_numeric() for it in set(frame.dtypes)):
        return frame
    frame, spelled = _without_bytes(frame), []
    for name, dtype in frame.schema.items():
        if dtype.is_nested():
            lines = frame[[name]].rename({name: "v"}).write_ndjson().split("\n")[:-1]
            values = pl.Series(name, lines, pl.String).str.slice(len('{"v":')).str.head(-1)
            spelled.append(values.replace("null", None))
        elif dtype == pl.Duration:
            spelled.append(frame[name].dt.to_string())
        elif dtype in (pl.Categorical, pl.Enum):
            spelled.append(frame[name].cast(pl.String))
    return frame.with_columns(spelled)


def _write_delimited(
    tables: Iterable[Table], stream: IO[bytes], separator: str, on_screen: bool = False
) -> None:
    for number, table in enumerate(tables):
        header = [] if number else [guarded(pl.DataFrame([table.cells.columns], orient="row"))]
        for part in (*header, guarded(_flat(table.cells), table.plain)):
            # Through Python, so that a full disk is an ordinary OSError.
            buffer = io.BytesIO()
            part.write_csv(buffer, include_header=False, separator=separator)
            if on_screen:
                lines = buffer.getvalue().decode().split("\n")
                buffer = io.BytesIO("\n".join(map(printable, lines)).encode())
            stream.write(buffer.getbuffer())


def _write_parquet(
    frames: Iterator[pl.DataFrame], stream: IO[bytes], metadata: dict[str, str] | None
) -> None:
    first, second = next(frames), next(frames, None)
    with tempfile.TemporaryDirectory(prefix="steelyard-") as folder:
        table = first.lazy()
        if second is not None:
            # Polars cannot append to Parquet, but it can stream from many files into one.
            parts: list[Path] = []
            for frame in chain([first, second], frames):
                parts.append(Path(folder, f"{len(parts)}.parquet"))
                frame.write_parquet(parts[-1], compression="lz4", statistics=False)
            table = pl.scan_parquet(parts, glob=False, low_memory=True)
        try:
            table.sink_parquet(stream, metadata=metadata)
        except pl.exceptions.PolarsError as error:
            raise OSError(None, str(error).rpartition("IO error: ")[2]) from error


def _write_workbook(frames: Iterable[pl.DataFrame], stream: IO[bytes], untyped: bool) -> None:
    import xlsxwriter

    remedy = "Write CSV or Parquet."
    settings = {
        "constant_memory": True,
        "strings_to_formulas": False,
        "strings_to_urls": False,
        "nan_inf_to_errors": True,
    }
    workbook = xlsxwriter.Workbook(stream, settings)
    sheet = workbook.add_worksheet()
    # Left to itself, the library takes {=...} for an array formula.
    sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
    n_rows = 0
    for frame in frames:
        check_limit(n_rows + frame.height, _SHEET_ROWS, "or more rows for a sheet", remedy)
        check_limit(frame.width, _SHEET_COLUMNS, "columns for a sheet", remedy)
        if not n_rows:
            sheet.write_row(0, 0, frame.columns)
        for row in zip(*(_sheet_cells(column, untyped) for column in _flat(frame)), strict=True):
            n_rows += 1
            sheet.write_row(n_rows, 0, row)
    try:
        workbook.close()
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from error


def _sheet_cells(column: pl.Series, untyped: bool) -> list[Any]:
    """Cells become numbers only where a spreadsheet would keep every digit as written."""
    if column.dtype.is_float() or column.dtype == pl.Boolean:
        return (column.fill_nan(None) if column.dtype.is_float() else column).to_list()
    texts = column.cast(pl.String)
    longest = int(texts.str.len_chars().fill_null(0).to_numpy().max(initial=0))
    check_limit(longest, _CELL_CHARACTERS, "characters for one cell", "Write CSV or Parquet.")
    if not (untyped or column.dtype.is_numeric()):
        return texts.to_list()
    exact = texts.str.contains(_EXACT_NUMBER) & (texts.str.count_matches(r"\d") <= 15)
    return [float(text) if number else text for text, number in zip(texts, exact, strict=True)]
