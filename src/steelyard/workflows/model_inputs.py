"""New files, read as a model's training file was, whatever their own format and style."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import polars as pl

from steelyard.cells.conventions import TrainingFile
from steelyard.cells.names import match_names, picked
from steelyard.cells.options import Format, ReadOptions
from steelyard.cells.reader import ColumnReader
from steelyard.cells.roles import Role
from steelyard.cells.table import Table
from steelyard.features.encoder import Encoder
from steelyard.features.parsed import Parsed
from steelyard.features.schema import Schema
from steelyard.features.tables import parse_typed
from steelyard.files import corpus, libsvm
from steelyard.files.reading import read_batches
from steelyard.runtime.errors import InputError, note, quoted
from steelyard.runtime.output import PathLike
from steelyard.runtime.threads import blocks

if TYPE_CHECKING:
    from scipy import sparse as sp

_BATCH_PROBABILITIES = 2**21


def schema_of_model(model: Any) -> Schema:
    if not hasattr(model, "encoder_"):
        raise InputError(f"The model file holds a {type(model).__name__}, not a classifier.")
    schema: Schema = model.encoder_.schema
    return schema


def batches_for(
    model: Any, source: PathLike | Iterator[Table], options: ReadOptions
) -> Iterator[tuple[Table, Any]]:
    """Each batch of a file, or of tables already read, with the X that the model takes for it."""
    inputs = _ModelInputs(schema_of_model(model), options)
    if set(options.roles).difference([inputs.file.label, *options.expected]):
        note("--role has no effect here: a model reads each column in the role that it learned.")
    most_rows = _BATCH_PROBABILITIES // max(len(model.classes_), 16)
    for table in source if isinstance(source, Iterator) else read_batches(source, inputs.options):
        table, X = inputs.of(inputs.with_trained_names(table))
        if 0 < len(table) <= most_rows:
            yield table, X
            continue
        for part in blocks(len(table), most_rows):
            yield replace(table, cells=table.cells[part], rows=table.rows[part]), X[part]


def parsed_batch(model: Any, X: Any) -> Parsed:
    """An X of `batches_for`, whose cells are read already and need not be read again."""
    encoder: Encoder = model.encoder_
    if not (encoder.roles and isinstance(X, pl.DataFrame)):
        return encoder.parse(X)
    return encoder.with_unseen_noted(parse_typed(X, encoder.schema, encoder.n_jobs))


class _ModelInputs:
    def __init__(self, schema: Schema, options: ReadOptions) -> None:
        self.schema, self.needed = schema, schema.needed
        self.file = schema.conventions.file or TrainingFile("", ())
        self.named = schema.naming != "none" and self.file.has_header
        self.options = replace(
            options,
            format=options.format if self.file.first_index is None else Format.LIBSVM,
            expected=tuple(self.needed) if self.named else options.expected,
        )
        self.reader = ColumnReader(self.options, schema.conventions)

    def with_trained_names(self, table: Table) -> Table:
        """A file with no header has the training file's columns, with or without the label."""
        if table.origin.has_header:
            return table
        unlabelled = [name for name in self.file.columns if name != self.file.label]
        for names in (self.file.columns, unlabelled, self.schema.names, self.needed):
            if len(names) == table.cells.width:
                if self.named:
                    note("With no header, the columns are taken in the order of the training file.")
                renamed = table.cells.rename(dict(zip(table.cells.columns, names, strict=True)))
                return replace(table, cells=renamed)
        if self.file.columns:
            raise InputError(
                f"{table.origin.name} has no header and {table.cells.width} columns, where the "
                f"training file had {len(self.file.columns)}, the label included. Add a header, "
                "or give it the same columns."
            )
        return table

    def of(self, table: Table) -> tuple[Table, Any]:
        """The table with its plain columns marked, and the model's X."""
        if table.origin.format is Format.LIBSVM:
            return table, self._aligned(libsvm.sparse_matrix(table), table.origin.name)
        if self.file.first_index is not None:
            raise InputError(f"The model learned from LIBSVM, which {table.origin.name} is not.")
        sources = self._sources(table)
        roles = self.schema.needed_roles or dict.fromkeys(sources, Role.NUMBER)
        # Styles and messages go by the model's names.
        cells = picked(table.cells, sources.values())
        cells.columns = list(sources)
        X = self.reader.as_trained(replace(table, cells=cells), roles)
        plain = frozenset(
            sources[name]
            for name, numbers in self.reader.plain.items()
            # A word for a missing value, or -nan, is no bare number.
            if numbers.null_count() == cells.get_column(name).null_count()
            and not (numbers.dtype.is_float() and math.isnan(numbers.sum()))
        )
        return replace(table, plain=plain), X

    def _sources(self, table: Table) -> dict[str, str]:
        """The file's column for each one that the model takes."""
        columns, where = table.cells.columns, table.origin.name
        lone_text = [self.schema.roles[name] for name in self.needed] == [Role.TEXT]
        if lone_text and table.origin.format is Format.FOLDER:
            return {self.needed[0]: corpus.TEXT}
        by_name = match_names(self.needed, columns) if self.schema.naming != "none" else {}
        if by_name and len(by_name) == len(self.needed):
            return by_name
        if lone_text and (texts := self._only_text(table)):
            return {self.needed[0]: texts}
        if self.schema.naming == "none":
            return self._by_position(table)
        missing = [name for name in self.needed if name not in by_name]
        advice = "" if self.named else " It learned from a file with no header: try --no-header."
        raise InputError(
            f"The model needs the column(s) {quoted(missing)}, which {where} lacks. "
            f"Its columns are {quoted(columns, 30)}.{advice}"
        )

    def _only_text(self, table: Table) -> str | None:
        """Texts from a folder or a list have no column name of their own to insist on."""
        if table.cells.width == 1:
            return table.cells.columns[0]
        named = match_names([corpus.TEXT], table.cells.columns)
        return named.get(corpus.TEXT) if self.schema.naming == "none" else None

    def _by_position(self, table: Table) -> dict[str, str]:
        columns, width = table.cells.columns, self.schema.n_columns
        if len(columns) > width:
            label = match_names(self.options.expected, columns).values()
            columns = [name for name in columns if name not in label]
        if len(columns) != width:
            raise InputError(
                f"The model learned from {width:,} columns with no names, so it needs just those, "
                f"in order. {table.origin.name} has {len(columns):,}."
            )
        return dict(zip(self.schema.names or columns, columns, strict=True))

    def _aligned(self, matrix: "sp.csr_array", where: str) -> "sp.csr_array":
        if self.schema.naming != "none":
            raise InputError(
                f"The model needs the column(s) {quoted(self.needed)}, but {where} is LIBSVM."
            )
        first, width = self.file.first_index, self.schema.n_columns
        if first is None:
            first = 1
            note("LIBSVM index 1 is read as the model's first feature.")
        if first and (matrix.indices == 0).any():
            raise InputError(
                f"{where} counts features from 0, and the model from 1. Renumber them."
            )
        if matrix.shape[1] > first + width:
            note(f"Features past {first + width - 1:,} were not in training, and are left out.")
        matrix = matrix[:, first:]
        matrix.resize((matrix.shape[0], width))
        return matrix
