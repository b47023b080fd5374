"""Cross-validation of any classifier."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from steelyard.data.schemes import Validation
from steelyard.learners.deciding import DecidingClassifier
from steelyard.learners.examples import Examples
from steelyard.learners.held_out import HeldOut, governed, held_out_scores
from steelyard.learners.tuned import TunedClassifier
from steelyard.metrics.evaluation import evaluate
from steelyard.metrics.labels import plain, positive_class
from steelyard.metrics.result import Evaluation
from steelyard.runtime.errors import note, quoted


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """What `cross_validate` returns.

    Attributes
    ----------
    evaluation : Evaluation
        Of all the held-out rows together, so that a class of three rows has a figure too.
    folds : list of Evaluation
        Of each split.
    held_out
        The scored ``rows``, with their ``scores``, ``predicted`` class codes and ``folds``.
    """

    examples: Examples
    validation: Validation
    held_out: HeldOut
    positive: Any = None
    estimator: Any = None

    @cached_property
    def evaluation(self) -> Evaluation:
        return judge(self.held_out, self.examples, self.positive, self.estimator)

    @cached_property
    def folds(self) -> list[Evaluation]:
        folds = self.held_out.folds
        parts = (self.held_out.take(folds == fold) for fold in np.unique(folds))
        return [judge(part, self.examples, self.positive, self.estimator) for part in parts]

    @property
    def description(self) -> str:
        return self.validation.describe(self.examples.grouped, self.examples.time is not None)

    @property
    def unscored(self) -> list[Any]:
        """The classes of which no row was held out."""
        return plain(np.delete(self.examples.classes, self.examples.codes[self.held_out.rows]))

    def values(self, metric: str = "macro_f1") -> list[float | None]:
        """A metric on each split."""
        return [fold.value(metric) for fold in self.folds]

    def to_dict(self) -> dict[str, Any]:
        return {
            "validation": self.description,
            "evaluation": self.evaluation.to_dict(),
            "fold_macro_f1": self.values(),
            "unscored": self.unscored,
        }


def cross_validate(
    estimator: Any,
    X: Any,
    y: Any,
    validation: Validation | None = None,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    time: Any = None,
    positive: Any = None,
    random_state: Any = 0,
) -> CrossValidation:
    """Judge a classifier on rows that it was not trained on.

    Parameters
    ----------
    estimator : any scikit-learn classifier or pipeline
        A clone is fitted on each training part, so resampling and tuning happen inside it.
    validation : Validation, optional
        Five stratified folds by default.
    sample_weight, groups, time : one value for each row, optional
        Weights count in fitting and in judging. A group is never parted. With times, earlier
        rows train and later rows are scored.
    positive : label, optional
        The class that matters, of two.
    random_state : int or None
        Seeds the splits, and the estimator if it has no seed of its own.
    """
    examples = Examples.of(X, y, sample_weight, groups, time, estimator)
    return validate(estimator, examples, validation or Validation("kfold"), positive, random_state)


def validate(
    estimator: Any,
    examples: Examples,
    validation: Validation,
    positive: Any = None,
    random_state: Any = 0,
    keep_models: bool = False,
) -> CrossValidation:
    """`cross_validate`, on rows that have been read already."""
    positive = positive_label(estimator, examples, positive)
    if validation.method == "oob" and isinstance(estimator, TunedClassifier):
        tuned = governed(estimator, validation, random_state)
        held_out = tuned.out_of_bag(examples, validation, random_state)
    else:
        held_out = held_out_scores(estimator, examples, validation, random_state, keep_models)
    result = CrossValidation(examples, validation, held_out, positive, estimator)
    if result.unscored:
        note(f"No row of {quoted(result.unscored)} could be held out, so it is not scored.")
    return result


def positive_label(estimator: Any, examples: Examples, named: Any) -> Any:
    """Settled on all the rows, so that every split reports on the same class."""
    if named is None and isinstance(estimator, DecidingClassifier):
        place = estimator.goal_for(examples).positive
        named = None if place is None else examples.classes[place]
    place = positive_class(examples.classes, examples.sizes, named, or_rarer=True)
    return None if place is None else plain(examples.classes)[place]


def judge(
    held_out: HeldOut, examples: Examples, positive: Any, estimator: Any = None
) -> Evaluation:
    """With the expected cost too, if the estimator's goal has costs."""
    rows, classes = held_out.rows, examples.classes
    weights = None if examples.weights is None else examples.weights[rows]
    repeats = len(rows) / np.count_nonzero(np.bincount(rows))
    if repeats > 1:
        weights = (np.ones(len(rows)) if weights is None else weights) / repeats
    costs = (
        estimator.goal_for(examples).costs if isinstance(estimator, DecidingClassifier) else None
    )
    amounts = estimator.amounts_of(examples) if costs else None
    result = evaluate(
        classes[examples.codes[rows]],
        classes[held_out.predicted],
        scores=held_out.scores,
        classes=classes,
        positive=positive,
        sample_weight=weights,
        amounts=None
        if amounts is None
        else np.nan_to_num(amounts[rows], nan=np.nanmedian(amounts)),
    )
    result = result.counted_once(repeats) if repeats > 1 else result
    return result.with_costs(costs.fixed, costs.per_amount) if costs else result
