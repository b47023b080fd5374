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
_TERMS_PER_DOUBT = 50
_MOST_DOUBT = 4.0


@dataclass(frozen=True)
class Weighting:
    """TextVectorizer's parameters of these names."""

    sublinear_tf: bool
    damp_rare: bool


@dataclass(frozen=True)
class TermWeights:
    weighting: Weighting
    n_texts: int
    frequencies: NDArray[np.int32]
    """Per bucket, how many of the training texts have a term in it."""
    vocabulary: Vocabulary

    @classmethod
    def learn(
        cls, weighting: Weighting, counts: sp.csr_array, vocabulary: Vocabulary | None
    ) -> Self:
        frequencies = np.zeros(counts.shape[1], np.int32)
        np.add.at(frequencies, counts.indices, np.int32(1))
        vocabulary = vocabulary or Vocabulary.of(np.empty(0, np.int32), [])
        return cls(weighting, counts.shape[0], frequencies, vocabulary.within(frequencies > 0))

    @cached_property
    def idf(self) -> NDArray[np.float32]:
        """Plain IDF gives most weight to the terms that least can be learned about.

        They then swamp the length of each row. Damping counts a term as half known once it is
        in ``doubt`` texts. Short texts have no terms to spare, so their doubt is small.
        """
        used = np.flatnonzero(self.frequencies > 0)
        damped = self.weighting.damp_rare
        # A training text's own terms have a frequency of 1. Unless a new text's own terms weigh
        # the same, its length differs, and with that the value of every common term.
        frequencies = np.append(self.frequencies[used], int(damped))
        weights = np.log((1.0 + self.n_texts) / (1.0 + frequencies)) + 1
        if damped:
            doubt = min(frequencies[:-1].sum() / self.n_texts / _TERMS_PER_DOUBT, _MOST_DOUBT)
            weights /= 1 + doubt / frequencies
        idf = np.full(len(self.frequencies), weights[-1], np.float32)
        idf[used] = weights[:-1]
        return idf

    def apply(self, counts: sp.csr_array) -> sp.csr_array:
        """Rows of unit length, which share their indices with the counts."""
        sublinear = self.weighting.sublinear_tf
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
    def from_state(cls, state: Reader, weighting: Weighting, n_buckets: int) -> Self:
        n_texts = state.value("n_texts", int)
        frequencies = state.array("frequencies", np.int32, (n_buckets,))
        possible = 0 <= frequencies.min() <= frequencies.max() <= n_texts < 2**63
        state.require(possible and n_texts, "no term can be in more texts than there are")
        vocabulary = Vocabulary.from_state(state.section("vocabulary"), n_buckets)
        return cls(weighting, n_texts, frequencies, vocabulary)
