"""The public face of text features."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse as sp
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from steelyard.archive.model_file import Saveable
from steelyard.archive.state import Reader, State
from steelyard.features.text.counting import TermCounter
from steelyard.features.text.subwords import Subwords
from steelyard.features.text.weighting import TermWeights, Weighting
from steelyard.runtime.errors import InputError

_FULL_COLUMNS = 4
"""More text columns than this share the buckets that this many would have."""


@dataclass(eq=False, repr=False)
class TextVectorizer(TransformerMixin, Saveable, BaseEstimator):
    """Chinese, English or mixed texts to a sparse matrix of hashed TF-IDF weights.

    Parameters
    ----------
    n_features : int
        How many hash buckets, and so columns, there are.
    subwords : bool, optional
        Also count stems, runs of characters and pairs of words, as suits each script. By default
        a classifier that is given these settings does, unless ``char_ngrams`` is set, and the
        vectorizer alone does not.
    char_ngrams : (int, int), optional
        Also count every run of characters from the first length to the second.
    user_words : list of str, optional
        Words and phrases to keep whole, such as ``["长尾分布", "c++", "new york"]``.
    sublinear_tf : bool
        Count a term that occurs n times as ``1 + log(n)``.
    damp_rare : bool, optional
        Lower the weight of terms found in very few training texts. False gives textbook IDF.
        By default it is on for words alone, and off with subwords.
    n_jobs : int
        Cores to use; -1 is all of them. The result does not depend on it.
    """

    n_features: int = 2**18
    _: KW_ONLY
    subwords: bool | None = None
    char_ngrams: tuple[int, int] | None = None
    user_words: Sequence[str] | None = None
    sublinear_tf: bool = True
    damp_rare: bool | None = None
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
        return self._counter(subwords_by_default=False)

    def for_columns(self, n_columns: int) -> tuple[TermCounter, Weighting]:
        """The settings with which a classifier reads each of this many text columns."""
        counter = self._counter(subwords_by_default=self.char_ngrams is None)
        if n_columns > _FULL_COLUMNS:
            # Learners keep arrays with an entry per bucket, whether or not it is used.
            share = max(counter.n_buckets * _FULL_COLUMNS // n_columns, min(counter.n_buckets, 2))
            counter = replace(counter, n_buckets=share)
        return counter, self._weighting(counter)

    def fitted_state(self) -> State:
        settings = self.counter_.to_state() | self.weights_.weighting.to_state()
        return {"text": settings, "weights": self.weights_.to_state()}

    def restore(self, state: Reader) -> None:
        if "text" in state:
            text = state.section("text")
            self.counter_, weighting = TermCounter.from_state(text), Weighting.from_state(text)
        else:
            self.counter_ = self.term_counter()
            weighting = self._weighting(self.counter_)
        state.require(self.counter_.n_buckets == self.n_features, "n_features must be as fitted")
        self.weights_ = TermWeights.from_state(state.section("weights"), weighting, self.n_features)

    def _counter(self, subwords_by_default: bool) -> TermCounter:
        if not isinstance(self.subwords, bool | np.bool_ | None):
            raise InputError(f"subwords must be True, False or None, not {self.subwords!r}.")
        wanted = subwords_by_default if self.subwords is None else self.subwords
        subwords = Subwords() if wanted else None
        return TermCounter.checked(self.n_features, self.char_ngrams, self.user_words, subwords)

    def _weighting(self, counter: TermCounter) -> Weighting:
        first_subword = counter.word_buckets if counter.subwords else 0
        damped = not counter.subwords if self.damp_rare is None else bool(self.damp_rare)
        return Weighting(bool(self.sublinear_tf), damped, first_subword)

    def _learn(self, X: Iterable[str]) -> sp.csr_array:
        counter = self.term_counter()
        (counts, _), vocabulary = counter.count_and_name(_as_texts(X), self.n_jobs)
        if not counts.shape[0]:
            raise InputError("There are no texts to learn from.")
        self.counter_ = counter
        self.weights_ = TermWeights.learn(self._weighting(counter), counts, vocabulary)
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
