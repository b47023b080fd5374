"""A folder of text files, as a table of each file's name, class and text."""

import mimetypes
import os
from collections.abc import Iterator
from functools import cache

import polars as pl

from steelyard.files.source import Source, codec_name, undecodable
from steelyard.runtime.errors import InputError, note, quoted
from steelyard.runtime.limits import MAX_DOCUMENT_CHARACTERS

FILE, LABEL, TEXT = "file", "label", "text"

_SYSTEM_FILES = {"thumbs.db", "desktop.ini", "__macosx", "__pycache__", "icon\r"}
_DOCUMENTS = {"docx", "xlsx", "pptx", "odt", "rtf", "parquet", "steelyard", "webp", "7z", "rar"}
_BATCH_BYTES = 2**24
_LARGEST_FILE = 4 * MAX_DOCUMENT_CHARACTERS


def corpus_frames(source: Source) -> Iterator[pl.DataFrame]:
    """A file's class is the subfolder that it lies in, at any depth; outside one it has none.

    A flat folder has no column of classes at all.
    """
    root, skipped = os.fspath(source.path), list[str]()
    files = list(_text_files(root, "", {os.path.realpath(root)}, skipped))
    if skipped:
        note(f"Skipped {len(skipped):,} file(s) that are not text: {quoted(skipped, 3)}.")
    if not files:
        raise InputError(f"{source.name} holds no text files. Put them in a subfolder per class.")
    columns = [FILE, LABEL, TEXT] if any("/" in name for name in files) else [FILE, TEXT]
    codec = codec_name(source.options)
    rows: list[tuple[str, str | None, str]] = []
    size = 0
    for name in files:
        path = f"{root}/{name}"
        content = _content(path)
        try:
            text = content.decode(codec, source.options.encoding_errors)
        except UnicodeError as error:
            raise undecodable(path, source.options) from error
        shown = os.fsencode(name).decode(errors="backslashreplace")
        rows.append((shown, shown.partition("/")[0] if "/" in name else None, text))
        size += len(content)
        if size > _BATCH_BYTES or name is files[-1]:
            schema = dict.fromkeys((FILE, LABEL, TEXT), pl.String)
            yield pl.DataFrame(list(zip(*rows, strict=True)), schema, orient="col")[columns]
            rows, size = [], 0


def _content(path: str) -> bytes:
    # Python's file objects take twice as long over thousands of small files.
    descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
    try:
        size = os.fstat(descriptor).st_size
        if size > _LARGEST_FILE:
            raise InputError(
                f"{path} is longer than the limit of {MAX_DOCUMENT_CHARACTERS:,} characters. "
                "Split it into documents."
            )
        return os.read(descriptor, size)
    finally:
        os.close(descriptor)


def _text_files(folder: str, prefix: str, parents: set[str], skipped: list[str]) -> Iterator[str]:
    with os.scandir(folder) as found:
        entries = sorted(found, key=lambda entry: entry.name)
    for entry in entries:
        name = entry.name
        if name.startswith((".", "~$")) or name.endswith("~") or name.lower() in _SYSTEM_FILES:
            continue
        if entry.is_dir():
            # A link may lead back to a folder that is being read.
            if (real := os.path.realpath(entry)) not in parents:
                yield from _text_files(entry.path, f"{prefix}{name}/", parents | {real}, skipped)
        elif entry.is_file() and ("." not in name or _is_text(name.rpartition(".")[2].lower())):
            yield prefix + name
        else:
            skipped.append(prefix + name)


@cache
def _is_text(extension: str) -> bool:
    # A new table holds Python's own types only, and so is the same on every machine.
    kind, packing = _known_types().guess_type(f"file.{extension}")
    if packing or extension in _DOCUMENTS:
        return False
    return kind is None or kind.startswith(("text/", "message/")) or kind.endswith(("json", "/xml"))


_known_types = cache(mimetypes.MimeTypes)
