"""Column names: made usable when read, and found again however they are spelled."""

from collections.abc import Collection, Iterable, Sequence
from itertools import compress

import polars as pl

from steelyard.cells.frames import check_names
from steelyard.cells.matching import name_key
from steelyard.runtime.errors import note


def picked(frame: pl.DataFrame, names: Iterable[str]) -> pl.DataFrame:
    """The named columns. `select` would take a name such as * for a pattern."""
    chosen = list(dict.fromkeys(names))
    return frame[chosen] if chosen else pl.DataFrame()


def each_column(frame: pl.DataFrame, expression: pl.Expr) -> pl.DataFrame:
    """As `select`. On many columns, the default engine takes nearly twice as long."""
    return frame.lazy().select(expression).collect(engine="in-memory")


def columns_where(frame: pl.DataFrame, test: pl.Expr) -> pl.DataFrame:
    """``test`` gives one boolean for each column. One query is quicker than one for each."""
    passed = each_column(frame, test).row(0) if frame.width else ()
    return picked(frame, compress(frame.columns, passed))


def position_name(position: int) -> str:
    return f"column_{position + 1}"


def free_name(name: str, taken: Collection[str]) -> str:
    """The name, or the first of name_2, name_3... that is not taken."""
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}_{number}"
    return candidate


def usable_names(header: Sequence[str]) -> list[str]:
    """Distinct names without stray spaces. A column that has none is named by its position."""
    written = [name.strip() or position_name(position) for position, name in enumerate(header)]
    check_names(written)
    taken = set(written)
    names: dict[str, None] = {}
    for name in written:
        if name in names:
            repeated, name = name, free_name(name, taken)
            taken.add(name)
            note(f"Several columns are named {repeated!r}, so one is read as {name!r}.")
        names[name] = None
    return list(names)


def match_names(wanted: Iterable[str], columns: Sequence[str]) -> dict[str, str]:
    """The column for each wanted name that has one: spelled the same, or the only one alike."""
    wanted = list(wanted)
    exact = set(columns).intersection(wanted)
    alike: dict[str, list[str]] = {}
    if len(exact) < len(wanted):
        for column in columns:
            if column not in exact:
                alike.setdefault(name_key(column), []).append(column)
    found = {name: [name] if name in exact else alike.get(name_key(name), []) for name in wanted}
    return {name: matches[0] for name, matches in found.items() if len(matches) == 1}
