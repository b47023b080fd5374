"""Several classifiers fitted on the same rows, and scored on the same held-out ones."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from steelyard.auto.stacking import Stack
from steelyard.auto.trimming import needed_stage
from steelyard.forest.classifier import ForestClassifier
from steelyard.learners.base import mean_one
from steelyard.learners.boosted import BoostedClassifier
from steelyard.learners.crossed import CrossedClassifier
from steelyard.learners.members import Member
from steelyard.learners.without_vectors import unwrapped
from steelyard.runtime import progress
from steelyard.runtime.threads import map_threads, worker_count
from steelyard.validation.by_class import thinned
from steelyard.validation.examples import Examples
from steelyard.validation.held_out import HeldOut
from steelyard.validation.schemes import NothingToHoldOut, TrainTest, Validation
from steelyard.validation.scoring import over_all
from steelyard.validation.splitters import as_validation, splits_of

FOLDS = 3
_MOST_ROWS = 30_000
_MOST_CELLS = 400_000
# Floor the votes: with few trees, zero votes does not mean probability zero.
_VOTE_FLOOR = 3e-3
_FLOOR = 1e-3
_HIGHER_VOTE_FLOORS = (0.03, 0.1)
# In log loss summed over the rows. A smaller gain from another floor may be luck.
_CLEAR_GAIN = 5.0
_FEWEST_VOTING_TREES = 30
_STAGES = 4


class Shortcuts(NamedTuple):
    """What `AutoClassifier` may do to its own candidates, and a blend not to the user's."""

    stop_emphasis: float | None = None
    """If set, boosting is cut back to the rounds that help the held-out loss at this emphasis."""

    most_scored: int | None = None
    """If set, only this many rows of one split are scored."""


def thinned_sample(held_out: HeldOut, rng: np.random.Generator) -> HeldOut:
    """Few enough entries to search on, weighted to stand for all."""
    most = min(_MOST_ROWS, _MOST_CELLS // held_out.scores.shape[-1])
    entries, factors = thinned(held_out.codes, most, rng)
    return replace(held_out.take(entries), weights=held_out.weights[entries] * factors)


def floors_of(estimators: list[Any]) -> NDArray[np.float64]:
    return np.array([_VOTE_FLOOR if _has_votes(each) else _FLOOR for each in estimators])


def fitted_floors(held_out: HeldOut, floors: NDArray[np.float64]) -> NDArray[np.float64]:
    """With the forests' floor raised, if the logarithm makes too much of a few stray votes."""

    def loss(tried: NDArray[np.float64]) -> float:
        blended = Stack.fit(held_out, tried)(held_out.scores)
        own = blended[np.arange(len(held_out)), held_out.codes]
        return float(-held_out.weights @ np.log(own.clip(1e-12)))

    if not (of_votes := floors == _VOTE_FLOOR).any():
        return floors
    least = loss(floors)
    for higher in _HIGHER_VOTE_FLOORS:
        tried = np.where(of_votes, higher, floors)
        if (lower := loss(tried)) > least - _CLEAR_GAIN:
            break
        floors, least = tried, lower
    return floors


def cross_fit(
    estimators: list[Any],
    examples: Examples,
    validation: Validation | None,
    rng: np.random.Generator,
    n_jobs: int | None,
    shortcuts: Shortcuts,
) -> tuple[list[Member], HeldOut | None]:
    """Each estimator fitted on all the encoded examples, and its scores if rows can be held out.

    Forests give their out-of-bag votes, unless there are times, or folds are asked for or fairer.
    """
    validation = as_validation(validation)
    validation.check(timed=examples.time is not None)
    is_free = validation.method in ("auto", "oob")
    scheme = replace(validation, method="kfold", folds=FOLDS) if is_free else validation
    splits: list[TrainTest] = []
    with suppress(NothingToHoldOut):
        splits = splits_of(scheme, examples, rng)
    if splits and shortcuts.most_scored:
        train, test = splits[-1]
        splits = [TrainTest(train, np.sort(rng.permutation(test)[: shortcuts.most_scored]))]
    may_vote = bool(splits) and is_free and examples.time is None and not shortcuts.most_scored
    out_of_bag = [may_vote and _has_votes(each) for each in estimators]
    by_votes = [
        has_votes and (validation.method == "oob" or _votes_are_fair(each, estimators))
        for each, has_votes in zip(estimators, out_of_bag, strict=True)
    ]
    stages = [_stages(each, shortcuts.stop_emphasis is not None) for each in estimators]
    results = _run(estimators, out_of_bag, by_votes, stages, examples, splits, n_jobs)
    members = [results[place, None] for place in range(len(estimators))]
    if not splits:
        return members, None

    rows = np.concatenate([split.test for split in splits])
    scores = np.empty((len(members), len(rows), len(examples.classes)), np.float32)
    weights = np.ones(len(examples)) if examples.weights is None else mean_one(examples.weights)
    weights = weights[rows] / scheme.repeats
    held_out = replace(examples.held_out([split.test for split in splits], scores), weights=weights)
    for place, member in enumerate(members):
        if out_of_bag[place]:
            votes = vars(unwrapped(member.model)).pop("oob_decision_function_")[rows]
        if by_votes[place]:
            scores[place] = over_all(votes, member.model.classes_, examples.classes)
            continue
        staged = np.concatenate([results.pop((place, n)) for n in range(len(splits))], axis=1)
        stage = -1
        if len(staged) > 1 and weights.any():
            sample = thinned_sample(replace(held_out, scores=staged).take(weights > 0), rng)
            stage = needed_stage(sample, _FLOOR, shortcuts.stop_emphasis or 0)
            member.model.keep_rounds(stages[place][stage])
        scores[place] = staged[stage]
    usable = ~np.isnan(scores[:, :, 0]).any(axis=0) & (weights > 0)
    held_out = held_out if usable.all() else held_out.take(usable)
    return members, held_out if len(np.unique(held_out.codes)) > 1 else None


def _run(
    estimators: list[Any],
    out_of_bag: list[bool],
    by_votes: list[bool],
    stages: list[list[int]],
    examples: Examples,
    splits: list[TrainTest],
    n_jobs: int | None,
) -> dict[tuple[int, int | None], Any]:
    """By estimator and split, the scores at each stage; with no split, the whole member."""
    jobs = [
        (place, number)
        for place in range(len(estimators))
        for number in (None, *range(0 if by_votes[place] else len(splits)))
    ]
    # A forest shares out its own work. The others are run side by side.
    alone = [job for job in jobs if _has_votes(estimators[job[0]])]
    together = [job for job in jobs if job not in alone]
    cores_each = max(worker_count(n_jobs) // max(len(together), 1), 1)

    with progress.task("Fitting candidates", len(jobs)) as advance:

        def run(job: tuple[int, int | None]) -> Any:
            place, number = job
            estimator = clone(estimators[place])
            if "n_jobs" in estimator.get_params():
                estimator.set_params(n_jobs=n_jobs if job in alone else cores_each)
            if out_of_bag[place] and number is None:
                unwrapped(estimator).set_params(oob_score=True)
            if number is None:
                result: Any = Member.fit(estimator, examples)
            else:
                result = np.array(
                    _judge(estimator, examples, splits[number], stages[place]), np.float32
                )
            advance(1)
            return result

        results = [*map(run, alone), *map_threads(run, together, n_jobs)]
    return dict(zip(alone + together, results, strict=True))


def _stages(estimator: Any, may_stop: bool) -> list[int]:
    """The counts of rounds after which boosting is scored."""
    if not isinstance(estimator, BoostedClassifier):
        return []
    parts = _STAGES if may_stop else 1
    return sorted({-(-estimator.n_estimators * part // parts) for part in range(1, parts + 1)})


def _judge(
    estimator: Any, examples: Examples, split: TrainTest, stages: list[int]
) -> list[NDArray[np.float64]]:
    train, unseen = examples.take(split.train), examples.features.take(split.test)
    if not isinstance(estimator, BoostedClassifier):
        return [Member.fit(estimator, train).probabilities(unseen)]
    staged = estimator.fit_and_judge(train.without_absent_classes(), unseen, stages)
    return [over_all(scores, estimator.classes_, examples.classes) for scores in staged]


def _votes_are_fair(forest: Any, estimators: list[Any]) -> bool:
    """A third of the trees vote out of bag, and very few votes undersell the whole forest.

    Beside target statistics votes oversell it, since it knows levels that a fold has not met.
    """
    is_crossed = any(isinstance(unwrapped(each), CrossedClassifier) for each in estimators)
    return bool(unwrapped(forest).n_estimators >= _FEWEST_VOTING_TREES) and not is_crossed


def _has_votes(estimator: Any) -> bool:
    estimator = unwrapped(estimator)
    return isinstance(estimator, ForestClassifier) and estimator.settings().bootstrap
