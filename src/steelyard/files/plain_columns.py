"""A CSV file's plain columns, parsed as numbers while it is read.

That is quicker than making strings and converting them, and gives what `numbers.bare_numbers`
would. The first rows suggest the columns, and each block must prove them. A column that fails in
any block is read as strings throughout, for `ColumnReader` to judge.
"""

import re
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import polars as pl

from steelyard.cells import numbers
from steelyard.cells.missing import is_missing_spelling
from steelyard.cells.names import each_column, match_names, picked
from steelyard.cells.options import DecimalMark
from steelyard.cells.table import NumberText
from steelyard.files.delimited import (
    BYTES_IN_CACHE,
    Block,
    DelimitedFile,
    count_bytes,
    count_in_strings,
)
from steelyard.files.rows import data_rows, is_all_data
from steelyard.runtime.limits import check_dense_size

Types = dict[str, type[pl.DataType]]

_WHOLE = r"[-+]?(?:0|[1-9][0-9]{0,17})"


class PlainColumns:
    """Reads one file whole. Until that is done, columns go by position."""

    def __init__(self, file: DelimitedFile) -> None:
        self._file = file
        self._schema = dict.fromkeys(map(str, range(file.width)), pl.String)
        self._positions = dict(zip(file.layout.usable_names, self._schema, strict=True))
        columns, self._gaps = _first_cells(file)
        self._decimal, self._types = _suggested_types(columns, file)
        self._parses = True
        self._written: list[Block | pl.DataFrame] = []

    def rows(self) -> tuple[Iterator[pl.DataFrame], NumberText | None]:
        """What `data_rows` gives; and if some columns are numbers, how they were written."""
        layout, frames, n_rows = self._file.layout, [], 0
        for frame, block in self._file.blocks(self._read):
            check_dense_size(n_rows := n_rows + frame.height, frame.width)
            parsed = set(frame.dtypes) != {pl.String}
            self._written.append(block if block and parsed else frame)
            frames.append(frame if parsed else self._converted(frame))
        if n_rows and self._types:
            whole = pl.concat(self._reverted(frames))
            if is_all_data(whole, layout):
                whole.columns = layout.usable_names
                return iter([whole]), NumberText(self._decimal, self._strings)
        self._types = {}
        return data_rows(self._reverted(frames), layout), None

    def _read(self, block: Block) -> pl.DataFrame:
        """With numbers if Polars has read no cell more leniently than a conversion would."""
        comma = self._decimal is DecimalMark.COMMA
        if (
            self._parses
            and self._types
            and not (block.quoting and count_bytes(block.text, '"') % 2)
        ):
            gaps = {name: gap for name, gap in self._gaps.items() if name in self._types}
            with suppress(pl.exceptions.PolarsError):
                frame = block.read(self._schema | self._types, comma, gaps or None)
                # With decimal commas, Polars takes a point for one too.
                points = count_bytes(block.text, ".") if comma and b"." in block.text else 0
                no_points = not points or points == count_in_strings(frame, ".")
                if no_points and not _may_have_padded_numbers(block, frame):
                    return frame
        return block.read()

    def _converted(self, frame: pl.DataFrame) -> pl.DataFrame:
        """A block of strings with the columns that are still plain as numbers."""
        if not frame.height:
            return frame.cast(self._types)  # type: ignore[arg-type]
        plain: dict[str, pl.Series] = {}
        for dtype, decimal in ((pl.Int64, None), (pl.Float64, self._decimal)):
            columns = picked(frame, (name for name, it in self._types.items() if it is dtype))
            plain |= numbers.bare_numbers(columns, decimal)
        # If no column is at fault, later blocks would be parsed in vain too.
        self._parses &= len(plain) < len(self._types)
        self._types = {name: dtype for name, dtype in self._types.items() if name in plain}
        return frame.with_columns(plain.values())

    def _reverted(self, frames: list[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """The frames with strings again in the columns that have failed since."""
        for frame, written in zip(frames, self._written, strict=True):
            others = (name for name in self._schema if name not in self._types)
            failed = [name for name in others if frame.get_column(name).dtype != pl.String]
            yield frame.with_columns(_columns(written, failed)) if failed else frame

    def _strings(self, names: list[str], n_rows: int) -> pl.DataFrame:
        parts = []
        for written in self._written:
            parts.append(_columns(written, [self._positions[name] for name in names]))
            if (n_rows := n_rows - parts[-1].height) <= 0:
                break
        frame = pl.concat(parts)
        frame.columns = names
        return frame


def _columns(written: Block | pl.DataFrame, positions: list[str]) -> pl.DataFrame:
    frame = written.read(columns=positions) if isinstance(written, Block) else written
    return picked(frame, positions)


def _first_cells(file: DelimitedFile) -> tuple[dict[str, set[str]], dict[str, str]]:
    """By position, each column's values, and its spelling of a gap. Named columns are left out."""
    options, names = file.source.options, file.layout.usable_names
    named = match_names([*options.expected, *options.roles], names).values()
    rows = [row for row in file.first_rows if len(row) == file.width]
    columns, gaps = {}, {}
    for at, column in enumerate(zip(*rows, strict=True)):
        cells = set(column) - {""}
        # Among floats, NaN is a value.
        spellings = [it for it in cells if is_missing_spelling(it) and it.lower() != "nan"]
        if len(spellings) == 1:
            gaps[str(at)] = spellings[0]
            cells.remove(spellings[0])
        if cells and names[at] not in named:
            columns[str(at)] = cells
    return columns, gaps


def _suggested_types(
    columns: dict[str, set[str]], file: DelimitedFile
) -> tuple[DecimalMark, Types]:
    """At least one column is left as strings, to tell a repeated header by."""
    is_whole = re.compile(_WHOLE).fullmatch
    types: Types = {at: pl.Int64 for at, cells in columns.items() if all(map(is_whole, cells))}
    fractions = {
        mark: [at for at, cells in columns.items() if at not in types and _are_floats(cells, mark)]
        for mark in DecimalMark
        if file.source.options.decimal in (None, mark)
        and (mark is DecimalMark.POINT or file.dialect.separator != ",")
    }
    decimal = max(fractions, key=lambda mark: len(fractions[mark]), default=DecimalMark.POINT)
    types |= dict.fromkeys(fractions.get(decimal, ()), pl.Float64)
    if len(types) == file.width:
        types.popitem()
    return decimal, types


def _are_floats(cells: set[str], decimal: DecimalMark) -> bool:
    marked, thousands = numbers.mark_patterns(decimal)
    is_float = re.compile(rf"{_WHOLE}(?:{marked}+)?(?:[eE][-+]?[0-9]+)?", re.ASCII).fullmatch
    return all(map(is_float, cells)) and any(
        re.search(marked, cell) and not re.search(thousands, cell) for cell in cells
    )


def _may_have_padded_numbers(block: Block, frame: pl.DataFrame) -> bool:
    """Polars skips a number's leading spaces, and the zeros of 007.

    The numbers have none if the strings account for all that the text has.
    """
    if not (count := _count_padded(block)):
        return False
    cells = pl.col(pl.String)
    zeros = (cells >= "00") & (cells < "0:")
    usual = zeros + cells.str.count_matches(f"{block.separator} ", literal=True)
    separator = rf"\x{ord(block.separator):02x}"
    every = cells.str.count_matches(rf'(?:^|[\n"{separator}])(?:0[0-9]|[ \t--{separator}])')
    counts = (zeros, usual, every)  # Each takes longer than the one before.
    return all(sum(each_column(frame, it.sum()).row(0)) < count for it in counts)


def _count_padded(block: Block) -> int:
    """How often a space or a zero and a digit follow what may start a cell."""
    text = np.frombuffer(block.text, np.uint8)
    bounds = [block.separator, *'"' * (b'"' in block.text)]
    spaces = [it for it in " \t" if it != block.separator and it.encode() in block.text]
    count = 0
    for start in range(0, len(text) - 2, BYTES_IN_CACHE):
        part = text[start : start + BYTES_IN_CACHE + 2]
        before, first, second = part[:-2], part[1:-1], part[2:]
        starts, pads = before == ord("\n"), first == ord("0")
        pads &= second - ord("0") < 10
        for bound in bounds:
            starts |= before == ord(bound)
        for space in spaces:
            pads |= first == ord(space)
        pads &= starts
        count += int(np.count_nonzero(pads))
    return count
