"""The two ways in which steelyard speaks up: an error that stops, and a note that does not."""

import warnings
from collections.abc import Iterable

_LONGEST_QUOTE = 80


class InputError(ValueError):
    """Bad input. The message names the cause and the remedy, and is shown as it stands."""


class Note(UserWarning):
    """Something that steelyard did about the data, and that its user should know."""


def note(message: str) -> None:
    warnings.warn(message, Note, stacklevel=3)


def quoted(values: Iterable[object], most: int = 10) -> str:
    """The first few names or labels, as a message lists them."""
    # NumPy's scalars would show their type.
    plain = [value.item() if hasattr(value, "item") else value for value in values]
    shown = ", ".join(repr(value)[:_LONGEST_QUOTE] for value in plain[:most])
    return shown if len(plain) <= most else f"{shown} and {len(plain) - most:,} more"
