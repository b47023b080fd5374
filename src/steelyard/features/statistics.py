"""What an encoder learns from, in a form that merges over parts of the rows."""

from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from steelyard.features.parsed import Parsed
from steelyard.features.schema import Schema
from steelyard.runtime.arrays import Floats
from steelyard.runtime.errors import InputError
from steelyard.runtime.limits import MAX_LEVELS
from steelyard.runtime.threads import blocks

if TYPE_CHECKING:
    from steelyard.features.text.weighting import TermWeights

_LEVELS_COUNTED = 4 * MAX_LEVELS


@dataclass(frozen=True)
class ColumnStatistics:
    schema: Schema
    levels: dict[str, Counter[str]]
    term_weights: "dict[str, TermWeights]"

    @classmethod
    def of(cls, parsed: Parsed) -> Self:
        _refuse_infinity(parsed)
        levels, weights = {}, {}
        for name, position in parsed.schema.category_positions.items():
            names = parsed.levels[name]
            # fmin sends missing values to one more level, which is dropped.
            counts = np.bincount(np.fmin(parsed.raw.dense[:, position], len(names)).astype(np.intp))
            pairs = zip(names, counts.tolist(), strict=False)
            levels[name] = Counter({level: count for level, count in pairs if count})
        if weighting := parsed.schema.weighting:
            from steelyard.features.text.weighting import TermWeights

            for name, terms in parsed.term_counts().items():
                weights[name] = TermWeights.learn(weighting, terms, parsed.vocabularies.get(name))
        return cls(parsed.schema, levels, weights)

    def joined(self, other: Self) -> Self:
        levels = {
            name: commonest(own + other.levels[name], _LEVELS_COUNTED)
            for name, own in self.levels.items()
        }
        weights = {
            name: own.joined(other.term_weights[name]) for name, own in self.term_weights.items()
        }
        return type(self)(self.schema, levels, weights)


def commonest(levels: Counter[str], most: int) -> Counter[str]:
    if len(levels) <= most:
        return levels
    return Counter(dict(sorted(levels.items(), key=lambda pair: (-pair[1], pair[0]))[:most]))


def _refuse_infinity(parsed: Parsed) -> None:
    dense, sparse = parsed.raw.dense, parsed.raw.sparse
    if _has_infinity(dense):
        feature = int(np.isinf(dense).any(axis=0).argmax())
    elif _has_infinity(sparse.data):
        feature = dense.shape[1] + sparse.indices[np.isinf(sparse.data).argmax()]
    else:
        return
    name = parsed.schema.sources[feature] if parsed.roles else f"x{feature}"
    raise InputError(
        f"Column {name!r} contains infinity. "
        "Replace it with a large number, or with NaN for a missing value."
    )


def _has_infinity(values: Floats) -> bool:
    flat = values.ravel(order="K")
    return any(np.isinf(flat[part]).any() for part in blocks(len(flat), 2**18))
