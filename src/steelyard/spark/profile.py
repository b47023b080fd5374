"""The profile for monitoring, from a sample of a cluster's rows."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from pyspark import RDD

from steelyard.features.encoder import Encoder
from steelyard.monitoring.profile import SAMPLE_ROWS, Profile
from steelyard.spark.blocks import Block, salt_for, uniform
from steelyard.validation.by_class import class_cap
from steelyard.workflows.given_test import stacked

_SAMPLE_CELLS = 2**21


def profile_of(
    blocks: RDD[Block], encoder: Encoder, class_rows: NDArray[np.int64], weighted: bool
) -> Profile | None:
    """Each class is sampled at its own rate, by keys that do not depend on the order of tasks."""
    most = min(SAMPLE_ROWS, _SAMPLE_CELLS // (encoder.schema.dense_width + 1) + 100)
    rates = max(class_cap(class_rows, most), 1) / np.maximum(class_rows, 1)
    # The classes that share a stratum must keep their proportions in it.
    pooled = Profile.pooled_classes(class_rows)
    rates[pooled] = rates[pooled].min(initial=1)

    def sample(block: Block) -> Block:
        keys = uniform(block.ids, salt_for(0, "profile"))
        part = block.take((keys < rates[block.codes]) & (block.weights > 0))
        return replace(part, parsed=replace(part.parsed, vocabularies={}, texts={}))

    def joined(one: Block, other: Block) -> Block:
        names = vars(one).keys() - {"parsed"}
        arrays = {name: np.append(getattr(one, name), getattr(other, name)) for name in names}
        return Block(stacked(one.parsed, other.parsed), **arrays)

    rows = blocks.map(sample).treeReduce(joined)
    if not len(order := np.argsort(rows.ids, kind="stable")):
        return None
    weights = rows.weights[order] if weighted else None
    return Profile.of(encoder, rows.parsed.take(order), rows.codes[order], weights, class_rows)
