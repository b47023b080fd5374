"""Text and tables for the terminal, in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rich import box
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderResult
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


@dataclass(frozen=True)
class Command:
    """A line for the shell. Where it must fold, backslashes keep it one command when pasted."""

    line: str

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        lines = ["   "]
        for word in re.findall(r"""(?:'[^']*'|"[^"]*"|\S)+""", printable(self.line)):
            if lines[-1].strip() and cell_len(f"{lines[-1]} {word} \\") > options.max_width:
                lines[-1] += " \\"
                lines.append("     ")
            lines[-1] += f" {word}"
        yield Text("\n".join(lines), style="cyan")
