"""A leaderboard in the terminal, on a page and in a notebook."""

from __future__ import annotations

import io
import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.console import Console, Group, RenderableType
from rich.text import Text

from steelyard.report import findings
from steelyard.report.evaluation import findings_view
from steelyard.report.findings import Finding, Step
from steelyard.report.sections import Cell, Facts, Question, Section, Table
from steelyard.report.terminal import table, text
from steelyard.report.wording import class_names, figure, marked, plural, shortened, span
from steelyard.runtime.output import PathLike
from steelyard.selection.methods import METHODS

if TYPE_CHECKING:
    from steelyard.comparison.leaderboard import Entry, Leaderboard

_MOST_CLASSES = 6
_MUCH_FASTER = 3
_UNTUNED = "nothing"
_ANY_DATA = ("DATA",)


def leaderboard_view(board: Leaderboard, arguments: Sequence[str] = _ANY_DATA) -> RenderableType:
    """``arguments`` tell ``train`` the data and the goal."""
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
        findings_view(_verdict(board)),
        Text(),
        table(headers, rows),
        Text(),
        text(Question.NEXT.value, "bold"),
        findings_view(recommendation(board, arguments)),
    )


def leaderboard_text(board: Leaderboard) -> str:
    stream = io.StringIO()
    Console(file=stream, width=100, force_jupyter=False).print(leaderboard_view(board))
    return stream.getvalue().rstrip()


def write_leaderboard(
    board: Leaderboard, path: PathLike, title: str, arguments: Sequence[str] = _ANY_DATA
) -> None:
    from steelyard.report.page import write_sections

    trust = findings.leak_findings(board.leaks)
    scored = f"Every method was scored on the same held-out rows ({board.validation})."
    trust.append(
        Finding("plain", scored) if trust else Finding("good", f"No leak was found. {scored}")
    )
    said = {leak.message for leak in board.leaks}
    about = (
        "A gap is noise if its interval crosses zero; these 95% intervals are widened for the "
        "number of methods. The leader's own score is a little flattering, since it was picked "
        "for it. Times are for one split."
    )
    sections = [
        Section(Question.TRUST, "", trust),
        Section(Question.GOAL, "", [it for it in _verdict(board) if it.text not in said]),
        Section(Question.GOAL, "Leaderboard", [_ranking(board)], about),
        Section(Question.FAILURES, "F1 by class", [_classes(board)], "The leader's weakest first."),
        Section(Question.NEXT, "", recommendation(board, arguments)),
        Section(Question.DETAILS, "Skipped", [Facts(board.skipped)] if board.skipped else []),
    ]
    write_sections(path, title, _scope(board), sections)


def leaderboard_notebook(board: Leaderboard) -> str:
    from steelyard.report.page import render

    section = Section(
        Question.GOAL, "", [*_verdict(board), *recommendation(board), _ranking(board)]
    )
    return render("notebook.html.j2", scope=_scope(board), sections=[section])


def recommendation(board: Leaderboard, arguments: Sequence[str] = _ANY_DATA) -> list[Step]:
    """The leader or, where all differences are noise, the fastest method."""
    level = [entry for entry in board.entries if entry.within_noise and entry.score is not None]
    if not level:
        return [Step("warning", "No method has a score. Add rows, or choose another metric.")]
    # `train` has no untuned forest, so a method that is as good takes its place.
    usable = [entry for entry in level if entry.method != _UNTUNED] or level
    fastest = min(usable, key=lambda entry: entry.seconds)
    chosen = fastest if board.is_noise else usable[0]
    if chosen.method == _UNTUNED:
        return [Step("plain", "Use no remedy: a plain ForestClassifier leads.")]
    reason = "it leads" if chosen is board.best else "it is within noise of the leader"
    if board.is_noise:
        reason = "no method is clearly better, and it is the fastest remedy"
        reason = reason if len(board) > 1 else "no other method was run"
    sentence = f"Use {shortened(chosen.method)}: {reason}."
    if chosen.seconds > _MUCH_FASTER * fastest.seconds:
        sentence += (
            f" To save time, {shortened(fastest.method)} is within noise and takes "
            f"{_seconds(fastest.seconds)} against {_seconds(chosen.seconds)}."
        )
    words = ["steelyard", "train", *arguments, "--method", chosen.method, "-o", "model.steelyard"]
    return [Step("good", sentence, shlex.join(words) if chosen.method in METHODS else "")]


def train_arguments(data: PathLike, **options: object) -> list[str]:
    """The options of ``compare`` that were given, as words for ``train``."""
    words = [str(data)]
    for name, value in options.items():
        if value is not None and value is not False:
            words += [f"--{name.replace('_', '-')}", *([] if value is True else [str(value)])]
    return words


def _verdict(board: Leaderboard) -> list[Finding]:
    return [Finding(tone, sentence) for tone, sentence in board.verdict()]


def _ranking(board: Leaderboard) -> Table:
    ends = [end for entry in board.entries for end in entry.gap_interval or ()]
    scale = min([*ends, -1e-3]), max([*ends, 1e-3])
    rows = [
        [
            Cell(shortened(entry.method), note=entry.description),
            Cell(figure(entry.score), entry.score, span(entry.interval)),
            Cell(
                f"{_gap(entry, board)} {_standing(entry, board)}".strip(),
                entry.gap,
                _gap_span(entry, board),
                () if entry.gap is None else (entry.gap, entry.gap_interval, 0, *scale),
            ),
            Cell(_seconds(entry.seconds), entry.seconds),
        ]
        for entry in board.entries
    ]
    headers = ["Method", board.metric_title, "Gap to the leader", "Time"]
    return Table(headers, rows, css_class="ranking")


def _classes(board: Leaderboard) -> Table:
    leader = board.best.evaluation
    codes = [code for code in findings.by_weakness(leader) if leader.support[code]][:_MOST_CLASSES]
    names = class_names(leader.classes, 20)
    headers = [f"{marked(names[code])}, {plural(leader.support[code], 'row')}" for code in codes]
    rows = [
        [shortened(entry.method), *entry.evaluation.class_values("f1")[codes]]
        for entry in board.entries
    ]
    return Table(["Method", *headers], rows)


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
