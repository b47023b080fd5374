"""Whether more rows would help, class by class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steelyard.cells.matching import plain
from steelyard.decisions.classifier import DecidingClassifier
from steelyard.metrics.confusion import Tally, Values, f_beta, ratio
from steelyard.metrics.result import Evaluation
from steelyard.runtime import progress
from steelyard.runtime.errors import InputError
from steelyard.selection.cross_validation import judge, positive_label
from steelyard.validation.examples import Examples
from steelyard.validation.held_out import HeldOut
from steelyard.validation.schemes import TrainTest, Validation
from steelyard.validation.scoring import score_splits, with_seed_and_gap
from steelyard.validation.splitters import splits_of, validation_for

SHARES = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1.0)
_WORTHWHILE_GAIN = 0.01
_ONE_SIDED_95 = 1.645
_FEWEST_TO_TELL = 5


@dataclass(frozen=True, eq=False)
class LearningCurve:
    """What `learning_curve` returns.

    Attributes
    ----------
    sizes, class_sizes
        The mean number of training rows at each step: in all, and by ``[step, class]``.
    evaluations : list of Evaluation
        Of the same held-out rows at each step.
    f1
        By ``[step, class]``; NaN where undefined.
    gains, gain_errors
        Per class: the F1 that a doubling of the rows brought over the last three steps, and its
        standard error.
    """

    classes: list[Any]
    class_sizes: Values
    evaluations: list[Evaluation]
    gains: Values
    gain_errors: Values

    @property
    def sizes(self) -> list[int]:
        return [round(size) for size in self.class_sizes.sum(axis=1)]

    @cached_property
    def f1(self) -> Values:
        return np.array([result.class_values("f1") for result in self.evaluations])

    @property
    def verdicts(self) -> dict[Any, str]:
        """Per class: "rising" if more rows should help, "level" if not, or "unclear"."""
        margins = _ONE_SIDED_95 * self.gain_errors
        rising = (self.gains > margins) & (self.gains >= _WORTHWHILE_GAIN / 2)
        # A class that is not found at all has no slope yet.
        level = (self.gains + margins < 2 * _WORTHWHILE_GAIN) & (self.f1[-1] > 0)
        words = np.select([rising, level], ["rising", "level"], "unclear").tolist()
        return dict(zip(self.classes, words, strict=True))

    def to_dict(self) -> dict[str, Any]:
        def numbers(values: Values) -> list[float | None]:
            return [None if np.isnan(value) else value for value in values.tolist()]

        columns = zip(
            self.verdicts.items(), self.class_sizes.T, self.f1.T, numbers(self.gains), strict=True
        )
        return {
            "sizes": self.sizes,
            "macro_f1": [result.macro_f1 for result in self.evaluations],
            "per_class": {
                str(label): {
                    "rows": numbers(rows),
                    "f1": numbers(f1),
                    "gain": gain,
                    "verdict": verdict,
                }
                for (label, verdict), rows, f1, gain in columns
            },
        }


def learning_curve(
    estimator: Any,
    X: Any,
    y: Any,
    validation: Any = None,
    *,
    shares: Sequence[float] = SHARES,
    sample_weight: Any = None,
    groups: Any = None,
    time: Any = None,
    positive: Any = None,
    random_state: Any = 0,
) -> LearningCurve:
    """Train on growing ``shares`` of each training part, and score the same held-out rows.

    Smaller parts keep whole groups and every class; with times, they keep the latest rows. The
    other parameters are those of `cross_validate`, but the default is three folds.
    """
    examples = Examples.of(X, y, sample_weight, groups, time, estimator)
    validation = validation_for(validation, Validation("kfold", folds=3), X, y, groups)
    return curve_of(estimator, examples, validation, positive, random_state, shares)


def curve_of(
    estimator: Any,
    examples: Examples,
    validation: Validation,
    positive: Any = None,
    random_state: Any = 0,
    shares: Sequence[float] = SHARES,
) -> LearningCurve:
    """`learning_curve`, on rows that have been read already. Out of bag, it uses folds."""
    shares = sorted(set(shares))
    if len(shares) < 2 or not all(0 < share <= 1 for share in shares):
        raise InputError("A learning curve needs two or more shares, above 0 and at most 1.")
    positive = positive_label(estimator, examples, positive)
    examples = examples.checked(validation).with_blank_serials(estimator)
    goal = estimator.goal_for(examples) if isinstance(estimator, DecidingClassifier) else None
    estimator = with_seed_and_gap(estimator, validation, random_state)
    rng = np.random.default_rng(random_state)
    splits = splits_of(validation, examples, rng)
    turns = [_turns(examples, split.train, rng) for split in splits]
    sizes, scored = [], []
    with progress.task("Drawing the learning curve", len(shares)) as advance:
        for share in shares:
            parts = [
                TrainTest(train[turn < share], test)
                for (train, test), turn in zip(splits, turns, strict=True)
            ]
            trained = np.concatenate([examples.codes[part.train] for part in parts])
            sizes.append(np.bincount(trained, minlength=len(examples.classes)) / len(parts))
            scored.append(score_splits(estimator, examples, parts))
            advance(1)
    earlier = max(0, len(shares) - 3)
    doublings = np.log2(shares[-1] / shares[earlier])
    gains, errors = _gains(examples, scored[earlier], scored[-1]) / doublings
    evaluations = [
        judge(
            examples.for_judging(it),
            examples.classes,
            positive,
            goal and replace(goal, costs=None, max_error=None),
        )
        for it in scored
    ]
    return LearningCurve(plain(examples.classes), np.array(sizes), evaluations, gains, errors)


def _turns(examples: Examples, rows: NDArray[np.intp], rng: np.random.Generator) -> Values:
    """For each row, the share of the training part past which it is in."""
    codes, groups = examples.codes[rows], examples.groups[rows]
    n_groups = groups.max() + 1
    if examples.time is None:
        keys = rng.permutation(n_groups)[groups]
    else:
        keys = -np.unique(examples.time[rows], return_inverse=True)[1]
    group_turns = np.full(n_groups, np.nan)
    sizes = np.bincount(codes)
    order = np.lexsort((keys, codes))
    by_class = np.split(order, np.cumsum(sizes)[:-1])
    # A group takes its turn from its rarest class, so each class has rows from the first step.
    for code in np.argsort(sizes)[np.count_nonzero(sizes == 0) :]:
        own, first = np.unique(groups[by_class[code]], return_index=True)
        placed = np.isnan(group_turns[own]) | (first == 0)
        group_turns[own[placed]] = first[placed] / sizes[code]
    return group_turns[groups]


def _gains(examples: Examples, before: HeldOut, after: HeldOut) -> Values:
    """Each class's rise in F1, and its standard error from the groups' influence on it."""
    codes, groups = examples.codes[after.rows], examples.groups[after.rows]
    weights = np.ones(len(codes)) if examples.weights is None else examples.weights[after.rows]
    found = np.full((2, len(examples.classes)), np.nan)
    for code in np.unique(codes):
        actual = codes == code
        rows = np.flatnonzero(actual | (before.predicted == code) | (after.predicted == code))
        gain, influence = 0.0, np.zeros(len(rows))
        for sign, held_out in ((-1, before), (1, after)):
            predicted = held_out.predicted[rows] == code
            parts = Tally(
                *(
                    weights[rows] * part
                    for part in (actual[rows] & predicted, actual[rows], predicted)
                )
            )
            f1 = float(f_beta(Tally(*(part.sum() for part in parts))))
            either = parts.actual + parts.predicted
            gain += sign * f1
            influence += sign * ratio(2 * parts.hits - f1 * either, either.sum())
        independent = len(np.unique(groups[actual]))
        # Where no row changed, the next one might have.
        variance = (np.bincount(groups[rows], influence) ** 2).sum() + 1 / independent**2
        found[:, code] = gain, np.sqrt(variance) if independent >= _FEWEST_TO_TELL else np.inf
    return found
