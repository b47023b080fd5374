"""Parsed rows with some more of their columns set aside as IDs."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from steelyard.cells.roles import Role
from steelyard.features.parsed import Parsed
from steelyard.features.schema import Schema


def dense_names(parsed: Parsed) -> list[str]:
    """A bare matrix's columns go by position."""
    return parsed.schema.sources or [str(place) for place in range(parsed.raw.dense.shape[1])]


def set_aside(parsed: Parsed, names: Collection[str]) -> Parsed:
    """As if these columns of numbers or levels had been given the role "id"."""
    if not names:
        return parsed
    raw, sources = parsed.raw, dense_names(parsed)
    kept = np.array([name not in names for name in sources])
    roles = parsed.roles or dict.fromkeys(sources, Role.NUMBER)
    schema = replace(
        parsed.schema,
        dense_width=int(kept.sum()),
        roles=roles | dict.fromkeys(names, Role.ID),
    )
    return replace(
        parsed,
        schema=schema,
        raw=replace(raw, dense=raw.dense[:, kept], levels=raw.levels[kept]),
        levels={name: it for name, it in parsed.levels.items() if name not in names},
    )


def set_aside_like(parsed: Parsed, schema: Schema) -> Parsed:
    """Without the columns that a model set aside after its training rows were parsed."""
    if parsed.schema is schema or not (ids := schema.having(Role.ID)):
        return parsed
    if not parsed.roles and parsed.shape[1] != schema.n_columns:
        return parsed
    return set_aside(parsed, set(ids).intersection(dense_names(parsed)))
