"""Text and tables for the terminal, in which users' text stays text."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.table import Table
from rich.text import Text

from steelyard.runtime.printable import printable


def text(value: object, style: str = "") -> Text:
    """Users' text as it stands: Rich reads no markup in it, and the terminal obeys none of it."""
    return Text(printable(value), style=style)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], n_names: int = 1) -> Table:
    """A table in the house style: names on the left, then figures. Every cell is made harmless."""
    result = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for place, header in enumerate(headers):
        justify = "left" if place < n_names else "right"
        result.add_column(text(header), justify=justify, overflow="fold")  # type: ignore[arg-type]
    for row in rows:
        result.add_row(*(cell if isinstance(cell, Text) else text(cell) for cell in row))
    return result
