"""Several classifiers fitted on the same rows, and scored on the same held-out ones."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from steelyard.forest.classifier import ForestClassifier
from steelyard.learners.base import mean_one
from steelyard.learners.boosted import BoostedClassifier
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


def thinned_sample(held_out: HeldOut, rng: np.random.Generator) -> HeldOut:
    """Few enough entries to search on, weighted to stand for all."""
    most = min(_MOST_ROWS, _MOST_CELLS // held_out.scores.shape[-1])
    entries, factors = thinned(held_out.codes, most, rng)
    return replace(held_out.take(entries), weights=held_out.weights[entries] * factors)


def floors_of(estimators: list[Any]) -> NDArray[np.float64]:
    return np.array([_VOTE_FLOOR if _has_votes(each) else _FLOOR for each in estimators])


def cross_fit(
    estimators: list[Any],
    examples: Examples,
    validation: Validation | None,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> tuple[list[Member], HeldOut | None]:
    """Each estimator fitted on all the encoded examples, and its scores if rows can be held out.

    Forests give their out-of-bag votes, unless there are times or a stated scheme.
    """
    validation = as_validation(validation)
    validation.check(timed=examples.time is not None)
    is_free = validation.method in ("auto", "oob")
    scheme = replace(validation, method="kfold", folds=FOLDS) if is_free else validation
    splits: list[TrainTest] = []
    with suppress(NothingToHoldOut):
        splits = splits_of(scheme, examples, rng)
    by_votes = [
        bool(splits) and is_free and examples.time is None and _has_votes(each)
        for each in estimators
    ]
    results = _run(estimators, by_votes, examples, splits, n_jobs)
    members = [results[place, None] for place in range(len(estimators))]
    if not splits:
        return members, None

    rows = np.concatenate([split.test for split in splits])
    scores = np.empty((len(members), len(rows), len(examples.classes)), np.float32)
    for place, member in enumerate(members):
        if by_votes[place]:
            votes = vars(unwrapped(member.model)).pop("oob_decision_function_")[rows]
            scores[place] = over_all(votes, member.model.classes_, examples.classes)
        else:
            scores[place] = np.concatenate([results.pop((place, n)) for n in range(len(splits))])
    weights = np.ones(len(examples)) if examples.weights is None else mean_one(examples.weights)
    weights = weights[rows] / scheme.repeats
    held_out = replace(examples.held_out([split.test for split in splits], scores), weights=weights)
    usable = ~np.isnan(scores[:, :, 0]).any(axis=0) & (weights > 0)
    held_out = held_out if usable.all() else held_out.take(usable)
    return members, held_out if len(np.unique(held_out.codes)) > 1 else None


def _run(
    estimators: list[Any],
    by_votes: list[bool],
    examples: Examples,
    splits: list[TrainTest],
    n_jobs: int | None,
) -> dict[tuple[int, int | None], Any]:
    """By estimator and split, the scores; with no split, the member fitted on every row."""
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
            if by_votes[place]:
                unwrapped(estimator).set_params(oob_score=True)
            if number is None:
                result: Any = Member.fit(estimator, examples)
            else:
                result = _judge(estimator, examples, splits[number]).astype(np.float32)
            advance(1)
            return result

        results = [*map(run, alone), *map_threads(run, together, n_jobs)]
    return dict(zip(alone + together, results, strict=True))


def _judge(estimator: Any, examples: Examples, split: TrainTest) -> NDArray[np.float64]:
    train, unseen = examples.take(split.train), examples.features.take(split.test)
    if not isinstance(estimator, BoostedClassifier):
        return Member.fit(estimator, train).probabilities(unseen)
    scores = estimator.fit_and_judge(train.without_absent_classes(), unseen)
    return over_all(scores, estimator.classes_, examples.classes)


def _has_votes(estimator: Any) -> bool:
    estimator = unwrapped(estimator)
    return isinstance(estimator, ForestClassifier) and estimator.settings().bootstrap
