"""Cross-validation of any classifier."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steelyard.cells.matching import plain, positive_class
from steelyard.decisions.classifier import DecidingClassifier
from steelyard.decisions.goals import Goal
from steelyard.decisions.tuned import TunedClassifier
from steelyard.metrics.evaluation import evaluate
from steelyard.metrics.result import Evaluation
from steelyard.runtime.errors import note, quoted
from steelyard.validation.examples import Examples
from steelyard.validation.held_out import HeldOut
from steelyard.validation.schemes import Validation
from steelyard.validation.scoring import held_out_scores, with_seed_and_gap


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
    goal: Goal | None = None

    @cached_property
    def evaluation(self) -> Evaluation:
        return judge(self.held_out, self.examples.classes, self.positive, self.goal)

    @cached_property
    def folds(self) -> list[Evaluation]:
        folds = self.held_out.folds
        parts = (self.held_out.take(folds == fold) for fold in np.unique(folds))
        return [judge(part, self.examples.classes, self.positive, self.goal) for part in parts]

    @property
    def description(self) -> str:
        return self.validation.describe(self.examples.grouped, self.examples.time is not None)

    @property
    def unscored(self) -> list[Any]:
        """The classes of which no row was held out."""
        return plain(np.delete(self.examples.classes, self.held_out.codes))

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
    """Evaluate a classifier on rows that it was not trained on.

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
) -> CrossValidation:
    """`cross_validate`, on rows that have been read already."""
    positive = positive_label(estimator, examples, positive)
    if validation.method == "oob" and isinstance(estimator, TunedClassifier):
        tuned = with_seed_and_gap(estimator, validation, random_state)
        held_out = tuned.out_of_bag(examples, validation, random_state)
    else:
        held_out = held_out_scores(estimator, examples, validation, random_state)[0]
    goal = None
    if isinstance(estimator, DecidingClassifier):
        goal, held_out = estimator.goal_for(examples), estimator.with_amounts(held_out, examples)
    result = CrossValidation(examples, validation, held_out, positive, goal)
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
    held_out: HeldOut, classes: NDArray[Any], positive: Any, goal: Goal | None = None
) -> Evaluation:
    """With the expected cost too, if the goal has costs."""
    repeats = len(held_out) / np.count_nonzero(np.bincount(held_out.rows))
    weights = held_out.weights / repeats
    costs = goal.costs if goal else None
    amounts = held_out.amount(goal.amount) if goal and costs else None
    result = evaluate(
        classes[held_out.codes],
        classes[held_out.predicted],
        scores=held_out.scores,
        classes=classes,
        positive=positive,
        sample_weight=None if (weights == 1).all() else weights,
        amounts=None
        if amounts is None
        else np.nan_to_num(amounts, nan=float(np.nanmedian(amounts))),
    )
    result = result.counted_once(repeats) if repeats > 1 else result
    return result.with_costs(costs.fixed, costs.per_amount) if costs else result
