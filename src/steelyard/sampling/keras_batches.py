"""Balanced batches as a Keras data set. It has its own module, since Keras is slow to import."""

import importlib
from typing import Any

from steelyard.sampling.batches import Batches

try:
    _Dataset: Any = importlib.import_module("keras").utils.Sequence
except ImportError:
    _Dataset = object


class BalancedBatchGenerator(Batches, _Dataset):
    """The batches of `balanced_batch_generator` as a sequence, which Keras's `fit` takes.

    Attributes
    ----------
    sampler_ : sampler
    indices_ : ndarray
        The rows, in the order of the batches.
    """
