"""What is added up over all the training rows: class sizes, levels and term frequencies."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pyspark import RDD

from steelyard.data.encoder import Encoder
from steelyard.data.limits import MAX_LEVELS
from steelyard.data.schema import Schema
from steelyard.data.text.vocabulary import Vocabulary
from steelyard.data.text.weighting import TermWeights
from steelyard.runtime.errors import note
from steelyard.spark.blocks import Block
from steelyard.spark.tasks import merged
from steelyard.spark.units import FewUnits

_LEVELS_COUNTED = 4 * MAX_LEVELS
_BYTES_BESIDE_FEATURES = 24


@dataclass(frozen=True)
class Census:
    counts: NDArray[np.int64]
    sizes: NDArray[np.float64]
    """Per class: the rows, and their weight."""

    n_bytes: int
    few: FewUnits
    schema: Schema
    rows_like_terms: int
    levels: dict[str, Counter[str]]
    term_weights: dict[str, TermWeights]

    @classmethod
    def of(cls, blocks: RDD[Block], n_classes: int) -> Self:
        return merged(blocks.map(lambda block: cls._of_block(block, n_classes)), cls.joined)

    @classmethod
    def _of_block(cls, block: Block, n_classes: int) -> Self:
        parsed, raw = block.parsed, block.parsed.raw
        levels = {}
        for name, position in parsed.schema.category_positions.items():
            used, counts = np.unique(raw.dense[:, position], return_counts=True)
            pairs = zip(used.tolist(), counts.tolist(), strict=True)
            levels[name] = Counter({parsed.levels[name][int(c)]: n for c, n in pairs if c == c})
        stored = raw.dense.nbytes + raw.sparse.data.nbytes + 4 * raw.sparse.nnz
        return cls(
            np.bincount(block.codes, minlength=n_classes),
            np.bincount(block.codes, block.weights, n_classes).astype(np.float64),
            stored + _BYTES_BESIDE_FEATURES * len(raw),
            FewUnits.of(block.units, block.codes),
            parsed.schema,
            len(raw) * parsed.schema.terms,
            levels,
            Encoder(1).fit(parsed).term_weights,
        )

    def joined(self, other: Self) -> Self:
        return type(self)(
            self.counts + other.counts,
            self.sizes + other.sizes,
            self.n_bytes + other.n_bytes,
            self.few.joined(other.few),
            self.schema,
            self.rows_like_terms + other.rows_like_terms,
            {
                name: _commonest(own + other.levels[name], _LEVELS_COUNTED)
                for name, own in self.levels.items()
            },
            {
                name: joined_weights(own, other.term_weights[name])
                for name, own in self.term_weights.items()
            },
        )

    @property
    def weighted(self) -> bool:
        return bool((self.sizes != self.counts).any())

    def encoder(self) -> Encoder:
        """What `Encoder.fit` would learn from all the rows at once."""
        encoder = Encoder(1, "ForestClassifier")
        encoder.schema = replace(
            self.schema, terms=bool(2 * self.rows_like_terms > self.counts.sum())
        )
        encoder.levels = np.zeros(self.schema.dense_width, np.int32)
        encoder.categories, encoder.term_weights = {}, self.term_weights
        for name, position in self.schema.category_positions.items():
            if len(self.levels[name]) > MAX_LEVELS:
                note(f"In column {name!r}, levels past the {MAX_LEVELS:,} commonest are missing.")
            used = sorted(_commonest(self.levels[name], MAX_LEVELS))
            encoder.categories[name] = {level: code for code, level in enumerate(used)}
            encoder.levels[position] = max(len(used), 1)
        return encoder


def joined_weights(first: TermWeights, second: TermWeights) -> TermWeights:
    """A bucket keeps the words of the part in which it is commoner."""
    from_first = first.frequencies >= second.frequencies
    parts = [first.vocabulary.within(from_first), second.vocabulary.within(~from_first)]
    buckets = np.concatenate([part.buckets for part in parts])
    words = b"".join(part.spellings.tobytes() for part in parts).decode().split("\n")
    order = np.argsort(buckets, kind="stable")
    return replace(
        first,
        n_texts=first.n_texts + second.n_texts,
        frequencies=first.frequencies + second.frequencies,
        vocabulary=Vocabulary.of(buckets[order], [words[place] for place in order.tolist()]),
    )


def _commonest(levels: Counter[str], most: int) -> Counter[str]:
    if len(levels) <= most:
        return levels
    return Counter(dict(sorted(levels.items(), key=lambda pair: (-pair[1], pair[0]))[:most]))
