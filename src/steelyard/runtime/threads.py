"""Work shared among threads. No pool outlives a call, so forks and concurrent calls are safe."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from steelyard.runtime.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")


def worker_count(n_jobs: int | None) -> int:
    """Read ``n_jobs`` as scikit-learn does: None is one, -1 every core, -2 all but one."""
    if n_jobs is not None and not (hasattr(n_jobs, "__index__") and n_jobs):
        raise InputError(f"The number of jobs cannot be {n_jobs!r}. Use -1 for every core.")
    if n_jobs is None or n_jobs > 0:
        return n_jobs or 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, (cores or 1) + 1 + n_jobs)


def map_threads(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    n_jobs: int | None = -1,
    on_abort: Callable[[], None] | None = None,
) -> list[Result]:
    """Apply a function to each item, and return the results in the items' order.

    On an error or Ctrl-C, waiting items are dropped. ``on_abort`` can tell running kernels to
    stop; with it, even a lone worker is a thread, since a kernel on this one would defer Ctrl-C.
    """
    work = list(items)
    workers = min(worker_count(n_jobs), len(work))
    if workers == 0 or (workers == 1 and on_abort is None):
        return [function(item) for item in work]
    with ThreadPoolExecutor(workers) as pool:
        try:
            return list(pool.map(function, work))
        except BaseException:
            pool.shutdown(wait=False, cancel_futures=True)
            if on_abort is not None:
                on_abort()
            raise


def blocks(count: int, size: int) -> list[slice]:
    """Consecutive slices of at most ``size`` that cover ``range(count)``."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
