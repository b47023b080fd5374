"""Other libraries on one thread, since idle ones spin against ours and sums vary with them."""

import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limits: list[Any] = []


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """The setting is global, so of overlapping calls the last to leave restores it."""
    with _lock:
        _limits.append(_controller("blas").limit(limits=1))
    try:
        yield
    finally:
        with _lock:
            _limits.pop().restore_original_limits()


def single_threaded_openmp() -> Any:
    """This setting is the calling thread's own."""
    return _controller("openmp").limit(limits=1)


@functools.cache
def _controller(api: str) -> Any:
    """Finding the loaded libraries takes milliseconds, so it is done at the first use alone."""
    return ThreadpoolController().select(user_api=api)
