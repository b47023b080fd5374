"""Texts to one stream of normalised characters.

Nearly every character normalises on its own, so a table does the work. Only a text with a
character that expands, vanishes or combines goes through ``unicodedata``.
"""

import html
import os
import re
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from steelyard.features.text.kernels import CODE_POINT, GAP, HAN, JOINED, KIND_SHIFT, LETTER, SYMBOL

Stream = NDArray[np.uint32]

HAN_RANGES = "\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U0002a6df"
SPACE = GAP << KIND_SHIFT | ord(" ")

_HAN = re.compile(f"[{HAN_RANGES}]")
_ENTITY = re.compile(r"&(?:#\d{1,7};?|#[xX][0-9a-fA-F]{1,6};?|\w{2,31};|(?:amp|lt|gt|quot)\b)")
_INVISIBLE = re.compile("[\xad\u200c-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff]")
_LATIN = re.compile("[a-z0-9]")
_PILED_MARKS = re.compile(r"([^\w\s]{200})[^\w\s]+")
"""Normalising takes time by the square of a run of combining marks."""
_IRREGULAR = 1 << 31

_table = np.zeros(sys.maxunicode + 1, np.uint32)
"""Per code point, its entry in a stream; 0 until first met. Threads can only write the same."""
_table[0x4E00:0xA000] = np.arange(0x4E00, 0xA000) | HAN << KIND_SHIFT


def normalise(text: str) -> str:
    """NFKC, without case or invisible characters."""
    visible = unicodedata.normalize("NFKC", _PILED_MARKS.sub(r"\1", _INVISIBLE.sub("", text)))
    return unicodedata.normalize("NFKC", visible.casefold())


def phrase_pattern(phrases: Iterable[str]) -> re.Pattern[str] | None:
    """Finds the longest of the phrases, but never inside a longer Latin word or number."""
    phrases = sorted(phrases)
    latin = _branches([phrase for phrase in phrases if _LATIN.match(phrase)], 0)
    others = _branches([phrase for phrase in phrases if not _LATIN.match(phrase)], 0)
    return re.compile(f"(?<!{_LATIN.pattern}){latin}|{others}") if phrases else None


def _branches(phrases: list[str], start: int) -> str:
    """Sorted phrases that agree up to ``start``, as a tree: a flat list is tried one by one."""
    if not phrases:
        return "(?!)"
    shared = os.path.commonprefix(phrases)  # noqa: RUF071 (these are not paths)
    longer = (phrase for phrase in phrases if phrase != shared)
    groups = groupby(longer, lambda phrase: phrase[len(shared)])
    choices = [_branches(list(group), len(shared)) for _, group in groups]
    if phrases[0] == shared:
        choices.append(f"(?!{_LATIN.pattern})" if _LATIN.match(shared[-1]) else "")
    return f"{re.escape(shared[start:])}(?:{'|'.join(choices)})"


def to_stream(
    texts: Sequence[str], phrases: re.Pattern[str] | None = None
) -> tuple[Stream, NDArray[np.int64]]:
    """The texts end to end, each followed by a gap, and where each of those gaps ends."""
    texts = [_unescape(text) if "&" in text else text for text in texts]
    if phrases:
        return _with_phrases([normalise(text) for text in texts], phrases)
    stream, ends = _look_up(texts)
    if stream.max() < _IRREGULAR:
        return stream, ends
    irregular = np.flatnonzero(stream >= _IRREGULAR)
    for index in np.unique(ends.searchsorted(irregular, side="right")).tolist():
        texts[index] = normalise(texts[index])
    stream, ends = _look_up(texts)
    stream &= _IRREGULAR - 1
    return stream, ends


def to_text(stream: Stream) -> str:
    return (stream & CODE_POINT).astype("<u4", copy=False).tobytes().decode("utf-32-le")


def _unescape(text: str) -> str:
    """Entities need their semicolon, the commonest aside, so that "a=1&copy=2" stays."""
    text = text.replace("&amp;nbsp", " ").replace("&nbsp", " ")
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)


def _code_points(text: str) -> Stream:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


def _look_up(texts: Sequence[str]) -> tuple[Stream, NDArray[np.int64]]:
    points = _code_points("\n".join([*texts, ""]))
    stream = _table.take(points)
    if not stream.all():
        for point in np.unique(points[stream == 0]).tolist():
            _table[point] = _entry(chr(point))
        stream = _table.take(points)
    return stream, np.cumsum([len(text) + 1 for text in texts])


def _with_phrases(texts: list[str], phrases: re.Pattern[str]) -> tuple[Stream, NDArray[np.int64]]:
    stream, ends = _look_up(texts)
    stream &= _IRREGULAR - 1
    for found in phrases.finditer("\n".join(texts)):
        stream[found.start() : found.end()] = _code_points(found[0]) | JOINED << KIND_SHIFT
        stream[found.start()] = ord(found[0][0]) | SYMBOL << KIND_SHIFT
    return stream, ends


def _entry(character: str) -> int:
    normal = normalise(character)
    if normal and all(_tagged(part) >> KIND_SHIFT == GAP for part in normal):
        return _tagged(normal[-1])
    if len(normal) == 1 and not _combines(normal):
        return _tagged(normal)
    return _tagged(character) | _IRREGULAR


def _combines(character: str) -> bool:
    is_jamo = "\u1160" <= character <= "\u11ff"
    return is_jamo or unicodedata.category(character).startswith("M")


def _tagged(character: str) -> int:
    category = unicodedata.category(character)
    if _HAN.match(character):
        kind = HAN
    elif category[0] in "LNM":
        kind = LETTER
    elif category in ("Sc", "So") and character != "\ufffd":
        kind = SYMBOL
    elif category[0] == "P":
        kind = GAP
    else:
        return SPACE
    return kind << KIND_SHIFT | ord(character)
