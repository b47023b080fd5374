"""The public face of text features."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse as sp
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from steelyard.archive.model_file import Saveable
from steelyard.archive.state import Reader, State
from steelyard.features.text.counting import TermCounter, checked_counter
from steelyard.features.text.weighting import TermWeights, Weighting
from steelyard.runtime.errors import InputError


@dataclass(eq=False, repr=False)
class TextVectorizer(TransformerMixin, Saveable, BaseEstimator):
    """Chinese, English or mixed texts to a sparse matrix of hashed TF-IDF weights.

    Parameters
    ----------
    n_features : int
        How many hash buckets, and so columns, there are.
    char_ngrams : (int, int), optional
        Also count every run of characters from the first length to the second.
    user_words : list of str, optional
        Words and phrases to keep whole, such as ``["长尾分布", "c++", "new york"]``.
    sublinear_tf : bool
        Count a term that occurs n times as ``1 + log(n)``.
    damp_rare : bool
        Lower the weight of terms found in very few training texts. False gives textbook IDF.
    n_jobs : int
        Cores to use; -1 is all of them. The result does not depend on it.
    """

    n_features: int = 2**18
    _: KW_ONLY
    char_ngrams: tuple[int, int] | None = None
    user_words: Sequence[str] | None = None
    sublinear_tf: bool = True
    damp_rare: bool = True
    n_jobs: int | None = -1

    def fit(self, X: Iterable[str], y: Any = None) -> Self:
        """Learn how common each term is."""
        self._learn(X)
        return self

    def fit_transform(self, X: Iterable[str], y: Any = None) -> sp.csr_array:
        """Learn from the texts and weight them, reading them only once."""
        counts = self._learn(X)
        return self.weights_.apply(counts)

    def transform(self, X: Iterable[str]) -> sp.csr_array:
        """One float32 row of unit length per text. A missing or empty text gives zeros."""
        check_is_fitted(self)
        counts = self.counter_.count(_as_texts(X), self.n_jobs).counts
        return self.weights_.apply(counts)

    def words(self, column: int) -> list[str]:
        """The words behind a column of the matrix, commonest first."""
        check_is_fitted(self)
        return self.weights_.vocabulary.words(column)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray[Any, Any]:
        """Each column's words, joined by slashes; "#" and its number for a column with none."""
        check_is_fitted(self)
        names = [f"#{column}" for column in range(self.n_features)]
        for column in np.unique(self.weights_.vocabulary.buckets).tolist():
            names[column] = "/".join(self.words(column))
        return np.array(names, dtype=object)

    def term_counter(self) -> TermCounter:
        """The settings that decide which terms a text has, checked."""
        return checked_counter(self.n_features, self.char_ngrams, self.user_words)

    def weighting(self) -> Weighting:
        return Weighting(bool(self.sublinear_tf), bool(self.damp_rare))

    def fitted_state(self) -> State:
        return {"weights": self.weights_.to_state()}

    def restore(self, state: Reader) -> None:
        self.counter_ = self.term_counter()
        self.weights_ = TermWeights.from_state(
            state.section("weights"), self.weighting(), self.n_features
        )

    def _learn(self, X: Iterable[str]) -> sp.csr_array:
        counter = self.term_counter()
        (counts, _), vocabulary = counter.count_and_name(_as_texts(X), self.n_jobs)
        if not counts.shape[0]:
            raise InputError("There are no texts to learn from.")
        self.counter_ = counter
        self.weights_ = TermWeights.learn(self.weighting(), counts, vocabulary)
        return counts

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        return tags


def _as_texts(X: Any) -> Any:
    if isinstance(X, str | bytes):
        raise InputError("Expected a list of texts, not one text. Put it in a list.")
    shape: tuple[int, ...] = getattr(X, "shape", ())
    if len(shape) > 1:
        if shape[1] != 1:
            raise InputError(f"Expected one column of texts, not {shape[1]}. Select one.")
        X = np.asarray(X)[:, 0]
    texts = X.to_pylist() if hasattr(X, "to_pylist") else list(X)
    kinds = set(map(type, texts))
    if all(issubclass(kind, str) for kind in kinds):
        return texts
    if bytes in kinds:
        raise InputError("Texts must be strings, not bytes. Decode them first.")
    from steelyard.cells.frames import from_objects, spelled

    return spelled(from_objects("text", texts)).fill_null("")
