"""The base of classifiers that calibrate their scores, and decide by a rule tuned for a goal."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from steelyard.archive.state import Reader, State
from steelyard.base.classifier import Classifier, unchanged_on_failure
from steelyard.base.explaining import ExplainingClassifier, Reason
from steelyard.cells.labels import refuse_lone_class
from steelyard.cells.matching import plain
from steelyard.decisions.amounts import amount_effects, amount_position, led_by, read_amounts
from steelyard.decisions.answers import Decisions, explained
from steelyard.decisions.calibration import Calibration
from steelyard.decisions.conformal import set_members, set_thresholds
from steelyard.decisions.goals import AIMS, GOAL_PARAMETERS, Goal
from steelyard.decisions.promises import Promise, promise_of_training
from steelyard.decisions.rules import Rule
from steelyard.decisions.tuning import Tuning
from steelyard.features.blocks import Features
from steelyard.metrics.result import Evaluation
from steelyard.metrics.shares import read_share
from steelyard.runtime.arrays import Integers
from steelyard.runtime.errors import InputError
from steelyard.runtime.threads import at_most
from steelyard.validation.examples import Examples, takes_parsed
from steelyard.validation.held_out import HeldOut
from steelyard.validation.scoring import class_scores, predicted_codes
from steelyard.validation.sketch import RowSketch
from steelyard.validation.splits import stratified_folds
from steelyard.validation.splitters import as_validation, savable_validation

Scorer = Callable[[HeldOut], Callable[[HeldOut], HeldOut]]


@dataclass(eq=False, repr=False, kw_only=True)
class DecidingClassifier(Classifier):
    """The goal's parameters; see `TunedClassifier`. A subclass adds ``metric`` and `_learn`."""

    positive: Any = None
    min_recall: Any = None
    costs: Any = None
    amount: str | int | None = None
    alerts: float | str | None = None
    prevalence: Any = None
    min_precision: Any = None
    threshold: Any = None
    max_error: float | str | None = None

    def _learn(self, examples: Examples) -> tuple[Any, HeldOut | None]:
        """A classifier fitted on all the rows, and scores like its own for rows held out."""
        raise NotImplementedError

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = None
    ) -> Self:
        """Rows of one group are held out together; with ``time``, later rows are held out."""
        examples = Examples.of(X, y, sample_weight, groups, time, self)
        refuse_lone_class(examples.classes)
        # A goal that makes no sense is refused before any training.
        self.goal_for(examples)
        self.amounts_of(examples)
        examples = examples.checked(as_validation(getattr(self, "validation", None)))
        with unchanged_on_failure(self):
            estimator, held_out = self._learn(examples)
            self._keep_foreign_background(examples.X, examples.weights)
            if held_out is None:
                held_out = HeldOut.of(np.empty((0, len(examples.classes))), examples.codes[:0])
            held_out = self.with_amounts(held_out, examples)
            return self.adopt(estimator, examples.classes, examples.sizes, held_out)

    def adopt(
        self, estimator: Any, classes: NDArray[Any], sizes: NDArray[np.float64], held_out: HeldOut
    ) -> Self:
        """Become the tuned form of a fitted estimator, given its held-out scores."""
        with unchanged_on_failure(self):
            self._describe_estimator(estimator, classes)
            self.class_sizes_ = sizes
            self._tune(self.goal_of(classes, sizes), held_out.summary())
        return self

    def retune(self, **goal: Any) -> Self:
        """Aim at another goal, from the held-out scores that the model keeps.

        Takes the constructor's goal parameters. A new goal of any kind replaces the
        old one; ``positive`` and ``prevalence`` stay unless given.
        """
        check_is_fitted(self)
        if unknown := set(goal) - set(GOAL_PARAMETERS):
            raise InputError(f"retune takes {', '.join(GOAL_PARAMETERS)}, and not {min(unknown)}.")
        replaced = AIMS if set(goal) & set(AIMS) - {"amount"} else {}
        stated: dict[str, Any] = self._stated_goal() | replaced | goal
        resolved = Goal.of(self.classes_, self.class_sizes_, **stated)
        if resolved.amount is not None and takes_parsed(self):
            amount_position(self.encoder_.schema, resolved.amount)
        self._tune(resolved, self._held_out)
        return self.set_params(**stated)  # type: ignore[no-any-return]

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Calibrated probabilities. The rule's answer need not be the likeliest class."""
        rows = self._rows(X)
        with at_most(getattr(self, "n_jobs", -1)):
            return self.calibration_(class_scores(self.estimator_, rows))

    def predict(self, X: Any) -> NDArray[Any]:
        """The class that serves the goal best, for each row."""
        codes = self._answers(X)[2]
        return self.classes_.take(codes)

    def decide(
        self, X: Any, top_k: int = 0, min_confidence: float = 0.0, reasons: int = 0
    ) -> Decisions:
        """Answers, probabilities and the ``top_k`` classes, with up to ``reasons`` reasons a row.

        A row abstains when its answer's probability is below ``min_confidence``, or below what
        ``max_error`` needs.
        """
        return decide(self, X, top_k, min_confidence, reasons)

    def predict_set(self, X: Any, coverage: float | str = 0.9) -> list[list[Any]]:
        """For each row, the labels that it may have, likeliest first and never none.

        For each class, on average at least ``coverage`` of its rows have it in their set.
        Classes with too few held-out rows for that are pooled, and a note names them.
        """
        rows, codes = self.sets_from(self.predict_proba(X), coverage)
        labels, ends = self.classes_[codes].tolist(), np.bincount(rows).cumsum().tolist()
        return [labels[start:end] for start, end in pairwise([0, *ends])]

    def sets_from(
        self, probabilities: NDArray[np.float64], coverage: Any
    ) -> tuple[Integers, Integers]:
        """The row and the class code of each member, from this model's probabilities."""
        share, shares = read_share(coverage, "coverage"), self.goal_.shares
        thresholds = set_thresholds(self._held_out, self.calibration_, shares, share, self.classes_)
        return set_members(probabilities, thresholds)

    def explain(self, X: Any, top: int = 5, labels: Any = None) -> list[Any]:
        """For each row, the features that counted most toward the rule's answer, or ``labels``.

        The amount comes first where the median amount would have got another answer.
        """
        rows = self._rows(X)
        labels = self.predict(rows) if labels is None else labels
        reasons = explained(self.estimator_, rows, top, labels)
        if (amounts := self.amounts(rows)) is None:
            return reasons
        probabilities, column = self.predict_proba(rows), self.goal_.amount
        assert column is not None
        effects = amount_effects(self.rule_, probabilities, amounts)
        answers = self.classes_.take(self.rule_.decide(probabilities, amounts))
        name = self.encoder_.feature_name(amount_position(self.encoder_.schema, column))
        for row in np.flatnonzero((effects > 0) & (answers == np.ravel(labels))):
            reasons[row] = led_by(Reason(name, float(effects[row])), reasons[row], top)
        return reasons

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        return np.asarray(self.estimator_.feature_importances_)

    def top_features(self, top: int = 20) -> list[Reason]:
        """The features that the estimator relies on most, with their shares."""
        return self._explaining().top_features(top)

    def class_words(self, top: int = 10) -> dict[Any, list[Reason]]:
        """For each class, the words that speak most for it. Empty if there is no text column."""
        return self._explaining().class_words(top)

    def _explaining(self) -> ExplainingClassifier:
        check_is_fitted(self)
        if not isinstance(self.estimator_, ExplainingClassifier):
            raise InputError(f"{type(self.estimator_).__name__} names no features. Use a forest.")
        return self.estimator_

    def amounts(self, X: Any) -> NDArray[np.float64] | None:
        """Each row's amount, if the costs depend on one."""
        column = self.goal_.amount
        return None if column is None else read_amounts(self._rows(X), column)

    @property
    def training_sketch(self) -> RowSketch | None:
        return getattr(self.estimator_, "training_sketch", None)

    def remember(self, sketch: RowSketch | None) -> None:
        if isinstance(self.estimator_, Classifier):
            self.estimator_.remember(sketch)

    @property
    def positive_(self) -> Any:
        place = self.goal_.positive
        return None if place is None else plain(self.classes_)[place]

    @property
    def threshold_(self) -> float | None:
        """For two classes: the probability from which the positive (or second) class is chosen."""
        return self.rule_.threshold(1 if self.goal_.positive is None else self.goal_.positive)

    @property
    def decision_(self) -> dict[str, Any]:
        """The goal, the rule in words, its promises, and each threshold or weight, as JSON."""
        return self._fitted_tuning().summary()

    @property
    def promises_(self) -> list[Promise]:
        """What the rule promises about new rows: one entry for each floor, bound or budget."""
        return self._fitted_tuning().promises()

    def promises(self, evaluation: Evaluation) -> list[Promise]:
        """``promises_``, each with its ``value``, ``interval`` and ``verdict`` in an evaluation.

        A metric, costs or a threshold is held to the figure that `steelyard train` measured.
        """
        check_is_fitted(self)
        return [it.checked(evaluation) for it in [*self.promises_, *promise_of_training(self)]]

    def _fitted_tuning(self) -> Tuning:
        return Tuning(self.classes_, self.goal_, self._held_out, self.calibration_, self.rule_)

    def _encoded_probabilities(self, features: Features) -> NDArray[np.float64]:
        return self.calibration_(self.estimator_._encoded_probabilities(features))

    def _rows(self, X: Any) -> Any:
        if not hasattr(self, "rule_"):
            check_is_fitted(self)
        return self._parse(X) if takes_parsed(self) else X

    def _answers(self, X: Any) -> tuple[Any, NDArray[np.float64], NDArray[np.intp]]:
        rows = self._rows(X)
        probabilities = self.predict_proba(rows)
        return rows, probabilities, self.rule_.decide(probabilities, self.amounts(rows))

    def _stated_goal(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in GOAL_PARAMETERS}

    def goal_for(self, examples: Examples) -> Goal:
        return self.goal_of(examples.classes, examples.sizes)

    def goal_of(self, classes: NDArray[Any], sizes: NDArray[np.float64]) -> Goal:
        return Goal.of(classes, sizes, **self._stated_goal())

    def amounts_of(self, examples: Examples) -> NDArray[np.float64] | None:
        return None if self.amount is None else read_amounts(examples.X, self.amount)

    def with_amounts(self, held_out: HeldOut, examples: Examples) -> HeldOut:
        if (amounts := self.amounts_of(examples)) is None:
            return held_out
        return replace(held_out, amounts={str(self.amount): amounts[held_out.rows]})

    def cross_tuned(
        self,
        held_out: HeldOut,
        n_folds: int,
        rng: np.random.Generator,
        scorer: Scorer | None = None,
    ) -> HeldOut:
        """Each entry calibrated and decided as the other folds' entries would have it done.

        ``scorer`` is fitted on the other folds too, and turns members' scores into one set.
        """
        parts = stratified_folds(held_out.codes, held_out.groups, n_folds, rng)
        scores = np.zeros(held_out.scores.shape[-2:])
        decisions, least = np.zeros(len(held_out), np.intp), np.zeros(len(held_out))
        for part in np.unique(parts[parts >= 0]):
            own = parts == part
            rest, tested = held_out.take(~own), held_out.take(own)
            if scorer:
                rest, tested = map(scorer(rest), (rest, tested))
            tuning = self._tuning(self.goal_, rest.summary())
            scores[own] = tuning.calibration(tested.scores)
            decisions[own] = tuning.rule.decide(scores[own], tested.amount(self.amount))
            least[own] = tuning.rule.min_confidence
        abstained = scores[np.arange(len(scores)), decisions] < least
        decided = replace(held_out, scores=scores, decisions=decisions, abstained=abstained)
        return decided.take(parts >= 0)

    def _describe_estimator(self, estimator: Any, classes: NDArray[Any]) -> None:
        self.estimator_, self.classes_ = estimator, classes
        for name in ("encoder_", "n_features_in_", "feature_names_in_", "_profile"):
            self.__dict__.pop(name, None)
            if hasattr(estimator, name):
                setattr(self, name, getattr(estimator, name))

    def _tuning(self, goal: Goal, summary: HeldOut) -> Tuning:
        calibrate = getattr(self, "calibrate", True)
        return Tuning.fit(self.classes_, self.class_sizes_, goal, summary, calibrate)

    def _tune(self, goal: Goal, summary: HeldOut) -> None:
        tuning = self._tuning(goal, summary)
        self.goal_, self.calibration_, self.rule_ = goal, tuning.calibration, tuning.rule
        self._held_out = summary
        goal.note_majority(self.classes_)

    def saved_parameters(self) -> State:
        """What a model file holds in place of a scorer or a splitter, which are code."""
        saved: State = dict(savable_validation(getattr(self, "validation", None)))
        if callable(getattr(self, "metric", None)) and hasattr(self, "goal_"):
            saved["metric"] = self.goal_.metric.name
        return saved

    def fitted_state(self) -> State:
        return {
            "estimator": self.estimator_,
            "class_sizes": self.class_sizes_,
            "held_out": self._held_out.to_state(),
            "calibration": self.calibration_.to_state(),
            "rule": self.rule_.to_state(),
        }

    def restore(self, state: Reader) -> None:
        estimator = state.model("estimator", Classifier)
        self._describe_estimator(estimator, estimator.classes_)
        n_classes = len(self.classes_)
        sizes = self.class_sizes_ = state.array("class_sizes", np.float64, (n_classes,))
        state.require((sizes >= 0).all() and 0 < sizes.sum() < np.inf, "class sizes are invalid")
        self.goal_ = self.goal_of(self.classes_, sizes)
        self._held_out = HeldOut.from_state(state.section("held_out"), n_classes)
        self.calibration_ = Calibration.from_state(state.section("calibration"), n_classes)
        self.rule_ = Rule.from_state(state.section("rule"), n_classes)
        matches = (self.rule_.regrets is None) == (self.goal_.costs is None)
        matches &= self.goal_.max_error is not None or not self.rule_.min_confidence
        state.require(
            matches and list(self.rule_.thresholds) == self.goal_.gated,
            "the rule must suit the goal",
        )


def abstains(model: Any) -> bool:
    """Whether the model's own goal lets it leave rows unanswered."""
    return isinstance(model, DecidingClassifier) and model.goal_.max_error is not None


def decide(
    model: Classifier, X: Any, top_k: int = 0, min_confidence: float = 0.0, reasons: int = 0
) -> Decisions:
    """`DecidingClassifier.decide`, for any of our classifiers."""
    if top_k < 0 or reasons < 0 or not 0 <= min_confidence <= 1:
        raise InputError("Counts cannot be negative, and a confidence is between 0 and 1.")
    if isinstance(model, DecidingClassifier):
        rows, probabilities, codes = model._answers(X)
        min_confidence = max(min_confidence, model.rule_.min_confidence)
    else:
        rows = model._parse(X) if takes_parsed(model) else X
        probabilities = model.predict_proba(rows)
        codes = predicted_codes(model, rows, probabilities)
    why = explained(model, rows, reasons, model.classes_.take(codes)) if reasons else None
    return Decisions.of(model.classes_, probabilities, codes, top_k, min_confidence, why)
