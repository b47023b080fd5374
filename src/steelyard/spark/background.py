"""The background for SHAP values, from a sample of a cluster's rows."""

import numpy as np
from pyspark import RDD

from steelyard.features.background import SAMPLE_ROWS, Background, Sample, merged_samples
from steelyard.features.encoder import Encoder
from steelyard.spark.blocks import Block, salt_for, uniform


def background_of(blocks: RDD[Block], encoder: Encoder) -> Background:
    """From the rows with the least random keys, which do not depend on the order of the tasks."""

    def sample(block: Block) -> Sample:
        counted = np.flatnonzero(block.weights)
        keys = uniform(block.ids[counted], salt_for(0, "background"))
        kept = np.argsort(keys)[:SAMPLE_ROWS]
        return keys[kept], encoder.transform(block.parsed.take(counted[kept]))

    return Background.of(blocks.map(sample).treeReduce(merged_samples)[1])
