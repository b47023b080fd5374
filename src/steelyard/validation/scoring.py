"""Any classifier's scores for rows that it was not trained on."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from steelyard.runtime import progress
from steelyard.runtime.arrays import normalised_exp
from steelyard.runtime.errors import InputError, quoted
from steelyard.validation.copies import as_learned, portable_keys
from steelyard.validation.examples import Examples, is_frozen, takes_parsed
from steelyard.validation.held_out import HeldOut
from steelyard.validation.schemes import NothingToHoldOut, TrainTest, Validation
from steelyard.validation.splitters import as_validation, splits_of

# New rows meet a few training rows by chance.
_MOST_SEEN = 0.05


def held_out_scores(
    estimator: Any,
    examples: Examples,
    validation: Any = None,
    random_state: Any = None,
) -> tuple[HeldOut, Any]:
    """By default, out-of-bag votes where they are unbiased, and five folds elsewhere.

    With votes comes the forest that gave them, fitted on every row; with folds, None.
    """
    validation = as_validation(validation)
    check_frozen(estimator, examples)
    rng = np.random.default_rng(random_state)
    estimator = with_seed_and_gap(estimator, validation, random_state)
    if not _uses_votes(estimator, examples, validation):
        splits = splits_of(validation, examples, rng)
        return score_splits(estimator, examples, splits), None
    model = examples.fit(clone(estimator).set_params(oob_score=True))
    rows = np.flatnonzero(~np.isnan(model.oob_decision_function_).any(axis=1))
    if not len(rows):
        raise NothingToHoldOut("No row is out of bag: a class needs at least two distinct rows.")
    votes = np.asarray(model.oob_decision_function_[rows], np.float64)
    return examples.held_out([rows], votes), model


def frozen_scores(estimator: Any, examples: Examples) -> HeldOut:
    """A frozen model trains on none of the rows, so every one is held out."""
    check_frozen(estimator, examples)
    if not np.array_equal(np.sort(estimator.classes_), examples.classes):
        raise InputError(
            f"The frozen model's classes are {quoted(estimator.classes_)}, and those of y are "
            f"{quoted(examples.classes)}. Tune it on rows of the same classes."
        )
    return examples.held_out([np.arange(len(examples))], class_scores(estimator, examples.X))


def check_frozen(estimator: Any, examples: Examples, name: str = "The frozen model") -> None:
    """A frozen model must not have trained on the rows that it is scored on."""
    if not is_frozen(estimator):
        return
    if not hasattr(model := estimator.estimator, "classes_"):
        raise InputError(f"{name} is not a fitted classifier. Fit it before freezing it.")
    if sketch := getattr(model, "training_sketch", None):
        rows = as_learned(model.encoder_.parse(examples.X), model.encoder_)
        seen = sketch.holds(portable_keys(rows))
        if seen.mean() > _MOST_SEEN and not sketch.is_coincidence(int(seen.sum()), len(seen)):
            raise InputError(f"{name} was trained on {seen.sum():,} of these rows. Use new rows.")


def score_splits(estimator: Any, examples: Examples, splits: list[TrainTest]) -> HeldOut:
    answers = []
    with progress.task("Scoring held-out rows", len(splits)) as advance:
        for train, test in splits:
            model = examples.take(train).fit(estimator)
            answers.append(answers_of(model, examples.take(test).X, examples.classes))
            advance(1)
    joined = map(np.concatenate, zip(*answers, strict=True)) if len(splits) > 1 else answers[0]
    scores, decisions, abstained = joined
    held_out = examples.held_out([test for _, test in splits], scores)
    return replace(held_out, decisions=decisions, abstained=abstained)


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
    if getattr(model, "predicts_likeliest", False):
        return np.asarray(scores.argmax(axis=1))
    order = np.argsort(model.classes_)
    return order[np.searchsorted(model.classes_, np.ravel(model.predict(X)), sorter=order)]


def answers_of(
    model: Any, X: Any, classes: NDArray[Any]
) -> tuple[NDArray[np.float64], NDArray[np.intp], NDArray[np.bool_]]:
    """Scores, decisions and abstentions. The model may have met only some of the classes."""
    if not np.isin(model.classes_, classes).all():
        raise InputError(f"The model has classes that y lacks: {quoted(model.classes_)}.")
    known = np.searchsorted(classes, model.classes_)
    if hasattr(model, "decide"):
        decisions = model.decide(X)
        own, predicted = decisions.probabilities, known[decisions.codes]
        abstained = decisions.abstained
    else:
        own = class_scores(model, X)
        predicted = known[predicted_codes(model, X, own)]
        abstained = np.zeros(len(own), bool)
    return over_all(own, model.classes_, classes), predicted, abstained


def with_seed_and_gap(estimator: Any, validation: Any, random_state: Any) -> Any:
    """The seed and the gap reach every inner choice that has none of its own."""
    if isinstance(estimator, type):
        raise InputError(f"{estimator.__name__} is a class. Write {estimator.__name__}().")
    if not hasattr(estimator, "get_params"):
        raise InputError(f"{estimator!r:.60} is not a scikit-learn classifier.")
    if is_frozen(estimator):
        return estimator
    handed: dict[str, Any] = {}
    if isinstance(random_state, Integral):
        handed["random_state"] = random_state
    validation = as_validation(validation)
    if validation.gap or validation.known_entities:
        handed["validation"] = Validation(
            "auto", gap=validation.gap, known_entities=validation.known_entities
        )
    unset = [name for name, value in estimator.get_params().items() if value is None]
    given = {name: handed[own] for name in unset if (own := name.split("__")[-1]) in handed}
    return clone(estimator).set_params(**given)


def _uses_votes(estimator: Any, examples: Examples, validation: Validation) -> bool:
    validation.check(timed=examples.time is not None)
    # Other forests' votes know nothing of copies and groups, and may never leave a rare row out.
    honest = (
        takes_parsed(estimator)
        and hasattr(estimator, "settings")
        and estimator.settings().bootstrap
    )
    if validation.method == "oob" and not honest:
        raise InputError(
            f"{type(estimator).__name__} has no out-of-bag votes that can be trusted. "
            "Validate by kfold or holdout."
        )
    return honest and validation.method in ("oob", "auto") and examples.time is None


def over_all(
    scores: NDArray[np.float64], known: NDArray[Any], classes: NDArray[Any]
) -> NDArray[np.float64]:
    """Scores for all the classes, from a model that met only the ``known`` ones."""
    if len(known) == len(classes):
        return scores
    widened = np.zeros((len(scores), len(classes)))
    widened[:, np.searchsorted(classes, known)] = scores
    return widened
