"""The players among whom a prediction is shared: the columns of the input."""

import numpy as np

from steelyard.cells.roles import Role
from steelyard.features.schema import Schema
from steelyard.runtime.arrays import Integers


def feature_columns(schema: Schema) -> Integers:
    """For each feature, the position of the input column that it comes from."""
    if not schema.roles:
        return np.arange(schema.n_columns, dtype=np.int32)
    places = {name: place for place, name in enumerate(schema.roles)}
    dense = np.array([places[name] for name in schema.sources], np.int32)
    texts = np.array([places[name] for name in schema.having(Role.TEXT)], np.int32)
    return np.append(dense, texts.repeat(schema.sparse_width // max(len(texts), 1)))
