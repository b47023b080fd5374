"""What is added up over all the training rows: class sizes, levels and term frequencies."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pyspark import RDD

from steelyard.features.encoder import Encoder
from steelyard.features.schema import Schema
from steelyard.features.statistics import ColumnStatistics
from steelyard.spark.blocks import Block
from steelyard.spark.groups import SmallClassGroups
from steelyard.spark.tasks import merged

_BYTES_BESIDE_FEATURES = 24


@dataclass(frozen=True)
class DatasetStatistics:
    counts: NDArray[np.int64]
    sizes: NDArray[np.float64]
    """Per class: the rows, and their weight."""

    n_bytes: int
    few: SmallClassGroups
    rows_like_terms: int
    columns: ColumnStatistics

    @classmethod
    def of(cls, blocks: RDD[Block], n_classes: int) -> Self:
        return merged(blocks.map(lambda block: cls._of_block(block, n_classes)), cls.joined)

    @property
    def weighted(self) -> bool:
        return bool((self.sizes != self.counts).any())

    @classmethod
    def _of_block(cls, block: Block, n_classes: int) -> Self:
        raw = block.parsed.raw
        stored = raw.dense.nbytes + raw.sparse.data.nbytes + 4 * raw.sparse.nnz
        return cls(
            np.bincount(block.codes, minlength=n_classes),
            np.bincount(block.codes, block.weights, n_classes).astype(np.float64),
            stored + _BYTES_BESIDE_FEATURES * len(raw),
            SmallClassGroups.of(block.groups, block.codes),
            len(raw) * raw.terms,
            ColumnStatistics.of(block.parsed),
        )

    def joined(self, other: Self) -> Self:
        return type(self)(
            self.counts + other.counts,
            self.sizes + other.sizes,
            self.n_bytes + other.n_bytes,
            self.few.joined(other.few),
            self.rows_like_terms + other.rows_like_terms,
            self.columns.joined(other.columns),
        )

    @property
    def schema(self) -> Schema:
        return replace(
            self.columns.schema, terms=bool(2 * self.rows_like_terms > self.counts.sum())
        )

    def encoder(self) -> Encoder:
        return Encoder(1, "ForestClassifier").learn(replace(self.columns, schema=self.schema))
