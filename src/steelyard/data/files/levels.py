"""The levels of a category, freed of differences that no one means."""

from collections import Counter, defaultdict
from collections.abc import Collection

import polars as pl

from steelyard.data.files.missing import is_missing_spelling, missing_levels
from steelyard.data.files.names import name_key
from steelyard.runtime.errors import note, quoted

_PADDING = r"[\s\x00\x{200b}\x{feff}]+"
_MOST_WORDS = 2000
_WORD = r"^\p{L}[\p{L} .-]{2,40}$"


def tidied(cells: pl.Series) -> pl.Series:
    """Without outer spaces or padding, in one Unicode form, and null if nothing is left."""
    levels = cells.unique().drop_nulls()
    return _respelled(cells, levels, _tidy(levels))


def cleaned(cells: pl.Series) -> pl.Series:
    """Tidied, with the spellings of a missing value made null and each word spelled one way."""
    levels, counts = cells.drop_nulls().alias("level").value_counts()
    clean = _tidy(levels)
    gaps = missing_levels(clean.unique().drop_nulls())
    if "NA" in gaps:
        note(
            f"In column {cells.name!r}, 'NA' is read as a missing value. "
            f"If it is a level, pass --role {cells.name}=category."
        )
    clean = clean.replace(gaps, None) if gaps else clean
    if len(levels) <= _MOST_WORDS and (usual := _usual_spellings(clean, counts)):
        level = min(usual)
        note(
            f"In column {cells.name!r}, {level!r} is read as {usual[level]!r}, and likewise any "
            f"other such pair. To keep them apart, pass --role {cells.name}=category."
        )
        clean = clean.replace(usual)
    return _respelled(cells, levels, clean)


def word_key(level: str) -> str:
    """Equal for spellings that differ only in case, width, spacing or a full stop."""
    key = name_key(level)
    return key.rstrip(".。") or key


def _tidy(levels: pl.Series) -> pl.Series:
    levels = levels.str.normalize("NFC").str.replace_all("\xa0", " ", literal=True)
    return levels.str.replace_all(f"^{_PADDING}|{_PADDING}$", "").replace("", None)


def _respelled(cells: pl.Series, old: pl.Series, new: pl.Series) -> pl.Series:
    changed = new.ne_missing(old)
    return cells.replace(old.filter(changed), new.filter(changed)) if changed.any() else cells


def _usual_spellings(levels: pl.Series, counts: pl.Series) -> dict[str, str]:
    """Words give way to their commonest spelling. In short codes, case may carry meaning."""
    alike: dict[str, Counter[str]] = defaultdict(Counter)
    words = levels.str.contains(_WORD)
    for level, count in zip(levels.filter(words), counts.filter(words), strict=True):
        alike[word_key(level)][level] += count
    usual: dict[str, str] = {}
    for spellings in alike.values():
        commonest = max(sorted(spellings), key=spellings.__getitem__)
        usual |= {level: commonest for level in spellings if level != commonest}
    return usual


def as_trained(cells: pl.Series, levels: Collection[str]) -> pl.Series:
    """Cells spelled as the model's levels are: TRUE as true, 2.0 as 2, and 7 as 007."""
    strangers = [cell for cell in cells.unique().drop_nulls().sort() if cell not in levels]
    if not strangers:
        return cells
    alike = defaultdict(list)
    for level in levels:
        alike[_level_key(level)].append(level)
    spelled: dict[str, str | None] = {}
    for stranger, tidy in zip(strangers, _tidy(pl.Series(strangers)), strict=True):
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
