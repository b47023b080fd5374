"""The words behind hash buckets, kept so that results can name them."""

import threading
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from steelyard.archive.state import Reader, State
from steelyard.features.text.characters import Stream, to_text
from steelyard.features.text.kernels import Positions, add_to_table
from steelyard.runtime.arrays import run_starts

Hashes = NDArray[np.uint64]

_LONGEST_SPELLING = 40
_WORDS_PER_BUCKET = 4
_LEAST_SHARE = 0.1
"""A word matters in its bucket if it is at least this common, against the commonest there."""


def to_buckets(hashes: Hashes, n_buckets: int) -> NDArray[np.int64]:
    """Scales the top half of each hash, so that sorted hashes give sorted buckets."""
    buckets = hashes >> np.uint64(32)
    buckets *= np.uint64(n_buckets)
    buckets >>= np.uint64(32)
    return buckets.view(np.int64)


@dataclass(frozen=True)
class Vocabulary:
    buckets: NDArray[np.int32]
    """Ascending, with one entry per word. Within a bucket the commonest word is first."""

    spellings: NDArray[np.uint8]
    """The words in UTF-8, each ended by a newline."""

    @classmethod
    def of(cls, buckets: NDArray[np.int32], words: list[str]) -> Self:
        return cls(buckets, np.frombuffer("\n".join([*words, ""]).encode(), np.uint8))

    def words(self, bucket: int) -> list[str]:
        first, last = self.buckets.searchsorted(np.array([bucket, bucket + 1], np.int32))
        spelled = self.spellings[self._starts[first] : self._starts[last]]
        return spelled.tobytes().decode(errors="replace").split("\n")[:-1]

    def all_words(self) -> list[str]:
        """One for each entry of ``buckets``."""
        return self.spellings.tobytes().decode(errors="replace").split("\n")[:-1]

    def within(self, used: NDArray[np.bool_]) -> Self:
        """Only the words of the buckets marked as used."""
        kept = used[self.buckets]
        return type(self)(self.buckets[kept], self.spellings[kept.repeat(np.diff(self._starts))])

    @cached_property
    def _starts(self) -> NDArray[np.intp]:
        return np.append(0, np.flatnonzero(self.spellings == ord("\n")) + 1)

    def to_state(self) -> State:
        # Steps between buckets are small, and compress far better than the buckets do.
        steps = np.diff(self.buckets, prepend=np.int32(0))
        return {"bucket_steps": steps, "spellings": self.spellings}

    @classmethod
    def from_state(cls, state: Reader, n_buckets: int) -> Self:
        steps = state.array("bucket_steps", np.int32, (None,))
        spellings = state.array("spellings", np.uint8, (None,))
        in_range = steps.min(initial=0) >= 0 and steps.sum(dtype=np.int64) < n_buckets
        vocabulary = cls(steps.cumsum(dtype=np.int32), spellings)
        starts = vocabulary._starts
        complete = len(starts) == len(steps) + 1 and starts[-1] == len(spellings)
        state.require(bool(in_range and complete), "each word must have one bucket, in range")
        return vocabulary


class WordTally:
    """Counts words over the batches of a corpus, in any order and from any thread."""

    def __init__(self) -> None:
        self._table = np.zeros((0, 2), np.uint64)
        self._n_words = 0
        self._spelled: list[tuple[Hashes, str]] = []
        self._lock = threading.Lock()

    def add(self, stream: Stream, starts: Positions, ends: Positions, hashes: Hashes) -> None:
        is_new = np.empty(len(hashes), bool)
        with self._lock:
            self._make_room(self._n_words + len(hashes))
            add_to_table(self._table, hashes, np.ones_like(hashes), is_new)
            self._n_words += int(np.count_nonzero(is_new))
        new = np.flatnonzero(is_new)
        self._spelled.append((hashes[new], _spell(stream, starts[new], ends[new])))

    def vocabulary(self, n_buckets: int) -> Vocabulary:
        if not self._n_words:
            return Vocabulary.of(np.empty(0, np.int32), [])
        hashes, counts = self._entries()
        by_hash = hashes.argsort()
        buckets = to_buckets(hashes[by_hash], n_buckets).astype(np.int32)
        order = np.lexsort((~counts[by_hash], buckets))
        counts = counts[by_hash[order]]
        firsts = run_starts(buckets)
        leader = firsts.repeat(np.diff(firsts, append=len(buckets)))
        matters = counts >= _LEAST_SHARE * counts[leader]
        matters &= np.arange(len(buckets)) - leader < _WORDS_PER_BUCKET
        spelled_hashes, chunks = zip(*self._spelled, strict=True)
        words = "".join(chunks).split("\n")
        chosen = np.concatenate(spelled_hashes).argsort()[order[matters]]
        return Vocabulary.of(buckets[matters], [words[index] for index in chosen.tolist()])

    def _entries(self) -> tuple[Hashes, NDArray[np.uint64]]:
        used = self._table[:, 1] > 0
        return self._table[used, 0], self._table[used, 1]

    def _make_room(self, n_words: int) -> None:
        needed = n_words + n_words // 4
        if needed >= len(self._table):
            hashes, counts = self._entries()
            self._table = np.zeros((1 << needed.bit_length(), 2), np.uint64)
            add_to_table(self._table, hashes, counts, np.empty(len(hashes), bool))


def _spell(stream: Stream, starts: Positions, ends: Positions) -> str:
    """The spans as lines of text."""
    sizes = np.minimum(ends - starts, _LONGEST_SPELLING).astype(np.intp) + 1
    line_ends = sizes.cumsum()
    positions = np.arange(sizes.sum()) + (starts - (line_ends - sizes)).repeat(sizes)
    lines = stream.take(positions, mode="clip")
    lines[line_ends - 1] = ord("\n")
    return to_text(lines)
