"""Active learning: a varied batch of rows whose labels would teach most about the rare classes."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.preprocessing import normalize

from steelyard.features.blocks import Features
from steelyard.features.parsing import parse
from steelyard.runtime.allowed import COUNT, check_allowed
from steelyard.runtime.arrays import Floats, Integers, take_rows
from steelyard.runtime.errors import InputError
from steelyard.runtime.limits import check_limit
from steelyard.validation.copies import as_learned, portable_keys

_LARGEST_BATCH = 5_000
_SHORTLIST = 5_000
_SHORTLIST_PER_ROW = 4
# A row of which the model is certain still competes, by its distance from the chosen ones.
_LEAST_DOUBT = 1e-6
# Two typical rows of a table then have a similarity of 0.05, about that of two unrelated texts.
_KERNEL_RATE = 3.0


def choose_batch(model: Any, X: Any, count: int) -> NDArray[np.intp]:
    """Greedily by uncertainty, times expected rarity, times distance from the rows chosen so far.

    Each choice counts toward its likely classes, so that no one rare class takes the batch.
    """
    X = _read(model, X)
    rows, probabilities, sizes, is_new = _ranked(model, X, count)
    similarity = _Similarity.of(model, X, rows)
    doubt = _doubt(probabilities) * is_new
    nearest, chosen = np.zeros(len(rows)), np.empty(min(count, len(rows)), np.intp)
    for number in range(len(chosen)):
        gains = doubt * (probabilities @ (1 / (sizes + 1))) * (1 - nearest).clip(_LEAST_DOUBT)
        gains[chosen[:number]] = -1
        best = chosen[number] = gains.argmax()
        sizes = sizes + probabilities[best]
        if similarity:
            nearest = np.maximum(nearest, similarity.to(int(best)))
    return rows[chosen]


def shortlist(model: Any, X: Any, count: int) -> NDArray[np.intp]:
    """In order, the positions among which a batch of ``count`` is chosen."""
    return np.sort(_ranked(model, _read(model, X), count)[0])


def shortlist_size(count: int) -> int:
    check_allowed({"count": count}, {"count": COUNT})
    check_limit(count, _LARGEST_BATCH, "rows to label", "Label fewer, retrain, and ask again.")
    return max(_SHORTLIST, _SHORTLIST_PER_ROW * count)


def _read(model: Any, X: Any) -> Any:
    return model._parse(X) if model.takes_parsed else X


def _ranked(
    model: Any, X: Any, count: int
) -> tuple[NDArray[np.intp], Floats, Floats, NDArray[np.bool_]]:
    """The shortlist, its probabilities, the classes' sizes, and which of its rows are new."""
    size = shortlist_size(count)
    probabilities = model.predict_proba(X)
    sizes = getattr(model, "class_sizes_", probabilities.sum(axis=0))
    is_new = np.ones(len(probabilities), bool)
    if model.takes_parsed and len(probabilities):
        keys = portable_keys(as_learned(X, model.encoder_))
        is_new = np.bincount(np.unique(keys, return_index=True)[1], minlength=len(keys)) > 0
        if sketch := model.training_sketch:
            is_new &= ~sketch.holds(keys)
    gains = _doubt(probabilities) * (probabilities @ (1 / (sizes + 1))) * is_new
    rows = np.argsort(-gains, kind="stable")[:size]
    return rows, probabilities[rows], sizes, is_new[rows]


def _doubt(probabilities: Floats) -> Floats:
    return np.asarray((1 - probabilities.max(axis=1)).clip(_LEAST_DOUBT))


class _Similarity:
    """From 0 to 1: the cosine of the terms, a Gaussian kernel of the columns, or their mean."""

    def __init__(self, features: Features) -> None:
        self.terms = None
        if features.sparse.nnz:
            terms = features.sparse[:, np.unique(features.sparse.indices)]
            terms.data = np.nan_to_num(terms.data)
            self.terms = normalize(terms).tocsc()
            self.rows_of_terms = self.terms.tocsr()
        is_number = features.levels == 0
        self.levels = np.nan_to_num(features.dense[:, ~is_number], nan=-1)
        # Ranks, so that neither a unit nor an outlier decides the distance.
        numbers = features.dense[:, is_number]
        ranks = np.empty(numbers.shape, np.float32)
        for place, column in enumerate(numbers.T):
            ranks[:, place] = np.sort(column).searchsorted(column)
        self.numbers = (ranks - ranks.mean(axis=0)) / ranks.std(axis=0).clip(1e-6)
        self.squares = np.einsum("ij,ij->i", self.numbers, self.numbers)

    @classmethod
    def of(cls, model: Any, X: Any, rows: Integers) -> "_Similarity | None":
        """None if the model is another library's, and takes rows that we cannot read."""
        if not len(rows):
            return None
        if model.takes_parsed:
            return cls(model._encode(X.take(rows)))
        with suppress(InputError, TypeError):
            return cls(parse(take_rows(X, rows)).raw)
        return None

    def to(self, row: int) -> Floats:
        parts = []
        if self.terms is not None:
            own = self.rows_of_terms[[row]]
            parts.append(self.terms[:, own.indices] @ own.data)
        distances = self.squares + self.squares[row] - 2 * self.numbers @ self.numbers[row]
        distances = distances + 2 * (self.levels != self.levels[row]).sum(axis=1)
        if typical := distances.mean():
            parts.append(np.exp(-_KERNEL_RATE * distances / typical))
        return np.asarray(np.mean(parts, axis=0) if parts else np.ones(len(distances)))
