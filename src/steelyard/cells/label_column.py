"""Labels from a column, spelled as they are written, and the column that holds them."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from steelyard.cells.frames import spelled, without_extension
from steelyard.cells.gap_markers import marks_numbers
from steelyard.cells.labels import FEW_CLASSES
from steelyard.cells.levels import tidied
from steelyard.cells.matching import label_key
from steelyard.cells.missing import is_missing_spelling, missing_levels
from steelyard.cells.names import match_names, picked
from steelyard.cells.options import Format, ReadOptions, SimilarLabels
from steelyard.cells.reader import ColumnReader
from steelyard.cells.table import Table
from steelyard.runtime.errors import InputError, note, quoted
from steelyard.runtime.limits import MAX_CLASSES

_NUMBER = re.compile(r"[-+]?(0|[1-9][0-9]{0,17})(\.[0-9]+)?([eE][-+]?[0-9]{1,3})?")
_CODE = re.compile(r"0\d+|\d+\.\d*[1-9]\d*|\d+[eE]\d+")
_WHOLE = r"^(0|-?[1-9][0-9]{0,17})$"
_SURE_NAMES = {"label", "labels", "target", "标签"}
_LIKELY_NAMES = {"class", "y", "outcome", "category", "类别", "分类"}
_MOST_GUESSED_CLASSES = 30
_OWN_SEPARATORS: dict[Format | None, str] = {Format.LIBSVM: ",", Format.FASTTEXT: " "}
WRITTEN_ITEM = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|-?\d[\d.]*"""
_USUAL_SEPARATORS = ";|,+/ "


class UnknownLabelError(InputError):
    """No label column was named, and none stands out."""


class SeveralLabelsError(InputError):
    """A column that was to hold one label a row holds several. It carries what was read."""

    def __init__(self, table: Table, column: str) -> None:
        super().__init__(
            f"Column {column!r} of {table.origin.name} holds several labels a row. train, predict, "
            "evaluate and inspect take such data; for anything else, give each row one label."
        )
        self.table, self.column = table, column

    def __reduce__(self) -> tuple[Any, ...]:
        return InputError, self.args


def own_separator(table: Table, name: str) -> str | None:
    """What the file's format puts between the labels of a row."""
    return _OWN_SEPARATORS.get(table.origin.format) if name == table.origin.label else None


def holds_several(table: Table, name: str) -> bool:
    cells, separator = table.cells[name], own_separator(table, name)
    if separator:
        return cells.str.contains(separator, literal=True).any()
    return cells.dtype in (pl.List, pl.Array)


def holds_written_lists(cells: pl.Series) -> bool:
    """Whether each cell is a list as JSON or Python writes it, which is how CSV keeps lists."""
    filled = cells.filter(cells != "")
    return (
        len(filled) > 0 and filled.str.contains(rf"^\s*\[\s*(({WRITTEN_ITEM})[,\s]*)*\]\s*$").all()
    )


def note_joined_labels(name: str, labels: NDArray[Any]) -> None:
    """Say so if classes look like combinations of the same few tags."""
    classes = set(labels.tolist()) if labels.dtype == object else set()
    if holds_written_lists(pl.Series(map(str, classes), dtype=pl.String)):
        note(
            f"Column {name!r} looks like lists of tags, and each list is read as a class. "
            "For several labels a row, pass --label-separator ','."
        )
        return
    for separator in _USUAL_SEPARATORS:
        split = [[it.strip() for it in str(label).split(separator)] for label in classes]
        joined = [parts for parts in split if len(parts) > 1]
        alone = {parts[0] for parts in split if len(parts) == 1}
        first, later = {it[0] for it in joined}, {part for it in joined for part in it[1:]}
        # A tag also stands alone or in another place. "TX" in "Paris, TX" does not, nor does
        # "very" in "very good".
        free, least = alone | (first & later), 0.6 if separator == " " else 0.3
        if all(len(parts & free) > least * len(parts) for parts in (first, later)):
            note(
                f"Column {name!r} looks like joined tags, such as "
                f"{separator.join(min(joined))[:60]!r}, and each combination is read as a class. "
                f"For several labels a row, pass --label-separator {separator!r}."
            )
            return


def read_labels(
    table: Table, name: str, options: ReadOptions, classes: Iterable[Any] | None = None
) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """The labels of the rows that have one, and which rows those are.

    Text becomes integers only if that changes no spelling. A label that differs from one of a
    model's ``classes`` only as 1.0 does from 1, or Spam from spam, is spelled as that class.
    """
    name = table.find(name)
    if holds_several(table, name):
        raise SeveralLabelsError(table, name)
    cells = ColumnReader(options).cells(table, name)
    known = [] if classes is None else list(classes)
    # As strings, codes are never taken for measurements.
    codes = any(isinstance(label, str) for label in known) or (
        not known and options.roles.get(name) == "category" and cells.n_unique() > FEW_CLASSES
    )
    if cells.dtype in (pl.Int128, pl.UInt128) or getattr(cells.dtype, "scale", None) == 0:
        narrow = cells.cast(pl.Int64, strict=False)
        cells = narrow if narrow.count() == cells.count() else cells.cast(pl.String)
    if codes and cells.dtype.is_numeric():
        cells = spelled(cells)
    if cells.dtype == pl.String:
        if _is_nominal(table, name) and not known:
            options = replace(options, similar_labels=options.similar_labels or SimilarLabels.KEEP)
        return _text_labels(
            table, cells, options, list(map(str, known)), table.untyped and not codes
        )
    if cells.dtype.is_float():
        cells = cells.fill_nan(None)
    elif cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Duration):
        raise InputError(f"Column {name!r} holds {cells.dtype}. Give each row one plain label.")
    elif not (cells.dtype.is_integer() or cells.dtype == pl.Boolean):
        return _by_row(*_coded(cells.cast(pl.String)))
    return cells.drop_nulls().to_numpy(), cells.is_not_null().to_numpy()


def _is_nominal(table: Table, name: str) -> bool:
    """Whether the file's header lists the column's values."""
    return table.origin.format is Format.ARFF and table.cells[name].dtype == pl.Categorical


def _coded(cells: pl.Series) -> tuple[pl.Series, NDArray[np.intp]]:
    """The distinct strings followed by a null, and each cell's position among those."""
    distinct = cells.unique().drop_nulls()
    positions = cells.cast(pl.Enum(distinct)).to_physical().fill_null(len(distinct))
    return distinct.extend_constant(None, 1), positions.to_numpy().astype(np.intp)


def _by_row(
    labels: pl.Series, positions: NDArray[np.intp]
) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """The rows share one Python string for each class."""
    labelled = labels.is_not_null().to_numpy().take(positions)
    filled = labels.fill_null("" if labels.dtype == pl.String else 0).to_numpy()
    return filled.take(positions if labelled.all() else positions[labelled]), labelled


def _text_labels(
    table: Table, cells: pl.Series, options: ReadOptions, known: list[str], may_be_integers: bool
) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    written, positions = _coded(cells)
    labels = tidied(written)
    if labels.drop_nulls().n_unique() <= MAX_CLASSES:
        counts: Counter[str] = Counter()
        for label, count in zip(labels, np.bincount(positions).tolist(), strict=False):
            if label is not None:
                counts[label] += count
        ranked = sorted(counts, key=lambda label: (-counts[label], label))
        name = cells.name
        as_written = options.roles.get(name) == "category" or table.origin.format is Format.FOLDER
        gaps = [] if as_written else _gaps(table, name, ranked, known)
        kept = [label for label in ranked if label not in gaps]
        changes = dict.fromkeys(gaps) | _merged(table, cells, kept, options.similar_labels, known)
        labels = labels.replace(changes) if changes else labels
    if may_be_integers and labels.str.contains(_WHOLE).all():
        labels = labels.cast(pl.Int64)
    return _by_row(labels, positions)


def _gaps(table: Table, name: str, labels: Collection[str], known: Collection[str]) -> list[str]:
    """NA and None are labels like any other, unless the file or a model shows that they are not."""
    doubtful = [label for label in labels if is_missing_spelling(label) and label not in known]
    others = {*labels, *known}.difference(doubtful)
    if not doubtful:
        return []
    if len(others) > 1 and all(map(_NUMBER.fullmatch, others)):
        note(
            f"Among the numbers in column {name!r}, {quoted(doubtful)} is read as no label. "
            f"If it is a class, pass --role {name}=category."
        )
        return doubtful
    markers = missing_levels(pl.Series(sorted({*labels, *known})))
    # A model's training file has settled the matter, whatever the numbers of a later file show.
    gaps = [it for it in doubtful if it in markers and (known or marks_numbers(table, it, name))]
    if gaps:
        why = "is not one of the classes" if known else "also stands for a missing number"
        note(
            f"In column {name!r}, {quoted(gaps)} is read as no label, since it {why}. "
            f"If it is a class, pass --role {name}=category."
        )
    if classes := [label for label in doubtful if label not in gaps]:
        note(
            f"In column {name!r}, {quoted(classes)} is read as a class. "
            f"If it means no label, pass --missing {classes[0]!r}."
        )
    return gaps


def _merged(
    table: Table,
    cells: pl.Series,
    labels: list[str],
    similar: SimilarLabels | None,
    known: Collection[str],
) -> dict[str, str]:
    """The spelling that each label gives way to. ``labels`` come commonest first."""
    if similar is SimilarLabels.KEEP:
        return {}
    alike: dict[Decimal | str, list[str]] = defaultdict(list)
    for label in dict.fromkeys([*known, *labels]):
        # 1.1 and 1.10, or 01 and 1, are as often two codes as one number.
        is_code = _CODE.fullmatch(label) and similar is not SimilarLabels.MERGE
        alike[label if is_code else label_key(label)].append(label)
    merged: dict[str, str] = {}
    for key, (usual, *others) in alike.items():
        # A model that tells two such spellings apart has settled the matter.
        if not others or others[0] in known:
            continue
        if usual not in known and not (similar or isinstance(key, Decimal)):
            place = table.place(cells.name, (tidied(cells) == others[0]).arg_true()[0])
            raise InputError(
                f"{place}, and {usual!r} elsewhere. Pass --similar-labels merge if they are one "
                "class, or --similar-labels keep if they are two."
            )
        if usual not in known:
            note(f"In column {cells.name!r}, {quoted(others)} is read as {usual!r}.")
        merged |= dict.fromkeys(others, usual)
    return merged


def choose_label(table: Table, others: Collection[str]) -> str:
    """The label column, if the file leaves little doubt. ``others`` have some other use."""
    if table.origin.label:
        if table.origin.format is Format.ARFF:
            note(f"The label is {table.origin.label!r}. To choose another column, pass --label.")
        return table.origin.label
    columns = [name for name in table.cells.columns if name not in others]
    sample = picked(table.cells, columns).gather_every(len(table) // 5000 + 1)
    classes = {column.name: n for column in sample if (n := _count_classes(column))}
    found = _named_label(columns, classes) or _placed_label(table, sample, classes)
    if found and _is_nominal(table, columns[-1]) and found[0] != columns[-1]:
        # ARFF's custom is the last attribute, so there are two plausible ones.
        found = None
    if found is None:
        hint = f"Likely ones are {quoted(list(classes)[::-1])}" if classes else ""
        raise UnknownLabelError(
            f"Name the column of classes with --label. "
            f"{hint or f'The columns are {quoted(columns, 30)}'}."
        )
    note(f"The label is {found[0]!r}, {found[1]}. To choose another column, pass --label.")
    return found[0]


def is_label_name(name: str) -> bool:
    return bool(match_names(_SURE_NAMES | _LIKELY_NAMES, [name]))


def _named_label(columns: list[str], classes: dict[str, int]) -> tuple[str, str] | None:
    sure = list(match_names(_SURE_NAMES, columns).values())
    likely = [name for name in match_names(_LIKELY_NAMES, columns).values() if name in classes]
    # In the middle of a table, a "class" is as often a seat on a plane.
    ends = [columns[0], *list(classes)[-1:]]
    named = sure or [name for name in likely if name in ends]
    return (named[0], "going by its name") if len(named) == 1 else None


def _placed_label(
    table: Table, sample: pl.DataFrame, classes: dict[str, int]
) -> tuple[str, str] | None:
    if sample.width < 2:
        return None
    first, last = sample.columns[0], sample.columns[-1]
    # After a column of names, a number with several values is as often a score.
    if classes.get(last, 0) > 2 and _holds_names(sample[:, -2]) and not _holds_names(sample[last]):
        return None
    if list(classes) in ([first], [last]):
        return next(iter(classes)), "the only column that looks like classes"
    if last in classes and all(n > classes[last] for name, n in classes.items() if name != last):
        return last, "the last column and the one with the fewest values"
    if last in classes and first not in classes and not table.origin.has_header:
        return last, "the last column"
    return None


def _holds_names(column: pl.Series) -> bool:
    """Whether it holds short words that repeat."""
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return False
    values = column.drop_nulls().unique().cast(pl.String)
    named = values.str.contains(r"^\s*\p{L}.{0,40}$").sum() > len(values) / 2
    return named and 2 <= len(values) <= max(2, len(column) / 2)


def _count_classes(column: pl.Series) -> int:
    """How many classes a column would make, or 0 if it does not look like classes."""
    column = without_extension(column)
    if column.dtype.is_nested() or column.dtype.is_temporal() or column.dtype == pl.Binary:
        return 0
    values = column.drop_nulls().unique().cast(pl.String).str.strip_chars().unique()
    if not 2 <= len(values) <= min(_MOST_GUESSED_CLASSES, max(2, len(column) / 2)):
        return 0
    return 0 if values.str.contains(r"^[-+]?\d*[.,]\d*[1-9]\d*$").any() else len(values)
