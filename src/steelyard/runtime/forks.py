"""Forked processes, in which Polars waits forever for the threads that its parent started."""

import functools
import os
import threading
from pathlib import Path

from steelyard.runtime.errors import InputError

_FORKED_WITHOUT_EXEC = 0x40
_WAITS, _SECONDS_A_WAIT = 400, 0.005
_FIRST_PROCESS = os.getpid()


def is_forked() -> bool:
    return os.getpid() != _FIRST_PROCESS or _forked_before_import()


def require_polars(work: str, remedy: str = "") -> None:
    """Refuse ``work`` if Polars would hang on it."""
    if is_forked() and not _probe(os.getpid()).is_set():
        raise InputError(
            f"{work} needs Polars, which cannot run in a process that was forked after its parent "
            f"used Polars. {remedy}{'Or start' if remedy else 'Start'} the workers afresh: "
            "multiprocessing.get_context('spawn'), or gunicorn without --preload."
        )


@functools.cache
def _forked_before_import() -> bool:
    """Linux keeps this among a process's flags."""
    try:
        flags = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6]
    except (OSError, IndexError):
        return False
    return bool(int(flags) & _FORKED_WITHOUT_EXEC)


@functools.cache
def _probe(process: int) -> threading.Event:
    """Set once Polars has answered. It has no call that says whether its threads are alive."""
    import polars as pl

    answered = threading.Event()

    def use_each_pool() -> None:
        rows = pl.LazyFrame({"key": [2, 1, 2]}).group_by("key").len().sort("key")
        rows.collect(engine="in-memory")
        rows.collect(engine="streaming")
        answered.set()

    threading.Thread(target=use_each_pool, daemon=True).start()
    # Many short waits last longer on a busy machine, as the answer does.
    any(answered.wait(_SECONDS_A_WAIT) for _ in range(_WAITS))
    return answered
