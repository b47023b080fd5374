"""Any classifier's scores for rows that it was not trained on."""

from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from steelyard.data.classifier import Classifier
from steelyard.data.schemes import NothingToHoldOut, Split, Validation
from steelyard.learners.examples import Examples
from steelyard.learners.softmax import normalised_exp
from steelyard.runtime import progress
from steelyard.runtime.errors import InputError


@dataclass(frozen=True, eq=False)
class HeldOut:
    """One entry for each time that a row was scored: never, once, or once a repeat."""

    rows: NDArray[np.intp]
    scores: NDArray[np.float64]
    """The model's probability for every class."""

    predicted: NDArray[np.intp]
    folds: NDArray[np.intp]
    models: list[Any] = field(default_factory=list)
    """The model behind each fold, if they were kept."""

    def take(self, entries: NDArray[Any]) -> "HeldOut":
        parts = (self.rows, self.scores, self.predicted, self.folds)
        rows, scores, predicted, folds = (part[entries] for part in parts)
        return HeldOut(rows, scores, predicted, folds)


def held_out_scores(
    estimator: Any,
    examples: Examples,
    validation: Validation | None = None,
    random_state: Any = None,
    keep_models: bool = False,
) -> HeldOut:
    """By default, out-of-bag votes where they are honest, and five folds elsewhere."""
    validation = validation or Validation("auto")
    rng = np.random.default_rng(random_state)
    estimator = governed(estimator, validation, random_state)
    if _uses_votes(estimator, examples, validation):
        return _votes(examples.fit(clone(estimator).set_params(oob_score=True)))
    splits = validation.splits(examples.codes, examples.groups, examples.time, rng)
    return score_splits(estimator, examples, splits, keep_models)


def fit_and_score(
    estimator: Any,
    examples: Examples,
    validation: Validation | None = None,
    random_state: Any = None,
) -> tuple[Any, HeldOut]:
    """The estimator fitted on every row, and its held-out scores. Votes need no second fit."""
    validation = validation or Validation("auto")
    held_out = held_out_scores(estimator, examples, validation, random_state)
    if held_out.models:
        return held_out.models[0], held_out
    return examples.fit(governed(estimator, validation, random_state)), held_out


def score_splits(
    estimator: Any, examples: Examples, splits: list[Split], keep_models: bool = False
) -> HeldOut:
    scores, predicted, models = [], [], []
    with progress.task("Scoring held-out rows", len(splits)) as advance:
        for train, test in splits:
            model, unseen = examples.take(train).fit(estimator), examples.take(test).X
            answers = _answers(model, unseen, examples.classes)
            scores.append(answers[0])
            predicted.append(answers[1])
            models += [model] if keep_models else []
            advance(1)
    folds = np.repeat(np.arange(len(splits)), [len(split.test) for split in splits])
    rows = np.concatenate([split.test for split in splits])
    return HeldOut(rows, np.concatenate(scores), np.concatenate(predicted), folds, models)


def class_scores(model: Any, X: Any) -> NDArray[np.float64]:
    """A probability for each of the model's classes. Margins become their softmax."""
    if hasattr(model, "predict_proba"):
        scores = np.asarray(model.predict_proba(X), np.float64)
    elif hasattr(model, "decision_function"):
        margins = np.asarray(model.decision_function(X), np.float64)
        if margins.ndim == 1:
            margins = np.column_stack([np.zeros_like(margins), margins])
        scores = normalised_exp(margins)
    else:
        scores = (np.asarray(model.predict(X))[:, None] == model.classes_).astype(np.float64)
    if scores.shape[1] != len(model.classes_) or not np.isfinite(scores).all():
        raise InputError(f"{type(model).__name__} does not give one finite score for each class.")
    return scores


def predicted_codes(model: Any, X: Any, scores: NDArray[np.float64]) -> NDArray[np.intp]:
    """The model's own answers, with no second pass if they are just its best scores."""
    if type(model).predict is Classifier.predict:
        return np.asarray(scores.argmax(axis=1))
    order = np.argsort(model.classes_)
    return order[np.searchsorted(model.classes_, np.ravel(model.predict(X)), sorter=order)]


def _answers(
    model: Any, X: Any, classes: NDArray[Any]
) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    """Scores and decisions over all the classes, of which the model may have met only some."""
    known = np.searchsorted(classes, model.classes_)
    if hasattr(model, "decide"):
        decisions = model.decide(X)
        own, predicted = decisions.probabilities, known[decisions.codes]
    else:
        own = class_scores(model, X)
        predicted = known[predicted_codes(model, X, own)]
    return over_all(own, model.classes_, classes), predicted


def governed(estimator: Any, validation: Validation | None, random_state: Any) -> Any:
    """The seed and the gap reach every inner choice that has none of its own."""
    if not hasattr(estimator, "get_params"):
        raise InputError(f"{estimator!r:.60} is not a scikit-learn classifier.")
    handed: dict[str, Any] = {}
    if isinstance(random_state, Integral):
        handed["random_state"] = random_state
    if validation and validation.gap:
        handed["validation"] = Validation("auto", gap=validation.gap)
    unset = [name for name, value in estimator.get_params().items() if value is None]
    given = {name: handed[own] for name in unset if (own := name.split("__")[-1]) in handed}
    return clone(estimator).set_params(**given)


def _uses_votes(estimator: Any, examples: Examples, validation: Validation) -> bool:
    validation.check(timed=examples.time is not None)
    # Other forests' votes know nothing of copies and groups, and may never leave a rare row out.
    honest = (
        isinstance(estimator, Classifier)
        and hasattr(estimator, "oob_score")
        and getattr(estimator, "bootstrap", True)
    )
    if validation.method == "oob" and not honest:
        raise InputError(
            f"{type(estimator).__name__} has no out-of-bag votes that can be trusted. "
            "Validate by kfold or holdout."
        )
    return honest and validation.method in ("oob", "auto") and examples.time is None


def _votes(model: Any) -> HeldOut:
    rows = np.flatnonzero(~np.isnan(model.oob_decision_function_).any(axis=1))
    if not len(rows):
        raise NothingToHoldOut("No row is out of bag: a class needs at least two distinct rows.")
    scores = np.asarray(model.oob_decision_function_[rows], np.float64)
    return HeldOut(rows, scores, scores.argmax(axis=1), np.zeros_like(rows), [model])


def over_all(
    scores: NDArray[np.float64], known: NDArray[Any], classes: NDArray[Any]
) -> NDArray[np.float64]:
    """Scores for all the classes, from a model that met only the ``known`` ones."""
    if len(known) == len(classes):
        return scores
    widened = np.zeros((len(scores), len(classes)))
    widened[:, np.searchsorted(classes, known)] = scores
    return widened
