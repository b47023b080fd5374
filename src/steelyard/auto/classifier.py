"""The default model: blend or choose among a few strong ones, then calibrate and tune."""

from dataclasses import KW_ONLY, dataclass, replace
from time import perf_counter
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from steelyard.archive.state import Reader, State
from steelyard.auto.blend import BlendedClassifier
from steelyard.auto.candidates import MANY_CLASSES, plan, spared
from steelyard.auto.choice import Choice, choose, emphasis_of
from steelyard.auto.cross_fit import FOLDS, Shortcuts, fitted_floors, thinned_sample
from steelyard.auto.stacking import Stack
from steelyard.auto.trimming import needed_trees
from steelyard.auto.vector_candidates import keeping_terms, plan_with_vectors
from steelyard.base.classifier import unchanged_on_failure
from steelyard.decisions.calibration import Calibration
from steelyard.decisions.classifier import DecidingClassifier
from steelyard.decisions.goals import Goal
from steelyard.decisions.rule_search import plain_rule
from steelyard.decisions.rules import Rule
from steelyard.decisions.tuning import Tuning
from steelyard.decisions.user_metric import read_metric
from steelyard.forest.classifier import ForestClassifier
from steelyard.forest.trees import Trees
from steelyard.learners.base import check_parameters, draw_seed, seeded
from steelyard.learners.without_vectors import unwrapped
from steelyard.metrics.registry import Metric, find_metric
from steelyard.metrics.result import Evaluation
from steelyard.runtime.arrays import Floats
from steelyard.runtime.errors import InputError, note
from steelyard.runtime.native_threads import single_threaded_blas
from steelyard.selection.cross_validation import judge
from steelyard.validation.by_class import thinned
from steelyard.validation.examples import Examples
from steelyard.validation.held_out import HeldOut
from steelyard.validation.splitters import as_validation

_MOST_ROWS = 1_000_000
_MOST_SCORES = 20_000_000
_MOST_TUNED_SCORES = 10_000_000
_SAMPLED_SCORES = 4_000_000
_ROWS_PER_CLASS = 20
# On fewer, the model is small anyway, and held-out losses are too noisy to cut it by.
_FEWEST_ROWS_TO_TRIM = 5_000
_PILOT_ROWS = 1_000


@dataclass(frozen=True, eq=False)
class _Attempt:
    blend: BlendedClassifier
    held_out: HeldOut | None
    sample: tuple[HeldOut, Floats] | None
    """The members' scores, and their floors."""

    reasons: list[str]
    oob_score: float | None


@dataclass(eq=False, repr=False)
class AutoClassifier(DecidingClassifier):
    """Blends or chooses among a forest, boosted trees, and kernel, centroid or linear models.

    It then calibrates the result and tunes its decisions. Every choice is made on held-out rows.

    Parameters
    ----------
    metric : str or scorer
        What to maximise. A figure of the scores, such as "roc_auc", guides the blend, and the
        decisions then aim at macro F1.
    positive, min_recall, min_precision, threshold, max_error, costs, amount, alerts, prevalence
        Other goals, as for `TunedClassifier`. `retune` changes them without training again.
    embeddings : str, path or TextEmbedder, optional
        "auto", a hub name or a folder: a pretrained model whose vectors are blended with the terms
        of the texts. Needs ``steelyard[embeddings]``. By default nothing is downloaded.
    time_budget : seconds, optional
        Fit on as many rows as that allows, thinning common classes first. Only when it bites
        does the result depend on the machine.
    n_estimators, max_depth : int, optional
        Of the forest. By default it grows 250 trees, or 100 on texts and on categories of many
        levels; on a large table it keeps as many as held-out rows need.
    validation : Validation, number of folds or scikit-learn splitter, optional
        How rows are held out. By default out of bag for the forest, else in three folds.
    n_jobs : int
    random_state : int or None

    Attributes
    ----------
    estimator_ : BlendedClassifier
    choice_ : dict
        ``members``, with each one's share of the blend, and ``reasons``, in words.
    """

    metric: Any = "macro_f1"
    _: KW_ONLY
    embeddings: Any = None
    time_budget: float | None = None
    n_estimators: int | None = None
    max_depth: int | None = None
    validation: Any = None
    n_jobs: int | None = -1
    random_state: Any = 0

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = None
    ) -> Self:
        """Rows of one group are held out together; with ``time``, later rows are held out."""
        check_parameters(self)
        with unchanged_on_failure(self), single_threaded_blas():
            self._started = perf_counter()
            super().fit(X, y, sample_weight, groups, time)
        del self._started
        return self

    @property
    def choice_(self) -> dict[str, Any]:
        return {"members": self.estimator_.shares_, "reasons": list(self._reasons_given)}

    def choice_lines(self) -> list[str]:
        """What was chosen, and why."""
        check_is_fitted(self)
        shares = sorted(self.estimator_.shares_.items(), key=lambda item: -item[1])
        listed = ", ".join(f"{name} ({share:.0%})" for name, share in shares)
        what = f"Chose the {shares[0][0]}." if len(shares) == 1 else f"Blended {listed}."
        return [what, *self._reasons_given]

    @property
    def trained_sizes_(self) -> NDArray[np.float64]:
        """The classes' sizes as the most balanced member was trained on them."""
        return np.asarray(self.estimator_.trained_sizes_)

    def held_out_evaluation(self) -> Evaluation:
        """Evaluate the whole procedure on the training rows, without fitting any member again.

        Each row is scored by members that never saw it, through a blend, a calibration and a
        rule that were chosen on other rows. The scores behind this are not saved with the model.
        """
        check_is_fitted(self)
        if getattr(self, "_sample", None) is None:
            raise InputError("This model kept no held-out scores. Evaluate it on new rows.")
        (sample, floors), goal = self._sample, self.goal_
        criterion = self._criterion(goal, self.classes_)
        judged = self.cross_tuned(
            sample,
            5,
            np.random.default_rng(0),
            lambda rest: choose(rest, floors, criterion, goal.positive, *self._trimming).blend,
        )
        if not len(judged):
            raise InputError("There are too few rows to judge the choice. Evaluate it on new rows.")
        return judge(judged, self.classes_, self.positive_, goal)

    def _learn(self, examples: Examples) -> tuple[Any, HeldOut | None]:
        goal, seed = self.goal_for(examples), draw_seed(seeded(self.random_state))
        most = min(len(examples), _MOST_ROWS, _MOST_SCORES // len(examples.classes))
        if _is_sampled(examples, goal):
            most = min(len(examples), _ROWS_PER_CLASS * len(examples.classes))
        n_rows = most if self.time_budget is None else min(most, _PILOT_ROWS)
        while True:
            began = perf_counter()
            attempt = self._attempt(examples, goal, n_rows, seed)
            if self.time_budget is None or n_rows == most:
                break
            left = self.time_budget - (perf_counter() - self._started)
            affordable = _next_size(n_rows, most, perf_counter() - began, left)
            if affordable is None:
                note(f"The time budget allowed {n_rows:,} of the {len(examples):,} rows.")
                break
            n_rows = affordable

        self._reasons_given = attempt.reasons
        self._sample: Any = attempt.sample and (
            examples.for_judging(attempt.sample[0]),
            attempt.sample[1],
        )
        self.__dict__.pop("oob_score_", None)
        if attempt.oob_score is not None:
            self.oob_score_ = attempt.oob_score
        return attempt.blend, attempt.held_out

    def _attempt(self, examples: Examples, goal: Goal, n_rows: int, seed: int) -> _Attempt:
        rng = np.random.default_rng(seed)
        rows, factors = thinned(examples.codes, n_rows, rng)
        part = examples if len(rows) == len(examples) else examples.take(rows)
        candidates, reason = plan_with_vectors(
            part.encoded or part.X.raw,
            lambda rows: plan(rows, np.bincount(part.codes), self.n_estimators, self.max_depth),
        )
        blend = BlendedClassifier(
            candidates, validation=self.validation, n_jobs=self.n_jobs, random_state=seed
        )
        criterion, terms = (
            self._criterion(goal, examples.classes),
            (part.encoded or part.X.raw).terms,
        )
        is_sampled = _is_sampled(examples, goal)
        most_scored = _SAMPLED_SCORES // len(part.classes) if is_sampled else None
        # Text models are not trimmed: their small classes have too few held-out rows to judge by.
        trims = not terms and len(part) >= _FEWEST_ROWS_TO_TRIM
        self._trimming: tuple[bool, list[int]] = trims, spared(candidates)
        shortcuts = Shortcuts(emphasis_of(criterion) if trims else None, most_scored)
        held_out = blend.fit_members(part, rng, shortcuts)
        oob_score = getattr(unwrapped(blend.members_[0].model), "oob_score_", None)
        reasons = [reason]
        if part is not examples:
            reasons.append(f"Common classes were thinned, leaving {len(part):,} rows to fit on.")
        if held_out is None:
            blend.keep(np.arange(len(candidates)), blend.stack_)
            reasons.append("Too few rows can be held out to weigh them, so they count equally.")
            return _Attempt(blend, None, None, reasons, oob_score)

        held_out = replace(
            held_out, rows=rows[held_out.rows], weights=held_out.weights * factors[held_out.rows]
        )
        floors = blend.stack_.floors
        if is_sampled:
            stack = Stack.fit(held_out, floors, class_sizes=examples.sizes)
            kept = np.flatnonzero(stack.weights)
            blend.keep(kept, Stack(stack.weights[kept], floors[kept], stack.biases))
            reasons.append(
                f"With so many classes, the blend was weighed and calibrated on {len(held_out):,} "
                "held-out rows, and each class's weight in the rule follows its size."
            )
            return _Attempt(blend, None, None, reasons, oob_score)

        sample = self.with_amounts(thinned_sample(held_out, rng), examples)
        floors = floors if terms else fitted_floors(sample, floors)
        choice = choose(sample, floors, criterion, goal.positive, *self._trimming)
        choice = keeping_terms(choice, candidates, floors)
        reasons += _why(choice, blend.names_, criterion, self._scheme(examples))
        blend.keep(choice.kept, choice.stack)
        if self.n_estimators is None and trims:
            kept_scores = replace(sample, scores=sample.scores[choice.kept])
            reasons += _trim_forests(blend, kept_scores, emphasis_of(criterion), rng)
        return _Attempt(blend, choice.blend(held_out), (sample, floors), reasons, oob_score)

    def _tuning(self, goal: Goal, summary: HeldOut) -> Tuning:
        """A blend of very many classes keeps no held-out scores, and is calibrated already."""
        if len(summary) or len(self.classes_) <= MANY_CLASSES:
            return super()._tuning(goal, summary)
        if goal.gated:
            raise InputError(
                f"With {len(self.classes_):,} classes, this model kept no held-out scores to set "
                "a floor or a budget by. Train it again with that goal."
            )
        sizes, shares = self.class_sizes_, goal.shares
        shift = np.divide(shares * sizes.sum(), sizes, out=np.ones(len(sizes)), where=sizes > 0)
        rarity = shares.max() / np.where(shares > 0, shares, shares.max())
        calibration = Calibration.identity(len(sizes)).shifted(shift)
        rule = plain_rule(goal, summary) if goal.costs else Rule(rarity ** emphasis_of(goal.metric))
        return Tuning(self.classes_, goal, summary, calibration, rule)

    def _criterion(self, goal: Goal, classes: NDArray[Any]) -> Metric:
        """Threshold goals choose by average precision; cost goals by log loss."""
        if goal.gated:
            return find_metric("average_precision")
        return read_metric(
            self.metric if goal.costs is None else "log_loss", classes, goal.positive
        )

    def _scheme(self, examples: Examples) -> str:
        validation = as_validation(self.validation)
        if validation.method in ("auto", "oob"):
            validation = replace(validation, method="kfold", folds=FOLDS)
        return validation.describe(examples.grouped, examples.time is not None)

    def fitted_state(self) -> State:
        return super().fitted_state() | {"reasons": self._reasons_given}

    def restore(self, state: Reader) -> None:
        super().restore(state)
        state.model("estimator", BlendedClassifier)
        self._reasons_given = state.values("reasons", str)


def _is_sampled(examples: Examples, goal: Goal) -> bool:
    """Whether a score for every row and class would take too much memory, and can be spared."""
    n_classes = len(examples.classes)
    is_large = n_classes > MANY_CLASSES and len(examples) * n_classes > _MOST_TUNED_SCORES
    return is_large and not goal.gated and goal.costs is None


def _trim_forests(
    blend: BlendedClassifier, held_out: HeldOut, emphasis: float, rng: np.random.Generator
) -> list[str]:
    lines = []
    for place, (name, member) in enumerate(zip(blend.names_, blend.members_, strict=True)):
        model = member.model
        if not isinstance(model, ForestClassifier):
            continue
        count = needed_trees(held_out, blend.stack_, place, emphasis, rng)
        if count is not None and count < len(model.trees_):
            lines.append(f"The {name} needed {count} of its {len(model.trees_)} trees.")
            model.trees_ = Trees.join([model.trees_[tree] for tree in range(count)])
            model.n_estimators = count
    return lines


def _next_size(n_rows: int, most: int, taken: float, left: float) -> int | None:
    """The rows of the next attempt, if the time that is left allows one worth making."""
    affordable = n_rows * (0.8 * max(left, 0) / taken) ** 0.9
    if affordable >= most:
        return most
    # A small fit is mostly overhead, so a step toward the goal sharpens the estimate.
    size = affordable if affordable < 16 * n_rows else 4 * n_rows
    return int(size) if size > 1.3 * n_rows else None


def _why(choice: Choice, names: list[str], criterion: Metric, scheme: str) -> list[str]:
    if len(names) == 1:
        return []
    dropped = " or the ".join(name for place, name in enumerate(names) if place not in choice.kept)
    lines = [f"The candidates were weighed on held-out rows: {scheme}."]
    if choice.is_clear_winner:
        return [*lines, f"Alone it beat the blend on {criterion.title} by more than noise."]
    if dropped:
        lines.append(f"Nothing was gained from the {dropped}.")
    if len(choice.kept) > 1:
        lines.append(
            f"The strongest alone did not beat the blend on {criterion.title} beyond noise."
        )
    return lines
