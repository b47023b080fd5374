"""How a model's training data was written, which decides how later cells are read."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

from steelyard.archive.state import Reader, State
from steelyard.cells.options import DateOrder, DecimalMark

MIXED_ZONES = "mixed"


@dataclass
class Style:
    """How one column is written, as far as its cells have shown."""

    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    unit: str = ""
    zone: str = ""
    """Of dates: a zone's name, an offset such as +05:30, MIXED_ZONES, or "" for none."""

    spellings: tuple[str, ...] = ()
    """Of levels: those that were rewritten, for ONNX, which can match only whole strings."""

    clock: bool = False
    """Of numbers: whether they are seconds, which a file writes as 22:15 or 1:05:30."""

    def to_state(self) -> State:
        return {
            "decimal": self.decimal and self.decimal.value,
            "date_order": self.date_order and self.date_order.value,
            "unit": self.unit,
            "zone": self.zone,
            "spellings": list(self.spellings),
            "clock": self.clock,
        }

    @classmethod
    def from_state(cls, state: Reader) -> Self:
        return cls(
            DecimalMark(state.value("decimal", str)) if "decimal" in state else None,
            DateOrder(state.value("date_order", str)) if "date_order" in state else None,
            state.value("unit", str),
            state.value("zone", str),
            tuple(state.values("spellings", str)),
            "clock" in state and state.value("clock", bool),
        )


@dataclass(frozen=True)
class TrainingFile:
    """What lets a file with no header, or with no label named, be matched to the model."""

    label: str
    columns: tuple[str, ...]
    has_header: bool = True
    separator: str | None = None
    first_index: int | None = None
    """The LIBSVM index of the model's first feature."""

    def to_state(self) -> State:
        return {
            "label": self.label,
            "columns": list(self.columns),
            "has_header": self.has_header,
            "separator": self.separator,
            "first_index": self.first_index,
        }

    @classmethod
    def from_state(cls, state: Reader) -> Self:
        columns = tuple(state.values("columns", str))
        first_index = state.value("first_index", int) if "first_index" in state else None
        state.require(first_index in (None, 0, 1), "the first index must be 0 or 1")
        state.require(len(set(columns)) == len(columns), "the columns must be distinct")
        separator = state.value("separator", str) if "separator" in state else None
        has_header = state.value("has_header", bool)
        return cls(state.value("label", str), columns, has_header, separator, first_index)


@dataclass(frozen=True)
class Conventions:
    missing: tuple[str, ...] = ()
    """The user's own spellings of a missing value."""

    styles: Mapping[str, Style] = field(default_factory=dict, compare=False)
    file: TrainingFile | None = field(default=None, compare=False)
    """None for rows that were given in Python."""

    def style(self, column: str) -> Style:
        return self.styles.get(column) or Style()

    @property
    def missing_numbers(self) -> list[float]:
        numbers = []
        for word in self.missing:
            with suppress(ValueError):
                numbers.append(float(word))
        return numbers

    def to_state(self) -> State:
        shown = {name: style for name, style in self.styles.items() if style != Style()}
        return {
            "missing": list(self.missing),
            "styles": [{"column": name, **style.to_state()} for name, style in shown.items()],
            "file": self.file and self.file.to_state(),
        }

    @classmethod
    def from_state(cls, state: Reader) -> Self:
        return cls(
            tuple(state.values("missing", str)),
            {it.value("column", str): Style.from_state(it) for it in state.sections("styles")},
            TrainingFile.from_state(state.section("file")) if "file" in state else None,
        )
