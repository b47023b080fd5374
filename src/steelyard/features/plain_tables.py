"""Tables of plain cells to blocks, without Polars: for a few rows, and in forked processes."""

from collections.abc import Mapping, Sequence
from math import nan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steelyard.cells.conventions import MIXED_ZONES
from steelyard.cells.roles import Role
from steelyard.features.blocks import Features
from steelyard.features.embedding import embedded
from steelyard.features.matrices import side_by_side
from steelyard.features.parsed import Parsed
from steelyard.features.plain_cells import (
    NotPlain,
    read_number,
    read_string,
    read_time,
    read_vector,
)
from steelyard.features.schema import MICROSECONDS_A_DAY, Schema
from steelyard.runtime.forks import require_polars
from steelyard.runtime.limits import check_dense_size

_NUMBERS, _STRINGS = frozenset([float, int]), frozenset([str])


def parse_plain(columns: Mapping[str, Any], schema: Schema, n_jobs: int | None) -> Parsed | None:
    """Each needed column is a list or an array. None if some cell must be read through Polars."""
    if schema.sentence_encoder:
        parsed = parse_plain(columns, schema.embedded_by(None), n_jobs)
        return None if parsed is None else embedded(parsed, schema, n_jobs)
    n_rows, conventions = len(columns[schema.needed[0]]), schema.conventions
    check_dense_size(n_rows, schema.dense_width)
    dense: list[Any] = []
    n_levels = np.zeros(schema.dense_width, np.int32)
    levels, texts = {}, {}
    number, category, date, text = Role.NUMBER, Role.CATEGORY, Role.DATE, Role.TEXT
    is_lone = n_rows == 1 and not conventions.missing
    try:
        for name, role in schema.needed_roles.items():
            cells = columns[name]
            kind = type(cells[0]) if is_lone else None
            if role is number:
                dense.append(cells if kind in _NUMBERS else _numbers(cells, name, schema))
            elif role is category and kind is str and cells[0].isascii():
                levels[name], n_levels[len(dense)] = list(cells), 1
                dense.append((0,))
            elif role is category:
                codes, levels[name] = coded(_strings(cells, schema))
                n_levels[len(dense)] = len(levels[name]) or 1
                dense.append(codes)
            elif role is date:
                dense += date_parts(_times(cells, schema.zones.get(name, ""), schema))
            elif role is text:
                texts[name] = [cell or "" for cell in _strings(cells, schema)]
        for name in schema.vector_spans:
            width = schema.vector_widths[name]
            vectors = [read_vector(cell, width) for cell in columns[name]]
            dense += list(np.reshape(vectors, (n_rows, width)).T)
        block = np.array(dense, np.float64).reshape(schema.dense_width, n_rows).T
    except NotPlain as refusal:
        require_polars(
            f"Reading {refusal.args[0]!r:.40} in column {name!r}",
            "Pass numbers as numbers, and dates as datetimes or as 2024-01-31T09:30:00. ",
        )
        return None
    except OverflowError:
        require_polars("Reading a number or a date that is out of range", "Correct it. ")
        return None
    counted = [schema.counter.count(it, n_jobs) for it in texts.values() if schema.counter]
    terms = side_by_side([text.counts for text in counted], n_rows)
    raw = Features(block, n_levels, terms, schema.terms, schema.vector_sizes)
    if not texts:
        return Parsed(schema, raw, levels)
    import polars as pl

    keys = np.column_stack([text.keys for text in counted])
    as_written = {name: pl.Series(name, cells, pl.String) for name, cells in texts.items()}
    return Parsed(schema, raw, levels, keys, {}, as_written)


def _numbers(cells: Any, name: str, schema: Schema) -> Any:
    conventions = schema.conventions
    if type(cells) is list:
        if not conventions.missing and _NUMBERS.issuperset(map(type, cells)):
            return cells
    elif cells.dtype.kind in "biuf":
        if cells.dtype.kind == "b" or not conventions.missing:
            return cells
        values = cells if cells.dtype == np.float32 else cells.astype(np.float64)
        markers = np.array(conventions.missing_numbers, values.dtype)
        return np.where(np.isin(values, markers), nan, values)
    style = conventions.style(name)
    return [read_number(cell, style, conventions) for cell in cells]


def _times(cells: Any, zone: str, schema: Schema) -> NDArray[Any]:
    if isinstance(cells, np.ndarray) and cells.dtype.kind == "M" and zone != MIXED_ZONES:
        return cells
    return np.array([read_time(cell, zone, schema.conventions) for cell in cells], "M8[us]")


def _strings(cells: Any, schema: Schema) -> Sequence[str | None]:
    conventions = schema.conventions
    are_strings = not conventions.missing and _STRINGS.issuperset(map(type, cells))
    if are_strings and all(map(str.isascii, cells)):
        return list(cells)
    return [read_string(cell, conventions) for cell in cells]


def coded(cells: Sequence[str | None]) -> tuple[list[float], list[str]]:
    """Codes, NaN where missing, and the sorted levels that they count."""
    levels = sorted({cell for cell in cells if cell is not None})
    position: dict[str | None, float] = {level: code for code, level in enumerate(levels)}
    return [position.get(cell, nan) for cell in cells], levels


def date_parts(times: NDArray[Any]) -> list[NDArray[Any]]:
    """The parts named in ``DATE_PARTS``."""
    moments = times.astype("M8[us]")
    days, months = moments.astype("M8[D]"), moments.astype("M8[M]")
    parts = [
        moments.view(np.int64) / MICROSECONDS_A_DAY,
        months.view(np.int64) % 12 + 1,
        (days - months).view(np.int64) + 1,
        (days.view(np.int64) + 3) % 7 + 1,  # 1970 began on a Thursday.
        (moments - days).view(np.int64) / MICROSECONDS_A_DAY * 24,
    ]
    missing = np.isnat(moments)
    return [np.where(missing, np.nan, part) for part in parts]
