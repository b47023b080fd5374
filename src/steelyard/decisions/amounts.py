"""The column of amounts that costs may depend on."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from steelyard.base.explaining import Reason
from steelyard.cells.roles import Role
from steelyard.decisions.rules import Rule
from steelyard.features.parsed import Parsed
from steelyard.features.parsing import parse
from steelyard.features.schema import Schema
from steelyard.runtime.arrays import Floats
from steelyard.runtime.errors import InputError, note


def amount_position(schema: Schema, column: str | int) -> int:
    """Which of the features is this column, given by its name or its place in the input."""
    name = str(column)
    if name not in schema.roles and name.isdecimal() and int(name) < schema.n_columns:
        if not schema.roles:
            return int(name)
        name = schema.names[int(name)]
    if schema.roles.get(name) is not Role.NUMBER:
        raise InputError(f"The amount, {column!r}, must be one of the model's columns of numbers.")
    return schema.sources.index(name)


def read_amounts(X: Any, column: str | int) -> NDArray[np.float64]:
    """Each row's amount, or NaN. A refund of 50 puts as much at stake as a payment of 50."""
    if isinstance(X, Parsed):
        place, width = amount_position(X.schema, column), X.schema.dense_width
        cells = (
            X.raw.dense[:, place] if place < width else X.raw.sparse[:, [place - width]].toarray()
        )
    else:
        from sklearn.compose import make_column_transformer

        try:
            alone = make_column_transformer(("passthrough", [column])).fit_transform(X)
        except (ValueError, IndexError, KeyError):
            raise InputError(f"X has no column {column!r} to take the amounts from.") from None
        return read_amounts(parse(alone), 0)
    amounts = np.array(cells, np.float64).ravel()
    if np.isinf(amounts).any():
        raise InputError(f"The amounts in {column!r} must be finite.")
    if (amounts < 0).any():
        note(f"Negative amounts in {column!r} count by their size.")
    return np.abs(amounts)


def amount_effects(rule: Rule, probabilities: Floats, amounts: Floats) -> NDArray[np.float64]:
    """Where the median amount would get another answer: what the row's own adds to its answer's
    share of the merits. Elsewhere 0."""
    rows, usual = np.arange(len(amounts)), np.full(len(amounts), rule.usual_amount or 0.0)
    own, other = (rule.merits(probabilities, each) * rule.weights for each in (amounts, usual))
    codes = own.argmax(axis=1)
    decided = codes != other.argmax(axis=1)
    if rule.usual_amount is None:
        # An amount of 0 stands in for the median, and would have every alert name the amount.
        decided &= codes != probabilities.argmax(axis=1)
    shares = [merits[rows, codes] / merits.sum(axis=1) for merits in (own, other)]
    return np.where(decided, np.maximum(shares[0] - shares[1], 1e-3), 0)


def led_by(reason: Reason, reasons: list[Reason], top: int) -> list[Reason]:
    return [reason, *(other for other in reasons if other.feature != reason.feature)][:top]
