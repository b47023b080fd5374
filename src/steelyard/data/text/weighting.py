"""TF-IDF: what is learned from the training texts, and how it weights counts."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.archive.state import Reader, State
from steelyard.data.text.vocabulary import Vocabulary
from steelyard.runtime.threads import blocks

_BLOCK_ROWS = 2048


@dataclass(frozen=True)
class TermWeights:
    n_texts: int
    frequencies: NDArray[np.int32]
    """Per bucket, how many of the training texts have a term in it."""
    vocabulary: Vocabulary

    @classmethod
    def learn(cls, counts: sp.csr_array, vocabulary: Vocabulary | None) -> Self:
        frequencies = np.zeros(counts.shape[1], np.int32)
        np.add.at(frequencies, counts.indices, np.int32(1))
        vocabulary = vocabulary or Vocabulary.of(np.empty(0, np.int32), [])
        return cls(counts.shape[0], frequencies, vocabulary.within(frequencies > 0))

    @cached_property
    def idf(self) -> NDArray[np.float32]:
        return (np.log((1.0 + self.n_texts) / (1.0 + self.frequencies)) + 1).astype(np.float32)

    def apply(self, counts: sp.csr_array, sublinear: bool) -> sp.csr_array:
        """Rows of unit length, which share their indices with the counts."""
        values = np.log(counts.data) + np.float32(1) if sublinear else counts.data.copy()
        for rows in blocks(counts.shape[0], _BLOCK_ROWS):
            starts = counts.indptr[rows.start : rows.stop + 1]
            block = values[starts[0] : starts[-1]]
            block *= self.idf.take(counts.indices[starts[0] : starts[-1]])
            sizes = starts[1:] - starts[:-1]
            filled = sizes > 0
            squares = np.add.reduceat(np.square(block), starts[:-1][filled] - starts[0])
            block /= np.sqrt(squares).repeat(sizes[filled])
        return sp.csr_array((values, counts.indices, counts.indptr), shape=counts.shape)

    def to_state(self) -> State:
        return {
            "n_texts": self.n_texts,
            "frequencies": self.frequencies,
            "vocabulary": self.vocabulary.to_state(),
        }

    @classmethod
    def from_state(cls, state: Reader, n_buckets: int) -> Self:
        n_texts = state.value("n_texts", int)
        frequencies = state.array("frequencies", np.int32, (n_buckets,))
        possible = 0 <= frequencies.min() <= frequencies.max() <= n_texts < 2**63
        state.require(bool(possible), "the document frequencies")
        vocabulary = Vocabulary.from_state(state.section("vocabulary"), n_buckets)
        return cls(n_texts, frequencies, vocabulary)
