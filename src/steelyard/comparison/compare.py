"""The remedies for imbalance, run on the same splits."""

import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import indexable

from steelyard.cells.labels import refuse_lone_class
from steelyard.cells.matching import find_label
from steelyard.comparison.leaderboard import NOTHING, THRESHOLD_ONLY, Entry, Leaderboard
from steelyard.decisions.goals import Goal
from steelyard.decisions.user_metric import read_metric
from steelyard.forest.classifier import ForestClassifier
from steelyard.learners.base import draw_seed, seeded
from steelyard.learners.linear.classifier import is_wide_sparse
from steelyard.metrics.result import Evaluation
from steelyard.runtime import progress
from steelyard.runtime.arrays import take_rows
from steelyard.runtime.errors import InputError, note
from steelyard.selection.cross_validation import describe, judge, positive_label
from steelyard.selection.methods import METHODS, build_method, find_method
from steelyard.validation.by_class import thinned
from steelyard.validation.examples import Examples, is_frozen, takes_parsed
from steelyard.validation.jackknife import Jackknife, margin
from steelyard.validation.schemes import TrainTest, Validation
from steelyard.validation.scoring import check_frozen, score_splits, with_seed_and_gap
from steelyard.validation.splitters import splits_of, validation_for
from steelyard.validation.times import periods

_ON_ANY_DATA = (
    *(NOTHING, THRESHOLD_ONLY, "weighted-forest", "arsa-forest", "smote-forest"),
    *("balanced-forest", "linear", "auto"),
)
_ON_TABLES = ("cost-boost", "rusboost", "self-paced")
_ON_TWO_CLASSES = ("isolation-forest",)
_MOST_ROWS_FOR_FOLDS = 50_000
_WARM_UP_ROWS = 100


@dataclass(frozen=True)
class _Run:
    method: str
    description: str
    score: float
    replicates: NDArray[np.float64]
    seconds: float
    evaluation: Evaluation


def compare(
    X: Any,
    y: Any,
    methods: str | Iterable[str] | Mapping[str, Any] | None = None,
    *,
    metric: Any = None,
    positive: Any = None,
    costs: Any = None,
    validation: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    time: Any = None,
    n_jobs: int | None = -1,
    random_state: Any = 0,
) -> Leaderboard:
    """Run remedies for imbalance on the same splits, and say which differences are more than noise.

    "nothing" is the plain forest. Every other named method has its decisions tuned for the metric
    inside each training part, as ``steelyard train --method`` would.

    Parameters
    ----------
    methods : names, "all", or {name: classifier or method's name}, optional
        By default one of each family that suits the data. Your own classifiers are refitted
        on each split, but a ``FrozenEstimator`` is scored as it is.
    metric : str or scorer, optional
        "macro_f1" by default or, with ``costs``, "expected_cost".
    positive, costs : as for `TunedClassifier`
    validation : Validation, number of folds or scikit-learn splitter, optional
        Five folds by default; past 50,000 rows, a hold-out of 30%.
    sample_weight, groups, time : as for `cross_validate`
    n_jobs : int
    random_state : int or None
    """
    examples = Examples.of(X, y, sample_weight, groups, time)
    refuse_lone_class(examples.classes)
    metric = metric or ("macro_f1" if costs is None else "expected_cost")
    positive = positive_label(None, examples, positive)
    stated = {"metric": metric, "positive": positive, "costs": costs}
    goal = Goal.of(examples.classes, examples.sizes, **stated)
    criterion = read_metric(metric, examples.classes, goal.positive)
    criterion = replace(criterion, costs=None if goal.costs is None else goal.costs.fixed)
    validation = validation_for(validation, Validation("auto"), X, y, groups)
    if validation.method == "oob":
        raise InputError("Only forests have out-of-bag votes. Compare by kfold or holdout.")
    if validation.method == "auto":
        method = "kfold" if len(examples) <= _MOST_ROWS_FOR_FOLDS else "holdout"
        validation = replace(validation, method=method)

    rng, n_given = seeded(random_state), len(examples)
    examples = examples.checked(validation)
    splits = splits_of(validation, examples, rng)
    rows = np.concatenate([split.test for split in splits])
    weights = np.ones(len(rows)) if examples.weights is None else examples.weights[rows]
    place = None if positive is None else find_label(examples.classes, positive)
    units = examples.groups[rows]
    if examples.time is not None:
        units = periods(examples.time[rows], units)
    jackknife = Jackknife.of(criterion, examples.codes[rows], weights, units, place)
    settings = {"n_jobs": n_jobs, "random_state": draw_seed(rng)}
    stated["validation"] = Validation("auto", folds=3, gap=validation.gap)
    entrants = {
        name: _entrant(method, settings, stated)
        for name, method in _named(methods, examples).items()
    }

    runs, skipped = [], {}
    with progress.task("Comparing remedies", len(entrants)) as advance:
        for name, (description, estimator) in entrants.items():
            own = examples
            if not takes_parsed(estimator):
                given = indexable(X.X if isinstance(X, Examples) else X)[0]
                given = given if len(own) == n_given else take_rows(given, own.positions)
                own = replace(examples, X=given).with_blank_serials(estimator)
            estimator = with_seed_and_gap(estimator, validation, settings["random_state"])
            try:
                check_frozen(estimator, own, name)
                runs.append(
                    _Run(name, description, *_run(estimator, own, splits, jackknife, positive))
                )
            except InputError as refusal:
                skipped[name] = str(refusal)
                note(f"{name} was skipped. {refusal}")
            advance(1)
    if not runs:
        raise InputError(f"No method could run. {next(iter(skipped.values()))}")
    scheme = describe(validation, examples, len(rows))
    ranked = _ranked(runs, criterion.greater_is_better)
    return Leaderboard(criterion, scheme, ranked, skipped, examples.leaks)


def _named(methods: Any, examples: Examples) -> dict[str, Any]:
    if methods is None:
        methods = _ON_ANY_DATA
        if not is_wide_sparse(examples.X.raw):
            methods += _ON_TABLES + (_ON_TWO_CLASSES if len(examples.classes) == 2 else ())
    elif isinstance(methods, str):
        methods = [methods]
    if methods == ["all"]:
        methods = [NOTHING, *METHODS]
    if not isinstance(methods, Mapping):
        methods = {m if isinstance(m, str) else type(m).__name__: m for m in methods}
    if not methods:
        raise InputError("Name at least one method, or leave methods out for the usual ones.")
    return dict(methods)


def _entrant(method: Any, settings: dict[str, Any], stated: dict[str, Any]) -> tuple[str, Any]:
    if is_frozen(method):
        return f"{type(method.estimator).__name__}, as it was fitted", method
    if not isinstance(method, str):
        if hasattr(method, "classes_"):
            note(
                f"The fitted {type(method).__name__} is refitted on each training part. To score "
                "it as it is, wrap it in sklearn.frozen.FrozenEstimator."
            )
        return type(method).__name__, method
    if method == NOTHING:
        return "do nothing: the plain forest", ForestClassifier(**settings)
    return find_method(method).description, build_method(method, **settings, **stated)


def _run(
    estimator: Any, examples: Examples, splits: list[TrainTest], jackknife: Jackknife, positive: Any
) -> tuple[float, NDArray[np.float64], float, Evaluation]:
    if takes_parsed(estimator):
        # So that importing and compiling do not count toward the method's time.
        with warnings.catch_warnings(action="ignore"), suppress(InputError):
            few, _ = thinned(examples.codes, _WARM_UP_ROWS, np.random.default_rng(0))
            examples.take(few).fit(estimator)
    began = perf_counter()
    held_out = score_splits(estimator, examples, splits)
    seconds = (perf_counter() - began) / len(splits)
    answers = held_out.predicted, held_out.scores
    evaluation = judge(examples.for_judging(held_out), examples.classes, positive)
    return jackknife.value(*answers), jackknife.replicates(*answers), seconds, evaluation


def _ranked(runs: list[_Run], greater_is_better: bool) -> list[Entry]:
    sign = -1 if greater_is_better else 1
    runs = sorted(runs, key=lambda run: (np.isnan(run.score), sign * run.score))
    leader, entries = runs[0], []

    def noise(run: _Run, other: _Run) -> float:
        # Each method meets every other, and so has that many chances to look better by luck.
        return margin(run.replicates - other.replicates, max(len(runs) - 1, 1))

    for rank, run in enumerate(runs):
        gap = run.score - leader.score
        own, paired = _around(run.score, margin(run.replicates)), _around(gap, noise(run, leader))
        beats = [it.method for it in runs[rank + 1 :] if abs(run.score - it.score) > noise(run, it)]
        score, defined_gap = (None, None) if np.isnan(gap) else (run.score, gap)
        figures = score, own, defined_gap, paired, beats, run.seconds
        entries.append(Entry(run.method, run.description, *figures, run.evaluation))
    return entries


def _around(value: float, half_width: float) -> tuple[float, float] | None:
    return (value - half_width, value + half_width) if np.isfinite(value + half_width) else None
