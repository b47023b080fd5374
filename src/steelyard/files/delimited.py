"""CSV and its kin, in blocks of strings.

Polars reads each block. It pads short rows and stumbles on stray quotes, so a block that it has
not plainly read right goes to the csv module, which is slower but can name the line at fault.
"""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import IO

import numpy as np
import polars as pl

from steelyard.cells.names import each_column
from steelyard.files.dialect import (
    SPACES,
    Dialect,
    best_separator,
    lines_of,
    pads_quotes,
    unquoted,
    unquoted_cells,
)
from steelyard.files.formulas import is_our_output, unguarded
from steelyard.files.layout import SAMPLE_ROWS, Layout, settle
from steelyard.files.quoting import (
    ESCAPED_QUOTE,
    Quoting,
    count_unescaped_quotes,
    may_have_escapes,
    with_literal_cells_quoted,
)
from steelyard.files.rows import MOST_FOOTER_ROWS, is_footer, note_footer
from steelyard.files.source import BLOCK_CHARACTERS, Source, Utf8Stream, undecodable
from steelyard.runtime.errors import InputError
from steelyard.runtime.limits import check_dense_size
from steelyard.runtime.threads import blocks, one_ahead

BYTES_IN_CACHE = 2**17

_SAMPLE_CHARACTERS = 2**20
# The many columns of a wide table show its layout in fewer rows.
_SAMPLE_CELLS, _FEWEST_WIDE_ROWS = 50_000, 40
# A program that quotes cells would have quoted one with a quote inside it.
_BARE_QUOTE = re.compile(r'(?:^|\t)(?! *")[^\t"]*"')
_ONE_LINE_END = re.compile(rb"[^\r\n]+\r?\n")


def count_bytes(block: bytes, character: str) -> int:
    """Several times quicker than `bytes.count`."""
    text = np.frombuffer(block, np.uint8)
    parts = blocks(len(text), BYTES_IN_CACHE)
    return sum(int(np.count_nonzero(text[part] == ord(character))) for part in parts)


def _has_lone_return(block: bytes) -> bool:
    if b"\r" not in block:
        return False
    text = np.frombuffer(block, np.uint8)
    return block.endswith(b"\r") or any(
        ((text[:-1][part] == ord("\r")) & (text[1:][part] != ord("\n"))).any()
        for part in blocks(len(text) - 1, BYTES_IN_CACHE)
    )


def count_in_strings(frame: pl.DataFrame, text: str) -> int:
    counts = pl.col(pl.String).str.count_matches(text, literal=True).sum()
    return sum(each_column(frame, counts).row(0))


@dataclass(frozen=True)
class Block:
    """Whole rows for Polars, below a header that names the columns by number.

    The header fixes the width, and keeps a first cell from passing for zlib's mark.
    """

    text: bytes
    separator: str
    quoting: bool

    def read(
        self,
        schema: Mapping[str, type[pl.DataType]] | None = None,
        decimal_comma: bool = False,
        null_values: dict[str, str] | None = None,
        columns: list[str] | None = None,
    ) -> pl.DataFrame:
        """Cells are strings, unless ``schema`` gives each column's type."""
        return pl.read_csv(
            self.text,
            columns=columns,
            separator=self.separator,
            quote_char='"' if self.quoting else None,
            schema=schema,
            infer_schema=False,
            decimal_comma=decimal_comma,
            null_values=null_values,
        )


class DelimitedFile:
    def __init__(self, source: Source) -> None:
        self.source = source
        with source.text() as stream:
            self._skipped = sum(
                1 for _ in islice(self._lines(stream), source.options.skip_rows or 0)
            )
            lines = self._sample(stream)
        if any("\0" in line for line in lines[:1]):
            raise undecodable(source.name, source.options)
        separator = source.options.separator
        if lines and (declared := re.fullmatch(r'"?sep=(.)"?\s*', lines[0])):
            separator, lines = separator or declared[1], lines[1:]
            self._skipped += 1
        separator = separator or best_separator(lines, source.options.expected)
        if len(separator.encode()) != 1 or separator in '"\r\n':
            raise InputError(
                f"{separator!r} cannot separate cells. Give --separator one character."
            )
        self.dialect, self._quoting = Dialect(separator), Quoting(separator)
        by_line = self._is_line_per_row(lines) or self._is_line_per_row("".join(lines).split("\n"))
        self._keeps_quotes = by_line and any(map(_BARE_QUOTE.search, lines))
        self._first_text = "".join(lines).encode(errors="surrogatepass")
        lines = lines_of(self._standard(self._first_text), "surrogatepass")
        self.dialect = Dialect(separator, pads_quotes(lines, separator))
        self.layout = self._settle(lines)
        self._guarded = is_our_output(self.layout.names)
        self.width = len(self.layout.names)
        check_dense_size(1, self.width)

    def frames(self) -> Iterator[pl.DataFrame]:
        """Blocks of rows, blank ones included, whose columns are named by number."""
        return (frame for frame, _ in self.blocks(Block.read))

    def blocks(
        self, read: Callable[[Block], pl.DataFrame]
    ) -> Iterator[tuple[pl.DataFrame, Block | None]]:
        """Each frame, with its block if ``read`` made the frame from that."""
        with self.source.utf8() as stream:
            line = sum(1 for _ in islice(iter(stream.line, b""), self._skipped))
            texts = iter(lambda: self._standard(self._whole_rows(stream)), b"")
            ready = one_ahead((it, self._for_polars(it), count_bytes(it, "\n")) for it in texts)
            with closing(ready):  # type: ignore[type-var]
                for text, block, n_lines in ready:
                    frame = self._read_quickly(block, read) if block else None
                    if frame is None:
                        later = (it for it, _, _ in ready)
                        (frame, n_lines), block = self._read_carefully(text, later, line), None
                    line += n_lines
                    is_guarded = self._guarded and (not block or b"'" in text)
                    yield unguarded(frame) if is_guarded else frame, block

    def _lines(self, stream: IO[str]) -> Iterator[str]:
        return iter(lambda: self.source.line(stream), "")

    def _sample(self, stream: IO[str]) -> list[str]:
        lines: list[str] = []
        size = filled = cells = 0
        for line in self._lines(stream):
            lines.append(line)
            size += len(line)
            filled += not line.isspace()
            cells += max(map(line.count, ",;\t|"))
            wide = cells > _SAMPLE_CELLS and filled >= _FEWEST_WIDE_ROWS
            if filled >= SAMPLE_ROWS or wide or (size > _SAMPLE_CHARACTERS and filled >= 12):
                break
        return lines

    def _settle(self, lines: list[str]) -> Layout:
        if self._is_line_per_row(lines):
            rows = [line.rstrip("\r\n").split("\t") for line in lines]
            rows = rows if self._keeps_quotes else [[*map(unquoted, row)] for row in rows]
            ends = list(range(1, len(lines) + 1))
        else:
            rows, ends = [], []
            unread = list(reversed(lines))
            for row in self.dialect.records((unread.pop() for _ in lines), strict=False):
                rows.append(row)
                ends.append(len(lines) - len(unread))
        if not any(cell.strip() for row in rows for cell in row):
            raise InputError(f"{self.source.name} is empty. Name a file that has rows.")
        layout = settle(rows, self.source.options)
        self.first_rows = rows[layout.start :]
        self._skipped += ends[layout.start - 1] if layout.start else 0
        if not is_our_output(layout.names):
            return layout
        names = unguarded(pl.DataFrame({"name": layout.names}))["name"].to_list()
        return Layout(names, layout.start, layout.has_header)

    def _is_line_per_row(self, lines: Iterable[str]) -> bool:
        """Tabs are often written with no quoting, and then a quote is one more character."""
        if self.dialect.separator != "\t":
            return False
        counts = {line.count("\t") for line in lines if line.strip("\r\n")}
        return len(counts) == 1 and counts != {0}

    @cached_property
    def _escapes_quotes(self) -> bool:
        """Settled by the first block that shows it, however far down, so that it holds for all."""
        if self._keeps_quotes:
            return False
        with self.source.utf8() as stream:
            texts = iter(lambda: self._whole_rows(stream, may_escape=False), b"")
            return next(
                (it for it in map(self._quoting.shows_escapes, texts) if it is not None), False
            )

    @cached_property
    def _width_at_line_feeds(self) -> int:
        spaced = self.dialect.separator == SPACES
        return 0 if spaced else self._quoting.width_at_line_feeds(self._first_text)

    def _standard(self, text: bytes) -> bytes:
        if may_have_escapes(text) and self._escapes_quotes:
            text = self._quoting.without_escapes(text)
        if _has_lone_return(text) and self._width_at_line_feeds:
            quoted = (
                with_literal_cells_quoted
                if self._keeps_quotes
                else self._quoting.with_returns_quoted
            )
            text = quoted(text, self._width_at_line_feeds)
        return text

    def _whole_rows(self, stream: Utf8Stream, may_escape: bool = True) -> bytes:
        """A block that does not end inside a cell, unless a stray quote makes it seem to."""

        def count_quotes(text: bytes) -> int:
            if may_escape and may_have_escapes(text) and self._escapes_quotes:
                return count_unescaped_quotes(text)
            return count_bytes(text, '"') if b'"' in text else 0

        parts = [stream.block()]
        quotes, extra = count_quotes(parts[0]), 0
        while (
            (quotes % 2 or (parts[-1].endswith(b"\r") and self._width_at_line_feeds))
            and extra < BLOCK_CHARACTERS
            and (line := stream.line())
        ):
            parts.append(line)
            quotes += count_quotes(line)
            extra += len(line)
        # Windows' copy command ends a file with Ctrl-Z.
        return b"".join(parts).removesuffix(b"\x1a")

    def _for_polars(self, block: bytes) -> Block | None:
        separator, quoted = self.dialect.separator, b'"' in block
        if self.dialect.padded or _has_lone_return(block):
            return None
        if separator == SPACES:
            if quoted:
                return None
            lines = pl.Series([block.strip(b"\r\n").decode()]).str.split("\n").explode()
            spaced = lines.str.strip_chars().str.replace_all(r"\s+", SPACES)
            block = spaced.str.join("\n").item().encode() + b"\n"
        elif block.startswith((b"\n", b"\r")) or not _ONE_LINE_END.fullmatch(block[-3:]):
            block = block.strip(b"\r\n") + b"\n"
        tabbed = quoted and separator == "\t"
        literal = tabbed and self._is_line_per_row(block.decode().split("\n"))
        # Polars would make some cell of a quote that is escaped where others are not.
        escaped = not literal and b"\\" in block and ESCAPED_QUOTE in block
        if escaped and self._quoting.has_stray_quotes(block):
            return None
        header = separator.join(self._schema())
        return Block(f"{header}\n".encode() + block, separator, quoted and not literal)

    def _read_quickly(
        self, block: Block, read: Callable[[Block], pl.DataFrame]
    ) -> pl.DataFrame | None:
        with suppress(pl.exceptions.PolarsError):
            frame = read(block)
            if frame.width == self.width and not self._has_short_rows(frame, block.text):
                literal = not block.quoting and b'"' in block.text
                return unquoted_cells(frame) if literal and not self._keeps_quotes else frame
        return None

    def _has_short_rows(self, frame: pl.DataFrame, block: bytes) -> bool:
        if self.source.options.pad_rows or not frame[:, -1].has_nulls():
            return False
        separator = self.dialect.separator
        between = count_bytes(block, separator) - (self.width - 1)
        if b'"' in block:
            between -= count_in_strings(frame, separator)
        blank = len(re.findall(rb"\n(?=\r?\n)", block)) if b'"' not in block else 0
        return between != (frame.height - blank) * (self.width - 1)

    def _read_carefully(
        self, block: bytes, later: Iterator[bytes], line: int
    ) -> tuple[pl.DataFrame, int]:
        """The block's rows, and how many lines they took. If one runs on, so does the block."""
        lines = lines_of(block)
        named = max(
            (at + 1 for at, name in enumerate(self.layout.names) if name), default=self.width
        )
        fewest = 0 if self.source.options.pad_rows else named
        taken = start = 0

        def counted() -> Iterator[str]:
            nonlocal taken
            while True:
                if taken == len(lines):
                    lines.extend(lines_of(next(later, b"")))
                if taken == len(lines):
                    return
                taken += 1
                yield lines[taken - 1]

        rows: list[list[str]] = []
        records = self.dialect.records(counted(), strict=True)
        try:
            for row in records:
                if len(row) != self.width:
                    if "".join(row[self.width :] if len(row) >= fewest else row).strip():
                        after_blank = bool(rows) and not any(rows[-1])
                        if not self._skip_footer(row, records, after_blank):
                            raise self._ragged(line + start + 1, row)
                        break
                    row = row[: self.width] + [""] * (self.width - len(row))
                rows.append(row)
                start = taken
                if taken >= len(lines):
                    break
        except csv.Error as error:
            cause = "a quote that is not closed at the end of its cell"
            if any('\\"' in it for it in lines[start:taken]):
                cause = "a backslash before a quote, which may escape the quote or end the cell"
            raise InputError(
                f"Line {line + start + 1:,} of {self.source.name} has {cause}. "
                'Put the cell in quotes, and double ("") those inside it.'
            ) from error
        frame = pl.DataFrame(list(zip(*rows, strict=True)) or None, self._schema(), orient="col")
        return frame.select(pl.all().replace("", None)), taken

    def _skip_footer(self, row: list[str], rest: Iterator[list[str]], after_blank: bool) -> bool:
        """Whether a few short lines of words end the file. A row that was cut short is not one."""
        if not (is_footer(row[0]) or (after_blank and len(row) == 1 and len(row[0].split()) > 1)):
            return False
        footer = [row, *islice((it for it in rest if any(it)), MOST_FOOTER_ROWS)]
        if len(footer) > MOST_FOOTER_ROWS or any(len(it) >= self.width for it in footer):
            return False
        note_footer(len(footer), row[0])
        return True

    def _schema(self) -> dict[str, type[pl.String]]:
        return dict.fromkeys(map(str, range(self.width)), pl.String)

    def _ragged(self, line: int, row: list[str]) -> InputError:
        separator = self.dialect.separator
        remedy = f"quote the cells that hold {separator!r}"
        if len(row) < self.width:
            remedy = "pass --pad-rows if its last cells are just empty"
        return InputError(
            f"Line {line:,} of {self.source.name} has {len(row)} cell(s) where the table has "
            f"{self.width}: {separator.join(row)[:60]!r}. Mend or remove the line, or {remedy}. "
            "If the whole table is misread, pass --separator or --skip-rows."
        )
