"""TF-IDF: what is learned from the training texts, and how it weights counts."""

from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.archive.state import Reader, State
from steelyard.features.matrices import csr_parts
from steelyard.features.text.kernels import scale_rows
from steelyard.features.text.vocabulary import Vocabulary
from steelyard.runtime.errors import note
from steelyard.runtime.limits import MAX_SPARSE_COLUMNS


@dataclass(frozen=True)
class Weighting:
    sublinear_tf: bool
    damp_rare: bool
    """These two are TextVectorizer's parameters."""
    first_subword: int = 0
    """The bucket at which subwords begin, if there are any. They weigh as much as the words."""

    def to_state(self) -> State:
        return {
            "sublinear_tf": self.sublinear_tf,
            "damp_rare": self.damp_rare,
            "first_subword": self.first_subword,
        }

    @classmethod
    def from_state(cls, state: Reader) -> Self:
        first = state.value("first_subword", int) if "first_subword" in state else 0
        state.require(0 <= first <= MAX_SPARSE_COLUMNS, "first_subword is out of range")
        return cls(state.value("sublinear_tf", bool), state.value("damp_rare", bool), first)


@dataclass(frozen=True)
class TermWeights:
    weighting: Weighting
    n_texts: int
    frequencies: NDArray[np.int32]
    """Per bucket, how many of the training texts have a term in it."""
    vocabulary: Vocabulary
    saved_idf: NDArray[np.float32] | None = None
    """From a model file, so that its answers do not depend on today's formula."""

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
        """Per bucket. Damping halves a term that is in one text, and hardly moves a common one."""
        if self.saved_idf is not None:
            return self.saved_idf
        used = np.flatnonzero(self.frequencies > 0)
        damped = self.weighting.damp_rare
        # A training text's own terms have a frequency of 1. Unless a new text's own terms weigh
        # the same, its length differs, and with that the value of every common term.
        frequencies = np.append(
            self.frequencies[used], int(damped or self.weighting.first_subword > 0)
        )
        weights = np.log((1.0 + self.n_texts) / (1.0 + frequencies)) + 1
        if damped:
            weights *= frequencies / (frequencies + 1.0)
        idf = np.full(len(self.frequencies), weights[-1], np.float32)
        idf[used] = weights[:-1]
        return idf

    def joined(self, other: Self) -> Self:
        """A bucket keeps the words of the part in which it is commoner."""
        from_own = self.frequencies >= other.frequencies
        parts = [self.vocabulary.within(from_own), other.vocabulary.within(~from_own)]
        buckets = np.concatenate([part.buckets for part in parts])
        words = b"".join(part.spellings.tobytes() for part in parts).decode().split("\n")
        order = np.argsort(buckets, kind="stable")
        return replace(
            self,
            n_texts=self.n_texts + other.n_texts,
            frequencies=self.frequencies + other.frequencies,
            vocabulary=Vocabulary.of(buckets[order], [words[place] for place in order.tolist()]),
        )

    def apply(self, counts: sp.csr_array) -> sp.csr_array:
        """Rows of unit length, which share their indices with the counts."""
        if counts.shape[1] != len(self.idf):
            raise ValueError("The counts have other buckets than the weights.")
        sublinear = self.weighting.sublinear_tf
        values = np.log(counts.data) + np.float32(1) if sublinear else counts.data.copy()
        starts, buckets, _ = csr_parts(counts)
        scale_rows(starts, buckets, values, self.idf, self.weighting.first_subword)
        return sp.csr_array((values, counts.indices, counts.indptr), shape=counts.shape)

    def to_state(self) -> State:
        used = np.flatnonzero(self.frequencies).astype(np.int32)
        return {
            "n_texts": self.n_texts,
            "buckets": used,
            "frequencies": self.frequencies[used],
            "idf": self.idf[used],
            "unseen_idf": float(self.idf[self.frequencies.argmin()]),
            "vocabulary": self.vocabulary.to_state(),
            "segmenter": version("rjieba") if self._has_chinese() else None,
        }

    def _has_chinese(self) -> bool:
        # In UTF-8, the common Han characters begin with these bytes.
        return bool(np.isin(self.vocabulary.spellings, np.arange(0xE4, 0xEA)).any())

    @classmethod
    def from_state(cls, state: Reader, weighting: Weighting, n_buckets: int) -> Self:
        n_texts, used = state.value("n_texts", int), state.array("buckets", np.int32, (None,))
        state.require(((used >= 0) & (used < n_buckets)).all(), "buckets are out of range")
        frequencies = np.zeros(n_buckets, np.int32)
        frequencies[used] = state.array("frequencies", np.int32, used.shape)
        possible = 0 <= frequencies.min() <= frequencies.max() <= n_texts < 2**63
        state.require(possible and n_texts, "no term can be in more texts than there are")
        unseen = state.value("unseen_idf", float)
        state.require(0 < unseen < 1e6, "term weights are out of range")
        idf = np.full(n_buckets, unseen, np.float32)
        idf[used] = state.array("idf", np.float32, used.shape)
        state.require(((idf > 1e-9) & (idf < 1e6)).all(), "term weights are out of range")
        if "segmenter" in state and (saved := state.value("segmenter", str)) != version("rjieba"):
            note(
                f"The model was trained with rjieba {saved[:20]}, and this is {version('rjieba')}, "
                "which may split Chinese differently. Install that version, or train again."
            )
        vocabulary = Vocabulary.from_state(state.section("vocabulary"), n_buckets)
        return cls(weighting, n_texts, frequencies, vocabulary, idf)
