"""The model file: a zip of one JSON document, plain arrays and a checksum."""

import hashlib
import io
import json
import math
import zipfile
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from steelyard.archive.codec import NUMERIC_KINDS, decode, encode
from steelyard.archive.migration import attach_reading, from_format_1
from steelyard.archive.state import Reader, State, is_usable
from steelyard.runtime.errors import InputError
from steelyard.runtime.output import PathLike, atomic_output

FORMAT = 2
_DOCUMENT = "model.json"
_CHECKSUM = "sha256"

# What a file may unpack to, so that a small one cannot fill the memory.
_FREE_BYTES = 2**24
_MOST_EXPANSION = 20

Members = dict[str, bytes]


class Saveable:
    """A public class that a model file may hold. Its constructor's parameters are saved for it."""

    def fitted_state(self) -> State:
        """What fitting learned: JSON values, arrays, lists, dicts and other Saveables."""
        return {}

    def restore(self, state: Reader) -> None:
        """Take back `fitted_state`, trusting none of it."""

    def save(self, path: PathLike) -> None:
        """Write a model file, which `steelyard.load` opens."""
        _write_model(self, path)


class _NewerFormatError(Exception):
    pass


def _write_model(model: Saveable, path: PathLike) -> None:
    if not is_usable(model):
        raise InputError(f"This {type(model).__name__} is not fitted. Call fit before save.")
    arrays: list[NDArray[Any]] = []
    document = encode({"format": FORMAT, "model": model}, arrays)
    members = {_DOCUMENT: json.dumps(document, separators=(",", ":")).encode()}
    # Each array is let go as its bytes are made, since most are copies made for saving.
    members |= {_array_name(position): _to_npy(arrays.pop(0)) for position in range(len(arrays))}
    packed = pack(members)
    with atomic_output(path) as stream:
        stream.write(packed)


def require_model_file(path: PathLike) -> None:
    if not Path(path).is_file():
        raise InputError(f"There is no model file {path}. Check the name, or train one first.")


def load(path: PathLike) -> Any:
    """Open a model file. It holds no code, and all that it holds is checked before use."""
    require_model_file(path)
    with Path(path).open("rb") as stream:
        try:
            return _decode_members(unpack(stream))
        except _NewerFormatError as newer:
            raise InputError(
                f"{path} has model format {newer}, newer than the format {FORMAT} that this "
                "steelyard reads. Upgrade steelyard."
            ) from None
        # Whatever damaged bytes make the decoders raise, the answer is the same refusal.
        except Exception as error:
            raise InputError(
                f"{path} is damaged or is not a steelyard model ({str(error)[:120]}). "
                "Copy it again, or train the model again."
            ) from error


def pack(members: Members) -> bytes:
    """Zip the members with their checksum. The same members always give the same bytes."""
    sealed = members | {_CHECKSUM: _digest(members)}
    packed = _zipped(sealed, zipfile.ZIP_DEFLATED)
    if sum(map(len, sealed.values())) > _allowance(len(packed)):
        return _zipped(sealed, zipfile.ZIP_STORED)
    return packed


def unpack(stream: BinaryIO) -> Members:
    allowance = _allowance(stream.seek(0, io.SEEK_END))
    with zipfile.ZipFile(stream) as archive:
        entries = archive.infolist()
        Reader.require(entries and not entries[0].header_offset, "it does not begin as a zip does")
        Reader.require(
            sum(entry.file_size for entry in entries) <= allowance
            and all(e.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for e in entries),
            "it unpacks to more than a model does",
        )
        # A read without a size would inflate past the size that the entry declares.
        return {entry.filename: archive.open(entry).read(entry.file_size) for entry in entries}


def _decode_members(members: Members) -> Any:
    Reader.require(_DOCUMENT in members, f"it has no {_DOCUMENT}")
    document = json.loads(members[_DOCUMENT])
    version = Reader(document).value("format", int)
    if version > FORMAT:
        raise _NewerFormatError(version)
    Reader.require(version >= 1, "its format number is unknown")
    Reader.require(members.pop(_CHECKSUM, None) == _digest(members), "its checksum is wrong")
    arrays = {n: _from_npy(members.pop(_array_name(n))) for n in range(len(members) - 1)}
    if version == 1:
        attach_reading(document)
    contents = decode(document, arrays, from_format_1 if version == 1 else None)
    return Reader(contents).model("model", Saveable)


def _allowance(file_size: int) -> int:
    return _FREE_BYTES + _MOST_EXPANSION * file_size


def _array_name(position: int) -> str:
    return f"arrays/{position}.npy"


def _digest(members: Members) -> bytes:
    digest = hashlib.sha256()
    for name in sorted(members):
        digest.update(members[name])
    return digest.hexdigest().encode()


def _zipped(members: Members, compression: int) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, compression, compresslevel=1)
    return buffer.getvalue()


def _to_npy(array: NDArray[Any]) -> bytes:
    buffer = io.BytesIO()
    portable = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
    np.lib.format.write_array(buffer, portable, version=(1, 0), allow_pickle=False)
    return buffer.getvalue()


def _from_npy(content: bytes) -> NDArray[Any]:
    """Unlike numpy.load, this allocates what the bytes hold and not what their header claims."""
    stream = io.BytesIO(content)
    Reader.require(np.lib.format.read_magic(stream) == (1, 0), "an array has an unknown version")
    shape, fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    Reader.require(dtype.kind in NUMERIC_KINDS and not fortran, "an array is not plain numbers")
    flat = np.frombuffer(content, dtype, offset=stream.tell())
    Reader.require(math.prod(shape) == flat.size, "an array is not the size that it claims")
    return flat.reshape(shape).astype(dtype.newbyteorder("="))
