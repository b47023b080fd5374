"""`categorical_features` inside a learner, which has already turned X's columns into features."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steelyard.features.blocks import Features
from steelyard.runtime.arrays import Floats
from steelyard.sampling.containers import chosen_columns
from steelyard.sampling.pool import Pool


def named_features(choice: Any, features: Features) -> NDArray[np.bool_]:
    """Which features come from the chosen columns. The terms of a text column never count."""
    schema = features.schema
    if schema is None or not schema.roles:
        chosen = chosen_columns(choice, [], features.n_features)
        if isinstance(choice, str) and features.terms:
            chosen[len(features.levels) :] = False
        return chosen
    columns = chosen_columns(choice, schema.names, schema.n_columns)
    names = {name for name, is_named in zip(schema.names, columns, strict=True) if is_named}
    dense = np.array([source in names for source in schema.sources], bool)
    return np.pad(dense, (0, features.sparse.shape[1]))


def with_categories(pool: Pool, choice: Any) -> tuple[Pool, dict[int, Floats]]:
    """The pool with the chosen numbers as category codes, and the number that each code means."""
    features, width = pool.features, len(pool.features.levels)
    named = named_features(choice, features)
    pool = replace(pool, copied_sparse=named[width:])
    columns = np.flatnonzero(named[:width] & (features.levels == 0)).tolist()
    if not columns:
        return pool, {}
    dense, levels, meanings = features.dense.copy(), features.levels.copy(), {}
    for column in columns:
        values = dense[pool.rows, column]
        meanings[column], codes = np.unique(values, return_inverse=True)
        levels[column], dense[:, column] = len(meanings[column]), np.nan
        dense[pool.rows, column] = codes
    return replace(pool, features=replace(features, dense=dense, levels=levels)), meanings


def decoded(new: Features, meanings: dict[int, Floats], like: Features) -> Features:
    """Undo `with_categories`, in place, on new rows."""
    for column, values in meanings.items():
        new.dense[:, column] = values[new.dense[:, column].astype(np.intp)]
    return replace(new, levels=like.levels)
