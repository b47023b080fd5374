"""Any classifier, calibrated, with its decisions tuned for a goal."""

from contextlib import suppress
from copy import copy
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import Tags, get_tags

from steelyard.archive.state import State
from steelyard.base.classifier import Classifier
from steelyard.decisions.classifier import DecidingClassifier
from steelyard.validation.examples import Examples, is_frozen, takes_parsed
from steelyard.validation.held_out import HeldOut
from steelyard.validation.schemes import NothingToHoldOut, Validation
from steelyard.validation.scoring import frozen_scores, held_out_scores, with_seed_and_gap


@dataclass(eq=False, repr=False)
class TunedClassifier(DecidingClassifier):
    """Calibrates a classifier and tunes its decisions, both on rows held out from it.

    Parameters
    ----------
    estimator : any scikit-learn classifier
        A ``FrozenEstimator`` is not refitted. It is tuned on all the rows, which must be new.
    metric : str or scorer
        What the decisions maximise: "macro_f1", "balanced_accuracy", "mcc", an F-score of the
        positive class such as "f2", or another figure of the confusion matrix. Or a scikit-learn
        scorer, or a function of the true and the predicted labels.
    positive : label, optional
        The class that matters. By default 1 or True, or else the clearly rarer of two.
    min_recall : share, or {label: share}, optional
        The best precision at which recall is at least this, with 95% confidence.
    min_precision : share, or {label: share}, optional
        The best recall at which precision is at least this, with 95% confidence.
    threshold : probability, or {label: probability}, optional
        Flag the class from this calibrated probability.
    max_error : share, optional
        In `decide`, abstain on enough rows that at most this share of the answers is wrong,
        with 95% confidence. `predict` still answers every row.
    costs : {true label: {predicted label: cost}}, or such a matrix, optional
        The least expected cost. A cell may be a formula, such as "0.5*amount+2".
    amount : column name or position, optional
        The column of X that the costs depend on. If no cell names it, it multiplies them all.
    alerts : share, optional
        Flag the positive class on at most this share of rows: 0.01, "1%" or "50/5000". With
        ``costs``, the alerts go to the rows on which they save most.
    prevalence : share, {label: share} or "equal", optional
        How common each class will be in new rows, if not as in these.
    calibrate : bool
        If False, the estimator's scores are kept, but for a stated prevalence.
    validation : Validation, number of folds or scikit-learn splitter, optional
        How rows are held out. By default out of bag for our forests, else in five folds.
    random_state : int, optional
        Seeds the splits, and the estimator if it has no seed of its own.

    Attributes
    ----------
    estimator_ : the estimator, fitted on every row
    threshold_ : for two classes, the probability from which the positive one is chosen
    decision_ : the goal, and each threshold or class weight with its spread
    promises_ : list of Promise, one for each floor, bound or budget
    """

    estimator: Any
    metric: Any = "macro_f1"
    _: KW_ONLY
    calibrate: bool = True
    validation: Any = None
    random_state: Any = None

    @property
    def takes_parsed(self) -> bool:
        return takes_parsed(self.estimator)

    def _text_jobs(self) -> int | None:
        return getattr(self.estimator, "n_jobs", -1)

    def _learn(self, examples: Examples) -> tuple[Any, HeldOut | None]:
        if is_frozen(self.estimator) and self.validation is None:
            return self._unfrozen(), frozen_scores(self.estimator, examples)
        held_out = model = None
        with suppress(NothingToHoldOut):
            held_out, model = held_out_scores(
                self.estimator, examples, self.validation, self.random_state
            )
        if model is None:
            model = examples.fit(
                with_seed_and_gap(self.estimator, self.validation, self.random_state)
            )
        return self._unfrozen() if is_frozen(model) else model, held_out

    def _unfrozen(self) -> Any:
        """Our own model is taken out of its wrapper, so that it can be saved and exported."""
        inner = self.estimator.estimator
        # A copy, so that fitting the user's model again does not change this one.
        return copy(inner) if isinstance(inner, Classifier) else self.estimator

    def saved_parameters(self) -> State:
        frozen = {"estimator": clone(self.estimator.estimator)} if is_frozen(self.estimator) else {}
        return super().saved_parameters() | frozen

    def out_of_bag(self, examples: Examples, validation: Validation, random_state: Any) -> HeldOut:
        """The estimator's votes, each decided by a calibration and a rule tuned on other rows."""
        votes, forest = held_out_scores(self.estimator, examples, validation, random_state)
        votes = self.with_amounts(votes, examples)
        tuned = clone(self).adopt(forest, examples.classes, examples.sizes, votes)
        return tuned.cross_tuned(votes, validation.folds, np.random.default_rng(random_state))  # type: ignore[no-any-return]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags
