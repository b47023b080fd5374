"""Several labels a row from a table: a column of lists or of joined labels, or several columns."""

import ast
import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from steelyard.cells.frames import spelled
from steelyard.cells.gap_markers import marks_numbers
from steelyard.cells.label_column import (
    WRITTEN_ITEM,
    holds_written_lists,
    own_separator,
    read_labels,
)
from steelyard.cells.label_sets import LabelSets
from steelyard.cells.labels import distinct_labels
from steelyard.cells.matching import label_key
from steelyard.cells.options import ReadOptions
from steelyard.cells.reader import ColumnReader
from steelyard.cells.table import Table
from steelyard.runtime.errors import InputError, quoted

_FLAGS = {label_key(1): True, "yes": True, "y": True, "x": True}
_FLAGS |= {label_key(0): False, label_key(-1): False, "no": False, "n": False, "": False}


def read_label_sets(
    table: Table,
    columns: Sequence[str],
    separator: str | None,
    options: ReadOptions,
    known: Iterable[Any] | None = None,
) -> LabelSets:
    """Several columns of 0 and 1 are a label each. In any others, the cells name the labels.

    An empty cell means no label. ``known`` are a model's labels, whose spelling prevails.
    """
    if len(set(columns)) < len(columns):
        raise InputError("A column of labels is named twice. Name each once.")
    if len(columns) > 1 and not separator:
        flags = {name: _flags(table, name, options) for name in columns}
        found = {name: column for name, column in flags.items() if column is not None}
        if len(found) == len(columns):
            return LabelSets.of(pl.DataFrame(found))
        if marked := [name for name, column in found.items() if column.any()]:
            other = next(name for name in columns if name not in found)
            raise InputError(
                f"{quoted(marked)} holds only 0 and 1, but {other!r} has other values. Give "
                "columns that are all 0 or 1, or that all hold the names of labels."
            )
    lists = [_lists(table, name, separator, options) for name in columns]
    rows = np.concatenate(
        [np.arange(len(table)).repeat(it.list.len().fill_null(0)) for it in lists]
    )
    parts = [it.filter(it.list.len() > 0).explode(empty_as_null=False) for it in lists]
    cells = pl.concat(map(spelled, parts)) if len(parts) > 1 else parts[0]
    if cells.dtype.is_float():
        cells = spelled(cells)
    if cells.dtype == pl.String:
        cells = cells.str.strip_chars().replace("", None)
    if not cells.count():
        return LabelSets.of([[]] * len(table))
    origin = replace(table.origin, label=None)
    if table.cells[columns[0]].dtype not in (pl.List(pl.String), pl.List(pl.Categorical)):
        origin = replace(origin, untyped=True)
    pairs = Table(cells.alias(columns[0]).to_frame(), table.rows[rows], origin)
    pairs = replace(pairs, marked_elsewhere=partial(marks_numbers, table))
    y, present = read_labels(pairs, columns[0], options, known)
    labels, codes = distinct_labels(y)
    return LabelSets.of_pairs(labels, rows[present], codes, len(table))


def _flags(table: Table, name: str, options: ReadOptions) -> pl.Series | None:
    if table.cells[name].dtype.is_nested():
        return None
    cells = spelled(ColumnReader(options).cells(table, name)).fill_null("")
    values = cells.unique().head(20)
    meanings = {cell: _FLAGS.get(label_key(cell)) for cell in values}
    if len(values) == 20 or None in meanings.values():
        return None
    return cells.replace_strict(meanings, return_dtype=pl.Boolean)


def _lists(table: Table, name: str, separator: str | None, options: ReadOptions) -> pl.Series:
    cells = table.cells[name]
    if cells.dtype in (pl.List, pl.Array):
        return cells.arr.to_list() if cells.dtype == pl.Array else cells
    cells = spelled(ColumnReader(options).cells(table, name))
    if holds_written_lists(cells):
        items = cells.str.extract_all(WRITTEN_ITEM)
        written = items.explode(empty_as_null=False).drop_nulls().unique()
        return items.list.eval(pl.element().replace({it: _unquoted(it) for it in written}))
    if separator := separator or own_separator(table, name):
        return cells.str.split(separator)
    return cells.to_frame().select(pl.concat_list(pl.all())).to_series()


def _unquoted(item: str) -> str:
    for read in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError):
            return str(read(item)) if item[0] in "'\"" else item
    return item[1:-1]
