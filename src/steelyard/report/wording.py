"""Figures and labels as text, for the terminal and the page alike."""

from collections.abc import Sequence

import numpy as np

from steelyard.runtime.printable import printable

UNDEFINED = "n/a"

_LONGEST_LABEL = 40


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


def percent(share: float) -> str:
    if 0 < share < 0.001:
        return f"{100 * share:.2g}%"
    return f"{min(share, 0.9999):.2%}" if 0.999 < share < 1 else f"{share:.1%}".replace(".0%", "%")


def shortened(label: object, length: int = _LONGEST_LABEL) -> str:
    text = printable(label)
    return text if len(text) <= length else f"{text[: length - 8]}…{text[-7:]}"
