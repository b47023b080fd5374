"""The terms besides words: runs of characters, stems, pairs of words and punctuation marks."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from steelyard.archive.state import Reader, State
from steelyard.features.text.characters import Stream
from steelyard.features.text.kernels import KIND_SHIFT, UNSPACED, Positions
from steelyard.features.text.subword_kernels import hash_subwords
from steelyard.features.text.vocabulary import Hashes

LONGEST_NGRAM = 10
_FURTHEST_REACH = 100_000


@dataclass(frozen=True)
class Subwords:
    """They come from the start of a text, so their cost is bounded and needs no look at a corpus.

    A reach is in letters. A Chinese, Japanese or Korean character counts as two.
    """

    run_reach: int = 120
    """How far runs of characters, and pairs of words, are taken."""
    run_lengths: tuple[int, int] = (3, 5)
    """Inside the words of an alphabet. Chinese, Japanese and Korean have runs of 1 and 2."""
    stem_reach: int = 1200
    """How far stems and marks are taken."""
    stem_length: int = 5
    unspaced_lengths: tuple[int, int] = (2, 4)
    """Of the runs that stand for words, all through a text, in scripts with no segmenter."""

    def hashes(
        self, stream: Stream, text_ends: NDArray[np.int64]
    ) -> tuple[Hashes, NDArray[np.int64]]:
        """Those of all the texts, end to end, and how many each text has."""
        hashes, sizes = np.empty(self.room(text_ends), np.uint64), np.empty_like(text_ends)
        settings = self.run_reach, *self.run_lengths, self.stem_reach, self.stem_length
        return hashes[: hash_subwords(stream, text_ends, settings, hashes, sizes)], sizes

    def room(self, text_ends: NDArray[np.int64]) -> int:
        """A bound on the hashes. A word of one letter has two places at which runs begin."""
        lengths = np.diff(text_ends, prepend=0)
        per_place = self.run_lengths[1] - self.run_lengths[0] + 2
        places = np.minimum(2 * lengths, 2 * self.run_reach + 2)
        return int((np.minimum(lengths, self.stem_reach) + per_place * places).sum())

    def unspaced_runs(self, stream: Stream) -> Iterator[tuple[Positions, Positions]]:
        """For each length, the starts and ends of the runs within stretches of such scripts."""
        is_unspaced = stream >> KIND_SHIFT == UNSPACED
        starts = np.flatnonzero(is_unspaced).astype(np.uint32)
        shortest, longest = self.unspaced_lengths
        for length in range(1, longest + 1):
            starts = starts[is_unspaced[starts + np.uint32(length - 1)]]
            if length >= shortest:
                yield starts, starts + np.uint32(length)

    def to_state(self) -> State:
        return {
            "run_reach": self.run_reach,
            "run_lengths": list(self.run_lengths),
            "stem_reach": self.stem_reach,
            "stem_length": self.stem_length,
            "unspaced_lengths": list(self.unspaced_lengths),
        }

    @classmethod
    def from_state(cls, state: Reader) -> Self:
        def count(name: str) -> int:
            value = state.value(name, int)
            state.require(0 < value <= _FURTHEST_REACH, f"{name} is out of range")
            return value

        def lengths(name: str) -> tuple[int, int]:
            pair = state.values(name, int)
            in_range = len(pair) == 2 and 0 < pair[0] <= pair[1] <= LONGEST_NGRAM
            state.require(in_range, f"{name} are out of range")
            return pair[0], pair[1]

        return cls(
            count("run_reach"),
            lengths("run_lengths"),
            count("stem_reach"),
            count("stem_length"),
            lengths("unspaced_lengths"),
        )
