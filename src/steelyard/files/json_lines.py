"""JSON Lines, or one JSON array of objects."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import polars as pl

from steelyard.cells.frames import check_names
from steelyard.files.source import BLOCK_CHARACTERS, Source
from steelyard.runtime.errors import InputError

_ARRAY = re.compile(r"\s*\[")
# Python writes these, though JSON lacks them. Strings are matched too, so as to be passed over.
_CONSTANTS = {"NaN": "null", "Infinity": '"inf"', "-Infinity": '"-inf"'}
_CONSTANT = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?|NaN|-?Infinity')


def json_frames(source: Source) -> Iterator[pl.DataFrame]:
    """Any line may bring a new key, so one pass finds the columns and a second reads them."""
    types: dict[str, set[pl.DataType]] = {}
    frames: list[pl.DataFrame] = []
    for line, block in _json_blocks(source):
        frame = _parsed(source, block, line, None)
        check_names(frame.columns)
        frames = [] if line else [frame]
        for name, dtype in frame.schema.items():
            types.setdefault(name, set()).add(dtype)
    if frames:
        yield from frames
        return
    schema = pl.Schema({name: _common_type(found) for name, found in types.items()})
    for line, block in _json_blocks(source):
        yield _parsed(source, block, line, schema)


def _common_type(found: set[pl.DataType]) -> pl.DataType:
    found = found - {pl.Null()}
    if len(found) == 1:
        return found.pop()
    if found and found <= {pl.List(inner) for inner in (pl.Null, pl.Int64, pl.Float64)}:
        return pl.List(pl.Float64)
    return pl.Float64() if found == {pl.Int64(), pl.Float64()} else pl.String()


def _json_blocks(source: Source) -> Iterator[tuple[int, str]]:
    """Blocks of lines, each with the number of lines before it. An array is one block."""
    with source.text() as stream:
        line = 0
        while block := source.block(stream):
            if not line and _ARRAY.match(block):
                source.check_whole_size(source.path.stat().st_size)
                parts, size = [block], len(block)
                while part := stream.read(BLOCK_CHARACTERS):
                    source.check_whole_size(size := size + len(part))
                    parts.append(part)
                block = "".join(parts)
            # JSON has no bare carriage return inside a value.
            block = block.replace("\r\n", "\n").replace("\r", "\n")
            if "NaN" in block or "Infinity" in block:
                block = _CONSTANT.sub(lambda found: _CONSTANTS.get(found[0], found[0]), block)
            if not block.isspace():
                yield line, block
            line += block.count("\n")


def _parsed(source: Source, block: str, line: int, schema: pl.Schema | None) -> pl.DataFrame:
    in_array = not line and _ARRAY.match(block)
    read = pl.read_json if in_array else pl.read_ndjson
    try:
        return read(block.encode(), schema=schema, infer_schema_length=None)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        for number, text in enumerate([] if in_array else block.split("\n"), line + 1):
            if text.strip() and not _is_object(text):
                raise InputError(
                    f"Line {number:,} of {source.name} is not one JSON object: {text[:60]!r}. "
                    "Mend or remove it."
                ) from error
        # Polars finds no common type for a key that holds true and 2, or a list and a word.
        with suppress(ValueError, TypeError, RecursionError, pl.exceptions.PolarsError):
            lines = filter(str.strip, block.split("\n"))
            rows = json.loads(block) if in_array else [*map(json.loads, lines)]
            types = schema or _json_types(rows)
            return pl.read_ndjson("\n".join(map(json.dumps, rows)).encode(), schema=types)
        raise source.damaged(error) from error


def _json_types(rows: list[Any]) -> pl.Schema:
    values: dict[str, list[Any]] = {}
    for row in rows:
        for key, value in dict.items(row):
            values.setdefault(key, []).append(value)
    types = pl.Schema(dict.fromkeys(values, pl.String()))
    for key, cells in values.items():
        kinds = set(map(type, cells)) - {type(None)}
        if len(kinds) <= 1 or kinds == {int, float}:
            with suppress(pl.exceptions.PolarsError):
                lines = "\n".join(json.dumps({"value": cell}) for cell in cells)
                types[key] = pl.read_ndjson(lines.encode(), infer_schema_length=None).dtypes[0]
    return types


def _is_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except (ValueError, RecursionError):
        return False
