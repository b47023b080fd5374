"""The parts that a page is made of. All text in them is escaped when it is written."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import groupby
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, NamedTuple

from steelyard.report import wording
from steelyard.report.findings import Finding, Step

if TYPE_CHECKING:
    from markupsafe import Markup

    from steelyard.metrics.result import Evaluation


class Question(Enum):
    """What a reader asks, in order."""

    TRUST = "Can I believe this?"
    GOAL = "Did it meet my goal?"
    FAILURES = "Where does it fail?"
    NEXT = "What should I do next?"
    DETAILS = "For specialists"


class Cell(NamedTuple):
    """A table's cell, where a plain value will not do."""

    text: str
    key: float | None = None
    """What it sorts by, if not by its text."""

    note: str = ""
    gauge: tuple[Any, ...] = ()
    """A value, and then any of: its interval, a baseline, and the ends of the scale (0 and 1)."""


def estimate(value: float | None, interval: Sequence[float]) -> Cell:
    """A share with its interval."""
    if value is None or value != value:
        return Cell(wording.UNDEFINED)
    return Cell(wording.figure(value), value, wording.short_span(interval), (value, interval))


def measured(result: "Evaluation", name: str, label: Any = None) -> Cell:
    """Any figure of an evaluation, with its interval."""
    value = result.value(name, label)
    return Cell(wording.figure(value), value, wording.span(result.interval(name, label)))


def counted(size: float) -> Cell:
    """Rows, or their weight."""
    return Cell(wording.count(size), float(size))


@dataclass(frozen=True)
class Table:
    """It sorts by any column, and a long one has a filter. A cell is text, a number or a `Cell`."""

    headers: Sequence[str]
    rows: Sequence[Sequence[object]]
    footer: Sequence[Sequence[object]] = ()
    text_columns: Sequence[int] = (0,)
    css_class: str = ""

    @staticmethod
    def cell(value: object) -> Cell:
        if isinstance(value, Cell):
            return value
        if value is None or value != value:
            return Cell(wording.UNDEFINED)
        if isinstance(value, Real) and not isinstance(value, bool):
            shown = wording.count if isinstance(value, Integral) else wording.figure
            return Cell(shown(float(value)), float(value))
        return Cell(str(value))


class Plot(NamedTuple):
    title: str
    svg: "Markup"
    """From `style.svg`."""

    about: str = ""


class Facts(NamedTuple):
    items: Mapping[str, str]


Part = Finding | Step | Table | Plot | Facts | str
"""A string is a small note, unless it is markup from `page.fragment`."""


@dataclass(frozen=True)
class Section:
    """Parts under a title. Plots in a row stand side by side."""

    question: Question
    title: str
    parts: Sequence[Part]
    about: str = ""
    id: str = ""

    @property
    def anchor(self) -> str:
        return self.id or re.sub(r"\W+", "-", self.title.lower())

    @property
    def runs(self) -> list[list[Any]]:
        """The parts, with neighbours of one type together."""
        return [list(run) for _, run in groupby(self.parts, type)]
