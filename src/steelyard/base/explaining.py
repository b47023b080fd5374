"""Importances and reasons by name, for any classifier that can give them by feature number."""

from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.base.classifier import Classifier
from steelyard.features.blocks import Features
from steelyard.features.word_credit import word_credit
from steelyard.runtime.allowed import is_count
from steelyard.runtime.arrays import Integers
from steelyard.runtime.errors import InputError
from steelyard.runtime.threads import blocks
from steelyard.shapley.players import feature_columns
from steelyard.validation.examples import check_length

_CELLS_AT_ONCE = 2**22


class Reason(NamedTuple):
    """A feature's name, and how much it counts."""

    feature: str
    weight: float


class ExplainingClassifier(Classifier):
    """A subclass implements `feature_gains`, `class_effects` and `contributions`.

    Those number features as the encoder does, so a text column is many and an ID column none.
    """

    def feature_gains(self) -> NDArray[np.float64]:
        """Per feature, how much the model relies on it; none is negative."""
        raise NotImplementedError

    def class_effects(self, code: int) -> NDArray[np.float64]:
        """Per feature, how much its higher values speak for one class."""
        raise NotImplementedError

    def contributions(self, features: Features, codes: Integers) -> sp.csr_array:
        """Rows by features: how much each spoke for the class given for that row."""
        raise NotImplementedError

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Per column of the input, its share of the gains. They sum to 1, unless all are 0."""
        return self._by_column(self._gain_shares())

    def top_features(self, top: int = 20) -> list[Reason]:
        """The features with the greatest shares of the gains. Words are listed one by one."""
        return self._strongest(self._fitted_encoder().whole_vectors(self._gain_shares()), top)

    def class_words(self, top: int = 10) -> dict[Any, list[Reason]]:
        """For each class, the words that speak most for it. Empty if there is no text column.

        Words that share a hash bucket cannot be told apart, and are named together: "goal/yield".
        """
        encoder = self._fitted_encoder()
        if not encoder.term_weights:
            return {}
        is_term = np.arange(encoder.n_features) >= encoder.schema.dense_width
        return {
            label: self._strongest(self.class_effects(code) * is_term, top)
            for code, label in enumerate(self.classes_.tolist())
        }

    def explain(self, X: Any, top: int = 5, labels: Any = None) -> list[list[Reason]]:
        """For each row, up to ``top`` features that spoke most for its class, strongest first.

        The class is the predicted one, unless ``labels`` gives one for each row.
        """
        _check_top(top)
        parsed = self._parse(X)
        features = self._encode(parsed)
        codes = self._codes_of(self.predict(parsed) if labels is None else labels)
        check_length("labels", len(codes), len(features))
        name = cache(self.encoder_.feature_name)
        reasons = []
        for rows in blocks(len(codes), _CELLS_AT_ONCE // min(features.n_features, 1024)):
            part = features.take(np.arange(rows.start, rows.stop))
            found = word_credit(self.encoder_).by_row(self.contributions(part, codes[rows]), part)
            found = self.encoder_.whole_vectors(found)
            for start, stop in pairwise(found.indptr.tolist()):
                best = start + _greatest(found.data[start:stop], top)
                names = map(name, found.indices[best].tolist())
                reasons.append(list(map(Reason, names, found.data[best].tolist())))
        return reasons

    def _gain_shares(self) -> NDArray[np.float64]:
        self._fitted_encoder()
        gains = self.feature_gains()
        shares: NDArray[np.float64] = gains / (gains.sum() or 1)
        return shares

    def _strongest(self, weights: NDArray[np.float64], top: int) -> list[Reason]:
        _check_top(top)
        name, weights = self.encoder_.feature_name, word_credit(self.encoder_).overall(weights)
        return [
            Reason(name(best), float(weights[best])) for best in _greatest(weights, top).tolist()
        ]

    def _by_column(self, weights: NDArray[np.float64]) -> NDArray[np.float64]:
        """From one weight per feature to their sums per column of the input."""
        schema = self.encoder_.schema
        if not schema.roles:
            return weights
        return np.bincount(feature_columns(schema), weights, schema.n_columns).astype(np.float64)

    def _codes_of(self, labels: Any) -> NDArray[np.int32]:
        codes = {label: code for code, label in enumerate(self.classes_.tolist())}
        try:
            return np.array([codes[label] for label in np.ravel(labels).tolist()], np.int32)
        except KeyError as unknown:
            raise InputError(f"{unknown} is not one of this model's classes.") from None


def _greatest(weights: NDArray[np.float64], top: int) -> NDArray[np.intp]:
    positive = np.flatnonzero(weights > 0)
    return positive[np.argsort(-weights[positive], kind="stable")[:top]]


def _check_top(top: int) -> None:
    if not is_count(top, 0):
        raise InputError(f"top must be a whole number that is not negative, not {top!r}.")
