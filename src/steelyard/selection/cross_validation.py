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
from steelyard.metrics.shares import class_factors
from steelyard.runtime.errors import note, quoted
from steelyard.validation.examples import Examples
from steelyard.validation.held_out import HeldOut
from steelyard.validation.leaks import Leak
from steelyard.validation.schemes import Validation
from steelyard.validation.scoring import held_out_scores, with_seed_and_gap
from steelyard.validation.splitters import validation_for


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
    leaks : list of Leak
        What the leak check found: each has a ``kind``, ``columns`` and a ``message``.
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
        if folds.min() == folds.max():
            return [self.evaluation]
        parts = (self.held_out.take(folds == fold) for fold in np.unique(folds))
        return [judge(part, self.examples.classes, self.positive, self.goal) for part in parts]

    @property
    def description(self) -> str:
        return describe(self.validation, self.examples, len(self.held_out))

    @property
    def leaks(self) -> list[Leak]:
        return self.examples.leaks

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
            "leaks": [leak.to_dict() for leak in self.leaks],
        }


def cross_validate(
    estimator: Any,
    X: Any,
    y: Any,
    validation: Any = None,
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
    validation : Validation, number of folds, scikit-learn splitter or list of splits, optional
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
    scheme = validation_for(validation, Validation("kfold"), X, y, groups)
    result = validate(estimator, examples, scheme, positive, random_state)
    note_leaks(result.leaks)
    return result


def note_leaks(leaks: list[Leak]) -> None:
    """Copies are routine, and the check itself has said what it left out."""
    for leak in leaks:
        if leak.kind not in ("copies", "interpolated", "serial_numbers"):
            note(leak.message)


def describe(validation: Validation, examples: Examples, n_scored: int) -> str:
    grouped = examples.grouped or bool(examples.check and examples.check.columns("entity"))
    share = n_scored / validation.repeats / len(examples)
    # A row or two of rounding is not worth a word.
    is_off = abs(share - validation.test_size) * len(examples) > len(examples.classes)
    return validation.describe(grouped, examples.time is not None, share if is_off else None)


def validate(
    estimator: Any,
    examples: Examples,
    validation: Validation,
    positive: Any = None,
    random_state: Any = 0,
) -> CrossValidation:
    """`cross_validate`, on rows that have been read already."""
    positive = positive_label(estimator, examples, positive)
    examples = examples.checked(validation).with_blank_serials(estimator)
    if validation.method == "oob" and isinstance(estimator, TunedClassifier):
        tuned = with_seed_and_gap(estimator, validation, random_state)
        held_out = tuned.out_of_bag(examples, validation, random_state)
    else:
        held_out = held_out_scores(estimator, examples, validation, random_state)[0]
    return validated(estimator, examples, validation, held_out, positive)


def validated(
    estimator: Any, examples: Examples, validation: Validation, held_out: HeldOut, positive: Any
) -> CrossValidation:
    """Held-out scores as a result, under the estimator's goal."""
    goal = None
    if isinstance(estimator, DecidingClassifier):
        goal, held_out = estimator.goal_for(examples), estimator.with_amounts(held_out, examples)
    result = CrossValidation(examples, validation, examples.for_judging(held_out), positive, goal)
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
    """At the goal's class shares if it states any, and with the expected cost if it has costs."""
    repeats = len(held_out) / np.count_nonzero(np.bincount(held_out.rows))
    weights = held_out.weights / repeats
    if stated := goal is not None and goal.stated_shares:
        assert goal is not None
        support = np.bincount(held_out.codes, weights, len(classes)).astype(np.float64)
        weights = weights * class_factors(support, goal.shares)[held_out.codes]
    grouped = len(np.unique(held_out.groups)) < len(np.unique(held_out.rows))
    costs = goal.costs if goal else None
    amounts = held_out.amount(goal.amount) if goal and costs else None
    result = evaluate(
        classes[held_out.codes],
        classes[held_out.predicted],
        scores=held_out.scores,
        classes=classes,
        positive=positive,
        sample_weight=None if (weights == 1).all() else weights,
        groups=held_out.groups if grouped else None,
        abstained=held_out.abstained if goal and goal.max_error is not None else None,
        amounts=None
        if amounts is None
        else np.nan_to_num(amounts, nan=float(np.nanmedian(amounts))),
    )
    moved = (it._replace(row=int(held_out.rows[it.row])) for it in result.mistakes)
    result.mistakes = list({mistake.row: mistake for mistake in moved}.values())
    result = result.at_stated_shares() if stated else result
    result = result.counted_once(repeats) if repeats > 1 else result
    return result.with_costs(costs.fixed, costs.per_amount) if costs else result
