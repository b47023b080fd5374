"""A training run: judge a method on held-out rows, beside no treatment, then fit it on all."""

from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from steelyard.cells.matching import plain
from steelyard.decisions.classifier import DecidingClassifier
from steelyard.features.schema import Schema
from steelyard.forest.classifier import ForestClassifier
from steelyard.metrics.result import Evaluation
from steelyard.runtime import progress
from steelyard.sampling.balance import balance_of, ratio_of
from steelyard.selection.learning_curve import LearningCurve
from steelyard.validation.held_out import HeldOut
from steelyard.validation.leaks import Leak
from steelyard.workflows.file_evaluation import require_answers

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
    untreated: Evaluation
    """Of a plain forest on the same splits, at the goal's costs and prevalence."""

    leaks: list[Leak]
    contrasts: dict[str, float | None]
    """The macro-F1 "without_leaky_columns" and for "known_entities", if such were found."""

    curve: LearningCurve | None = None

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
            "untreated_macro_f1": self.untreated.macro_f1,
            "untreated": self.untreated.to_dict(),
            "oob_error": self.oob_error,
            "choice": getattr(self.model, "choice_", None),
            "decision": self.model.decision_,
            "learning_curve": self.curve and self.curve.to_dict(),
        }


class TrainingSet(Protocol):
    """Checked rows, of which some are held out: in memory, or on Spark."""

    @property
    def method(self) -> DecidingClassifier: ...

    @property
    def schema(self) -> Schema: ...

    @property
    def counts(self) -> NDArray[np.int64]: ...

    @property
    def leaks(self) -> list[Leak]: ...

    def final_model(self) -> DecidingClassifier:
        """The method, fitted on every row."""

    def judge(self, untreated: ForestClassifier | None = None) -> Judgement:
        """The method, or a plain forest at the method's costs and prevalence."""

    def without(self, columns: list[str]) -> Self: ...

    def of_known_entities(self) -> Self | None:
        """Split as if the same entities will come again. None if there is no such contrast."""


def run_training(rows: TrainingSet) -> TrainingRun:
    """The held-out rows play no part in any choice that the judged model makes."""
    with progress.task("Testing on held-out rows"):
        judged = rows.judge()
        require_answers(judged.evaluation)
    with progress.task("Training an untreated forest, for contrast"):
        untreated = rows.judge(_plain_forest(rows.method)).evaluation
    contrasts = {}
    names = [name for leak in rows.leaks if leak.kind == "leaky_columns" for name in leak.columns]
    if 0 < len(names) < (len(rows.schema.needed) or rows.schema.n_columns):
        with progress.task("Training without the leaky columns"):
            contrasts["without_leaky_columns"] = rows.without(names).judge().evaluation.macro_f1
    if known := rows.of_known_entities():
        with progress.task("Testing on known entities"):
            contrasts["known_entities"] = known.judge().evaluation.macro_f1
    with progress.task("Training on all rows"):
        model = rows.final_model()
    leaks = [_with_contrast(leak, contrasts) for leak in rows.leaks]
    return TrainingRun(model, rows.counts, judged, untreated, leaks, contrasts)


def _with_contrast(leak: Leak, contrasts: dict[str, float | None]) -> Leak:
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
    own = {name: value for name in names if (value := getattr(remedy, name)) is not None}
    return ForestClassifier(**own, random_state=method.random_state)
