"""The two ways in which steelyard speaks up: an error that stops, and a note that does not."""

import warnings


class InputError(ValueError):
    """Bad input. The message names the cause and the remedy, and is shown as it stands."""


class Note(UserWarning):
    """Something that steelyard did about the data, and that its user should know."""


def note(message: str) -> None:
    warnings.warn(message, Note, stacklevel=3)
