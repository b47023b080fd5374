"""Columns that the leak check finds to be IDs, and what the user is told of them."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from steelyard.cells.roles import Role
from steelyard.features.parsed import Parsed
from steelyard.runtime.arrays import Floats
from steelyard.runtime.errors import InputError, note, quoted
from steelyard.validation.groups import group_numbers
from steelyard.validation.leaks import Leak, LeakCheck
from steelyard.validation.serials import is_named_as_measure


def as_numbers(ids: Mapping[str, Any]) -> dict[str, Floats]:
    numbers: dict[str, Floats] = {}
    for name, column in ids.items():
        # Lists and the like name no entity.
        with suppress(InputError, TypeError):
            numbers[name] = group_numbers(column, len(column)).astype(np.float64)
    return numbers


def serial_leak(names: list[str], set_aside: bool) -> Leak:
    subject = "Column {} numbers" if len(names) == 1 else "Columns {} number"
    done = (
        "Such a column is set aside as an ID. To learn from it, give it the role 'number'."
        if set_aside
        else "Such a column is blanked for cross-validation. Drop it before you fit."
    )
    found = f"{subject.format(quoted(names))} the rows, in an order that follows the label."
    return Leak("serial_numbers", names, f"{found} {done}")


def entities_to_set_aside(parsed: Parsed, check: LeakCheck) -> list[str]:
    """The names and whole numbers among them: a model learns those by heart, to no use on new ones.

    A measurement or a date that marks an entity may still say something of a new one.
    """
    sources, dense = parsed.schema.sources, parsed.raw.dense
    names = [
        name
        for name in check.entities
        if name not in parsed.stated
        and (role := parsed.roles.get(name)) in (Role.CATEGORY, Role.NUMBER)
        and not (role is Role.NUMBER and is_named_as_measure(name))
        and not np.nansum(dense[:, sources.index(name)] % 1)
    ]
    if not 0 < len(names) < parsed.raw.n_features:
        return []
    note(
        f"Set aside as IDs, since they name an entity whose rows share a label: {quoted(names)}. "
        "If the same values will come again, pass --known-entities, or "
        "Validation(known_entities=True)."
    )
    return names
