"""Which class a label means, however it is spelled, and which class is the positive one."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from steelyard.runtime.errors import InputError

_CLEARLY_RARER = 1.5
_SHOWN = 6


def plain(labels: Iterable[Any]) -> list[Any]:
    """Python's own values in place of NumPy's."""
    return [label.item() if isinstance(label, np.generic) else label for label in labels]


def listed(labels: Iterable[Any]) -> str:
    names = [repr(label)[:40] for label in plain(labels)]
    more = f" and {len(names) - _SHOWN} more" if len(names) > _SHOWN else ""
    return ", ".join(names[:_SHOWN]) + more


def meaning(label: Any) -> Decimal | str:
    """What is equal for 1, 1.0, True, "1" and "true", and for "Spam" and "spam "."""
    text = (label.decode(errors="replace") if isinstance(label, bytes) else str(label)).strip()
    text = text.casefold()
    try:
        number = Decimal({"true": "1", "false": "0"}.get(text, text))
    except InvalidOperation:
        return text
    return number if number.is_finite() else text


def matching(classes: Sequence[Any], name: Any) -> int | None:
    """The place of the one class that ``name`` spells, if there is one."""
    for same in (lambda label: label, str, meaning):
        places = [place for place, label in enumerate(classes) if same(label) == same(name)]
        if len(places) == 1:
            return places[0]
    return None


def find_label(classes: Iterable[Any], name: Any) -> int:
    """The place of a class that the user named. The text "1" finds the label 1."""
    labels = plain(classes)
    place = matching(labels, name)
    if place is None:
        raise InputError(f"There is no class {listed([name])}. The classes are {listed(labels)}.")
    return place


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


class ClassList:
    """The classes met so far, in the order met. Each source may spell them in its own way."""

    def __init__(self) -> None:
        self.labels: list[Any] = []
        self._places: dict[Any, int] = {}
        self._spellings: dict[str, dict[Any, int]] = defaultdict(dict)

    def __len__(self) -> int:
        return len(self.labels)

    def used_by(self, source: str) -> set[int]:
        return set(self._spellings[source].values())

    def place(self, labels: Iterable[Any], source: str) -> list[int]:
        """The place of each distinct label. One that spells no known class becomes a new class."""
        labels, spellings = plain(labels), self._spellings[source]
        spellings |= {label: self._places[label] for label in labels if label in self._places}
        if unknown := [label for label in labels if label not in spellings]:
            # Two labels that one source tells apart, such as "01" and "1", are two classes.
            free = defaultdict(list)
            for place in set(range(len(self))) - self.used_by(source):
                free[meaning(self.labels[place])].append(place)
            for label in unknown:
                places = free.pop(meaning(label), [])
                spellings[label] = places[0] if len(places) == 1 else self._add(label, source)
        return [spellings[label] for label in labels]

    def _add(self, label: Any, source: str) -> int:
        if self.labels and isinstance(label, str) != isinstance(self.labels[0], str):
            label = self._retyped(label, source)
        self._places[label] = len(self)
        self.labels.append(label)
        return len(self) - 1

    def _retyped(self, label: Any, source: str) -> Any:
        number = meaning(label)
        if isinstance(number, Decimal) and any(
            isinstance(meaning(known), Decimal) for known in self.labels
        ):
            return int(number) if isinstance(label, str) and number % 1 == 0 else str(label)
        raise InputError(
            f"The {source} hold {listed([label])}, but the classes are {listed(self.labels)}. "
            "Write the labels in the same way everywhere."
        )
