"""Reasons by word: what a model credits to subwords goes to the words that hold them."""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.features.blocks import Features
from steelyard.features.encoder import Encoder

_STOP_WORDS = """
    a an the and or of to in on at by for with from as is are was were be been am it its this that
    i my me s t m
    的 地 得 了 着 过 是 在 和 与 及 或 也 都 就 而 之 等 为 对 把 被 从 这 那 个 有 我 你 他 她 它
    一个 我们 可以 以及 です ます ました した して ている
"""
"""A model may use these, but they tell a reader nothing. Negations and question words do."""


class WordCredit:
    """Moves weights by feature from subwords to words. Those of other features stay as they are.

    A subword that no word holds, as a pair of words or a mark, has no name and is left out.
    """

    def __init__(self, encoder: Encoder) -> None:
        counter = encoder.schema.counter
        size = encoder.n_features if counter and counter.subwords else 0
        self._is_shown, self._frequencies = np.ones(size, bool), np.zeros(size)
        pairs = np.hstack([np.empty((2, 0), np.int64), *self._word_subword_pairs(encoder)])
        self._holds = sp.csr_array((np.ones(pairs.shape[1], bool), tuple(pairs)), (size, size))

    def overall(self, weights: NDArray[np.float64]) -> NDArray[np.float64]:
        """A subword's weight is shared among its words, by how many training texts have each."""
        if not len(self._is_shown):
            return weights
        totals = self._frequencies @ self._holds
        gained = self._frequencies * (self._holds @ (weights / totals.clip(1)))
        return np.where(self._is_shown, weights + gained, 0)

    def by_row(self, weights: sp.csr_array, features: Features) -> sp.csr_array:
        """A subword's weight is shared equally among the row's own words that hold it."""
        if not len(self._is_shown):
            return weights
        terms = features.sparse.tocoo()
        words = terms.col + features.dense.shape[1]
        held = self._holds[words].tocoo()
        rows, size = terms.row[held.row].astype(np.int64), weights.shape[1]
        cells, places, holders = np.unique(
            rows * size + held.col, return_inverse=True, return_counts=True
        )
        if len(cells):
            weights.sum_duplicates()
            shares = (weights[cells // size, cells % size] / holders)[places]
            weights = weights + sp.csr_array((shares, (rows, words[held.row])), weights.shape)
        shown = weights.data * self._is_shown[weights.indices]
        return sp.csr_array((shown, weights.indices, weights.indptr), weights.shape)

    def _word_subword_pairs(self, encoder: Encoder) -> Iterator[NDArray[np.int64]]:
        counter, stop_words = encoder.schema.counter, set(_STOP_WORDS.split())
        if counter is None or counter.subwords is None:
            return
        for place, weights in enumerate(encoder.term_weights.values()):
            first = encoder.schema.dense_width + place * counter.n_buckets
            column = slice(first, first + counter.n_buckets)
            buckets, leaders = np.unique(weights.vocabulary.buckets, return_index=True)
            spelled = weights.vocabulary.all_words()
            words = [spelled[leader] for leader in leaders.tolist()]
            self._frequencies[column] = weights.frequencies
            self._is_shown[column] = False
            self._is_shown[first + buckets] = [word not in stop_words for word in words]
            held = counter.subwords_of(words).tocoo()
            yield first + np.array([buckets[held.row], held.col], np.int64)


def word_credit(encoder: Encoder) -> WordCredit:
    """Made once for an encoder, since it reads the whole vocabulary."""
    if encoder not in _made:
        _made[encoder] = WordCredit(encoder)
    return _made[encoder]


_made: WeakKeyDictionary[Encoder, WordCredit] = WeakKeyDictionary()
