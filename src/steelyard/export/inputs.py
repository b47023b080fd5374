"""From a model's columns to its features, as the encoder makes them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from steelyard.cells.roles import Role
from steelyard.export.graph import ML, Graph, Tensor, side_by_side
from steelyard.features.encoder import Encoder
from steelyard.features.schema import MICROSECONDS_A_DAY
from steelyard.runtime.errors import InputError, quoted

# Counted from 1 March of year 0, so that a leap day is the last of its year.
_DAYS_BEFORE_1970 = 719_468
_DAYS_IN_400_YEARS = 146_097


@dataclass(frozen=True)
class FeatureTensor:
    """All features in one float64 matrix, with NaN for a missing value or an unseen level."""

    matrix: Tensor
    levels: NDArray[np.int32]
    """As in Features: one entry for each feature that is not of the sparse block."""


def read_inputs(
    graph: Graph, encoder: Encoder, number_type: DTypeLike, as_matrix: bool
) -> FeatureTensor:
    schema = encoder.schema
    if texts := schema.having(Role.TEXT):
        raise InputError(
            f"This model reads text ({quoted(texts)}), and ONNX cannot split and hash words as it "
            "does. Train on a matrix from TextVectorizer, or without the text, and export that."
        )
    markers = schema.conventions.missing_numbers if schema.roles else []
    if as_matrix and any(schema.roles[name] is not Role.NUMBER for name in schema.needed):
        raise InputError(
            "This model has categories, dates or vectors, so it needs an input per column."
        )
    if as_matrix or not schema.roles:
        matrix = graph.input("X", number_type, encoder.n_features)
        return FeatureTensor(_numbers(matrix, markers, number_type), encoder.levels)
    types: dict[Role, Any] = {Role.NUMBER: number_type, Role.CATEGORY: object, Role.DATE: float}
    columns = {
        name: graph.input(name, types.get(role, np.float32), schema.vector_widths.get(name, 1))
        for name, role in schema.needed_roles.items()
    }
    vectors = [columns.pop(name).astype(np.float64) for name in schema.vector_spans]
    parts = []
    for name, column in columns.items():
        if schema.roles[name] is Role.DATE:
            parts += _date_parts(column)
        elif schema.roles[name] is Role.CATEGORY:
            parts.append(_codes(column, _spelled_codes(encoder, name)))
        else:
            parts.append(_numbers(column, markers, number_type))
    return FeatureTensor(side_by_side(parts + vectors), encoder.levels)


def _numbers(given: Tensor, markers: list[float], number_type: DTypeLike) -> Tensor:
    numbers = given.astype(np.float64)
    for marker in np.array(markers).astype(number_type).tolist():
        numbers = numbers.replaced(numbers.test("Equal", marker), np.nan)
    return numbers


def _spelled_codes(encoder: Encoder, column: str) -> dict[str, int]:
    """ONNX matches whole strings, so each level comes with its usual other spellings."""
    codes, conventions = encoder.categories[column], encoder.schema.conventions
    others = set(conventions.style(column).spellings)
    for level in codes:
        others |= {level.lower(), level.upper(), level.title(), level.capitalize()}
        if level.isdecimal():
            others |= {level.lstrip("0") or "0", f"{level.lstrip('0') or 0}.0"}
    meant = {
        cell: encoder.level_meant(column, cell)
        for cell in sorted(others - set(conventions.missing))
    }
    return codes | {cell: codes[level] for cell, level in meant.items() if level is not None}


def _codes(column: Tensor, codes: dict[str, int]) -> Tensor:
    # The operator needs a key, even for a column that was always empty.
    known: dict[str, float] = dict(codes) or {"": np.nan}
    return column.graph.step(
        "LabelEncoder",
        [column],
        np.float32,
        domain=ML,
        keys_strings=list(known),
        values_floats=[float(code) for code in known.values()],
        default_float=np.nan,
    ).astype(np.float64)


def _date_parts(seconds: Tensor) -> list[Tensor]:
    """The parts named in ``DATE_PARTS``. The calendar is Howard Hinnant's days-to-civil."""
    moments = (seconds * 1e6).apply("Round")
    days = moments // MICROSECONDS_A_DAY
    in_era = (days + _DAYS_BEFORE_1970) % _DAYS_IN_400_YEARS
    year = (in_era - in_era // 1460 + in_era // 36_524 - in_era // 146_096) // 365
    in_year = in_era - (year * 365 + year // 4 - year // 100)
    from_march = (in_year * 5 + 2) // 153
    return [
        moments / MICROSECONDS_A_DAY,
        (from_march + 2) % 12 + 1,
        in_year - (from_march * 153 + 2) // 5 + 1,
        (days + 3) % 7 + 1,
        (moments - days * MICROSECONDS_A_DAY) / MICROSECONDS_A_DAY * 24,
    ]
