"""From a model's columns to its features, as the encoder makes them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from steelyard.data.encoder import Encoder
from steelyard.data.roles import Role
from steelyard.data.schema import MICROSECONDS_A_DAY
from steelyard.export.graph import ML, Graph, Tensor, side_by_side
from steelyard.runtime.errors import InputError, quoted

# Counted from 1 March of year 0, so that a leap day is the last of its year.
_DAYS_BEFORE_1970 = 719_468
_DAYS_IN_400_YEARS = 146_097


@dataclass(frozen=True)
class Rows:
    """All features in one float64 matrix, with NaN for a missing value or an unseen level."""

    matrix: Tensor
    levels: NDArray[np.int32]
    """As in Features: one entry for each feature that is not of the sparse block."""


def read_inputs(graph: Graph, encoder: Encoder, number_type: DTypeLike, as_matrix: bool) -> Rows:
    schema = encoder.schema
    if texts := schema.having(Role.TEXT):
        raise InputError(
            f"This model reads text ({quoted(texts)}), and ONNX cannot split and hash words as it "
            "does. Train on a matrix from TextVectorizer, or without the text, and export that."
        )
    if as_matrix and any(schema.roles[name] is not Role.NUMBER for name in schema.needed):
        raise InputError("This model has categories or dates, so it needs an input per column.")
    if as_matrix or not schema.roles:
        matrix = graph.input("X", number_type, encoder.n_features)
        return Rows(matrix.astype(np.float64), encoder.levels)
    types: dict[Role, Any] = {Role.NUMBER: number_type, Role.CATEGORY: object, Role.DATE: float}
    columns = {name: graph.input(name, types[schema.roles[name]], 1) for name in schema.needed}
    parts = []
    for name, column in columns.items():
        if schema.roles[name] is Role.DATE:
            parts += _date_parts(column)
        elif schema.roles[name] is Role.CATEGORY:
            parts.append(_codes(column, encoder.categories[name]))
        else:
            parts.append(column.astype(np.float64))
    return Rows(side_by_side(parts), encoder.levels)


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
