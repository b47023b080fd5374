"""A training run: judge a method on held-out rows, beside no treatment, then fit it on all."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steelyard.cells.matching import plain
from steelyard.decisions.classifier import DecidingClassifier
from steelyard.forest.classifier import ForestClassifier
from steelyard.metrics.result import Evaluation
from steelyard.runtime import progress
from steelyard.sampling.balance import balance_of, ratio_of
from steelyard.selection.cross_validation import CrossValidation, positive_label, validate
from steelyard.selection.learning_curve import LearningCurve, curve_of
from steelyard.validation.examples import Examples
from steelyard.validation.held_out import HeldOut
from steelyard.validation.leaks import Leak
from steelyard.validation.leaky_columns import without_columns
from steelyard.validation.schemes import Validation
from steelyard.validation.scoring import with_seed_and_gap
from steelyard.workflows.file_evaluation import require_answers
from steelyard.workflows.given_test import TestFile

_FOREST_PARAMETERS = ("n_estimators", "max_depth", "n_jobs")


@dataclass(frozen=True)
class Judgement:
    """How a method did on held-out rows."""

    evaluation: Evaluation
    description: str
    fold_macro_f1: list[float | None]
    unscored: list[Any]
    held_out: HeldOut | None = None
    """None where the rows are not all in memory."""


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
    leaks: list[Leak] = field(default_factory=list)

    contrasts: dict[str, float | None] = field(default_factory=dict)
    """The macro-F1 "without_leaky_columns" and for "known_entities", if such were found."""

    untreated: Evaluation | None = None
    """Of the plain forest, at the goal's costs and prevalence."""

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
            "leaks": [leak.to_dict() for leak in self.leaks],
            **{f"macro_f1_{name}": value for name, value in self.contrasts.items()},
            "fold_macro_f1": self.judged.fold_macro_f1,
            "unscored": self.judged.unscored,
            "evaluation": self.judged.evaluation.to_dict(intervals=True),
            "promises": [
                it.checked(self.judged.evaluation).to_dict() for it in self.model.promises_
            ],
            "untreated_macro_f1": self.untreated_macro_f1,
            "untreated": self.untreated and self.untreated.to_dict(),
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
    test: TestFile | None = None,
) -> TrainingRun:
    """The held-out rows play no part in any choice that the judged model makes."""
    # A goal that cannot be met is refused before any tree is grown.
    positive = positive_label(method, examples, None)
    method.goal_for(examples)
    with progress.task("Checking for leaks"):
        examples = examples.checked(validation)
        leaks = examples.leaks
    method = with_seed_and_gap(method, validation, seed)
    with progress.task("Training on all rows"):
        model = examples.fit(method)
    given = None
    if test:
        # The test file's entities must be read, though the model has set them aside.
        whole = examples.with_entities or examples
        reader = model if whole is examples else examples.of_known_entities().fit(method)
        given = test.read(reader, whole, validation)
        if given.only_known:
            examples, model = whole, reader

    def judged_on(estimator: Any, rows: Examples, known: bool = False) -> CrossValidation:
        if given is None:
            return validate(estimator, rows, validation, positive, seed)
        fitted = model if estimator is method and rows is examples else rows.fit(estimator)
        return given.judge(fitted, method, positive, known)

    with progress.task("Testing on held-out rows"):
        judged = judged_on(method, examples)
        require_answers(judged.evaluation)
    with progress.task("Training an untreated forest, for contrast"):
        plain_forest = with_seed_and_gap(_plain_forest(method), None, seed)
        baseline = judged_on(plain_forest, examples)
        if given is None:
            priced = method.with_amounts(baseline.held_out, examples)
            baseline = replace(baseline, held_out=priced, goal=judged.goal)
        untreated = baseline.evaluation
    if given:
        # With no new entity in the test file, the figures cannot be for new ones.
        leaks = [it for it in leaks if it.kind != "entity" or not given.only_known] + given.leaks
    contrasts = {}
    names, schema = list(examples.leaky_columns), examples.X.schema
    if 0 < len(names) < (len(schema.needed) or schema.n_columns):
        with progress.task("Training without the leaky columns"):
            blanked = replace(examples, X=without_columns(examples.X, names))
            contrasts["without_leaky_columns"] = judged_on(method, blanked).evaluation.macro_f1
    if examples.check and examples.check.entities:
        with progress.task("Testing on known entities"):
            known = examples if given and given.only_known else examples.of_known_entities()
            result = judged_on(method, known, known=True)
            contrasts["known_entities"] = result.evaluation.macro_f1
    curve = curve_of(method, examples, validation, random_state=seed) if with_curve else None
    description = given.description if given else judged.description
    judgement = Judgement(
        judged.evaluation, description, judged.values(), judged.unscored, judged.held_out
    )
    leaks = [with_contrast(leak, contrasts) for leak in leaks]
    counts = np.bincount(examples.codes)
    return TrainingRun(
        model, counts, judgement, untreated.macro_f1, curve, leaks, contrasts, untreated
    )


def with_contrast(leak: Leak, contrasts: dict[str, float | None]) -> Leak:
    if (
        leak.kind == "leaky_columns"
        and (value := contrasts.get("without_leaky_columns")) is not None
    ):
        return leak.adding(
            f"Without {'it' if len(leak.columns) == 1 else 'them'}, macro-F1 is {value:.3f}."
        )
    if leak.kind == "entity" and (value := contrasts.get("known_entities")) is not None:
        return leak.adding(f"For known ones, macro-F1 is {value:.3f}.")
    return leak


def _plain_forest(method: DecidingClassifier) -> ForestClassifier:
    """As large as the method's own forest, so that the contrast shows the treatment alone."""
    remedy = getattr(method, "estimator", method)
    has_forest = isinstance(remedy, ForestClassifier | DecidingClassifier)
    names = _FOREST_PARAMETERS if has_forest else ("n_jobs",)
    return ForestClassifier(
        **{name: value for name in names if (value := getattr(remedy, name)) is not None}
    )
