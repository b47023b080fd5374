"""Long steps announce themselves here; a front end decides whether and how to show them."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[int], None]
Display = Callable[[str, int | None], AbstractContextManager[Advance]]


def silent(description: str, total: int | None) -> AbstractContextManager[Advance]:
    return nullcontext(lambda done: None)


_display: ContextVar[Display] = ContextVar("display", default=silent)
compile_watchers: list[Callable[[], None]] = []
"""Each is called whenever a kernel starts to compile, on any thread."""


def task(description: str, total: int | None = None) -> AbstractContextManager[Advance]:
    """Open a step. It yields a function, safe on any thread, that counts units as done."""
    return _display.get()(description, total)


@contextmanager
def shown_by(display: Display) -> Iterator[None]:
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
