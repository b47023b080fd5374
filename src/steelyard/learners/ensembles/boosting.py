"""Boosting that undersamples: in each round, once for each chain of rounds, or by hardness."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from steelyard.learners.ensembles.base import Ensemble, row_weights
from steelyard.learners.ensembles.voting import Voter, VoterFitter, Voting, voter_scores
from steelyard.learners.linear.design import greatest
from steelyard.runtime.arrays import Floats, Integers
from steelyard.runtime.threads import map_threads
from steelyard.validation.by_class import draw_from, rows_by_class
from steelyard.validation.examples import Examples

_ROUNDS_PER_CHAIN = 50
_LEAST_ERROR = 1e-4


@dataclass(eq=False, repr=False)
class RUSBoostClassifier(Ensemble):
    """AdaBoost in which each round trains on a fresh undersample.

    The classes start with the weights that undersampling gives them, and a round that is no
    better than chance is dropped, where imbalanced-learn would stop.

    Parameters
    ----------
    estimator : any scikit-learn classifier, optional
        By default a tree just deep enough to have a leaf for each class.
    n_estimators : int
    learning_rate : float
    sampling_strategy, replacement : as for `RandomUnderSampler`
    n_jobs : int
    random_state : int, optional
    """

    estimator: Any = None
    _: KW_ONLY
    n_estimators: int = 50
    learning_rate: float = 1.0
    sampling_strategy: Any = "auto"
    replacement: bool = False
    n_jobs: int | None = -1
    random_state: Any = None

    def _fit_members(
        self, examples: Examples, wanted: Integers, rng: np.random.Generator
    ) -> Voting:
        fitter = VoterFitter(self.estimator, _weak_depth(wanted), examples, rng)
        rounds = self.n_estimators, self.learning_rate
        return Voting.boosting(*_adaboost(fitter, wanted, self.replacement, *rounds, rng))


@dataclass(eq=False, repr=False)
class EasyEnsembleClassifier(Ensemble):
    """Several chains of AdaBoost, each on an undersample of its own, voting as one.

    Parameters
    ----------
    n_estimators : int
        How many chains.
    estimator : any scikit-learn classifier, optional
        In place of a chain, which is 50 rounds of trees that have a leaf for each class.
    sampling_strategy, replacement : as for `RandomUnderSampler`
    n_jobs : int
    random_state : int, optional
    """

    n_estimators: int = 10
    estimator: Any = None
    _: KW_ONLY
    sampling_strategy: Any = "auto"
    replacement: bool = False
    n_jobs: int | None = -1
    random_state: Any = None

    def _fit_members(
        self, examples: Examples, wanted: Integers, rng: np.random.Generator
    ) -> Voting:
        members = rows_by_class(examples.codes, len(wanted))

        def chain(own: np.random.Generator) -> tuple[list[Voter], list[float]]:
            part = examples.take(draw_from(members, wanted, own, self.replacement))
            fitter = VoterFitter(self.estimator, _weak_depth(wanted), part, own)
            if self.estimator is None:
                return _adaboost(fitter, wanted, False, _ROUNDS_PER_CHAIN, 1.0, own)
            return [fitter.fit_voter(np.arange(len(part)), row_weights(part), own)], [1.0]

        chains = map_threads(chain, rng.spawn(self.n_estimators), self.n_jobs)
        voters = [voter for own, _ in chains for voter in own]
        if self.estimator is not None:
            return Voting.averaging(voters)
        return Voting.boosting(voters, [say / len(chains) for _, own in chains for say in own])


@dataclass(eq=False, repr=False)
class SelfPacedEnsembleClassifier(Ensemble):
    """Each member's undersample leans further toward the rows that those before it find hard.

    Rows are binned by hardness, and each bin gives its share, so noise cannot take over.

    Parameters
    ----------
    estimator : any scikit-learn classifier, optional
        By default a full-depth tree.
    n_estimators : int
    k_bins : int
        How many bins of hardness.
    sampling_strategy : as for `RandomUnderSampler`
    n_jobs : int
    random_state : int, optional
    """

    estimator: Any = None
    n_estimators: int = 50
    _: KW_ONLY
    k_bins: int = 5
    sampling_strategy: Any = "auto"
    n_jobs: int | None = -1
    random_state: Any = None

    def _fit_members(
        self, examples: Examples, wanted: Integers, rng: np.random.Generator
    ) -> Voting:
        fitter, codes = VoterFitter(self.estimator, None, examples, rng), examples.codes
        members, weights = rows_by_class(codes, len(wanted)), row_weights(examples)
        voters: list[Voter] = []
        misses = np.zeros(len(codes))
        for number in range(self.n_estimators):
            pace = np.tan(np.pi / 2 * number / self.n_estimators)
            parts = [
                rows[_paced_draw(misses[rows] / max(number, 1), count, pace, self.k_bins, rng)]
                for rows, count in zip(members, wanted, strict=True)
                if count
            ]
            drawn = np.concatenate(parts)
            voters.append(fitter.fit_voter(drawn, weights[drawn], rng))
            misses += (
                1
                - voter_scores(voters[-1], examples.features, self.n_jobs)[
                    np.arange(len(codes)), codes
                ]
            )
        return Voting.averaging(voters)


def _adaboost(
    fitter: VoterFitter,
    wanted: Integers,
    replacement: bool,
    n_rounds: int,
    learning_rate: float,
    rng: np.random.Generator,
) -> tuple[list[Voter], list[float]]:
    """SAMME, with each round's voter trained on the ``wanted`` number of rows of each class."""
    examples = fitter.examples
    codes, members = examples.codes, rows_by_class(examples.codes, len(wanted))
    kept_share = (wanted / np.bincount(codes, minlength=len(wanted)).clip(1))[codes]
    weights = row_weights(examples) * kept_share
    rivals = max(np.count_nonzero(wanted) - 1, 1)
    voters, says = [], []
    for _ in range(n_rounds):
        weights = (weights / weights.sum()).clip(1e-300)
        rows = draw_from(members, wanted, rng, replacement)
        voter = fitter.fit_voter(rows, weights[rows] / kept_share[rows], rng)
        wrong = voter_scores(voter, examples.features, 1).argmax(axis=1) != codes
        error = np.clip(weights[wrong].sum(), _LEAST_ERROR, 1 - _LEAST_ERROR)
        say = learning_rate * float(np.log(rivals * (1 - error) / error))
        if say > 0:
            voters.append(voter)
            says.append(say)
            weights[~wrong] *= np.exp(-min(say, 50))
        if not wrong.any():
            break
    return (voters, says) if voters else ([voter], [_LEAST_ERROR])


def _weak_depth(wanted: Integers) -> int:
    return (len(wanted) - 1).bit_length()


def _paced_draw(
    hardness: Floats, count: int, pace: float, n_bins: int, rng: np.random.Generator
) -> Integers:
    """A bin's share is one over its mean hardness plus the pace, which grows with each member."""
    bins = ((hardness - hardness.min()) * (n_bins / (np.ptp(hardness) + 1e-9))).astype(np.intp)
    sizes = np.bincount(bins).clip(1)
    shares = 1 / (np.bincount(bins, hardness) / sizes + pace + 1e-9)
    return greatest((shares / sizes)[bins] / rng.exponential(size=len(bins)), count)
