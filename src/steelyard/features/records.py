"""Rows given by name: a dict, a list of dicts, or one row of a pandas frame."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from steelyard.features.schema import Schema
from steelyard.runtime.containers import is_pandas
from steelyard.runtime.errors import InputError, quoted

if TYPE_CHECKING:
    import polars as pl

Records = Sequence[Mapping[Any, Any]]


def as_records(X: Any, schema: Schema | None = None) -> Records | None:
    """None for any other input. Only a schema can tell a pandas row from a column of texts."""
    if isinstance(X, Mapping):
        # SciPy's dok matrices are dicts too.
        return None if hasattr(X, "nnz") else [X]
    if isinstance(X, list | tuple):
        if not (X and isinstance(X[0], Mapping)):
            return X if not X and schema and schema.naming != "none" else None
        for place, row in enumerate(X):
            if not isinstance(row, Mapping):
                raise InputError(f"Row {place:,} of X is not a dict, as the first is. Make it one.")
        return X
    if schema and schema.naming != "none" and is_pandas(X) and X.ndim == 1:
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
    # Another mapping may make up a value for a key that it lacks.
    if set(map(type, records)) <= {dict}:
        with suppress(KeyError):
            if len(records) == 1:
                return {name: [records[0][name]] for name in schema.needed}
            return {name: [row[name] for row in records] for name in schema.needed}
    from steelyard.cells.names import match_names

    # Rows from one source share their keys, so each set of them is matched once.
    found: dict[tuple[Any, ...], dict[str, Any]] = {}
    columns: dict[str, list[Any]] = {name: [] for name in schema.needed}
    for row in records:
        if (keys := tuple(row)) not in found:
            spelled = {str(key): key for key in keys}
            matched = match_names(schema.names, list(spelled))
            found[keys] = {name: spelled[key] for name, key in matched.items()}
        own = found[keys]
        for name, cells in columns.items():
            cells.append(row[own[name]] if name in own else None)
    present = {name for own in found.values() for name in own}
    if missing := [name for name in schema.needed if name not in present]:
        raise InputError(
            f"The model needs {quoted(missing)}, which the data lacks. Its keys are "
            f"{quoted(records[0])}. For a missing value, give the key with None."
        )
    return columns


def all_columns(records: Records) -> dict[str, list[Any]]:
    keys = dict.fromkeys(key for row in records for key in row)
    return {str(key): [row.get(key) for row in records] for key in keys}


def frame_of(columns: Mapping[str, list[Any]]) -> "pl.DataFrame":
    import polars as pl

    from steelyard.cells.frames import from_objects

    return pl.DataFrame({name: from_objects(name, cells) for name, cells in columns.items()})
