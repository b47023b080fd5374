"""Texts to a sparse matrix of term counts. Nothing is learned, so nothing can leak."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.archive.state import Reader, State
from steelyard.features.text.characters import (
    HAN_RANGES,
    SPACE,
    Stream,
    normalise,
    phrase_pattern,
    to_stream,
)
from steelyard.features.text.kernels import (
    GAP,
    KIND_SHIFT,
    UNSPACED,
    Positions,
    find_words,
    hash_spans,
)
from steelyard.features.text.segment import Segmenter
from steelyard.features.text.subword_kernels import mark_unspaced
from steelyard.features.text.subwords import LONGEST_NGRAM, Subwords
from steelyard.features.text.vocabulary import Vocabulary, WordTally, to_buckets
from steelyard.runtime import progress
from steelyard.runtime.allowed import is_count
from steelyard.runtime.arrays import run_starts
from steelyard.runtime.errors import InputError
from steelyard.runtime.limits import MAX_DOCUMENT_CHARACTERS, MAX_SPARSE_COLUMNS, check_limit
from steelyard.runtime.threads import map_threads, worker_count

_BATCH_CHARACTERS = 300_000
_MOST_WORKERS = 8
_NGRAMS_NAMED = 2_000_000
_WORD_SEED, _NGRAM_SEED = 0x243F6A8885A308D3, 0x13198A2E03707344
_ALL_HAN = re.compile(f"[{HAN_RANGES}]+")


class Counted(NamedTuple):
    counts: sp.csr_array
    keys: NDArray[np.uint64]
    """Equal for texts that differ only in case, width, spacing or punctuation."""


@dataclass(frozen=True)
class TermCounter:
    n_buckets: int
    char_ngrams: tuple[int, int] | None
    user_words: tuple[str, ...]
    subwords: Subwords | None = None

    @property
    def word_buckets(self) -> int:
        """Words have the first buckets. Subwords have the rest, and so never hide in a word's."""
        return self.n_buckets // 2 if self.subwords else self.n_buckets

    def count(self, texts: Any, n_jobs: int | None, tally: WordTally | None = None) -> Counted:
        """``texts`` is a list or a Polars series of strings. ``tally`` is told of every term."""
        batches = _batches(_lengths(texts))
        if not batches:
            no_rows = sp.csr_array((0, self.n_buckets), dtype=np.float32)
            return Counted(no_rows, np.empty(0, np.uint64))
        workers = min(worker_count(n_jobs), len(batches), _MOST_WORKERS)
        with Segmenter(self._han_words, len(batches), parallel=workers > 1) as segmenter:
            if len(batches) == 1:
                return self._count_batch(list(texts), segmenter, tally)
            with progress.task("Finding words", len(texts)) as advance:

                def count_batch(rows: slice) -> Counted:
                    counted = self._count_batch(list(texts[rows]), segmenter, tally)
                    advance(len(counted.keys))
                    return counted

                counts, keys = zip(*map_threads(count_batch, batches, workers), strict=True)
        return Counted(sp.vstack(counts, format="csr"), np.concatenate(keys))

    def count_and_name(self, texts: Any, n_jobs: int | None) -> tuple[Counted, Vocabulary]:
        tally, stride = WordTally(), 1
        if self.char_ngrams:
            # Distinct n-grams, unlike words, keep pace with the corpus: name those of a sample.
            shortest, longest = self.char_ngrams
            stride += int(_lengths(texts).sum()) * (longest - shortest + 1) // _NGRAMS_NAMED
        counted = self.count(texts[::stride], n_jobs, tally)
        if stride > 1:
            counted = self.count(texts, n_jobs)
        return counted, tally.vocabulary(self.word_buckets)

    def subwords_of(self, words: Sequence[str]) -> sp.csr_array:
        """Words by buckets: the counts of each one's subwords."""
        parts = [
            self._to_matrix(self._subword_cells(*to_stream(words[rows])), rows.stop - rows.start)
            for rows in _batches(_lengths(words))
        ]
        return sp.vstack(parts or [sp.csr_array((0, self.n_buckets))], format="csr")

    def to_state(self) -> State:
        return {
            "n_features": self.n_buckets,
            "char_ngrams": list(self.char_ngrams or ()),
            "user_words": list(self.user_words),
            "subwords": self.subwords and self.subwords.to_state(),
        }

    @classmethod
    def from_state(cls, state: Reader) -> Self:
        return cls.checked(
            state.value("n_features", int),
            state.values("char_ngrams", int) or None,
            state.values("user_words", str),
            Subwords.from_state(state.section("subwords")) if "subwords" in state else None,
        )

    @classmethod
    def checked(cls, n_features: Any, lengths: Any, words: Any, subwords: Subwords | None) -> Self:
        if not (is_count(n_features) and n_features <= MAX_SPARSE_COLUMNS):
            raise InputError(f"n_features must be a whole number from 1 to {MAX_SPARSE_COLUMNS:,}.")
        if subwords and n_features < 2:
            raise InputError("Subwords need n_features of 2 or more. Raise it, or turn them off.")
        if lengths is not None and not _is_length_range(lengths):
            raise InputError(
                f"char_ngrams must be a shortest and a longest length up to {LONGEST_NGRAM}, "
                f"such as (2, 4), not {lengths!r}."
            )
        if words is not None and not _is_word_list(words):
            raise InputError("user_words must be a list of strings.")
        ngrams = None if lengths is None else (int(lengths[0]), int(lengths[1]))
        return cls(int(n_features), ngrams, tuple(sorted(words or ())), subwords)

    @cached_property
    def _dictionary(self) -> list[str]:
        return sorted({" ".join(normalise(word).split()) for word in self.user_words} - {""})

    @cached_property
    def _han_words(self) -> tuple[str, ...]:
        return tuple(filter(_ALL_HAN.fullmatch, self._dictionary))

    @cached_property
    def _phrases(self) -> re.Pattern[str] | None:
        return phrase_pattern(word for word in self._dictionary if not _ALL_HAN.fullmatch(word))

    def _count_batch(
        self, texts: Sequence[str], segmenter: Segmenter, tally: WordTally | None
    ) -> Counted:
        stream, text_ends = to_stream(texts, self._phrases)
        words = self._word_spans(stream, segmenter)
        cells = [self._cells(stream, text_ends, *spans, _WORD_SEED, tally) for spans in words]
        if self.subwords:
            cells.append(self._subword_cells(stream, text_ends))
        if self.char_ngrams:
            spans = _character_spans(stream, text_ends, *self.char_ngrams)
            cells.extend(self._cells(*span, _NGRAM_SEED, tally) for span in spans)
        counts = self._to_matrix(np.concatenate(cells), len(texts))
        bounds, keys = np.zeros(len(texts) + 1, np.uint32), np.empty(len(texts), np.uint64)
        bounds[1:] = text_ends
        hash_spans(stream, bounds[:-1], bounds[1:], _WORD_SEED, True, keys)
        return Counted(counts, keys)

    def _word_spans(
        self, stream: Stream, segmenter: Segmenter
    ) -> list[tuple[Positions, Positions]]:
        has_unspaced = self.subwords is not None and mark_unspaced(stream)
        starts, ends = np.empty_like(stream), np.empty_like(stream)
        n_words = find_words(stream, segmenter.word_lengths(stream), starts, ends)
        starts, ends = starts[:n_words], ends[:n_words]
        if not (self.subwords and has_unspaced):
            return [(starts, ends)]
        is_word = stream[starts] >> KIND_SHIFT != UNSPACED
        return [(starts[is_word], ends[is_word]), *self.subwords.unspaced_runs(stream)]

    def _subword_cells(self, stream: Stream, text_ends: NDArray[np.int64]) -> NDArray[np.int64]:
        assert self.subwords
        hashes, sizes = self.subwords.hashes(stream, text_ends)
        cells = to_buckets(hashes, self.n_buckets - self.word_buckets)
        cells += ((np.arange(len(text_ends)) << 32) + self.word_buckets).repeat(sizes)
        return cells

    def _cells(
        self,
        stream: Stream,
        text_ends: NDArray[np.int64],
        starts: Positions,
        ends: Positions,
        seed: int,
        tally: WordTally | None,
    ) -> NDArray[np.int64]:
        """For each span, its text in the high half of an integer and its bucket in the low."""
        hashes = np.empty(len(starts), np.uint64)
        hash_spans(stream, starts, ends, seed, False, hashes)
        if tally is not None:
            tally.add(stream, starts, ends, hashes)
        spans_per_text = starts.searchsorted(text_ends.astype(np.uint32))
        spans_per_text[1:] -= spans_per_text[:-1]
        cells = to_buckets(hashes, self.word_buckets)
        cells |= (np.arange(len(text_ends)) << 32).repeat(spans_per_text)
        return cells

    def _to_matrix(self, cells: NDArray[np.int64], n_texts: int) -> sp.csr_array:
        cells.sort()
        firsts = run_starts(cells)
        counts = np.diff(firsts, append=len(cells)).astype(np.float32)
        cells = cells[firsts]
        row_starts = cells.searchsorted(np.arange(n_texts + 1) << 32).astype(np.int32)
        buckets = cells.astype(np.int32)
        return sp.csr_array((counts, buckets, row_starts), shape=(n_texts, self.n_buckets))


def _lengths(texts: Any) -> NDArray[np.int64]:
    if isinstance(texts, list):
        lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    else:
        lengths = texts.str.len_chars().to_numpy().astype(np.int64)
    longest = int(lengths.max(initial=0))
    check_limit(longest, MAX_DOCUMENT_CHARACTERS, "characters in one text", "Split or shorten it.")
    return lengths


def _batches(lengths: NDArray[np.int64]) -> list[slice]:
    firsts = run_starts((lengths + 1).cumsum() // _BATCH_CHARACTERS).tolist()
    return [slice(start, stop) for start, stop in pairwise([*firsts, len(lengths)])]


def _character_spans(
    stream: Stream, text_ends: NDArray[np.int64], shortest: int, longest: int
) -> Iterator[tuple[Stream, NDArray[np.int64], Positions, Positions]]:
    """Every n-gram of each length, where any run of gaps counts as one space."""
    is_gap = stream >> KIND_SHIFT == GAP
    kept = ~is_gap
    kept[1:] |= ~is_gap[:-1]
    stream, text_ends = (
        np.where(is_gap, np.uint32(SPACE), stream)[kept],
        kept.cumsum()[text_ends - 1],
    )
    # Each text now ends in just one gap, unless it is empty.
    room = text_ends.repeat(np.diff(text_ends, prepend=0)) - np.arange(len(stream)) - 1
    for length in range(shortest, longest + 1):
        starts = np.flatnonzero(room >= length).astype(np.uint32)
        yield stream, text_ends, starts, starts + np.uint32(length)


def _is_length_range(lengths: Any) -> bool:
    pair = isinstance(lengths, tuple | list) and len(lengths) == 2 and all(map(is_count, lengths))
    return bool(pair and lengths[0] <= lengths[1] <= LONGEST_NGRAM)


def _is_word_list(words: object) -> bool:
    return isinstance(words, list | tuple) and all(isinstance(word, str) for word in words)
