"""Output files appear whole or not at all, and never in place of an input."""

import os
import secrets
import shutil
import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from steelyard.runtime.errors import InputError

PathLike = str | os.PathLike[str]


def check_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse, before any work is done, an output that cannot or must not be written."""
    target = Path(path).resolve()
    if target.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {target.parent}. Create it.")
    if not target.exists():
        if not os.access(target.parent, os.W_OK):
            raise InputError(f"Cannot write {path}: its folder is read-only. Name another.")
        return
    for source in map(Path, inputs):
        if source.exists() and (target.samefile(source) or source.resolve() in target.parents):
            raise InputError(f"Writing {path} would replace an input. Name another output file.")


def check_outputs(paths: Iterable[PathLike | None], inputs: Iterable[PathLike | None]) -> None:
    """`check_output` for a command's optional files, no two of which may be the same."""
    outputs, sources = [path for path in paths if path], [path for path in inputs if path]
    for path in outputs:
        check_output(path, sources)
    if len({Path(path).resolve() for path in outputs}) < len(outputs):
        raise InputError(f"Two outputs are both named {outputs[0]}. Give each its own file.")


def exit_on_signals() -> None:
    """End by an exception, so that an unfinished output is removed. nohup still holds."""
    for name in ("SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, lambda number, frame: sys.exit(128 + number))


def partial_beside(target: Path) -> Path:
    """A hidden name to write under, on the same disk, until the output is whole."""
    return target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.partial")


@contextmanager
def atomic_output(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of ``path`` only once it is complete and on disk."""
    check_output(path)
    if Path(path).exists() and not Path(path).is_file():
        # A pipe or a device has no old content to protect, and must not be replaced.
        with Path(path).open("wb") as stream:
            yield stream
        return
    target = Path(path).resolve()
    partial = partial_beside(target)
    try:
        with partial.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, partial)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        partial.unlink(missing_ok=True)
