"""Which class each of a file's columns of scores speaks for."""

import re
from collections.abc import Sequence
from typing import Any

from steelyard.cells.matching import classes_in_names, find_label, label_key, matching
from steelyard.cells.names import match_names
from steelyard.cells.table import Table
from steelyard.runtime.errors import InputError, quoted


def class_and_column(table: Table, given: str) -> tuple[str | None, str]:
    """From COLUMN or CLASS=COLUMN. Either may itself hold "=", as in ">=50K"."""
    columns = table.cells.columns
    if not match_names([given], columns):
        for sign in re.finditer("=", given):
            if sign.start() and match_names([given[sign.end() :]], columns):
                return given[: sign.start()], table.find(given[sign.end() :])
    return None, table.find(given)


def column_classes(columns: Sequence[tuple[str | None, str]], labels: list[Any]) -> list[Any]:
    """The class of each of several columns: the one given, or the one that its name holds."""
    given = [name for name, _ in columns if name is not None]
    spoken_for = {matching(labels, name) for name in given}
    others = [label for place, label in enumerate(labels) if place not in spoken_for]
    found = classes_in_names([column for name, column in columns if name is None], others)
    if found is not None:
        in_turn = iter(found)
        return [next(in_turn) if name is None else _as_label(name, labels) for name, _ in columns]
    raise InputError(
        f"The columns {quoted(column for _, column in columns)} do not name all of the classes "
        f"{quoted(labels)}. Give each class its column, as --score CLASS=COLUMN."
    )


def _as_label(name: str, labels: list[Any]) -> Any:
    place = matching(labels, name)
    return name if place is None else labels[place]


def check_lone_column(name: str | None, column: str, labels: list[Any], positive: Any) -> None:
    """Scores taken for those of the wrong class would turn every figure upside down."""
    if name is None:
        ending = re.split(r"[\W_]+", column.strip(" )]"))[-1]
        others = [label for label in labels if label != positive]
        if any(label_key(label) == label_key(ending) for label in others):
            raise InputError(
                f"Column {column!r} seems to score the class {ending!r}, but the positive class is "
                f"{positive!r}. Say which it scores, as --score CLASS=COLUMN."
            )
    elif labels[find_label(labels, name)] != positive:
        raise InputError(
            f"A lone column of scores must be that of the positive class, {positive!r}. "
            "Give that column, or one for each class."
        )
