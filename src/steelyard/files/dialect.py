"""How the lines of a text file are cut into cells, settled from its first lines."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import polars as pl

from steelyard.cells.matching import name_key
from steelyard.files.layout import is_numeric, usual_width
from steelyard.files.quoting import Quoting
from steelyard.files.source import LONGEST_LINE

SPACES = " "

# In order of preference: a comma inside a cell is common, and a tab is not.
_SEPARATORS = "\t;|,"
_QUOTED = r'"(?:[^"]|"")*"'
_SPACED_CELL = re.compile(rf"{_QUOTED}(?=\s|$)|\S+")


@dataclass(frozen=True)
class Dialect:
    separator: str
    padded: bool = False
    """Whether spaces come between a separator and a quote."""

    def records(self, lines: Iterable[str], strict: bool) -> Iterator[list[str]]:
        if self.separator == SPACES:
            return ([*map(unquoted, _SPACED_CELL.findall(line))] for line in lines)
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
        return csv.reader(
            lines, delimiter=self.separator, skipinitialspace=self.padded, strict=strict
        )


def lines_of(text: bytes, errors: str = "strict") -> list[str]:
    return io.StringIO(text.decode(errors=errors), newline="").readlines()


def pads_quotes(lines: list[str], separator: str) -> bool:
    """Whether spaces come between a separator and an opening quote, outside any quoted cell."""
    if separator == SPACES or not any(' "' in line for line in lines):
        return False
    mark = re.escape(separator)
    quoted_cell = rf'(?<![^\r\n{mark}])"(?:[^"]++|"")*+"?'
    return any(re.findall(rf'{quoted_cell}|({mark} +"[^"])', "".join(lines)))


def unquoted(cell: str) -> str:
    is_quoted = cell.startswith('"') and re.fullmatch(_QUOTED, cell)
    return cell[1:-1].replace('""', '"') if is_quoted else cell


def unquoted_cells(frame: pl.DataFrame) -> pl.DataFrame:
    cells = pl.col(pl.String)
    inner = cells.str.slice(1).str.head(-1).str.replace_all('""', '"', literal=True)
    quoted = cells.str.contains(f"^{_QUOTED}$")
    return frame.with_columns(pl.when(quoted).then(inner).otherwise(cells))


def best_separator(lines: list[str], expected: tuple[str, ...]) -> str:
    """The separator that cuts the most rows into the same number of cells."""
    lines = [line for line in lines if not line.isspace()]
    if not lines or [name_key(unquoted(lines[0].strip()))] == [*map(name_key, expected)]:
        return ","
    cuts = {mark: _cut(lines, mark) for mark in _SEPARATORS if any(mark in it for it in lines)}
    shares = {mark: _agreement(rows) for mark, rows in cuts.items()}
    # Prose has spaces too, so they must agree well, or else separate numbers.
    spaced = cuts[SPACES] = _cut(lines, SPACES)
    least = 0.6 if any(map(is_numeric, spaced[-1])) else 1.0
    if len(spaced[0]) > 1 and _agreement(spaced) >= least and (len(lines) > 2 or least < 1):
        shares[SPACES] = _agreement(spaced)
    most = max(shares.values(), default=0.0)
    tied = [mark for mark, share in shares.items() if share == most]

    def left_uncut(mark: str) -> float:
        others = set(tied) - {mark}
        cells = [cell.strip() for row in cuts[mark][:20] for cell in row]
        return sum(not (others.isdisjoint(it) or is_numeric(it)) for it in cells) / len(cells)

    if most < 0.3:
        return ","
    return tied[0] if len(tied) == 1 or tied[0] == "\t" else min(tied, key=left_uncut)


def _cut(lines: list[str], separator: str) -> list[list[str]]:
    if separator == "\t" and len({line.count("\t") for line in lines}) == 1:
        return [line.split("\t") for line in lines]
    quoting, text = Quoting(separator), "".join(lines).encode(errors="replace")
    if quoting.shows_escapes(text):
        lines = lines_of(quoting.without_escapes(text))
    return list(Dialect(separator, padded=True).records(lines, strict=False))


def _agreement(rows: list[list[str]]) -> float:
    split = [row for row in rows if len(row) > 1]
    width = usual_width(split) if split else None
    return sum(len(row) == width for row in rows) / len(rows)
