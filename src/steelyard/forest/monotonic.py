"""Monotonic constraints, from input columns to encoded features."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from steelyard.cells.roles import Role
from steelyard.features.encoder import Encoder
from steelyard.runtime.errors import InputError, quoted


def feature_directions(constraints: Any, encoder: Encoder, n_classes: int) -> NDArray[np.int8]:
    """Per feature, 1, -1 or 0, from a constraint for each column or a dict of them by name."""
    schema = encoder.schema
    if n_classes > 2:
        raise InputError(
            f"monotonic_cst is not supported with multiclass labels, and these have {n_classes} "
            "classes. Leave it out, or fit one class against the rest."
        )
    if isinstance(constraints, dict):
        if unknown := [str(name) for name in constraints if name not in schema.roles]:
            raise InputError(
                f"monotonic_cst names {quoted(unknown, 3)}, but no column has that name. "
                "Give a list with a constraint for each column."
            )
        constraints = [constraints.get(name, 0) for name in schema.roles]
    given = np.asarray(constraints)
    if given.shape != (schema.n_columns,):
        raise InputError(
            f"monotonic_cst has shape {given.shape}. Give a constraint for each of the "
            f"{schema.n_columns} columns."
        )
    if not np.isin(given, (-1, 0, 1)).all():
        raise InputError("monotonic_cst must hold only -1, 0 and 1.")

    directions = np.zeros(encoder.n_features, np.int8)
    if not schema.roles:
        directions[:] = given
    for (name, role), direction in zip(schema.roles.items(), given, strict=False):
        if direction and role is not Role.NUMBER:
            raise InputError(
                f"monotonic_cst applies to numbers, and column {name!r} is read as {role.value}. "
                "Set its constraint to 0, or give the column as numbers."
            )
        if direction:
            directions[schema.sources.index(name)] = direction
    if directions[: len(encoder.levels)][encoder.levels > 0].any():
        raise InputError("monotonic_cst applies to numbers. Set it to 0 for categories.")
    return directions
