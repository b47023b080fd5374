"""The levels of a category, freed of differences that no one means."""

from collections import Counter, defaultdict

import polars as pl

from steelyard.cells.conventions import Style
from steelyard.cells.matching import word_key
from steelyard.cells.missing import missing_levels
from steelyard.runtime.errors import note

_PADDING = r"[\s\x00\x{200b}\x{feff}]+"
_PLAINLY_TIDY = "^[!-~]([ -~]*[!-~])?$"
_MOST_WORDS = _MOST_SPELLINGS = 2000
_WORD = r"^\p{L}[\p{L} .-]{2,40}$"


def tidied(cells: pl.Series, style: Style | None = None) -> pl.Series:
    """Without outer spaces or padding, in one Unicode form, and null if nothing is left.

    ``style`` is told which spellings were rewritten.
    """
    levels = cells.unique().drop_nulls()
    return _respelled(cells, levels, _tidy(levels), style)


def cleaned(cells: pl.Series, style: Style | None = None) -> pl.Series:
    """Tidied, with the spellings of a missing value made null and each word spelled one way."""
    levels = cells.unique().drop_nulls().alias("level")
    clean = _tidy(levels)
    gaps = missing_levels(clean.unique().drop_nulls())
    clean = clean.replace(gaps, None) if gaps else clean
    if len(levels) <= _MOST_WORDS and (usual := _usual_spellings(cells, levels, clean)):
        level = min(usual)
        note(
            f"In column {cells.name!r}, {level!r} is read as {usual[level]!r}, and likewise any "
            f"other such pair. To keep them apart, pass --role {cells.name}=category."
        )
        clean = clean.replace(usual)
    return _respelled(cells, levels, clean, style)


def _tidy(levels: pl.Series) -> pl.Series:
    if levels.str.contains(_PLAINLY_TIDY).all():
        return levels
    levels = levels.str.normalize("NFC").str.replace_all("\xa0", " ", literal=True)
    return levels.str.replace_all(f"^{_PADDING}|{_PADDING}$", "").replace("", None)


def _respelled(cells: pl.Series, old: pl.Series, new: pl.Series, style: Style | None) -> pl.Series:
    changed = new.ne_missing(old)
    if not changed.any():
        return cells
    if style:
        style.spellings = tuple(old.filter(old != new).sort().head(_MOST_SPELLINGS))
    return cells.replace(old.filter(changed), new.filter(changed))


def _usual_spellings(cells: pl.Series, written: pl.Series, levels: pl.Series) -> dict[str, str]:
    """Words give way to their commonest spelling. In short codes, case may carry meaning."""
    words = levels.str.contains(_WORD)
    distinct = set(levels.filter(words))
    if len(set(map(word_key, distinct))) == len(distinct):
        return {}
    counts = dict(cells.alias("level").value_counts().rows())
    alike: dict[str, Counter[str]] = defaultdict(Counter)
    for level, cell in zip(levels.filter(words), written.filter(words), strict=True):
        alike[word_key(level)][level] += counts[cell]
    usual: dict[str, str] = {}
    for spellings in alike.values():
        commonest = max(sorted(spellings), key=spellings.__getitem__)
        usual |= {level: commonest for level in spellings if level != commonest}
    return usual
