"""ARFF and KEEL: a header of attributes, then rows, dense or sparse."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import polars as pl

from steelyard.cells.names import match_names, usable_names
from steelyard.files.source import Source
from steelyard.runtime.errors import InputError
from steelyard.runtime.limits import check_dense_size

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)", re.IGNORECASE)
_CELL = re.compile(rf"\s*+({_QUOTED}|[^,]*+)\s*+(,|$)")
_SPARSE_CELL = re.compile(rf"\s*+([0-9]{{1,9}})\s++({_QUOTED}|[^,]*+)\s*+(,|$)")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_MISSING = ("?", "<null>", "")
_BATCH_CELLS = 2**20


@dataclass(frozen=True)
class _Attribute:
    name: str
    nominal: bool
    unwritten: str | None
    """The value that a sparse row leaves out."""


class ArffFile:
    def __init__(self, source: Source) -> None:
        self.source = source
        self._attributes: list[_Attribute] = []
        outputs: list[str] = []
        for number, line in self._lines():
            keyword = line.split()[0].lower()
            if keyword == "@data":
                self._data_line = number
                break
            if keyword == "@attribute":
                self._attributes.append(self._attribute(number, line))
            elif keyword in ("@output", "@outputs"):
                outputs = [line[len(keyword) :].strip()]
            elif keyword not in ("@relation", "@input", "@inputs"):
                raise self._fault(
                    number, line, "is not a declaration, and no @data comes before it"
                )
        else:
            raise InputError(f"{source.name} has no @data line. It may have been cut short.")
        if not self._attributes:
            raise InputError(f"{source.name} declares no @attribute. Add one for each column.")
        check_dense_size(1, len(self._attributes))
        self.names = usable_names([attribute.name for attribute in self._attributes])
        self.label = next(iter(match_names(outputs, self.names).values()), self.names[-1])

    def frames(self) -> Iterator[pl.DataFrame]:
        """Strings, with nominal attributes as categories."""
        lines = (item for item in self._lines() if item[0] > self._data_line)
        schema = dict.fromkeys(self.names, pl.String)
        nominal = {
            name: pl.Categorical()
            for name, attribute in zip(self.names, self._attributes, strict=True)
            if attribute.nominal
        }
        while batch := list(islice(lines, _BATCH_CELLS // len(schema) + 1)):
            frame = self._plain_rows([line for _, line in batch])
            if frame is None:
                rows = [self._row(number, line) for number, line in batch]
                frame = pl.DataFrame(list(zip(*rows, strict=True)), schema, orient="col")
            yield frame.cast(pl.Schema(nominal))

    def _lines(self) -> Iterator[tuple[int, str]]:
        with self.source.text() as stream:
            for number, line in enumerate(iter(lambda: self.source.line(stream), ""), 1):
                if (line := line.strip()) and not line.startswith("%"):
                    yield number, line

    def _attribute(self, number: int, line: str) -> _Attribute:
        found = _ATTRIBUTE.fullmatch(line)
        if not found or found[2].lower().startswith("relational"):
            raise self._fault(number, line, "is not a numeric, nominal, string or date attribute")
        name, kind = _value(found[1]) or "", found[2]
        if kind.startswith("{"):
            return _Attribute(name, True, _cells(kind[1:].rpartition("}")[0])[0])
        return _Attribute(name, False, None if kind.lower().startswith(("string", "date")) else "0")

    def _plain_rows(self, lines: list[str]) -> pl.DataFrame | None:
        rows = pl.Series(lines)
        cells = rows.str.split(",")
        if rows.str.contains("['\"{]").any() or (cells.list.len() != len(self.names)).any():
            return None
        frame = cells.list.to_struct(fields=self.names).struct.unnest()
        return frame.select(pl.all().str.strip_chars().replace(list(_MISSING), None))

    def _row(self, number: int, line: str) -> list[str | None]:
        if not line.startswith("{"):
            row = _cells(line)
            if len(row) != len(self.names):
                raise self._fault(
                    number, line, f"has {len(row)} value(s) for {len(self.names)} attributes"
                )
            return row
        row = [attribute.unwritten for attribute in self._attributes]
        inside, position = line[1:-1].strip(), 0
        while position < len(inside) or not line.endswith("}"):
            found = _SPARSE_CELL.match(inside, position)
            if not found or int(found[1]) >= len(row):
                raise self._fault(number, line, "is not a sparse row such as {0 1.5, 3 yes}")
            row[int(found[1])], position = _value(found[2]), found.end()
        return row

    def _fault(self, number: int, line: str, what: str) -> InputError:
        return InputError(
            f"Line {number:,} of {self.source.name} {what}: {line[:60]!r}. Mend or remove it."
        )


def _cells(text: str) -> list[str | None]:
    cells = []
    for found in _CELL.finditer(text):
        cells.append(_value(found[1]))
        if not found[2]:
            break
    return cells


def _value(cell: str) -> str | None:
    cell = cell.strip()
    if re.fullmatch(_QUOTED, cell):
        return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), cell[1:-1])
    return None if cell in _MISSING else cell
