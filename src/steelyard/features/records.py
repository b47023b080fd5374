"""Rows given by name: a dict, a list of dicts, or one row of a pandas frame."""

import datetime
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from steelyard.features.schema import Schema
from steelyard.runtime.errors import InputError, quoted

if TYPE_CHECKING:
    import polars as pl

Records = Sequence[Mapping[Any, Any]]


def as_records(X: Any, schema: Schema | None = None) -> Records | None:
    """None for any other input. Only a schema can tell a pandas row from a column of texts."""
    if isinstance(X, Mapping):
        return [X]
    if isinstance(X, list | tuple):
        if not (X and isinstance(X[0], Mapping)):
            return X if not X and schema and schema.naming != "none" else None
        for place, row in enumerate(X):
            if not isinstance(row, Mapping):
                raise InputError(f"Row {place:,} of X is not a dict, as the first is. Make it one.")
        return X
    if schema and schema.naming != "none" and hasattr(type(X), "iloc") and X.ndim == 1:
        is_named = schema.naming == "strings" and schema.needed[0] in X.index
        if is_named or len(schema.needed) > 1:
            if not X.index.is_unique:
                raise InputError("X is neither a table nor one row, with each column named once.")
            return [dict(zip(X.index.tolist(), X.to_numpy(), strict=True))]
    return None


def record_columns(records: Records, schema: Schema) -> dict[str, list[Any]]:
    """The needed columns. As in JSON Lines, a key that only some rows lack is a missing value."""
    if schema.naming == "none":
        raise InputError(
            "This model was fitted on columns without names, so it cannot read a dict. "
            "Pass an array or a list of texts, or fit it on a frame."
        )
    if all(type(row) is dict for row in records):
        try:
            return {name: [row[name] for row in records] for name in schema.needed}
        except KeyError:
            pass
    from steelyard.cells.names import match_names

    keys = {str(key): key for row in records for key in row}
    found = {name: keys[key] for name, key in match_names(schema.needed, list(keys)).items()}
    if missing := [name for name in schema.needed if name not in found]:
        raise InputError(
            f"The model needs {quoted(missing)}, which the data lacks. Its keys are "
            f"{quoted(keys)}. For a missing value, give the key with None."
        )
    spellings = {name: [found[name]] for name in schema.needed}
    for key in keys.keys() - set(schema.names):
        for name in match_names(schema.needed, [key]):
            spellings[name].append(keys[key])
    return {
        name: [next((row[key] for key in its_keys if key in row), None) for row in records]
        for name, its_keys in spellings.items()
    }


def all_columns(records: Records) -> dict[str, list[Any]]:
    keys = dict.fromkeys(key for row in records for key in row)
    return {str(key): [row.get(key) for row in records] for key in keys}


def frame_of(columns: Mapping[str, list[Any]]) -> "pl.DataFrame":
    import polars as pl

    from steelyard.cells.frames import from_objects

    return pl.DataFrame(
        {name: from_objects(name, list(map(_with_offset, it))) for name, it in columns.items()}
    )


def _with_offset(cell: Any) -> Any:
    """A Polars column has one zone, so each time keeps its own offset as text."""
    is_zoned = isinstance(cell, datetime.datetime) and cell.tzinfo is not None
    return cell.isoformat() if is_zoned else cell
