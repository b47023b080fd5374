"""New files, read as a model's training file was, whatever their own format and style."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import polars as pl

from steelyard.archive.state import Reader, State
from steelyard.data.files import corpus
from steelyard.data.files.columns import ColumnReader, Style
from steelyard.data.files.levels import as_trained
from steelyard.data.files.names import match_names
from steelyard.data.files.options import DateOrder, DecimalMark, Format, ReadOptions
from steelyard.data.files.table import Table, read_batches
from steelyard.data.frames import spelled
from steelyard.data.roles import Role
from steelyard.runtime.errors import InputError, note, quoted
from steelyard.runtime.output import PathLike
from steelyard.runtime.threads import blocks

if TYPE_CHECKING:
    from scipy import sparse as sp

    from steelyard.data.encoder import Encoder

_BATCH_PROBABILITIES = 2**21


@dataclass(frozen=True)
class Reading:
    """What a model file keeps of how its training file was read. The roles are the model's own."""

    label: str | None = None
    columns: Sequence[str] = ()
    """All of the file's columns, in order."""

    has_header: bool = True
    separator: str | None = None
    missing: Sequence[str] = ()
    styles: dict[str, Style] = field(default_factory=dict)
    first_index: int | None = None
    """The LIBSVM index of the model's first feature."""

    def to_state(self) -> State:
        styles = [
            {
                "column": name,
                "decimal": style.decimal and style.decimal.value,
                "date_order": style.date_order and style.date_order.value,
                "unit": style.unit,
            }
            for name, style in self.styles.items()
            if style != Style()
        ]
        lists = {"columns": list(self.columns), "missing": list(self.missing), "styles": styles}
        return vars(self) | lists

    @classmethod
    def from_state(cls, saved: State | None) -> Self:
        """None, from a model that was saved in Python, gives a reading that knows nothing."""
        if saved is None:
            return cls()
        try:
            state = Reader(saved)
            columns = state.values("columns", str)
            first_index = state.value("first_index", int) if "first_index" in state else None
            state.require(first_index in (None, 0, 1), "the first index must be 0 or 1")
            state.require(len(set(columns)) == len(columns), "the columns must be distinct")
            return cls(
                state.value("label", str),
                columns,
                state.value("has_header", bool),
                state.value("separator", str) if "separator" in state else None,
                state.values("missing", str),
                {it.value("column", str): _style(it) for it in state.sections("styles")},
                first_index,
            )
        except ValueError as error:
            raise InputError(
                f"The model file is damaged ({str(error)[:120]}). Copy it again, or train again."
            ) from error


def _style(state: Reader) -> Style:
    return Style(
        DecimalMark(state.value("decimal", str)) if "decimal" in state else None,
        DateOrder(state.value("date_order", str)) if "date_order" in state else None,
        state.value("unit", str),
    )


def batches_for(
    model: Any, reading: State | None, source: PathLike | Iterator[Table], options: ReadOptions
) -> Iterator[tuple[Table, Any]]:
    """Each batch of a file, or of tables already read, with the X that the model takes for it."""
    if not hasattr(model, "encoder_"):
        raise InputError(f"The model file holds a {type(model).__name__}, not a classifier.")
    if options.roles:
        note("--role has no effect here: a model reads each column in the role that it learned.")
    inputs = _ModelInputs(model.encoder_, Reading.from_state(reading), options)
    most_rows = _BATCH_PROBABILITIES // max(len(model.classes_), 16)
    for table in source if isinstance(source, Iterator) else read_batches(source, inputs.options):
        table = inputs.with_trained_names(table)
        X = inputs.of(table)
        for part in blocks(len(table), most_rows):
            yield replace(table, cells=table.cells[part], rows=table.rows[part]), X[part]


class _ModelInputs:
    def __init__(self, encoder: "Encoder", reading: Reading, options: ReadOptions) -> None:
        self.encoder, self.schema, self.reading = encoder, encoder.schema, reading
        self.needed = self.schema.needed
        self.named = self.schema.naming != "none" and reading.has_header
        self.options = replace(
            options,
            format=options.format if reading.first_index is None else Format.LIBSVM,
            missing=(*options.missing, *reading.missing),
            expected=tuple(self.needed) if self.named else options.expected,
        )
        self.reader = ColumnReader(self.options, reading.styles, reading.separator)

    def with_trained_names(self, table: Table) -> Table:
        """A file with no header has the training file's columns, with or without the label."""
        if table.origin.has_header:
            return table
        unlabelled = [name for name in self.reading.columns if name != self.reading.label]
        for names in (self.reading.columns, unlabelled, self.schema.names, self.needed):
            if len(names) == table.cells.width:
                if self.named:
                    note("With no header, the columns are taken in the order of the training file.")
                renamed = table.cells.rename(dict(zip(table.cells.columns, names, strict=True)))
                return replace(table, cells=renamed)
        if self.reading.columns:
            raise InputError(
                f"{table.origin.name} has no header and {table.cells.width} columns, where the "
                f"training file had {len(self.reading.columns)}, the label included. Add a header, "
                "or give it the same columns."
            )
        return table

    def of(self, table: Table) -> Any:
        if table.matrix is not None:
            return self._aligned(table.matrix, table.origin.name)
        if self.reading.first_index is not None:
            raise InputError(f"The model learned from LIBSVM, which {table.origin.name} is not.")
        sources = self._sources(table)
        roles = self.schema.roles or dict.fromkeys(sources, Role.NUMBER)
        # Styles and messages go by the model's names.
        cells = pl.DataFrame({name: table.cells[source] for name, source in sources.items()})
        own = replace(table, cells=cells)
        plain = self.reader.plain_numbers(own, [n for n in sources if roles[n] is Role.NUMBER])
        columns = [plain[n] if n in plain else self._column(own, n, roles[n]) for n in sources]
        return pl.DataFrame(columns)

    def _column(self, table: Table, name: str, role: Role) -> pl.Series:
        if role is Role.NUMBER:
            return self.reader.numbers(table, name)
        if role is Role.DATE:
            return self.reader.dates(table, name)
        cells = self.reader.cells(table, name)
        if role is Role.CATEGORY and not (cells.dtype.is_nested() or cells.dtype == pl.Binary):
            return as_trained(spelled(cells), self.encoder.categories[name])
        return cells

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
        first, width = self.reading.first_index, self.schema.n_columns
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
