"""The spellings of a missing value. The less a column says about its values, the fewer count."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl

# No one gives a category any of these names.
IN_ANY_COLUMN = frozenset(
    {"", "?", "n/a", "#n/a", "nan", "null", "<null>", "(null)", "<na>", "\\n", "nat"}
    | {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)
AMONG_NUMBERS = IN_ANY_COLUMN | {"na", "n.a.", "none", "nil", "missing", ".", "-", "--", "–", "—"}

# These are words too: Nan and Nat are names.
_WORDS = ["Nan", "Nat", "Null"]


def is_missing_spelling(cell: str) -> bool:
    return cell.lower() in AMONG_NUMBERS


def spelled_missing(cells: pl.Series) -> pl.Series:
    """Which cells of a column of numbers or dates hold no value."""
    return cells.str.strip_chars().str.to_lowercase().is_in(AMONG_NUMBERS).fill_null(True)


def first_unread(cells: pl.Series, parsed: pl.Series) -> int | None:
    """The first cell that has a value, yet was not parsed."""
    if parsed.null_count() == cells.null_count():
        return None
    unparsed = (parsed.is_null() & cells.is_not_null()).arg_true()
    words = cells.gather(unparsed)
    if spelled_missing(words.unique()).all():
        return None
    return int(unparsed.filter(~spelled_missing(words))[0])


def missing_levels(levels: pl.Series) -> list[str]:
    """Those of a category column's distinct values that stand for no value."""
    absent = levels.str.to_lowercase().is_in(IN_ANY_COLUMN) & ~levels.is_in(_WORDS)
    others = levels.filter(~absent & (levels != "NA"))
    # Among capital codes, NA is Namibia or North America.
    coded = others.str.contains(r"^[A-Z]{2,5}$").sum() > len(others) / 2
    return levels.filter(absent if coded else absent | (levels == "NA")).sort().to_list()
