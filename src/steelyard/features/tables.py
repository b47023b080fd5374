"""Tables to blocks: columns are matched to a schema, then read each in its role."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from steelyard.cells.conventions import Conventions
from steelyard.cells.frames import column_labels, is_numpy_number, plain_columns, to_polars
from steelyard.cells.inference import typed_columns
from steelyard.cells.options import ReadOptions
from steelyard.cells.reader import ColumnReader
from steelyard.cells.roles import Role, checked_roles
from steelyard.cells.table import Table
from steelyard.cells.vectors import read_vectors, vector_width
from steelyard.features import column_values
from steelyard.features.blocks import Features
from steelyard.features.embedding import embedded
from steelyard.features.matrices import dense_block, number_features, side_by_side
from steelyard.features.parsed import Parsed
from steelyard.features.plain_tables import parse_plain
from steelyard.features.schema import Schema, dense_width
from steelyard.runtime.containers import is_pandas
from steelyard.runtime.errors import InputError, quoted
from steelyard.runtime.forks import is_forked, require_polars
from steelyard.runtime.limits import MAX_SPARSE_COLUMNS, check_dense_size, check_limit
from steelyard.runtime.threads import map_threads

if TYPE_CHECKING:
    from steelyard.features.text.vectorizer import TextVectorizer


_FEW_CELLS = 2000
_FEW_ROWS = 100
_ROWS_WORTH_THREADS = 2**17


def parse_table(
    table: Any,
    overrides: Mapping[Any, Role | str] | None,
    vectorizer: "TextVectorizer | None",
    n_jobs: int | None,
    missing: tuple[str, ...] = (),
) -> Parsed:
    """A frame or an array, whose columns are typed as a file's are."""
    require_polars("Learning from a table or from texts")
    labels = column_labels(table)
    check_dense_size(*table.shape)
    names = list(map(str, labels))
    given = checked_roles(overrides or {}, names)
    # A column that the user has set aside is not read, so it may hold anything.
    read = [name for name in names if given.get(name) is not Role.ID]
    cells, reader = (
        Table.of_frame(to_polars(table, names, set(read))),
        ColumnReader(ReadOptions(missing=missing)),
    )
    frame, found = typed_columns(cells, read, given, reader)
    roles = {name: found.get(name, Role.ID) for name in names}
    if isinstance(table, np.ndarray):
        naming = "none"
    else:
        naming = "strings" if all(isinstance(label, str) for label in labels) else "other"
    schema = schema_of(roles, reader.conventions(), vectorizer, naming, frame)
    return replace(parse_typed(frame, schema, n_jobs, with_words=True), stated=frozenset(given))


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
    if len(table) <= _FEW_ROWS or is_forked():
        columns = plain_columns(table, names, set(schema.needed))
        if columns and (parsed := parse_plain(columns, schema, n_jobs)) is not None:
            return parsed
    cells = Table.of_frame(to_polars(table, names, set(schema.needed)))
    reader = ColumnReader(ReadOptions(), schema.conventions)
    return parse_typed(reader.as_trained(cells, schema.needed_roles), schema, n_jobs)


def schema_of(
    roles: dict[str, Role],
    conventions: Conventions,
    vectorizer: "TextVectorizer | None" = None,
    naming: str = "strings",
    frame: pl.DataFrame | None = None,
) -> Schema:
    """``frame`` has the typed columns, which show the widths of vectors."""
    names = [name for name, role in roles.items() if role is Role.VECTOR]
    vectors = {name: vector_width(frame[name]) for name in names if frame is not None}
    assert len(vectors) == len(names)
    width = sum(map(dense_width, roles.values())) + sum(vectors.values())
    n_texts = list(roles.values()).count(Role.TEXT)
    if not width and not n_texts:
        raise InputError(
            f"There is no column to learn from, since {quoted(roles)} are IDs, are empty, or hold "
            "lists. Pass one of numbers, levels, texts, dates or vectors."
        )
    if not n_texts:
        return Schema(width, 0, False, roles, naming, conventions, vector_widths=vectors)
    from steelyard.features.text.vectorizer import TextVectorizer

    counter, weighting = (vectorizer or TextVectorizer()).for_columns(n_texts)
    buckets = n_texts * counter.n_buckets
    check_limit(buckets, MAX_SPARSE_COLUMNS, "text features", "Lower n_features, or join texts.")
    return Schema(width, buckets, True, roles, naming, conventions, counter, weighting, vectors)


def _plain_numbers(table: Any) -> Features | None:
    """A frame of numbers converts whole, which is far quicker than a column at a time."""
    if isinstance(table, pl.DataFrame):
        if is_forked():
            return None
        dtypes = set(table.dtypes)
        if dtypes & {pl.Int128, pl.UInt128} or not all(
            it.is_float() or it.is_integer() for it in dtypes
        ):
            return None
    elif not is_pandas(table) or (
        table.size > _FEW_CELLS and not all(map(is_numpy_number, set(table.dtypes)))
    ):
        return None
    array = table.to_numpy()
    return number_features(dense_block(array)) if is_numpy_number(array.dtype) else None


def parse_typed(
    frame: pl.DataFrame, schema: Schema, n_jobs: int | None, with_words: bool = False
) -> Parsed:
    """Columns that a `ColumnReader` has typed. Training rows need the words behind their terms."""
    if schema.sentence_encoder:
        plain = parse_typed(frame, schema.embedded_by(None), n_jobs, with_words)
        return embedded(plain, schema, n_jobs)
    check_dense_size(frame.height, schema.dense_width)
    by_name = frame.to_dict()
    narrow = all(
        role is not Role.DATE
        and (role is not Role.NUMBER or column_values.fits_float32(by_name[name]))
        for name, role in schema.roles.items()
    )
    dense = np.empty((frame.height, schema.dense_width), np.float32 if narrow else np.float64, "F")
    n_levels = np.zeros(schema.dense_width, np.int32)
    levels = {}

    def fill(column: tuple[str, int]) -> None:
        name, position = column
        role = schema.roles[name]
        if role is Role.NUMBER:
            dense[:, position] = column_values.read_numbers(by_name[name])
        elif role is Role.CATEGORY:
            dense[:, position], levels[name] = column_values.read_categories(by_name[name])
            n_levels[position] = max(len(levels[name]), 1)
        elif role is Role.DATE:
            parts = column_values.read_date_parts(by_name[name], schema.zones.get(name, ""))
            dense.T[position : position + len(parts)] = parts

    starts = accumulate(map(dense_width, schema.roles.values()), initial=0)
    columns = zip(schema.roles, starts, strict=False)
    map_threads(fill, columns, n_jobs if frame.height >= _ROWS_WORTH_THREADS else 1)
    levels = {name: levels[name] for name in schema.having(Role.CATEGORY)}
    for name, span in schema.vector_spans.items():
        vectors = read_vectors(Table.of_frame(frame), name, schema.vector_widths[name])
        dense[:, span] = vectors.to_numpy()
    texts, vocabularies, as_written = [], {}, {}
    for name in schema.having(Role.TEXT):
        assert schema.counter
        written = as_written[name] = column_values.read_texts(by_name[name])
        if with_words:
            counted, vocabularies[name] = schema.counter.count_and_name(written, n_jobs)
        else:
            counted = schema.counter.count(written, n_jobs)
        texts.append(counted)
    terms = side_by_side([text.counts for text in texts], frame.height)
    keys = np.column_stack([text.keys for text in texts]) if texts else None
    raw = Features(dense, n_levels, terms, schema.terms, schema.vector_sizes)
    return Parsed(schema, raw, levels, keys, vocabularies, as_written)
