"""What the columns of training data hold: the type of each, and then its role."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from steelyard.cells import clocks, dates, numbers
from steelyard.cells.gap_markers import marks_numbers
from steelyard.cells.levels import cleaned, tidied
from steelyard.cells.missing import spelled_missing
from steelyard.cells.names import position_name
from steelyard.cells.options import DecimalMark, ReadOptions
from steelyard.cells.reader import ColumnReader
from steelyard.cells.roles import (
    Role,
    are_padded_amounts,
    counts_rows,
    infer_role,
    infer_roles,
    is_pandas_index,
)
from steelyard.cells.table import Table
from steelyard.cells.vectors import holds_vectors, read_vectors
from steelyard.cells.zones import zone_of
from steelyard.runtime.errors import InputError, note, quoted

_SAMPLE_CELLS = 500
_ROWS_FOR_NOTE = 10_000
_FEW_LEVELS = 12
_PROSE_BYTES = 60
_PADDED = r"^\s*0\d+\s*$"
_LETTERED = r"^\s*\d+[A-Z]{1,3}\s*$"
"""As in seat 12A, where a capital is no unit."""
_CODE = r"^\s*(\d{19,}|\d+E\d+|0\d+\p{L}+)\s*$"


def typed_columns(
    table: Table, names: Sequence[str], given: Mapping[str, Role], reader: ColumnReader
) -> tuple[pl.DataFrame, dict[str, Role]]:
    """The columns as numbers, booleans, dates or strings, and their roles."""
    schema = table.cells.schema
    declared = table.origin.declared
    if indexes := [name for name in names if is_pandas_index(name) and name not in given]:
        note(f"Set aside as IDs, since they are pandas' index: {quoted(indexes)}.")
        given = {**given, **dict.fromkeys(indexes, Role.ID)}
    free = [
        name
        for name in names
        if given.get(name, Role.NUMBER) is Role.NUMBER
        and (table.text or schema[name] == pl.String)
        and declared.get(name) is not str
    ]
    plain = reader.plain_numbers(table, free) if table.untyped else {}
    roles, columns, unusable = dict(given), [], []
    for name in names:
        if name in plain:
            column = _narrowed(plain[name])
        elif name in given:
            column = _in_role(table, name, given[name], reader)
        elif schema[name] in (pl.Categorical, pl.Enum):
            column, roles[name] = tidied(reader.cells(table, name)), Role.CATEGORY
        elif holds_vectors(table.cells[name]):
            column, roles[name] = read_vectors(table, name), Role.VECTOR
        elif declared.get(name) is float:
            column = _narrowed(reader.numbers(table, name))
        else:
            column = _inferred(table, name, reader)
        if name not in given and dates.are_numbered_dates(column):
            remedy = table.remedy(
                f"pass --role {name}=number",
                f"train with `steelyard.parse(X, roles={{{name!r}: 'number'}})`",
            )
            note(f"Going by its name, column {name!r} is read as dates. For numbers, {remedy}.")
            column = dates.dates_from_numbers(column).alias(name)
        if column.dtype in (pl.Time, pl.Duration):
            reader.styles[name].clock = True
        is_list = column.dtype.is_nested() and roles.get(name) is not Role.VECTOR
        if _is_empty(column) or is_list or column.dtype == pl.Binary:
            unusable += [] if name in given else [name]
            roles[name] = given.get(name, Role.ID)
        columns.append(column)
    if unusable:
        note(f"Set aside, since they are empty or hold lists or bytes: {quoted(unusable)}.")
    frame = pl.DataFrame(dict(zip(names, columns, strict=True)))
    _note_missing_levels(table, frame, reader)
    if (index := _index_column(table, frame)) and index not in roles:
        note(
            f"The first column only names the rows, so it is set aside as {index!r}, an ID. "
            f"To learn from it, pass --role {index}=number."
        )
        roles[index] = Role.ID
    roles = infer_roles(frame, {name: roles[name] for name in names if name in roles})
    for place, (name, role) in enumerate(roles.items()):
        if role is not Role.CATEGORY and name in reader.styles:
            reader.styles[name].spellings = ()
        if columns[place].dtype != pl.String:
            if role is Role.DATE and not reader.styles[name].zone:
                reader.styles[name].zone = zone_of(columns[place])
        elif role in (Role.NUMBER, Role.DATE):
            frame.replace_column(place, _in_role(table, name, role, reader))
    return frame, roles


def typed_strings(cells: pl.Series) -> tuple[pl.Series, Role]:
    """One column of a frame, as `typed_columns` reads it, and its role."""
    table, reader = Table.of_frame(cells.to_frame()), ColumnReader(ReadOptions())
    column = _inferred(table, cells.name, reader)
    role = infer_role(column)
    if column.dtype == pl.String and role in (Role.NUMBER, Role.DATE):
        column = _in_role(table, cells.name, role, reader)
    return column, role


def _note_missing_levels(table: Table, frame: pl.DataFrame, reader: ColumnReader) -> None:
    """NA may have been meant as a level, unless it stands among the file's numbers too."""
    if not table.untyped:
        return
    names = [
        it.name
        for it in frame
        if it.dtype == pl.String
        and it.null_count() > table.cells.get_column(it.name).null_count()
        and (reader.cells(table, it.name).filter(it.is_null()).str.strip_chars() == "NA").any()
    ]
    if names and not marks_numbers(table.head(_ROWS_FOR_NOTE), "NA"):
        note(
            f"'NA' is read as a missing value, in {quoted(names)}. If it is a level, pass "
            f"--role {names[0] if len(names) == 1 else 'COLUMN'}=category."
        )


def _is_empty(column: pl.Series) -> bool:
    if column.dtype.is_float() and len(column) and not np.isfinite(column[0] or 0):
        column = column.fill_nan(None)
    return 0 < column.null_count() == len(column)


def _index_column(table: Table, frame: pl.DataFrame) -> str | None:
    """A file's first column, if it names the rows. pandas and R leave its header empty."""
    name = table.cells.columns[0] if table.origin.format and frame.width > 1 else None
    if name is None or name not in frame:
        return None
    column = frame[name]
    if table.origin.unnamed_first and name == position_name(0):
        return name if not column.dtype.is_float() and column.n_unique() == len(column) else None
    return name if counts_rows(column) else None


def _in_role(table: Table, name: str, role: Role, reader: ColumnReader) -> pl.Series:
    if role is Role.VECTOR:
        return read_vectors(table, name)
    cells = reader.cells(table, name)
    if role is Role.DATE:
        return reader.dates(table, name)
    if cells.dtype != pl.String:
        return cells
    if role is Role.NUMBER:
        sample = _sample(cells)
        reader.styles[name].clock = _are_clocks(cells, sample)
        reader.styles[name].unit = numbers.shared_unit(sample)
        return _narrowed(reader.numbers(table, name))
    return tidied(cells, reader.styles[name]) if role is Role.CATEGORY else cells


def _inferred(table: Table, name: str, reader: ColumnReader) -> pl.Series:
    cells = reader.cells(table, name)
    if cells.dtype != pl.String:
        return cells
    sample = _sample(cells)
    if sample.is_empty():
        return cells.clear(len(cells))
    if sample.str.len_bytes().to_numpy().mean() > _PROSE_BYTES:
        return cells
    # Dates, times and numbers all have digits, and each test for them takes several queries.
    has_digits = sample.str.contains(r"\d").any()
    if has_digits and dates.looks_like_date(sample).sum() >= 0.9 * len(sample):
        try:
            return reader.dates(table, name)
        except InputError as error:
            # Python has no option that settles the order of day and month.
            if table.origin.format:
                raise
            note(f"{error} The column is not read as dates.")
    if has_digits and _are_clocks(cells, sample):
        reader.styles[name].clock = True
        return _narrowed(reader.numbers(table, name))
    if table.untyped and table.origin.declared.get(name) is not str:
        if _are_truths(sample) and _are_truths(_present(cells.unique())):
            return reader.numbers(table, name).cast(pl.Boolean)
        if has_digits and _are_numbers(table, cells, sample, reader):
            return _narrowed(reader.numbers(table, name))
        return cleaned(cells, reader.styles[name])
    return tidied(cells, reader.styles[name])


def _present(cells: pl.Series) -> pl.Series:
    return cells.filter(~spelled_missing(cells))


def _sample(cells: pl.Series) -> pl.Series:
    """Distinct cells that have a value, from all through the column."""
    cells = cells.drop_nulls()
    sample = _present(cells.gather_every(len(cells) // _SAMPLE_CELLS + 1))
    if len(sample) < 10:
        sample = _present(cells).head(_SAMPLE_CELLS)
    return sample.unique(maintain_order=True)


def _are_clocks(cells: pl.Series, sample: pl.Series) -> bool:
    """Among many times, a stray word is then refused. Among a few, it makes them levels."""
    if not sample.str.contains(r"\d[:：]\d\d|^-?P.*T\d").any():
        return False
    if len(sample) > _FEW_LEVELS:
        return clocks.parse_clocks(sample).count() >= 0.95 * len(sample)
    return not clocks.parse_clocks(_present(cells.unique())).has_nulls()


def _are_truths(cells: pl.Series) -> bool:
    return cells.str.strip_chars().str.to_lowercase().is_in(["true", "false"]).all()


def _words(cells: pl.Series, unit: str) -> pl.Series:
    """The positions of the cells that have a value, and are a number in neither style."""
    positions = pl.int_range(len(cells), eager=True)
    for mark in DecimalMark:
        positions = positions.filter(numbers.parse_numbers(cells[positions], mark, unit).is_null())
        positions = positions.filter(~spelled_missing(cells[positions]))
    return positions


def _are_numbers(table: Table, cells: pl.Series, sample: pl.Series, reader: ColumnReader) -> bool:
    """Numbers with a few words among them are refused: they may be codes, or have gaps."""
    name = cells.name
    if sample.str.contains(r"\d").sum() < 0.3 * len(sample):
        return False
    has_unit = len(sample) > _FEW_LEVELS and not sample.str.contains(_LETTERED).all()
    unit = numbers.shared_unit(sample) if has_unit else ""
    if len(_words(sample, unit)) > 0.7 * len(sample):
        return False
    code = _CODE if are_padded_amounts(cells) else f"{_CODE}|{_PADDED}"
    if len(codes := cells.str.contains(code).arg_true()):
        note(
            f"{table.place(name, codes[0])}, so it is read as codes and not as numbers. "
            f"For numbers, pass --role {name}=number."
        )
        return False
    words = _words(cells, unit)
    if words.is_empty():
        reader.styles[name].unit = unit
        if unit:
            note(f"Column {name!r} is read as numbers of {unit!r}.")
        return True
    present = _present(cells)
    n_words = cells[words].n_unique()
    n_numbers = present.n_unique() - n_words
    place, word = table.place(name, words[0]), cells[words[0]].strip()[:40]
    remedy = f"If it means no value, pass --missing {word!r}"
    if n_numbers > _FEW_LEVELS:
        stray = len(words) <= 0.1 * len(present) or n_words <= 3
    else:
        stray = len(words) == 1 and len(present) > 3
    if stray:
        raise InputError(
            f"{place}, among numbers. {remedy}. Otherwise correct it, or pass "
            f"--role {name}=category (or id, to leave the column out)."
        )
    note(f"{place}, so the column is not read as numbers. {remedy}.")
    return False


def _narrowed(column: pl.Series) -> pl.Series:
    """12.0 is the same count as 12, whichever program saved it."""
    if column.dtype != pl.Float64 or any(it % 1 > 0 for it in column.head(20).to_list() if it):
        return column
    column = column.fill_nan(None)
    whole = (column == column.floor()) & (column.abs() < 2**53)
    return column.cast(pl.Int64) if whole.all() else column
