"""ARFF and KEEL: a header of attributes, then rows, dense or sparse."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import islice

import polars as pl

from steelyard.cells.label_column import is_label_name
from steelyard.cells.matching import Spellings
from steelyard.cells.names import match_names, usable_names
from steelyard.files.source import Source
from steelyard.runtime.errors import InputError
from steelyard.runtime.limits import check_dense_size

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)", re.IGNORECASE)
_CELL = re.compile(rf"\s*+({_QUOTED}|[^,]*+)\s*+(,|$)")
_SPARSE_CELL = re.compile(rf"\s*+([0-9]{{1,9}})\s++({_QUOTED}|[^,]*+)\s*+(,|$)")
_WORD = re.compile(rf"{_QUOTED}|[^\s,]+")
_SPARSE_WORDS = re.compile(rf"[\s,]*+([0-9]{{1,9}})\s++({_QUOTED}|[^\s,]++)[\s,]*+")
# A % starts a comment, except in quotes or at the end of a value such as 50%.
_BEFORE_COMMENT = re.compile(rf"(?:(?<!\w)(?:{_QUOTED})|\d%(?=\s*(?:[,}}]|$))|[^%])*+")
_DATE_FIELD = re.compile(r"'([^']*)'|([A-Za-z])\2*|%")
_DATE_CODES = {"yy": "%y", "y": "%Y", "M": "%m", "MM": "%m", "MMM": "%b", "MMMM": "%B", "d": "%d"}
_DATE_CODES |= {"D": "%j", "H": "%H", "h": "%I", "m": "%M", "s": "%S", "S": "%f", "a": "%p"}
_DATE_CODES |= {"E": "%a", "EEEE": "%A", "Z": "%z", "X": "%z", "%": "%%"}
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_MISSING = ("?", "<null>", "")
_BATCH_CELLS = 2**20


@dataclass(frozen=True)
class _Attribute:
    name: str
    unwritten: str | None
    """The value that a sparse row leaves out."""

    kind: type[float] | type[str] | None = None
    levels: tuple[str, ...] = ()
    date_format: str = ""
    """For strptime. Empty if there is none, or it has a field that strptime lacks."""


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
        self._named = dict(zip(self.names, self._attributes, strict=True))
        self.types = {name: it.kind for name, it in self._named.items() if it.kind}
        self.label = next(iter(match_names(outputs, self.names).values()), self._usual_label())

    def _usual_label(self) -> str | None:
        """The last attribute, if it is nominal and no other one is named as a label."""
        last = self.names[-1]
        named = [name for name, it in self._named.items() if it.levels and is_label_name(name)]
        return last if self._named[last].levels and (last in named or not named) else None

    def frames(self) -> Iterator[pl.DataFrame]:
        """Strings, with nominal attributes as categories."""
        lines = (item for item in self._lines() if item[0] > self._data_line)
        schema = dict.fromkeys(self.names, pl.String)
        while batch := list(islice(lines, _BATCH_CELLS // len(schema) + 1)):
            frame = self._plain_rows([line for _, line in batch])
            if frame is None:
                rows = [self._row(number, line) for number, line in batch]
                frame = pl.DataFrame(list(zip(*rows, strict=True)), schema, orient="col")
            yield frame.with_columns(
                self._as_declared(frame[name], attribute, batch)
                for name, attribute in self._named.items()
                if attribute.levels or attribute.date_format
            )

    def _as_declared(
        self, cells: pl.Series, attribute: _Attribute, lines: list[tuple[int, str]]
    ) -> pl.Series:
        """Levels as the header spells them, and dates in ISO 8601."""
        levels, meant = Spellings(set(attribute.levels)), {}
        for cell in cells.drop_nulls().unique(maintain_order=True):
            value = levels.find(cell) if attribute.levels else _iso(cell, attribute.date_format)
            if value is None and cell not in self.source.options.missing:
                what = f"has {cell[:40]!r}, which the declaration of {cells.name!r} does not allow"
                number, line = lines[int((cells == cell).arg_true()[0])]
                raise self._fault(number, line, what)
            if value != cell:
                meant[cell] = value
        cells = cells.replace(meant) if meant else cells
        return cells.cast(pl.Categorical) if attribute.levels else cells

    def _lines(self) -> Iterator[tuple[int, str]]:
        with self.source.text() as stream:
            for number, line in enumerate(iter(lambda: self.source.line(stream), ""), 1):
                if "%" in line and (code := _BEFORE_COMMENT.match(line)):
                    line = code[0]
                if line := line.strip():
                    yield number, line

    def _attribute(self, number: int, line: str) -> _Attribute:
        found = _ATTRIBUTE.fullmatch(line)
        if not found or found[2].lower().startswith("relational"):
            raise self._fault(number, line, "is not a numeric, nominal, string or date attribute")
        name, kind = _value(found[1]) or "", found[2]
        if kind.startswith("{"):
            listed = kind[1:].rpartition("}")[0]
            cells = _cells(listed)
            # Spaces separate values too, though some writers leave a value with one unquoted.
            levels = dict.fromkeys(
                _words(listed) + cells if len(cells) == 1 else cells + _words(listed)
            )
            known = tuple(level for level in levels if level is not None)
            return _Attribute(name, next(iter(known), None), levels=known)
        if kind.lower().startswith("date"):
            return _Attribute(name, None, date_format=_date_format(_value(kind[4:]) or ""))
        if kind.lower().startswith("string"):
            return _Attribute(name, None, str)
        return _Attribute(name, "0", float)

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
            if len(row) != len(self.names) and len(words := _words(line)) == len(self.names):
                return words
            if len(row) != len(self.names):
                raise self._fault(
                    number, line, f"has {len(row)} value(s) for {len(self.names)} attributes"
                )
            return row
        row = [attribute.unwritten for attribute in self._attributes]
        inside, position = line[1:-1].strip(), 0
        pair = _SPARSE_CELL if _SPARSE_WORDS.sub("", inside) else _SPARSE_WORDS
        while position < len(inside) or not line.endswith("}"):
            found = pair.match(inside, position)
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


def _words(text: str) -> list[str | None]:
    return [*map(_value, _WORD.findall(text))]


def _date_format(pattern: str) -> str:
    """Java's pattern, such as yy/MM/dd, in the codes of strptime."""

    def code(found: re.Match[str]) -> str:
        if found[1] is not None:
            return found[1].replace("%", "%%") or "'"
        return _DATE_CODES.get(found[0]) or _DATE_CODES[found[0][0]]

    try:
        return _DATE_FIELD.sub(code, pattern)
    except KeyError:
        return ""


def _iso(cell: str, date_format: str) -> str | None:
    try:
        return datetime.strptime(cell, date_format).isoformat()
    except (ValueError, re.error):
        return None


def _value(cell: str) -> str | None:
    cell = cell.strip()
    if re.fullmatch(_QUOTED, cell):
        return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), cell[1:-1])
    return None if cell in _MISSING else cell
