"""The levels of a category, freed of differences that no one means."""

from collections import defaultdict
from collections.abc import Collection

import polars as pl

from steelyard.data.files.missing import is_missing_spelling, missing_levels
from steelyard.data.files.names import name_key
from steelyard.data.roles import quoted
from steelyard.runtime.errors import note

_MOST_WORDS = 2000
_WORD = r"^\p{L}[\p{L} .-]{2,40}$"


def tidied(cells: pl.Series) -> pl.Series:
    """Without outer spaces or padding, in one Unicode form, and null if nothing is left."""
    distinct = cells.unique().drop_nulls()
    tidy = distinct.str.normalize("NFC").str.replace_all("\xa0", " ", literal=True)
    tidy = tidy.str.replace_all(r"^[\s\x00\x{200b}\x{feff}]+|[\s\x00\x{200b}\x{feff}]+$", "")
    tidy = tidy.replace("", None)
    changed = tidy.ne_missing(distinct)
    return cells.replace(distinct.filter(changed), tidy.filter(changed)) if changed.any() else cells


def without_missing_levels(cells: pl.Series) -> pl.Series:
    spellings = missing_levels(cells.unique().drop_nulls())
    if "NA" in spellings:
        note(
            f"In column {cells.name!r}, 'NA' is read as a missing value. "
            f"If it is a level, pass --role {cells.name}=category."
        )
    return cells.replace(spellings, None) if spellings else cells


def word_key(level: str) -> str:
    """Equal for spellings that differ only in case, width, spacing or a full stop."""
    key = name_key(level)
    return key.rstrip(".。") or key


def with_one_spelling(cells: pl.Series) -> pl.Series:
    """Words typed in several ways take the commonest. In short codes, case may carry meaning."""
    distinct = cells.unique().drop_nulls()
    if len(distinct) > _MOST_WORDS:
        return cells
    alike = defaultdict(list)
    for level in distinct.filter(distinct.str.contains(_WORD)).sort():
        alike[word_key(level)].append(level)
    spelled: dict[str, str] = {}
    if groups := [levels for levels in alike.values() if len(levels) > 1]:
        counts = dict(cells.alias("level").value_counts().rows())
        for levels in groups:
            usual = max(levels, key=counts.__getitem__)
            spelled |= {level: usual for level in levels if level != usual}
        level, usual = next(iter(spelled.items()))
        note(
            f"In column {cells.name!r}, {level!r} is read as {usual!r}, and likewise any other "
            f"such pair. To keep them apart, pass --role {cells.name}=category."
        )
    return cells.replace(spelled) if spelled else cells


def as_trained(cells: pl.Series, levels: Collection[str]) -> pl.Series:
    """Cells spelled as the model's levels are: TRUE as true, 2.0 as 2, and 7 as 007."""
    strangers = [cell for cell in cells.unique().drop_nulls().sort() if cell not in levels]
    if not strangers:
        return cells
    alike = defaultdict(list)
    for level in levels:
        alike[_level_key(level)].append(level)
    spelled: dict[str, str | None] = {}
    for stranger, tidy in zip(strangers, tidied(pl.Series(strangers)), strict=True):
        if tidy is None or tidy in levels:
            spelled[stranger] = tidy
        elif is_missing_spelling(tidy):
            spelled[stranger] = None
        elif len(matches := alike.get(_level_key(tidy), [])) == 1 and not _is_padded(tidy):
            spelled[stranger] = matches[0]
            if _is_padded(matches[0]):
                note(
                    f"Column {cells.name!r} has lost its leading zeros. Its codes are read as "
                    f"those in training, such as {quoted(list(filter(_is_padded, levels))[:1])}."
                )
    return cells.replace(spelled) if spelled else cells


def _is_padded(level: str) -> bool:
    return len(level) > 1 and level[0] == "0" and level.isdigit()


def _level_key(level: str) -> str:
    whole, _, fraction = level.partition(".")
    if whole.removeprefix("-").isdigit() and not fraction.strip("0"):
        return whole.lstrip("0")
    return word_key(level)
