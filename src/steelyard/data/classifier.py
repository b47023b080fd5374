"""The base of every steelyard classifier: checked input, and the state that they all save."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from steelyard.archive.state import Reader, Saveable, State
from steelyard.data.encoder import Encoder
from steelyard.data.features import Features
from steelyard.data.labels import (
    Codes,
    classes_from_state,
    classes_to_state,
    encode_labels,
    refuse_lone_class,
)
from steelyard.data.parsed import Parsed, parse
from steelyard.runtime.errors import InputError

Weights = NDArray[np.float64]


@dataclass(frozen=True)
class Training:
    """The arguments of ``fit``, checked and encoded."""

    parsed: Parsed
    features: Features
    codes: Codes
    weights: Weights | None
    groups: NDArray[Any] | None


class Classifier(ClassifierMixin, Saveable, BaseEstimator):
    """A subclass calls ``_begin_fit`` in ``fit``, and ``_encode`` in ``predict_proba``.

    One that holds other classifiers hands them ``training.parsed`` (or rows of it) to fit, and
    ``_parse(X)`` to predict. Its ``fitted_state`` and ``restore`` extend the ones here.
    """

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        raise NotImplementedError

    def predict(self, X: Any) -> NDArray[Any]:
        """The most probable class of each row."""
        best = self.predict_proba(X).argmax(axis=1)
        labels: NDArray[Any] = self.classes_.take(best)
        return labels

    def _begin_fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Training:
        """Check the arguments, and set ``classes_``, ``encoder_`` and the input's description."""
        classes, codes = encode_labels(y)
        parsed = parse(X, n_jobs=self._text_jobs())
        check_length("y", len(codes), len(parsed))
        encoder = Encoder(self._text_jobs(), type(self).__name__)
        features = encoder.fit_transform(parsed)
        weights = check_weights(sample_weight, len(codes))
        refuse_lone_class(classes)
        if groups is not None:
            groups = np.asarray(groups)
            check_length("groups", len(groups), len(codes))
        self._describe_input(classes, encoder)
        return Training(parsed, features, codes, weights, groups)

    def _encode(self, X: Any) -> Features:
        return self._fitted_encoder().transform(X)

    def _parse(self, X: Any) -> Parsed:
        return self._fitted_encoder().parse(X)

    def _fitted_encoder(self) -> Encoder:
        try:
            encoder = self.encoder_
        except AttributeError:
            message = f"This {type(self).__name__} is not fitted yet. Call fit first."
            raise NotFittedError(message) from None
        encoder.n_jobs = self._text_jobs()
        return encoder

    def _text_jobs(self) -> int | None:
        n_jobs: int | None = getattr(self, "n_jobs", -1)
        return n_jobs

    def _describe_input(self, classes: NDArray[Any], encoder: Encoder) -> None:
        self.classes_ = classes
        self.encoder_ = encoder
        self.n_features_in_ = encoder.schema.n_columns
        if encoder.schema.naming == "strings":
            self.feature_names_in_ = np.array(encoder.schema.names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def fitted_state(self) -> State:
        return {"classes": classes_to_state(self.classes_), "encoder": self.encoder_.to_state()}

    def restore(self, state: Reader) -> None:
        encoder = Encoder.from_state(state.section("encoder"), owner=type(self).__name__)
        self._describe_input(classes_from_state(state.section("classes")), encoder)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        return tags


def check_length(name: str, length: int, n_rows: int) -> None:
    if length != n_rows:
        raise InputError(
            f"Found inconsistent numbers of samples: X has {n_rows:,} rows, "
            f"and {name} has {length:,}. Pass one for each row."
        )


def check_weights(sample_weight: Any, n_rows: int) -> Weights | None:
    """Finite, not negative and not all zero. The result may be the user's own memory."""
    if sample_weight is None:
        return None
    try:
        weights = np.asarray(sample_weight, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError("Sample weights must be numbers, with none missing.") from None
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.ndim != 1:
        raise InputError(f"Sample weights must be 1D, one per row, not of shape {weights.shape}.")
    check_length("sample_weight", len(weights), n_rows)
    if bad := np.count_nonzero(~np.isfinite(weights) | (weights < 0)):
        raise InputError(f"{bad:,} sample weights are negative, missing or infinite. Correct them.")
    if not weights.any():
        raise InputError("Every sample weight is zero. Give some rows a weight above zero.")
    return np.ascontiguousarray(weights)


@contextmanager
def unchanged_on_failure(model: object) -> Iterator[None]:
    """Half a fit would pair what the old model learned with the new classes and columns."""
    before = dict(vars(model))
    try:
        yield
    except BaseException:
        model.__dict__ = before
        raise
