"""A user's own scorer as the metric, measured on held-out answers with no model to call."""

import inspect
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin

from steelyard.metrics.registry import Metric, find_metric
from steelyard.metrics.scorers import Scorer
from steelyard.runtime.arrays import Floats, Integers
from steelyard.runtime.errors import InputError

# A model file holds no code, so a scorer is saved as this prefix and its name.
SAVED = "scorer:"
_MOST_REPEATS = 100_000


def read_metric(metric: Any, classes: NDArray[Any], positive: int | None) -> Metric:
    """One of our names or scikit-learn's, a scorer, or a function of true and predicted labels."""
    if isinstance(metric, Scorer) and metric == Scorer(metric.name, None, None, None):
        metric = metric.name
    if isinstance(metric, str) and metric.startswith(SAVED):
        return UserMetric(metric, metric.removeprefix(SAVED))
    if callable(metric):
        name = getattr(getattr(metric, "_score_func", metric), "__name__", "score")
        name = "score" if name == "<lambda>" else name
        label = classes[positive] if positive is not None and len(classes) == 2 else None
        return UserMetric.of(_as_scorer(metric, label), name, classes, positive)
    try:
        return find_metric(metric)
    except InputError:
        from sklearn.metrics import get_scorer, get_scorer_names

        if metric not in get_scorer_names():
            raise
        return UserMetric.of(get_scorer(metric), metric, classes, positive)


def _as_scorer(function: Any, positive: Any) -> Any:
    """A function of two arguments gets the answers that its parameters' names ask for."""
    from sklearn.metrics import make_scorer

    parameters = inspect.signature(function).parameters.values()
    required = [it for it in parameters if it.default is it.empty and it.kind < it.VAR_POSITIONAL]
    if len(required) != 2:
        return function
    if getattr(function, "__name__", "").endswith(("_loss", "_error")):
        raise InputError(
            f"The metric is maximised, and {function.__name__} looks like a loss. "
            "Wrap it in make_scorer, with greater_is_better=False."
        )
    reads_scores = required[1].name.startswith(("y_score", "y_prob"))
    options = {"response_method": "predict_proba" if reads_scores else "predict"}
    unset = any(it.name == "pos_label" and it.default in (1, None) for it in parameters)
    if unset and positive is not None and not isinstance(function, partial):
        options["pos_label"] = positive
    return make_scorer(function, **options)


@dataclass(frozen=True, eq=False)
class UserMetric(Metric):
    """Greater is better, as for every scikit-learn scorer."""

    scorer: Any = None
    classes: Any = None
    takes_weights: bool = False

    @classmethod
    def of(cls, scorer: Any, name: str, classes: NDArray[Any], positive: int | None) -> Metric:
        """Made-up answers show whether the scorer reads probabilities, and honours weights."""
        metric = cls(SAVED + name, name, scorer=scorer, classes=classes)
        rng, codes = np.random.default_rng(0), np.tile(np.arange(len(classes)), 6)
        scores = rng.dirichlet(np.ones(len(classes)), len(codes))
        predicted = np.where(np.arange(len(codes)) < len(codes) / 2, codes, scores.argmax(axis=1))
        answers = _Answers(classes, predicted, scores, positive)
        weights = rng.integers(1, 9, len(codes))
        try:
            repeated = metric._score(answers, codes, np.repeat(np.arange(len(codes)), weights))
        except Exception as error:
            raise InputError(
                f"The metric {name} failed on trial answers: {error!r:.200}. It gets the labels "
                "and a model's answers, but no columns of X. For costs by a column, use costs "
                "and amount."
            ) from error
        try:
            weighted = metric._score(answers, codes, np.arange(len(codes)), sample_weight=weights)
        except (TypeError, ValueError):
            weighted = np.nan
        return replace(
            metric,
            needs="scores" if answers.gave_scores else "labels",
            takes_weights=bool(np.isclose(weighted, repeated, rtol=1e-9, atol=0) and repeated),
        )

    def measure(
        self,
        codes: Integers,
        predicted: Integers | None,
        probabilities: Floats,
        weights: NDArray[Any] | None = None,
        positive: int | None = None,
    ) -> float:
        if self.scorer is None:
            raise InputError(
                f"This model was tuned for your own {self.title}, and a model file holds no code. "
                "Give the metric again."
            )
        predicted = probabilities.argmax(axis=1) if predicted is None else predicted
        weights = np.ones(len(codes)) if weights is None else weights
        rows = np.flatnonzero(weights)
        weights = weights[rows]
        if self.needs == "labels":
            # One row stands for each cell of the confusion matrix.
            cells = codes[rows].astype(np.int64) * len(self.classes) + predicted[rows]
            _, first, cell = np.unique(cells, return_index=True, return_inverse=True)
            rows, weights = rows[first], np.bincount(cell, weights)
        answers = _Answers(self.classes, predicted, probabilities, positive)
        if self.takes_weights:
            return self._score(answers, codes, rows, sample_weight=weights)
        total = np.clip(weights.sum(), len(codes), max(len(codes), _MOST_REPEATS))
        ends = np.round(np.cumsum(weights) * total / weights.sum()).astype(np.intp)
        return self._score(answers, codes, np.repeat(rows, np.diff(ends, prepend=0)))

    def _score(self, answers: "_Answers", codes: Integers, rows: Integers, **weights: Any) -> float:
        return float(self.scorer(answers, _Rows(rows), self.classes[codes[rows]], **weights))


@dataclass(frozen=True)
class _Rows:
    """Stands for X. It has no columns, so a scorer that reads one fails and is refused."""

    positions: Integers

    def __len__(self) -> int:
        return len(self.positions)


@dataclass(eq=False, repr=False)
class _Answers(ClassifierMixin, BaseEstimator):
    """Stands for the fitted classifier that a scorer expects."""

    classes_: NDArray[Any]
    predicted: Integers
    scores: Floats
    positive: int | None
    gave_scores: bool = False

    @property
    def positive_(self) -> Any:
        return None if self.positive is None else self.classes_[self.positive]

    def predict(self, X: _Rows) -> NDArray[Any]:
        return np.asarray(self.classes_[self.predicted[X.positions]])

    def predict_proba(self, X: _Rows) -> Floats:
        self.gave_scores = True
        return np.asarray(self.scores[X.positions])
