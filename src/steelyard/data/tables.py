"""Tables to blocks: columns are matched to a schema, then read each in its role."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from steelyard.data import columns
from steelyard.data.features import Features
from steelyard.data.frames import column_labels, is_numpy_number, to_polars
from steelyard.data.limits import MAX_SPARSE_COLUMNS, check_dense_size, check_limit
from steelyard.data.matrices import dense_block, number_features, side_by_side
from steelyard.data.parsed import Parsed
from steelyard.data.roles import Role, checked_roles, infer_roles
from steelyard.data.schema import Schema, dense_width
from steelyard.runtime.errors import InputError, quoted

if TYPE_CHECKING:
    from steelyard.data.text.counting import Counted
    from steelyard.data.text.vectorizer import TextVectorizer


_FEW_CELLS = 2000


def parse_table(
    table: Any,
    overrides: Mapping[Any, Role | str] | None,
    vectorizer: "TextVectorizer | None",
    n_jobs: int | None,
) -> Parsed:
    labels = column_labels(table)
    check_dense_size(*table.shape)
    names = list(map(str, labels))
    given = checked_roles(overrides or {}, names)
    # A column that the user has set aside is not read, so it may hold anything.
    aside = {name: role for name, role in given.items() if role is Role.ID}
    frame = to_polars(table, names, set(names) - set(aside))
    inferred = infer_roles(frame, {name: given[name] for name in given if name not in aside})
    roles = {name: aside.get(name) or inferred[name] for name in names}
    if isinstance(table, np.ndarray):
        naming = "none"
    else:
        naming = "strings" if all(isinstance(label, str) for label in labels) else "other"
    schema = _schema_of(frame, roles, naming, vectorizer)
    counted, vocabularies = [], {}
    if schema.counter:
        for name in schema.having(Role.TEXT):
            texts = columns.read_texts(frame[name])
            terms, vocabularies[name] = schema.counter.count_and_name(texts, n_jobs)
            counted.append(terms)
    return replace(_assemble(frame, schema, counted), vocabularies=vocabularies)


def parse_table_like(table: Any, schema: Schema, by_name: bool, n_jobs: int | None) -> Parsed:
    if not schema.roles:
        roles = dict.fromkeys(map(str, range(schema.n_columns)), Role.NUMBER)
        numbers = parse_table_like(table, Schema(len(roles), roles=roles), False, n_jobs)
        return Parsed(schema, numbers.raw)
    if by_name:
        names = list(map(str, column_labels(table)))
    else:
        names = schema.names if table.shape[1] == len(schema.names) else schema.needed
    if schema.only_numbers and names == schema.names and (plain := _plain_numbers(table)):
        return Parsed(schema, plain)
    present = set(names)
    if missing := [name for name in schema.needed if name not in present]:
        raise InputError(
            f"The model needs {quoted(missing)}, which the data lacks. "
            f"Its columns are {quoted(names)}."
        )
    frame = to_polars(table, names, set(schema.needed))
    counted = []
    if schema.counter:
        texts = (columns.read_texts(frame[name]) for name in schema.having(Role.TEXT))
        counted = [schema.counter.count(column, n_jobs) for column in texts]
    return _assemble(frame, schema, counted)


def _schema_of(
    frame: pl.DataFrame, roles: dict[str, Role], naming: str, vectorizer: "TextVectorizer | None"
) -> Schema:
    width = sum(map(dense_width, roles.values()))
    n_texts = list(roles.values()).count(Role.TEXT)
    if not width and not n_texts:
        raise InputError("There is no column to learn from. Pass one that is not an ID.")
    dates = (name for name, role in roles.items() if role is Role.DATE)
    zones = {name: zone for name in dates if (zone := columns.zone_of(frame[name]))}
    if not n_texts:
        return Schema(width, 0, False, roles, naming, zones)
    from steelyard.data.text.vectorizer import TextVectorizer

    settings = vectorizer or TextVectorizer()
    counter = settings.term_counter()
    buckets = n_texts * counter.n_buckets
    check_limit(buckets, MAX_SPARSE_COLUMNS, "text features", "Lower n_features, or join texts.")
    return Schema(width, buckets, True, roles, naming, zones, counter, settings.weighting())


def _plain_numbers(table: Any) -> Features | None:
    """A frame of numbers converts whole, which is far quicker than a column at a time."""
    if isinstance(table, pl.DataFrame):
        if not all(dtype.is_float() or dtype.is_integer() for dtype in set(table.dtypes)):
            return None
    elif not hasattr(table, "iloc") or (
        table.size > _FEW_CELLS and not all(map(is_numpy_number, set(table.dtypes)))
    ):
        return None
    array = table.to_numpy()
    return number_features(dense_block(array)) if is_numpy_number(array.dtype) else None


def _assemble(frame: pl.DataFrame, schema: Schema, texts: "list[Counted]") -> Parsed:
    check_dense_size(frame.height, schema.dense_width)
    by_name = frame.to_dict()
    narrow = all(
        role is not Role.DATE and (role is not Role.NUMBER or columns.fits_float32(by_name[name]))
        for name, role in schema.roles.items()
    )
    dense = np.empty((frame.height, schema.dense_width), np.float32 if narrow else np.float64, "F")
    n_levels = np.zeros(schema.dense_width, np.int32)
    levels = {}
    position = 0
    for name, role in schema.roles.items():
        if role is Role.NUMBER:
            dense[:, position] = columns.read_numbers(by_name[name])
        elif role is Role.CATEGORY:
            dense[:, position], levels[name] = columns.read_categories(by_name[name])
            n_levels[position] = max(len(levels[name]), 1)
        elif role is Role.DATE:
            parts = columns.read_date_parts(by_name[name], schema.zones.get(name))
            dense.T[position : position + len(parts)] = parts
        position += dense_width(role)
    terms = side_by_side([text.counts for text in texts], frame.height)
    keys = np.column_stack([text.keys for text in texts]) if texts else None
    return Parsed(schema, Features(dense, n_levels, terms, schema.terms), levels, keys)
