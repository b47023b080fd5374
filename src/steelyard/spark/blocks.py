"""Training rows, read once into blocks that stay on the executors' disks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyspark import RDD, StorageLevel
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from steelyard.features.matrices import number_features
from steelyard.features.parsed import Parsed
from steelyard.features.row_keys import Keys, row_keys
from steelyard.spark.frame_columns import Labels
from steelyard.spark.tasks import Batches, column, from_batches, require_columns
from steelyard.validation.copies import portable_keys, text_hash
from steelyard.validation.examples import check_weights

_LABEL, _WEIGHT, _GROUP = "steelyard label", "steelyard weight", "steelyard group"


@dataclass(frozen=True)
class Block:
    """Nothing here depends on a row's position, so a task that is run again gives the same."""

    parsed: Parsed
    codes: NDArray[np.int32]
    weights: NDArray[np.float64]
    keys: Keys
    """Equal for copies."""

    ids: Keys
    """These tell apart the copies in one partition."""

    groups: Keys
    """Equal for rows that are held out together. At first the user's groups, or else 0."""

    def take(self, chosen: NDArray[np.bool_]) -> Self:
        rows = np.flatnonzero(chosen)
        arrays = {name: part[rows] for name, part in vars(self).items() if name != "parsed"}
        return replace(self, parsed=self.parsed.take(rows), **arrays)


def hashed(*columns: NDArray[Any], salt: int = 0) -> Keys:
    """A hash of each row of columns of 64 bits."""
    bits = np.column_stack([part.view(np.uint64) for part in columns]) ^ np.uint64(salt)
    return row_keys(number_features(bits.view(np.uint32) + 1.0), 1)


def uniform(keys: Keys, salt: int) -> NDArray[np.float64]:
    """A number in [0, 1) for each key. Each salt gives other numbers."""
    return (hashed(keys, salt=salt) >> np.uint64(11)) * 2.0**-53


def salt_for(seed: int, purpose: str) -> int:
    return text_hash(f"{purpose} {seed}")


@contextmanager
def stored_blocks(
    frame: DataFrame,
    names: list[str],
    read: Callable[[pa.RecordBatch], Parsed],
    labels: Labels,
    label: str,
    weight: str | None = None,
    group: str | None = None,
) -> Iterator[RDD[Block]]:
    """``read`` parses the columns ``names``. Rows with no label or no weight are left out."""
    require_columns(frame, [name for name in (weight, group) if name])
    named = F.when(column(group).isNotNull(), F.xxhash64(column(group))) if group else F.lit(None)
    chosen = frame.select(
        *map(column, names),
        column(label).alias(_LABEL),
        (column(weight).try_cast("double") if weight else F.lit(1.0)).alias(_WEIGHT),
        F.coalesce(named, F.lit(0)).cast("long").alias(_GROUP),
    )

    def to_blocks(batches: Batches) -> Iterator[Block]:
        counter = _CopyCounter()
        for batch in batches:
            codes = labels.coded(batch[_LABEL])
            weights = batch[_WEIGHT].to_numpy(zero_copy_only=False)
            kept = (codes >= 0) & (weights != 0)
            if not kept.any():
                continue
            check_weights(weights[kept], int(kept.sum()))
            batch, codes, weights = batch.filter(kept), codes[kept], weights[kept]
            parsed, groups = read(batch.select(names)), batch[_GROUP].to_numpy().astype(np.uint64)
            keys = portable_keys(parsed)
            contents = hashed(keys, groups, weights, codes.astype(np.int64))
            ids = hashed(contents, counter.earlier(contents))
            yield Block(parsed, codes, weights, keys, ids, groups)

    blocks = from_batches(chosen, to_blocks).persist(StorageLevel.DISK_ONLY)
    try:
        yield blocks
    finally:
        blocks.unpersist()


class _CopyCounter:
    def __init__(self) -> None:
        self._runs: list[Keys] = []
        """Sorted, and each under half as long as the one before, so that few are searched."""

    def earlier(self, keys: Keys) -> NDArray[np.int64]:
        """For each key, how many times it has come before."""
        order = np.argsort(keys, kind="stable")
        run = keys[order]
        counts = np.arange(len(run)) - run.searchsorted(run)
        for seen in self._runs:
            counts += seen.searchsorted(run, "right") - seen.searchsorted(run)
        while self._runs and len(self._runs[-1]) <= 2 * len(run):
            run = np.sort(np.concatenate([self._runs.pop(), run]), kind="stable")
        self._runs.append(run)
        earlier = np.empty(len(keys), np.int64)
        earlier[order] = counts
        return earlier
