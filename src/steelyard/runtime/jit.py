"""The one way to compile a kernel, with a cache that is neither stale nor required."""

import functools
import hashlib
import os
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core import event
from numba.core.caching import FunctionCache

from steelyard.runtime import progress

Function = TypeVar("Function", bound=Callable[..., Any])

_SOURCE_ROOT = Path(__file__).parents[2]
_OWN_IMPORT = re.compile(rb"^from (steelyard[\w.]*) import (\w*)", re.MULTILINE)
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_cache_setting = threading.Lock()


class _CompileListener(event.Listener):
    def on_start(self, started: object) -> None:
        for watcher in progress.compile_watchers:
            watcher()

    def on_end(self, ended: object) -> None:
        pass


event.register("numba:compile", _CompileListener())


class _OptionalCache(FunctionCache):
    """A file that cannot be read or written costs a compilation, and never stops the job."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # Unpickling damaged bytes can raise any error.
            # Saving reads the index too, so a damaged one must be replaced first.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(sig, data)


def kernel(function: Function, **options: bool) -> Function:
    """Compile a function that Python calls. It releases the GIL and checks no bounds."""
    compiled = numba.njit(**_OPTIONS, **options)(function)
    if folder := _cache_folder(function.__module__):
        # Numba raises RuntimeError if it can write in no folder, as on a full disk.
        with _cache_setting, suppress(RuntimeError):
            # The cache reads this setting once; other code in the process keeps its own.
            previous, numba.config.CACHE_DIR = numba.config.CACHE_DIR, folder
            try:
                compiled._cache = _OptionalCache(function)
            finally:
                numba.config.CACHE_DIR = previous
    return cast(Function, compiled)


def step(function: Function, **options: Any) -> Function:
    """Compile a function that only kernels call. Having no Python wrapper, it compiles sooner."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS, **options)(function))


def lean_kernel(function: Function) -> Function:
    """A kernel that neither allocates nor returns arrays, and so counts no references to them.

    The counting is atomic, and slows every call that passes a tuple of arrays.
    """
    return kernel(function, _nrt=False)


def lean_step(function: Function) -> Function:
    """A step of a lean kernel, inlined into it."""
    return step(function, _nrt=False, forceinline=True)


def summing_step(function: Function) -> Function:
    """A lean step whose sums the compiler may reorder, and so vectorise."""
    return step(function, _nrt=False, forceinline=True, fastmath={"reassoc"})


@functools.cache
def _cache_folder(module: str) -> str:
    """A folder named for all the code that a module's kernels can call; empty if unwritable.

    Numba alone misses an edit to a callee in another file, and ignores its bounds-check setting.
    """
    digest = hashlib.sha256(str(numba.config.BOUNDSCHECK).encode())
    reached = [module]
    for name in reached:
        source = _source(name)
        digest.update(source)
        for origin, first in _OWN_IMPORT.findall(source):
            # What is imported from a package is a module.
            other = (origin if _source(origin.decode()) else origin + b"." + first).decode()
            if other not in reached:
                reached.append(other)
    try:
        # With no home folder, "~" stays as it is, and expanduser raises RuntimeError.
        root = Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir()).expanduser()
        folder = root / "steelyard" / digest.hexdigest()[:16]
        folder.mkdir(parents=True, exist_ok=True)
    except (OSError, RuntimeError):
        return ""
    return str(folder) if os.access(folder, os.W_OK) else ""


@functools.cache
def _source(module: str) -> bytes:
    path = _SOURCE_ROOT.joinpath(*module.split(".")).with_suffix(".py")
    return path.read_bytes() if path.is_file() else b""
