"""A file or a pipe as bytes and as text, unpacked if it is compressed, and its format."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import IO, Any, TextIO, cast

from steelyard.cells.options import Format, ReadOptions
from steelyard.runtime.errors import InputError
from steelyard.runtime.limits import MAX_DOCUMENT_CHARACTERS, MAX_WHOLE_BYTES
from steelyard.runtime.output import PathLike

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

COMPRESSORS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstd.open,
}
BLOCK_CHARACTERS = 2**23
LONGEST_LINE = 2 * MAX_DOCUMENT_CHARACTERS

_LONGEST_RAW_LINE = 2**23
_PACKING = {
    ".gz": re.compile(b"\x1f\x8b"),
    ".bz2": re.compile(b"BZh[1-9](1AY|\x17rE)"),
    ".xz": re.compile(b"\xfd7zXZ"),
    ".zst": re.compile(rb"\x28\xb5\x2f\xfd"),
    ".zip": re.compile(b"PK\x03\x04"),
}
_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, zstd.ZstdError)
_WORKBOOK_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_HIDDEN_FOLDER = re.compile(r"\.|_[^=]*$")
_OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"
_TELLING_ENDINGS = {".jsonl": Format.JSONL, ".ndjson": Format.JSONL, ".arff": Format.ARFF}
_OPENINGS = {
    Format.ARFF: re.compile(r"\s*(%[^\r\n]*[\r\n]\s*)*@(relation|attribute)\s", re.IGNORECASE),
    Format.JSONL: re.compile(r'\s*(\[\s*)?\{\s*"'),
    Format.FASTTEXT: re.compile(r"\s*__label__[^\s,;]+\s|[^\r\n]*[^,;]\s__label__\S+ *[\r\n]"),
    Format.LIBSVM: re.compile(
        r"\s*((#[^\r\n]*|[-+.\d]+[ \t]*)[\r\n]\s*)*(\d+,)*"
        # A word, a time and an empty cell are a row of a table.
        r"(?![^\W\d]\S*\t\d\d?:\d\d\t+[\r\n])[^\s,;]+"
        r"([ \t]+(\d+|qid):([-+.\deE]+|[-+]?(?i:nan|inf|infinity)))+[ \t]*[\r\n#]"
    ),
}


@dataclass(frozen=True)
class Source:
    """An input that can be opened any number of times."""

    path: Path
    name: str
    """What messages call it."""

    options: ReadOptions

    @contextmanager
    def binary(self) -> Iterator[IO[bytes]]:
        with ExitStack() as stack:
            stream: IO[bytes] = stack.enter_context(self.path.open("rb"))
            start = stream.read(8)
            stream.seek(0)
            packing = next((end for end, magic in _PACKING.items() if magic.match(start)), None)
            try:
                if packing == ".zip":
                    stream = self._unzipped(stream)
                elif packing:
                    stream = COMPRESSORS[packing](stream)
                yield stack.enter_context(stream)
            except (*_DAMAGE, OSError) as error:
                if getattr(error, "errno", None):
                    raise
                raise self.damaged(error) from error

    @contextmanager
    def text(self) -> Iterator[IO[str]]:
        """The decoded text, with its line ends as they are."""
        encoding = codec_name(self.options)
        with self.binary() as stream:
            try:
                yield io.TextIOWrapper(stream, encoding, self.options.encoding_errors, newline="")
            except UnicodeError as error:
                raise undecodable(self.name, self.options) from error

    @contextmanager
    def utf8(self) -> Iterator["Utf8Stream"]:
        """The text for Polars. UTF-8 is passed on undecoded, so the caller must validate it."""
        raw = (codec_name(self.options), self.options.encoding_errors) == ("utf-8-sig", "strict")
        with self.text() as text:
            yield Utf8Stream(self, cast(TextIO, text), raw)

    def line(self, stream: IO[str]) -> str:
        line = stream.readline(LONGEST_LINE)
        if len(line) == LONGEST_LINE:
            raise InputError(
                f"{self.name} has a line of over {LONGEST_LINE:,} characters, which is the limit. "
                "Put each row on a line of its own."
            )
        return line

    def block(self, stream: IO[str]) -> str:
        """The next few megabytes of whole lines, or nothing at the end."""
        return stream.read(BLOCK_CHARACTERS) + self.line(stream)

    def format(self) -> Format:
        """Told by the content: names such as .dat and .txt say nothing, and pipes have none."""
        if self.path.is_dir():
            return Format.PARQUET if self.parquet_parts() else Format.FOLDER
        if self.options.format is Format.FOLDER:
            raise InputError(f"{self.name} is not a folder. Leave out --format.")
        if self.options.format:
            return self.options.format
        with self.binary() as stream:
            start = stream.read(5)
        if start[:4] == b"PAR1" and not start[4:].decode("latin-1").isprintable():
            return Format.PARQUET
        if start.startswith((_OLD_WORKBOOK, b"PK\x03\x04")):
            return Format.EXCEL
        # A damaged file of these kinds should be refused as one, and not read as CSV.
        endings = [it for it in PurePath(self.name.lower()).suffixes if it not in _PACKING]
        if endings and endings[-1] in _TELLING_ENDINGS:
            return _TELLING_ENDINGS[endings[-1]]
        with self.text() as text:
            opening = text.read(2**16)
            opening += self.line(text) + "\n"
        return next((form for form, shape in _OPENINGS.items() if shape.match(opening)), Format.CSV)

    def visible_files(self) -> Iterator[Path]:
        """Those of a folder, at any depth, less what Spark and editors hide behind . or _."""
        for folder, subfolders, names in os.walk(self.path):
            subfolders[:] = [it for it in subfolders if not _HIDDEN_FOLDER.match(it)]
            yield from (Path(folder, name) for name in names if not name.startswith((".", "_")))

    def parquet_parts(self) -> list[Path]:
        """The files of a folder that holds one Parquet table in parts."""
        files = self.visible_files()
        first = next(files, None)
        if first is None or first.suffix != ".parquet":
            return []
        return sorted(part for part in (first, *files) if part.suffix == ".parquet")

    def check_whole_size(self, size: int) -> None:
        if size > MAX_WHOLE_BYTES:
            raise InputError(
                f"{self.name} holds over {MAX_WHOLE_BYTES:,} bytes, the limit for a format that "
                "must be read whole. Save it as CSV, JSON Lines or Parquet."
            )

    def damaged(self, error: BaseException) -> InputError:
        cause = str(error).strip().partition("\n")[0][:150]
        return InputError(f"{self.name} is damaged or cut short ({cause}). Save or copy it again.")

    def _unzipped(self, stream: IO[bytes]) -> IO[bytes]:
        archive = zipfile.ZipFile(stream)
        if _WORKBOOK_MEMBERS.intersection(archive.namelist()):
            self.check_whole_size(sum(member.file_size for member in archive.infolist()))
            stream.seek(0)
            return stream
        members = [
            member
            for member in archive.infolist()
            if not (member.is_dir() or PurePath(member.filename).name.startswith("."))
        ]
        if len(members) != 1:
            raise InputError(
                f"{self.name} is a zip of {len(members):,} files, not of one table. "
                "Unpack it, and name the table or the folder."
            )
        try:
            return archive.open(members[0])
        except RuntimeError as error:
            raise InputError(f"{self.name} cannot be opened ({error}). Unpack it first.") from error


class Utf8Stream:
    """Lines and blocks as `Source` cuts them, in bytes. Decoding costs as much as parsing does."""

    def __init__(self, source: Source, text: TextIO, raw: bool) -> None:
        self._source, self._text, self._raw = source, text, raw
        if raw and text.buffer.read(3) != codecs.BOM_UTF8:
            text.buffer.seek(0)

    def line(self) -> bytes:
        if self._raw:
            line = self._text.buffer.readline(_LONGEST_RAW_LINE)
            if len(line) < _LONGEST_RAW_LINE and b"\r" not in line.removesuffix(b"\r\n"):
                return line
            self._decode_from(line)
        return self._source.line(self._text).encode()

    def block(self) -> bytes:
        if self._raw:
            block = self._text.buffer.read(BLOCK_CHARACTERS)
            rest = self._text.buffer.readline(_LONGEST_RAW_LINE)
            if len(rest) < _LONGEST_RAW_LINE:
                return block + rest
            self._decode_from(block + rest)
        return self._source.block(self._text).encode()

    def _decode_from(self, unread: bytes) -> None:
        """Only the decoder ends a line at a carriage return, and counts it in characters."""
        self._text.seek(self._text.buffer.tell() - len(unread))
        self._raw = False


@contextmanager
def open_source(path: PathLike, options: ReadOptions) -> Iterator[Source]:
    """``-`` is standard input. A pipe is copied to a temporary file, so that it can be reread."""
    piped = str(path) == "-"
    if not piped and not Path(path).exists():
        raise InputError(f"There is no file or folder {path}. Check the name.")
    if not piped and (Path(path).is_file() or Path(path).is_dir()):
        yield Source(Path(path), str(path), options)
        return
    with tempfile.TemporaryDirectory(prefix="steelyard-") as folder, ExitStack() as stack:
        pipe = sys.stdin.buffer if piped else stack.enter_context(Path(path).open("rb"))
        with Path(folder, "input").open("wb") as copy:
            shutil.copyfileobj(pipe, copy)
        yield Source(Path(copy.name), "standard input" if piped else str(path), options)


def codec_name(options: ReadOptions) -> str:
    """The codec to decode with. UTF-8 may start with a byte-order mark."""
    try:
        codecs.lookup_error(options.encoding_errors)
        "a".encode(options.encoding)
    except (LookupError, UnicodeError) as error:
        raise InputError(
            f"Cannot decode with --encoding {options.encoding} --encoding-errors "
            f"{options.encoding_errors}. Examples of each: gb18030, cp1252; strict, replace."
        ) from error
    return "utf-8-sig" if codecs.lookup(options.encoding).name == "utf-8" else options.encoding


def undecodable(name: str, options: ReadOptions) -> InputError:
    return InputError(
        f"{name} is not valid {options.encoding}. Name its encoding, as in --encoding gb18030 "
        "(or cp1252, utf-16). If only a few bytes are bad, add --encoding-errors replace."
    )
