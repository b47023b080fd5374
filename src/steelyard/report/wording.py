"""Figures and labels as text, for the terminal and the page alike."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import takewhile

import numpy as np

from steelyard.runtime.printable import printable

UNDEFINED = "n/a"

_LONGEST_LABEL = 40
_LISTED = 3


def figure(value: float | None) -> str:
    if value is None or np.isnan(value):
        return UNDEFINED
    if abs(value) >= 1000:
        return f"{value:,.0f}"
    # Nearly perfect is not perfect, and nearly nothing is not nothing.
    if 0.9995 <= value < 1 - 1e-12:
        return f"{min(value, 0.9999):.4f}"
    return f"{value:.2g}" if 1e-12 < abs(value) < 0.001 else f"{value:z.3f}"


def span(ends: Sequence[float] | None) -> str:
    return "" if ends is None else f"{figure(ends[0])} to {figure(ends[1])}"


def short_span(ends: Sequence[float]) -> str:
    """Of a share, rounded outward so that it never looks surer than it is."""
    return f"{np.floor(100 * ends[0] + 1e-9) / 100:.2f}-{np.ceil(100 * ends[1] - 1e-9) / 100:.2f}"


def count(value: float) -> str:
    return f"{value:,.0f}" if value == round(value) or value >= 100 else f"{value:.3g}"


def brief(value: float) -> str:
    """A count in three or four characters."""
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value >= size:
            return f"{value / size:.0f}{suffix}"
    return f"{value:.0f}" if value >= 1 else "<1"


def shortened(label: object, length: int = _LONGEST_LABEL) -> str:
    text = printable(label)
    return text if len(text) <= length else f"{text[: length - 8]}…{text[-7:]}"


def class_names(labels: Iterable[object], length: int = _LONGEST_LABEL) -> list[str]:
    """The labels shortened, keeping the part in which long ones differ."""
    texts = [printable(label) for label in labels]
    names = [shortened(text, length) for text in texts]
    for places in _alike(names):
        columns = zip(*(texts[place] for place in places), strict=False)
        shared = sum(1 for _ in takewhile(lambda column: len(set(column)) == 1, columns))
        head = length // 4
        start = max(shared - head, head)
        for place in places:
            text, end = texts[place], start + length - head - 2
            names[place] = text[:head] + "…" * (start > head) + text[start:end]
            names[place] += "…" * (end < len(text))
    for places in _alike(names):
        for place in places:
            names[place] = texts[place]
    return names


def _alike(names: Sequence[str]) -> list[list[int]]:
    places = defaultdict(list)
    for place, name in enumerate(names):
        places[name].append(place)
    return [group for group in places.values() if len(group) > 1]


def marked(name: str) -> str:
    """A class's name in a sentence, where it must not read as a number or a word."""
    return f'"{name}"'


def plural(size: float, one: str, many: str = "") -> str:
    return f"{count(size)} {one if count(size) == '1' else many or one + 's'}"


def listed(items: Sequence[str], most: int = _LISTED) -> str:
    shown = [*items[:most], *([f"{len(items) - most:,} more"] if len(items) > most else [])]
    return shown[0] if len(shown) == 1 else f"{', '.join(shown[:-1])} and {shown[-1]}"


def money(value: float) -> str:
    """In the costs' own unit, which we do not know."""
    if abs(value) >= 1000 or abs(value - round(value)) < 1e-9:
        return f"{value:z,.0f}"
    return f"{value:.2f}" if abs(value) >= 0.1 else f"{value:.2g}"


def percent_beside(share: float, bound: float) -> str:
    """With digits enough that it does not round to a bound which it differs from, or past it."""
    for digits in range(1, 12):
        rounded = round(100 * share, digits)
        if np.sign(round(rounded - 100 * bound, 11)) == np.sign(round(100 * (share - bound), 11)):
            break
    return f"{rounded:.12g}%"
