"""The public face of pretrained embeddings."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from steelyard.archive.model_file import Saveable
from steelyard.archive.state import Reader, State
from steelyard.embeddings.encoder import SentenceEncoder
from steelyard.embeddings.hub import open_encoder
from steelyard.embeddings.language import default_model
from steelyard.features.text.vectorizer import _as_texts
from steelyard.runtime.allowed import is_count
from steelyard.runtime.errors import InputError


@dataclass(eq=False, repr=False)
class TextEmbedder(TransformerMixin, Saveable, BaseEstimator):
    """Texts to vectors of their meaning, by a pretrained model. Needs ``steelyard[embeddings]``.

    Parameters
    ----------
    model : str or path
        A name on the Hugging Face hub, or a folder. "auto" takes a small English model or a small
        multilingual one, by the texts that `fit` is given.
    max_tokens : int, optional
        Only this many tokens of a text are read. By default, the model's own limit.
    prefix : str, optional
        Put before each text, for models that expect one, such as "query: ".
    n_jobs : int
        Cores to use; -1 is all of them. The result does not depend on it.

    Attributes
    ----------
    model_ : str
        The model that was chosen.
    """

    model: str | os.PathLike[str] = "auto"
    _: KW_ONLY
    max_tokens: int | None = None
    prefix: str | None = None
    n_jobs: int | None = -1

    def fit(self, X: Iterable[str], y: Any = None) -> Self:
        """Choose the model and read it, downloading it if need be. Nothing is learned."""
        self.encoder_ = self.encoder_for(_as_list(X))
        return self

    def fit_transform(self, X: Iterable[str], y: Any = None) -> NDArray[np.float32]:
        """Fit and transform, reading the texts only once."""
        texts = _as_list(X)
        return self.fit(texts).transform(texts)

    def transform(self, X: Iterable[str]) -> NDArray[np.float32]:
        """One float32 row of unit length per text. A missing or blank text gives zeros."""
        check_is_fitted(self)
        return self.encoder_.embed(_as_list(X), self.n_jobs)

    @property
    def model_(self) -> str:
        return self.encoder_.name

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """ "embedding0", "embedding1" and so on."""
        check_is_fitted(self)
        return np.array([f"embedding{place}" for place in range(self.encoder_.width)], object)

    def encoder_for(self, texts: Sequence[str]) -> SentenceEncoder:
        """The encoder that these settings stand for, checked."""
        if not isinstance(self.model, str | os.PathLike):
            raise InputError(
                f"Embeddings must be 'auto', a model's name or a folder, not {self.model!r:.60}."
            )
        if self.max_tokens is not None and not is_count(self.max_tokens, 3):
            raise InputError(f"max_tokens must be a whole number from 3, not {self.max_tokens!r}.")
        if not isinstance(self.prefix, str | None):
            raise InputError(f"prefix must be a string, not {self.prefix!r:.60}.")
        source = default_model(texts) if self.model == "auto" else self.model
        return open_encoder(source, self.max_tokens and int(self.max_tokens), self.prefix)

    def fitted_state(self) -> State:
        return {"encoder": self.encoder_.to_state()}

    def restore(self, state: Reader) -> None:
        self.encoder_ = SentenceEncoder.from_state(state.section("encoder"))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        return tags


def _as_list(X: Any) -> list[str]:
    texts = _as_texts(X)
    return texts.to_list() if isinstance(texts, pl.Series) else list(texts)
