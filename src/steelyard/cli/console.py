"""Results to standard output; progress and notes to standard error."""

import json
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from steelyard.runtime import progress
from steelyard.runtime.errors import Note
from steelyard.runtime.printable import printable

_LOGGED_AFTER_SECONDS = 1.0


def show(*results: RenderableType) -> None:
    # A pipe has no width, and a folded table is of no use to the program that reads it.
    console = Console(width=None if sys.stdout.isatty() else 200, highlight=False)
    for result in results:
        console.print(result)


def show_json(result: dict[str, Any]) -> None:
    print(json.dumps(result, indent=2, allow_nan=False))


def say(message: str) -> None:
    """One message on standard error. It may quote users' text."""
    print("\n".join(map(printable, message.split("\n"))), file=sys.stderr, flush=True)


@contextmanager
def session(quiet: bool) -> Iterator[None]:
    """Show the progress and the notes of the library calls made inside."""
    said: set[str] = set()

    def say_once(message: Warning | str, *details: Any, **more: Any) -> None:
        if not quiet and str(message) not in said:
            said.add(str(message))
            say(f"Note: {message}")

    @cache
    def announce_compiling() -> None:
        say(
            "Compiling the kernels that this job is the first to need. They are kept for next time."
        )

    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("always", Note)
        warnings.showwarning = say_once
        if not quiet:
            display = stack.enter_context(_bars()) if sys.stderr.isatty() else _logged
            stack.enter_context(progress.shown_by(display))
            progress.compile_watchers.append(announce_compiling)
            stack.callback(progress.compile_watchers.remove, announce_compiling)
        yield


@contextmanager
def _bars() -> Iterator[progress.Display]:
    bars = Progress(
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    lock = threading.Lock()

    @contextmanager
    def display(description: str, total: int | None) -> Iterator[progress.Advance]:
        with lock:
            bar = bars.add_task(printable(description), total=total)
            bars.start()
        try:
            yield lambda done: bars.advance(bar, done)
        finally:
            with lock:
                bars.remove_task(bar)
                # With no step open, results can be printed without a bar drawing over them.
                if not bars.task_ids:
                    bars.stop()

    try:
        yield display
    finally:
        bars.stop()


@contextmanager
def _logged(description: str, total: int | None) -> Iterator[progress.Advance]:
    """Where bars cannot be drawn, name each outermost step that turns out to be long."""
    timer = threading.Timer(_LOGGED_AFTER_SECONDS, say, [f"{description}..."])
    timer.daemon = True
    timer.start()
    try:
        with progress.shown_by(progress.silent):
            yield lambda done: None
    finally:
        timer.cancel()
