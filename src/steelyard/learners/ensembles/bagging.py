"""Bagging in which each member sees a balanced draw."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from steelyard.forest.classifier import ForestClassifier
from steelyard.forest.settings import Settings, rows_meant
from steelyard.learners.ensembles.base import Ensemble, row_weights
from steelyard.learners.ensembles.voting import Voter, VoterFitter, Voting
from steelyard.learners.resampled import resampled
from steelyard.runtime.arrays import Integers
from steelyard.runtime.threads import map_threads
from steelyard.validation.by_class import draw_from, rows_by_class
from steelyard.validation.examples import Examples


@dataclass(eq=False, repr=False)
class BalancedBaggingClassifier(Ensemble):
    """Bagging in which each member's bootstrap is balanced by undersampling, or by any sampler.

    Parameters
    ----------
    estimator : any scikit-learn classifier, optional
        By default a full-depth tree.
    n_estimators : int
    max_samples : int or float
        The size of each bootstrap before it is balanced, or that as a fraction of the rows.
    bootstrap : bool
        Whether rows are drawn with replacement. Every member sees every class.
    sampling_strategy, replacement : as for `RandomUnderSampler`
    sampler : any sampler, optional
        In place of random undersampling.
    n_jobs : int
    random_state : int, optional
    """

    estimator: Any = None
    n_estimators: int = 10
    _: KW_ONLY
    max_samples: float = 1.0
    bootstrap: bool = True
    sampling_strategy: Any = "auto"
    replacement: bool = False
    sampler: Any = None
    n_jobs: int | None = -1
    random_state: Any = None

    def _fit_members(
        self, examples: Examples, wanted: Integers, rng: np.random.Generator
    ) -> Voting:
        Settings(max_samples=self.max_samples)
        share = rows_meant(self.max_samples, len(examples)) / len(examples)
        members = rows_by_class(examples.codes, len(wanted))
        sizes = np.bincount(examples.codes, minlength=len(wanted))
        counts = np.ceil((wanted if self.sampler is None else sizes) * share).astype(np.int64)
        treated = {}

        def fit_voter(job: tuple[int, np.random.Generator]) -> Voter:
            number, own = job
            if self.bootstrap:
                parts = [
                    own.choice(rows, count) for rows, count in zip(members, counts, strict=True)
                ]
                bag = examples.take(np.concatenate(parts))
            else:
                bag = examples.take(draw_from(members, counts, own, self.replacement))
            if self.sampler is not None:
                final = ForestClassifier() if self.estimator is None else self.estimator
                bag, treated[number] = resampled(bag, self.sampler, final, own, 1)
            fitter = VoterFitter(self.estimator, None, bag, own)
            return fitter.fit_voter(np.arange(len(bag)), row_weights(bag), own)

        voters = map_threads(fit_voter, enumerate(rng.spawn(self.n_estimators)), self.n_jobs)
        self.trained_sizes_ = treated.get(0, self.trained_sizes_)
        return Voting.averaging(voters)
