"""Any classifier, calibrated, with its decisions tuned for a goal."""

from typing import Any

import numpy as np
from sklearn.utils import Tags, get_tags

from steelyard.data.schemes import NothingToHoldOut, Validation
from steelyard.data.splits import stratified_folds
from steelyard.learners.deciding import DecidingClassifier
from steelyard.learners.examples import Examples, takes_parsed
from steelyard.learners.held_out import HeldOut, fit_and_score, governed, held_out_scores
from steelyard.learners.tuning import Tuning


class TunedClassifier(DecidingClassifier):
    """Calibrates a classifier and tunes its decisions, both on rows held out from it.

    Parameters
    ----------
    estimator : any scikit-learn classifier
    metric : str
        What the decisions maximise: "macro_f1", "balanced_accuracy", "mcc", an F-score of the
        positive class such as "f2", or another figure of the confusion matrix.
    positive : label, optional
        The class that matters. By default 1 or True, or else the clearly rarer of two.
    min_recall : share, or {label: share}, optional
        The best precision at which recall is at least this, with 95% confidence.
    costs : {true label: {predicted label: cost}}, or such a matrix, optional
        The least expected cost. A cell may be a formula, such as "0.5*amount+2".
    amount : column name or position, optional
        The column of X that the costs depend on. If no cell names it, it multiplies them all.
    alerts : share, optional
        Flag the positive class on at most this share of rows: 0.01, "1%" or "50/5000".
    prevalence : share, or {label: share}, optional
        How common a class really is, if the rows were sampled by class.
    calibrate : bool
        If False, the estimator's scores are kept, but for a stated prevalence.
    validation : Validation, optional
        How rows are held out. By default out of bag for our forests, else in five folds.
    random_state : int, optional
        Seeds the splits, and the estimator if it has no seed of its own.

    Attributes
    ----------
    estimator_ : the estimator, fitted on every row
    threshold_ : for two classes, the probability from which the positive one is chosen
    decision_ : the goal, and each threshold or class weight with its spread
    """

    def __init__(
        self,
        estimator: Any,
        metric: str = "macro_f1",
        *,
        positive: Any = None,
        min_recall: Any = None,
        costs: Any = None,
        amount: str | int | None = None,
        alerts: float | str | None = None,
        prevalence: Any = None,
        calibrate: bool = True,
        validation: Validation | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.metric = metric
        self.positive = positive
        self.min_recall = min_recall
        self.costs = costs
        self.amount = amount
        self.alerts = alerts
        self.prevalence = prevalence
        self.calibrate = calibrate
        self.validation = validation
        self.random_state = random_state

    @property
    def takes_parsed(self) -> bool:
        return takes_parsed(self.estimator)

    def _text_jobs(self) -> int | None:
        return getattr(self.estimator, "n_jobs", -1)

    def _learn(self, examples: Examples) -> tuple[Any, HeldOut | None]:
        try:
            return fit_and_score(self.estimator, examples, self.validation, self.random_state)
        except NothingToHoldOut:
            return examples.fit(governed(self.estimator, self.validation, self.random_state)), None

    def out_of_bag(self, examples: Examples, validation: Validation, random_state: Any) -> HeldOut:
        """The estimator's votes, each decided by a calibration and a rule tuned on other rows."""
        goal, amounts = self.goal_for(examples), self.amounts_of(examples)
        votes = held_out_scores(self.estimator, examples, validation, random_state)
        rng = np.random.default_rng(random_state)
        rows, scores, predicted = votes.rows, votes.scores.copy(), votes.predicted.copy()
        parts = stratified_folds(examples.codes, examples.groups, validation.folds, rng)[rows]
        for part in np.unique(parts):
            own = parts == part
            evidence = self._evidence_of(votes.take(~own), examples, amounts)
            tuning = Tuning.fit(examples.classes, examples.sizes, goal, evidence, self.calibrate)
            scores[own] = tuning.calibration(votes.scores[own])
            own_amounts = None if amounts is None else amounts[rows[own]]
            predicted[own] = tuning.rule.decide(scores[own], own_amounts)
        return HeldOut(rows, scores, predicted, votes.folds, votes.models)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags
