"""A leaderboard in the terminal, on a page and in a notebook."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING, Any

from rich.console import Console, Group, RenderableType
from rich.text import Text

from steelyard.report import findings
from steelyard.report.terminal import table, text
from steelyard.report.wording import figure, shortened
from steelyard.runtime.output import PathLike

if TYPE_CHECKING:
    from steelyard.comparison.leaderboard import Entry, Leaderboard

_MOST_CLASSES = 8


def leaderboard_view(board: Leaderboard) -> RenderableType:
    rows = [
        [
            text(shortened(entry.method), "bold" if entry.within_noise else ""),
            figure(entry.score),
            _gap(entry, board),
            text(_gap_span(entry, board), "dim"),
            _standing(entry, board),
            _seconds(entry.seconds),
        ]
        for entry in board.entries
    ]
    headers = ["Method", board.metric_title, "Gap", "Paired 95%", "", "Time"]
    return Group(
        text(_scope(board), "bold"),
        *(text(line, "yellow" if tone == "warning" else "") for tone, line in board.verdict()),
        Text(),
        table(headers, rows),
    )


def leaderboard_text(board: Leaderboard) -> str:
    stream = io.StringIO()
    Console(file=stream, width=100, force_jupyter=False).print(leaderboard_view(board))
    return stream.getvalue().rstrip()


def write_leaderboard(board: Leaderboard, path: PathLike, title: str) -> None:
    from steelyard.report.page import write_page

    write_page(path, "leaderboard.html.j2", title=title, **_context(board))


def leaderboard_notebook(board: Leaderboard) -> str:
    from steelyard.report.page import render

    return render("leaderboard_notebook.html.j2", **_context(board))


def _context(board: Leaderboard) -> dict[str, Any]:
    ends = [end for entry in board.entries for end in entry.gap_interval or ()]
    leader = board.best.evaluation
    rarest = [code for code in findings.by_size(leader) if leader.support[code]][-_MOST_CLASSES:]
    lines = [
        {
            "entry": entry,
            "gap": _gap(entry, board),
            "gap_span": _gap_span(entry, board),
            "standing": _standing(entry, board),
            "time": _seconds(entry.seconds),
            "f1": entry.evaluation.class_values("f1")[rarest],
        }
        for entry in board.entries
    ]
    return {
        "board": board,
        "scope": _scope(board),
        "metric": board.metric_title,
        "lines": lines,
        "low": min([*ends, -1e-3]),
        "high": max([*ends, 1e-3]),
        "classes": [(leader.classes[code], leader.support[code]) for code in rarest],
    }


def _scope(board: Leaderboard) -> str:
    return f"{findings.scope(board.best.evaluation)}; scored on {board.validation}"


def _gap(entry: Entry, board: Leaderboard) -> str:
    return "" if entry is board.best or entry.gap is None else f"{entry.gap:+z.3f}"


def _gap_span(entry: Entry, board: Leaderboard) -> str:
    if entry is board.best or entry.gap_interval is None:
        return ""
    return "{:+z.3f} to {:+z.3f}".format(*entry.gap_interval)


def _standing(entry: Entry, board: Leaderboard) -> str:
    if entry.score is None:
        return ""
    return "leads" if entry is board.best else "within noise" if entry.within_noise else "worse"


def _seconds(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds < 10 else f"{seconds:,.0f} s"
