"""Work shared among threads. No pool outlives a call, so forks and concurrent calls are safe."""

import functools
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TypeVar

from steelyard.runtime.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

CELLS_IN_CACHE = 2**15
"""A block this small stays in cache through several of NumPy's passes."""

# For each call that this thread works for, a list that is empty until that call is aborted.
_aborts: ContextVar[tuple[list[bool], ...]] = ContextVar("aborts", default=())
_most_workers: ContextVar[int] = ContextVar("most_workers", default=2**31)


def worker_count(n_jobs: int | None) -> int:
    """Read ``n_jobs`` as scikit-learn does: None is one, -1 every core, -2 all but one."""
    if n_jobs is not None and not (hasattr(n_jobs, "__index__") and n_jobs):
        raise InputError(f"The number of jobs cannot be {n_jobs!r}. Use -1 for every core.")
    if n_jobs is None or n_jobs > 0:
        return min(n_jobs or 1, _most_workers.get())
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
    cores = _usable_cores(allowed, os.environ.get("LOKY_MAX_CPU_COUNT"))
    return min(max(1, cores + 1 + n_jobs), _most_workers.get())


@functools.cache
def _usable_cores(*settings: object) -> int:
    """joblib reads a container's quota from files, so it is asked only when a setting changes."""
    import joblib

    return int(joblib.cpu_count())


def at_most(n_jobs: int | None) -> AbstractContextManager[None]:
    """Bound the workers of every call inside, so that a model's n_jobs holds for its members."""
    return nullcontext() if n_jobs == -1 else _bounded(worker_count(n_jobs))


@contextmanager
def _bounded(workers: int) -> Iterator[None]:
    token = _most_workers.set(workers)
    try:
        yield
    finally:
        _most_workers.reset(token)


def map_threads(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    n_jobs: int | None = -1,
    on_abort: Callable[[], None] | None = None,
) -> list[Result]:
    """Apply a function to each item, and return the results in the items' order.

    On an error or Ctrl-C, waiting items are dropped, in calls made by the workers too.
    ``on_abort`` can tell running kernels to stop; with it, even a lone worker is a thread, since a
    kernel on this one would defer Ctrl-C.
    """
    work = list(items)
    if len(work) == 1 and n_jobs == -1 and on_abort is None and not any(_aborts.get()):
        return [function(work[0])]
    workers = min(worker_count(n_jobs), len(work))
    outer, most = _aborts.get(), _most_workers.get()

    def apply(item: Item) -> Result:
        if any(_aborts.get()):
            raise CancelledError
        _most_workers.set(most)
        return function(item)

    if workers == 0 or (workers == 1 and on_abort is None):
        return [apply(item) for item in work]
    aborted: list[bool] = []
    pool = ThreadPoolExecutor(workers, initializer=_aborts.set, initargs=((*outer, aborted),))
    try:
        results = [_result(future) for future in [pool.submit(apply, item) for item in work]]
    except BaseException as error:
        aborted.append(True)
        if on_abort is not None:
            on_abort()
        # After Ctrl-C, a worker that is compiling, or in foreign code, ends in its own time.
        pool.shutdown(wait=not isinstance(error, KeyboardInterrupt), cancel_futures=True)
        raise
    pool.shutdown()
    return results


def on_new_thread(function: Callable[[], Result]) -> Result:
    """For OpenMP, whose workers belong to the calling thread and end with it.

    A forked child that reused the calling thread's workers would wait for them forever.
    """
    return map_threads(lambda _: function(), [None], 1, on_abort=lambda: None)[0]


def one_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Make the next item on another thread while this one is in use. No item may be None."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := _result(coming)) is not None:
            coming = pool.submit(next, items, None)
            yield item


def _result(future: Future[Result]) -> Result:
    # A wait without a limit sleeps through Ctrl-C on Windows, and once Polars handles signals.
    while not future.done():
        wait([future], 0.1)
    return future.result()


def blocks(count: int, size: int) -> list[slice]:
    """Consecutive slices of at most ``size`` that cover ``range(count)``."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
