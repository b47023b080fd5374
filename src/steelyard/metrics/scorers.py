"""Metrics as scikit-learn scorers."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from steelyard.metrics.evaluation import evaluate
from steelyard.metrics.registry import find_metric
from steelyard.metrics.result import Evaluation
from steelyard.runtime.errors import InputError, note


@dataclass(frozen=True)
class Scorer:
    """Unlike scikit-learn's scorers, it reads the classes and the positive one from the model.

    What else scikit-learn asks of a scorer, to route weights or to try thresholds, is answered
    by one of its own for the same metric.
    """

    name: str
    positive: Any
    costs: Any
    k: int | None

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        metric = find_metric("average_precision" if self.k else self.name)
        predicted = scores = None
        if metric.needs == "labels":
            predicted = estimator.predict(X)
        elif metric.needs == "probabilities" or hasattr(estimator, "predict_proba"):
            scores = estimator.predict_proba(X)
        else:
            scores = estimator.decision_function(X)
            if scores.ndim == 1:
                # A lone decision function speaks for the second class, whichever is positive.
                scores = scores[:, None] * [-1, 1]
        positive = getattr(estimator, "positive_", None) if self.positive is None else self.positive
        result = evaluate(
            y,
            predicted,
            scores=scores,
            classes=getattr(estimator, "classes_", None),
            positive=positive,
            sample_weight=sample_weight,
            costs=self.costs,
        )
        return self._signed_value(result)

    def set_score_request(self, **requests: Any) -> Self:
        """With metadata routing on: whether, or under what name, to be given ``sample_weight``."""
        self._delegate.set_score_request(**requests)
        return self

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "_delegate":
            raise AttributeError(name)
        return getattr(self._delegate, name)

    @cached_property
    def _delegate(self) -> Any:
        from sklearn.metrics import make_scorer

        options = {"name": self.name, "pos_label": self.positive, "costs": self.costs, "k": self.k}
        return make_scorer(_score_labels, **options)

    def _signed_value(self, result: Evaluation) -> float:
        if self.k:
            value = getattr(result.top_k(self.k), self.name)
            return math.nan if value is None else float(value)
        value = result.value(self.name)
        if value is None:
            note(f"{self.name} is undefined, and scores NaN: {result.why_undefined(self.name)}.")
            return math.nan
        return value if find_metric(self.name).greater_is_better else -value


def _score_labels(
    y_true: Any, y_pred: Any, *, pos_label: Any, sample_weight: Any = None, **options: Any
) -> float:
    own = Scorer(positive=pos_label, **options)
    if own.k or find_metric(own.name).needs != "labels":
        raise InputError(f"No threshold changes this {own.name}. Use a metric of labels, like f1.")
    return own._signed_value(
        evaluate(y_true, y_pred, positive=pos_label, sample_weight=sample_weight, costs=own.costs)
    )


def scorer(name: str, *, positive: Any = None, costs: Any = None, k: int | None = None) -> Scorer:
    """A metric as the ``scoring=`` of scikit-learn's searches and cross-validation.

    Greater is better, so losses and costs are negated. ``positive`` and ``costs`` are as in
    ``evaluate``. With ``k``, "precision" and "recall" are those of the k highest scores.
    """
    metric = find_metric(name)
    if k is not None and (k < 1 or metric.name not in ("precision", "recall")):
        raise InputError("k must be at least 1, and goes with precision or recall only.")
    if metric.name == "expected_cost" and costs is None:
        raise InputError("expected_cost needs the cost of each kind of mistake. Give costs=.")
    return Scorer(metric.name, positive, costs, k)
