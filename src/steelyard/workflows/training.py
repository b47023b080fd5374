"""A training run: judge a method on held-out rows, beside no treatment, then fit it on all."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steelyard.cells.matching import plain
from steelyard.decisions.classifier import DecidingClassifier
from steelyard.forest.classifier import ForestClassifier
from steelyard.metrics.result import Evaluation
from steelyard.runtime import progress
from steelyard.sampling.balance import balance_of, ratio_of
from steelyard.selection.cross_validation import validate
from steelyard.selection.learning_curve import LearningCurve, curve_of
from steelyard.validation.examples import Examples
from steelyard.validation.schemes import Validation
from steelyard.validation.scoring import with_seed_and_gap

_FOREST_PARAMETERS = ("n_estimators", "max_depth", "n_jobs")


@dataclass(frozen=True)
class Judgement:
    """How a method did on held-out rows."""

    evaluation: Evaluation
    description: str
    fold_macro_f1: list[float | None]
    unscored: list[Any]
    rows: NDArray[np.intp] | None = None
    """Which of the examples were judged, if they are in memory."""


@dataclass(frozen=True)
class TrainingRun:
    model: DecidingClassifier
    """Fitted on every row."""

    counts: NDArray[np.int64]
    """The rows of each class."""

    judged: Judgement
    untreated_macro_f1: float | None
    """Of a plain forest, on the same splits."""

    curve: LearningCurve | None

    @property
    def sizes(self) -> dict[str, NDArray[np.float64]]:
        """The classes' sizes, before and after treatment."""
        return {"before": self.model.class_sizes_, "after": self.model.estimator_.trained_sizes_}

    @property
    def oob_error(self) -> float | None:
        """Of the final model's forest, if it has one."""
        accuracy = getattr(
            self.model, "oob_score_", getattr(self.model.estimator_, "oob_score_", np.nan)
        )
        return None if np.isnan(accuracy) else 1 - float(accuracy)

    @property
    def choice_lines(self) -> list[str]:
        lines: list[str] = getattr(self.model, "choice_lines", list)()
        return lines

    def to_dict(self) -> dict[str, Any]:
        labels = map(str, plain(self.model.classes_))
        return {
            "rows": int(self.counts.sum()),
            "classes": dict(zip(labels, self.counts.tolist(), strict=True)),
            "roles": self.model.encoder_.roles,
            "balance": {when: balance_of(sizes) for when, sizes in self.sizes.items()},
            "imbalance_ratio": {when: ratio_of(sizes) for when, sizes in self.sizes.items()},
            "validation": self.judged.description,
            "fold_macro_f1": self.judged.fold_macro_f1,
            "unscored": self.judged.unscored,
            "evaluation": self.judged.evaluation.to_dict(intervals=True),
            "untreated_macro_f1": self.untreated_macro_f1,
            "oob_error": self.oob_error,
            "choice": getattr(self.model, "choice_", None),
            "decision": self.model.decision_,
            "learning_curve": self.curve and self.curve.to_dict(),
        }


def run_training(
    method: DecidingClassifier,
    examples: Examples,
    validation: Validation,
    seed: int,
    with_curve: bool = False,
) -> TrainingRun:
    """The held-out rows play no part in any choice that the judged model makes."""
    # A goal that cannot be met is refused before any tree is grown.
    method.goal_for(examples)
    with progress.task("Training, and testing on held-out rows"):
        judged = validate(method, examples, validation, random_state=seed)
    with progress.task("Training an untreated forest, for contrast"):
        untreated = validate(_plain_forest(method), examples, validation, judged.positive, seed)
        untreated_macro_f1 = untreated.evaluation.macro_f1
        del untreated
    curve = curve_of(method, examples, validation, random_state=seed) if with_curve else None
    with progress.task("Training on all rows"):
        model = examples.fit(with_seed_and_gap(method, validation, seed))
    judgement = Judgement(
        judged.evaluation,
        judged.description,
        judged.values(),
        judged.unscored,
        judged.held_out.rows,
    )
    return TrainingRun(model, np.bincount(examples.codes), judgement, untreated_macro_f1, curve)


def _plain_forest(method: DecidingClassifier) -> ForestClassifier:
    """As large as the method's own forest, so that the contrast shows the treatment alone."""
    remedy = getattr(method, "estimator", method)
    has_forest = isinstance(remedy, ForestClassifier | DecidingClassifier)
    names = _FOREST_PARAMETERS if has_forest else ("n_jobs",)
    return ForestClassifier(**{name: getattr(remedy, name) for name in names})
