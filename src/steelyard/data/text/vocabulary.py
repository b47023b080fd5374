"""The words behind hash buckets, kept so that results can name them."""

import threading
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from steelyard.archive.state import Reader, State
from steelyard.data.text.characters import Stream, to_text
from steelyard.data.text.kernels import Positions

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


def run_starts(values: NDArray[np.generic]) -> NDArray[np.intp]:
    """Where each run of equal values begins."""
    is_start = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=is_start[1:])
    return np.flatnonzero(is_start)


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
        state.require(bool(in_range and complete), "the words of a text column")
        return vocabulary


class WordTally:
    """Counts words over the batches of a corpus, in any order and from any thread."""

    def __init__(self) -> None:
        self._hashes: Hashes = np.empty(0, np.uint64)
        self._counts = np.empty(0, np.int64)
        self._spelled: list[tuple[Hashes, str]] = []
        self._lock = threading.Lock()

    def add(self, stream: Stream, starts: Positions, ends: Positions, hashes: Hashes) -> None:
        order = hashes.argsort()
        firsts = run_starts(hashes[order])
        examples, counts = order[firsts], np.diff(firsts, append=len(order))
        distinct = hashes[examples]
        with self._lock:
            places = self._hashes.searchsorted(distinct)
            known = places < len(self._hashes)
            known[known] = self._hashes[places[known]] == distinct[known]
            self._counts[places[known]] += counts[known]
            new = ~known
            self._hashes = np.insert(self._hashes, places[new], distinct[new])
            self._counts = np.insert(self._counts, places[new], counts[new])
        spelled = _spell(stream, starts[examples[new]], ends[examples[new]])
        self._spelled.append((distinct[new], spelled))

    def vocabulary(self, n_buckets: int) -> Vocabulary:
        if not len(self._hashes):
            return Vocabulary.of(np.empty(0, np.int32), [])
        buckets = to_buckets(self._hashes, n_buckets).astype(np.int32)
        order = np.lexsort((-self._counts, buckets))
        counts = self._counts[order]
        firsts = run_starts(buckets)
        leader = firsts.repeat(np.diff(firsts, append=len(buckets)))
        matters = counts >= _LEAST_SHARE * counts[leader]
        matters &= np.arange(len(buckets)) - leader < _WORDS_PER_BUCKET
        hashes, chunks = zip(*self._spelled, strict=True)
        words = "".join(chunks).split("\n")
        chosen = np.concatenate(hashes).argsort()[order[matters]]
        return Vocabulary.of(buckets[matters], [words[index] for index in chosen.tolist()])


def _spell(stream: Stream, starts: Positions, ends: Positions) -> str:
    """The spans as lines of text."""
    sizes = np.minimum(ends - starts, _LONGEST_SPELLING).astype(np.intp) + 1
    line_ends = sizes.cumsum()
    positions = np.arange(sizes.sum()) + (starts - (line_ends - sizes)).repeat(sizes)
    lines = stream.take(positions, mode="clip")
    lines[line_ends - 1] = ord("\n")
    return to_text(lines)
