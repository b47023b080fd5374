"""Out-of-fold probabilities for every labelled row, from which its label is judged."""

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from steelyard.auto.candidates import plan
from steelyard.auto.cross_fit import floors_of, thinned_sample
from steelyard.auto.stacking import Stack
from steelyard.auto.vector_candidates import plan_with_vectors
from steelyard.cells.labels import refuse_lone_class
from steelyard.learners.base import draw_seed, seeded
from steelyard.review.ranking import LabelErrors, rank_label_errors
from steelyard.runtime import progress
from steelyard.runtime.errors import note, quoted
from steelyard.runtime.native_threads import single_threaded_blas
from steelyard.runtime.threads import at_most, map_threads, worker_count
from steelyard.selection.cross_validation import note_leaks
from steelyard.validation.examples import Examples
from steelyard.validation.held_out import HeldOut
from steelyard.validation.schemes import TrainTest, Validation
from steelyard.validation.scoring import held_out_scores, score_splits, with_seed_and_gap
from steelyard.validation.splitters import splits_of

_MANY_ROWS = 20_000


def find_label_errors(
    X: Any,
    y: Any,
    *,
    estimator: Any = None,
    groups: Any = None,
    n_jobs: int | None = -1,
    random_state: Any = 0,
) -> LabelErrors:
    """Rank the rows by how likely their labels are to be wrong, fairly to small classes.

    Parameters
    ----------
    X, y : as for any steelyard classifier
    estimator : any scikit-learn classifier, optional
        Scores the rows, out of fold. By default, a blend of `AutoClassifier`'s candidates.
    groups : one value for each row, optional
        Rows of one group are held out together, as copies always are.
    n_jobs : int
        Cores for the default blend.
    random_state : int or None
    """
    examples = Examples.of(X, y, groups=groups, estimator=estimator)
    refuse_lone_class(examples.classes)
    # A label that differs from the others of its patient or customer is just what is sought.
    examples = examples.checked(Validation(known_entities=True)).with_blank_serials(estimator)
    rng = seeded(random_state)
    note_leaks([leak for leak in examples.leaks if leak.kind == "leaky_columns"])
    estimators = _candidates(examples) if estimator is None else [estimator]
    with single_threaded_blas(), progress.task("Scoring each row out of fold"):
        members = _member_scores(estimators, examples, draw_seed(rng), n_jobs)
        stack = Stack.fit(thinned_sample(members, rng), floors_of(estimators))
    held_out = examples.for_judging(replace(members, scores=stack(members.scores)))
    if len(unscored := np.delete(examples.classes, held_out.codes)):
        note(f"No row of {quoted(unscored)} could be held out, so its labels are not judged.")
    return rank_label_errors(held_out, examples.classes)


def _member_scores(
    estimators: list[Any], examples: Examples, seed: int, n_jobs: int | None
) -> HeldOut:
    """Of the rows that every estimator could score.

    The first is the user's, or a forest that gives its out-of-bag votes. The others mostly use one
    core, so their folds run side by side.
    """
    scheme = Validation("auto", folds=3 if len(examples) > _MANY_ROWS else 5)
    first, *others = estimators
    if not others:
        scored = held_out_scores(first, examples, scheme, seed)[0]
        return replace(scored, scores=scored.scores[None])
    splits = splits_of(scheme, examples, np.random.default_rng(seed))
    scores = np.full((len(estimators), len(examples), len(examples.classes)), np.nan, np.float32)
    with at_most(n_jobs):
        votes = held_out_scores(first, examples, scheme, seed)[0]
    scores[0, votes.rows] = votes.scores
    jobs = list(product(range(1, len(estimators)), splits))
    cores_each = max(worker_count(n_jobs) // len(jobs), 1)

    def score(job: tuple[int, TrainTest]) -> None:
        place, split = job
        with at_most(cores_each):
            fold = score_splits(
                with_seed_and_gap(estimators[place], scheme, seed), examples, [split]
            )
        scores[place, fold.rows] = fold.scores

    map_threads(score, jobs, n_jobs)
    rows = np.flatnonzero(~np.isnan(scores[:, :, 0]).any(axis=0))
    return examples.held_out([rows], scores[:, rows])


def _candidates(examples: Examples) -> list[Any]:
    sizes = np.bincount(examples.codes)
    named = plan_with_vectors(examples.X.raw, lambda rows: plan(rows, sizes, None, None))
    return [estimator for _, estimator in named.candidates]
