"""Which class or level a value means, however it is spelled; and the positive class."""

import itertools
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from decimal import Decimal, InvalidOperation
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from steelyard.runtime.errors import InputError, quoted

_CLEARLY_RARER = 1.5
_INVISIBLE = " \x00\u200b\ufeff"


def plain(labels: Iterable[Any]) -> list[Any]:
    """Python's own values in place of NumPy's."""
    return [label.item() if isinstance(label, np.generic) else label for label in labels]


def name_key(name: str) -> str:
    """Equal for names that differ only in case, spaces or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def word_key(text: str) -> str:
    """Equal for spellings that differ only in case, width, spacing or a full stop."""
    key = name_key(text.strip(_INVISIBLE))
    return key.rstrip(".。") or key


def label_key(label: Any) -> Decimal | str:
    """Equal for 1, 1.0, "001", True and "true", and for "Spam" and "spam."."""
    text = word_key(str(label))
    try:
        number = Decimal({"true": "1", "false": "0"}.get(text, text))
    except InvalidOperation:
        return text
    return number if number.is_finite() and abs(number.adjusted()) < 300 else text


def is_padded(text: str) -> bool:
    return len(text) > 1 and text[0] == "0" and text.isdigit()


class Spellings:
    """The one rule for labels and levels: a value is itself if it is known, and else the only
    known value that has its `label_key`."""

    def __init__(self, known: Collection[Any]) -> None:
        self.known = known

    @cached_property
    def _by_key(self) -> dict[Decimal | str, list[Any]]:
        alike = defaultdict(list)
        for value in self.known:
            alike[label_key(value)].append(value)
        return alike

    def find(self, value: Any) -> Any:
        """The known value that is meant, or None."""
        if value in self.known:
            return value
        text = unicodedata.normalize("NFC", str(value)).strip(_INVISIBLE).strip()
        alike = self._by_key.get(label_key(value), [])
        alike = [other for other in alike if str(other) == text] or alike
        return alike[0] if len(alike) == 1 else None


def matching(classes: Sequence[Any], name: Any) -> int | None:
    """The place of the one class that ``name`` spells, if there is one."""
    found = Spellings(classes).find(name)
    return None if found is None else classes.index(found)


def find_label(classes: Iterable[Any], name: Any) -> int:
    """The place of a class that the user named. The text "1" finds the label 1."""
    labels = plain(classes)
    place = matching(labels, name)
    if place is None:
        raise InputError(f"There is no class {quoted([name])}. The classes are {quoted(labels)}.")
    return place


def classes_in_names(names: Sequence[Any], labels: Sequence[Any]) -> list[Any] | None:
    """Each column's class, if the names hold every label: as they are, or as in p_cat and p_dog."""
    texts = [str(name) for name in names]
    backward = [text[::-1] for text in texts]
    for start, end in itertools.product(_shared_lengths(texts), _shared_lengths(backward)):
        cores = [text[start : len(text) - end] for text in texts]
        known = {}
        for label in labels:
            if (place := matching(cores, label)) is None or place in known:
                break
            known[place] = label
        else:
            return [known.get(place, core) for place, core in enumerate(cores)]
    return None


def _shared_lengths(texts: list[str]) -> range:
    letters = zip(*texts, strict=False)
    return range(len([*itertools.takewhile(lambda same: len(set(same)) == 1, letters)]) + 1)


def conventional_pair(classes: Sequence[Any]) -> list[Any] | None:
    """For 0/1, -1/1 or boolean labels: the negative and the positive, even if only one occurs."""
    by_meaning = {label_key(label): label for label in classes}
    negative, positive = Decimal(-1 if Decimal(-1) in by_meaning else 0), Decimal(1)
    if len(by_meaning) != len(classes) or not classes or set(by_meaning) - {negative, positive}:
        return None
    kind = type(classes[0])
    worded = str(classes[0]).casefold() in ("true", "false")
    return [
        by_meaning.get(number, kind(bool(number) if worded else int(number)))
        for number in (negative, positive)
    ]


def positive_class(
    classes: Iterable[Any], support: ArrayLike, named: Any = None, or_rarer: bool = False
) -> int | None:
    """The place of the positive class: the one named, else 1 or True, else the clearly rarer one.

    None if no class is named and there are more than two, or two of about the same size. With
    ``or_rarer``, one of two is always chosen: the rarer, or on a tie the second.
    """
    labels = plain(classes)
    if named is not None:
        return find_label(labels, named)
    if len(labels) != 2:
        return None
    if pair := conventional_pair(labels):
        return labels.index(pair[1])
    sizes = np.asarray(support)
    clear = or_rarer or sizes.max() >= _CLEARLY_RARER * sizes.min()
    return int(sizes[1] <= sizes[0]) if clear else None
