"""Which class a label means, however it is spelled, and which class is the positive one."""

import itertools
from collections.abc import Iterable, Sequence
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from steelyard.runtime.errors import InputError, quoted

_CLEARLY_RARER = 1.5


def plain(labels: Iterable[Any]) -> list[Any]:
    """Python's own values in place of NumPy's."""
    return [label.item() if isinstance(label, np.generic) else label for label in labels]


def meaning(label: Any) -> Decimal | str:
    """What is equal for 1, 1.0, True, "1" and "true", and for "Spam" and "spam "."""
    text = str(label).strip().casefold()
    try:
        number = Decimal({"true": "1", "false": "0"}.get(text, text))
    except InvalidOperation:
        return text
    return number if number.is_finite() and abs(number.adjusted()) < 300 else text


def matching(classes: Sequence[Any], name: Any) -> int | None:
    """The place of the one class that ``name`` spells, if there is one."""
    if name in classes:
        return classes.index(name)
    meant = meaning(name)
    places = [place for place, label in enumerate(classes) if meaning(label) == meant]
    exact = [place for place in places if str(classes[place]) == str(name)] or places
    return exact[0] if len(exact) == 1 else None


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
    by_meaning = {meaning(label): label for label in classes}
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
