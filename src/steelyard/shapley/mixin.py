"""The SHAP methods of every classifier, and the choice between exact values and an estimate."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from steelyard.features.background import Background
from steelyard.features.blocks import Features
from steelyard.features.encoder import Encoder
from steelyard.runtime.allowed import COUNT, Allowed, check_allowed, is_count
from steelyard.runtime.arrays import Floats, normalised_exp
from steelyard.runtime.errors import InputError
from steelyard.runtime.limits import check_limit
from steelyard.shapley.foreign import foreign_background, foreign_game
from steelyard.shapley.permutations import PermutationShap
from steelyard.shapley.players import feature_columns
from steelyard.shapley.softmax import rescale_to_probabilities

if TYPE_CHECKING:
    from steelyard.forest.tree_shap import TreeShap

_MOST_VALUES = 2**29
_MOST_BACKGROUND_ROWS = 1_000
_RULES = {
    "repeats": COUNT,
    "random_state": Allowed(
        lambda value: is_count(value, 0) and value < 2**32, "a whole number below 2**32"
    ),
}


class NoShapValues(InputError, AttributeError):
    """Also an AttributeError, so that ``hasattr(model, "expected_value_")`` is False."""


class ShapMixin:
    """For `Classifier`. A model that is a mean or a sum of trees overrides `_tree_shap`."""

    _foreign_background: Any = None
    """Made-up rows in the user's own form, if X goes to another library's estimator."""

    if TYPE_CHECKING:
        classes_: NDArray[Any]

        @property
        def takes_parsed(self) -> bool: ...
        def predict_proba(self, X: Any) -> NDArray[np.float64]: ...
        def _fitted_encoder(self) -> Encoder: ...
        def _encode(self, X: Any) -> Features: ...
        def _text_jobs(self) -> int | None: ...

    def shap_values(
        self,
        X: Any,
        *,
        background: Any = None,
        log_odds: bool = False,
        repeats: int = 1,
        random_state: int = 0,
    ) -> NDArray[np.float64]:
        """Rows by input columns by classes. With ``expected_value_``, they sum to `predict_proba`.

        They are exact TreeSHAP for forests and boosted trees, and a seeded estimate for the rest.

        Parameters
        ----------
        background : up to 1,000 rows like X, optional
            Estimate against these rows, for any model. The values then start from the mean of
            ``predict_proba(background)``, in place of ``expected_value_``.
        log_odds : bool
            For boosted trees: the values before they are rescaled to probabilities. They start
            from ``expected_log_odds_``.
        repeats, random_state : int
            Of an estimate: how many times the usual work to do, and its seed.
        """
        check_is_fitted(self)
        check_allowed({"repeats": repeats, "random_state": random_state}, _RULES)
        if log_odds and background is not None:
            raise InputError("Values in log-odds use no background. Leave one of the two out.")
        exact = self._boosted_shap() if log_odds else self._tree_shap()
        if exact is None or background is not None:
            game, features = self._game(X, background)
            self._check_size(len(features), game.n_players)
            return game.values(features, repeats, random_state, self._text_jobs())
        features, schema = self._encode(X), self._fitted_encoder().schema
        self._check_size(len(features), schema.n_columns)
        players = feature_columns(schema)
        values = exact.values(features, players, schema.n_columns, self._text_jobs())
        if log_odds:
            return self._as_log_odds(values)
        if exact.logits:
            rescale_to_probabilities(values, exact.expected())
        return values

    @property
    def expected_value_(self) -> NDArray[np.float64]:
        """Per class, the probability from which `shap_values` start."""
        check_is_fitted(self)
        exact = self._tree_shap()
        if exact is None:
            rows = self._own_background()
            predict = self._encoded_probabilities if self.takes_parsed else self.predict_proba
            return np.asarray(predict(rows).mean(axis=0))
        expected = exact.expected()
        return normalised_exp(expected[None])[0] if exact.logits else expected

    @property
    def expected_log_odds_(self) -> NDArray[np.float64]:
        """For boosted trees: per class, where ``shap_values(X, log_odds=True)`` start."""
        check_is_fitted(self)
        return self._as_log_odds(self._boosted_shap().expected())

    def set_background(self, X: Any) -> Self:
        """Summarise these rows, in place of the training rows, for estimates of SHAP values."""
        check_is_fitted(self)
        if self._tree_shap() is not None:
            raise InputError(
                "This model's SHAP values are exact, and use no background. Leave it out, or "
                "for an estimate against some rows call shap_values(X, background=rows)."
            )
        if self.takes_parsed:
            features = self._encode(X)
            _check_background(len(features))
            self._fitted_encoder().background = Background.of(features)
            return self
        _check_background(_count(X))
        if (rows := foreign_background(X)) is None:
            raise InputError(
                "These rows hold texts or IDs, which cannot be summarised for another library's "
                "estimator. Call shap_values(X, background=rows)."
            )
        self._foreign_background = rows
        return self

    def _tree_shap(self) -> "TreeShap | None":
        return None

    def _encoded_probabilities(self, features: Features) -> NDArray[np.float64]:
        return self.predict_proba(features)

    def _keep_foreign_background(self, X: Any, weights: Floats | None) -> None:
        self._foreign_background = None if self.takes_parsed else foreign_background(X, weights)

    def _boosted_shap(self) -> "TreeShap":
        exact = self._tree_shap()
        if exact is None or not exact.logits:
            raise NoShapValues("Only boosted trees have SHAP values in log-odds.")
        return exact

    def _as_log_odds(self, logits: NDArray[np.float64]) -> NDArray[np.float64]:
        """Each of two classes has half of its log-odds as its logit."""
        return 2 * logits if len(self.classes_) == 2 else logits

    def _own_background(self) -> Any:
        if not self.takes_parsed:
            if self._foreign_background is None:
                raise NoShapValues(
                    "This model keeps no background for SHAP values, since its rows could not be "
                    "summarised. Call shap_values(X, background=rows), with rows like the training "
                    "rows. The values start from the mean of predict_proba(rows)."
                )
            return self._foreign_background
        encoder = self._fitted_encoder()
        if encoder.background is None:
            raise NoShapValues(
                "This model has no background for SHAP values: it was saved in format 1, "
                "or fitted inside another model. Give it rows like its training rows, "
                "with set_background(rows), shap_values(X, background=rows) or --background FILE."
            )
        schema = encoder.schema
        return encoder.background.rows(encoder.levels, schema.sparse_width, schema.terms)

    def _game(self, X: Any, background: Any) -> tuple[PermutationShap, Features]:
        if background is None:
            rows = self._own_background()
        else:
            rows = self._encode(background) if self.takes_parsed else background
            count = _count(rows)
            _check_background(count)
            remedy = "Pass a sample, or summarise them with set_background."
            check_limit(count, _MOST_BACKGROUND_ROWS, "background rows", remedy)
        if not self.takes_parsed:
            return foreign_game(self.predict_proba, X, rows)
        schema = self._fitted_encoder().schema
        players = feature_columns(schema)
        game = PermutationShap(self._encoded_probabilities, rows, players, schema.n_columns)
        return game, self._encode(X)

    def _check_size(self, n_rows: int, n_columns: int) -> None:
        count = n_rows * n_columns * len(self.classes_)
        what = "SHAP values (rows times columns times classes)"
        check_limit(count, _MOST_VALUES, what, "Explain fewer rows at a time.")


def _count(rows: Any) -> int:
    return int(rows.shape[0]) if hasattr(rows, "shape") else len(rows)


def _check_background(n_rows: int) -> None:
    if not n_rows:
        raise InputError("The background has no rows. Pass some like the training rows.")
