"""Boosting that undersamples: in each round, once for each chain of rounds, or by hardness."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steelyard.learners.ensembles.base import Draws, Ensemble, row_weights
from steelyard.learners.ensembles.independent import Bagged, IndependentEnsemble
from steelyard.learners.ensembles.voting import (
    Voter,
    VoterFitter,
    Voting,
    boosted_margins,
    voter_scores,
)
from steelyard.learners.linear.design import greatest
from steelyard.runtime.arrays import Floats, Integers, normalised_exp
from steelyard.validation.by_class import rows_by_class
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
    algorithm : "SAMME" or "deprecated"
        Both mean SAMME, the only algorithm.
    sampling_strategy, replacement : as for `RandomUnderSampler`
    n_jobs : int
    random_state : int, optional
    """

    estimator: Any = None
    _: KW_ONLY
    n_estimators: int = 50
    learning_rate: float = 1.0
    algorithm: str = "deprecated"
    sampling_strategy: Any = "auto"
    replacement: bool = False
    n_jobs: int | None = -1
    random_state: Any = None

    def _fit_members(self, examples: Examples, draws: Draws, rng: np.random.Generator) -> Voting:
        fitter = VoterFitter(self.estimator, self._depth(), examples, rng)
        return Voting.boosting(
            *_adaboost(fitter, draws, self.n_estimators, self.learning_rate, rng)
        )

    def _depth(self) -> int:
        return _weak_depth(self.n_classes_)

    @property
    def base_sampler_(self) -> Any:
        """The sampler whose draws the rounds follow."""
        self._fitted_encoder()
        return self._sampler()

    @property
    def estimator_weights_(self) -> NDArray[np.float64]:
        """The weight of each of `estimators_` in the vote."""
        return np.array(self.voting_.voters()[1])

    @property
    def estimator_errors_(self) -> NDArray[np.float64]:
        """The weighted share of the training rows that each of `estimators_` got wrong."""
        rivals = max(np.count_nonzero(self.trained_sizes_) - 1, 1)
        return np.asarray(rivals / (rivals + np.exp(self.estimator_weights_ / self.learning_rate)))

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """AdaBoost's margin for each class; for two classes, that of the second."""
        features = self._encode(X)
        return self.voting_.margins(features, self.n_jobs)

    def staged_decision_function(self, X: Any) -> Iterator[NDArray[np.float64]]:
        """`decision_function` after each round."""
        return map(boosted_margins, self._staged_votes(X))

    def staged_predict_proba(self, X: Any) -> Iterator[NDArray[np.float64]]:
        """`predict_proba` after each round."""
        return map(normalised_exp, self._staged_votes(X))

    def staged_predict(self, X: Any) -> Iterator[NDArray[Any]]:
        """`predict` after each round."""
        return (self.classes_.take(votes.argmax(axis=1)) for votes in self._staged_votes(X))

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """The accuracy after each round."""
        from sklearn.metrics import accuracy_score

        return (accuracy_score(y, it, sample_weight=sample_weight) for it in self.staged_predict(X))

    def _staged_votes(self, X: Any) -> Iterator[NDArray[np.float64]]:
        features = self._encode(X)
        return self.voting_.staged_votes(features, self.n_jobs)


@dataclass(eq=False, repr=False)
class EasyEnsembleClassifier(IndependentEnsemble):
    """Several chains of AdaBoost, each on an undersample of its own, voting as one.

    Parameters
    ----------
    n_estimators : int
        How many chains.
    estimator : any scikit-learn classifier, optional
        In place of a chain, which is 50 rounds of trees that have a leaf for each class.
    warm_start : bool
        Whether ``fit`` keeps the chains that there are, and adds to them.
    sampling_strategy, replacement : as for `RandomUnderSampler`
    n_jobs : int
    random_state : int, optional
    verbose : int
        Above 0, progress is written to standard error.
    """

    n_estimators: int = 10
    estimator: Any = None
    _: KW_ONLY
    warm_start: bool = False
    sampling_strategy: Any = "auto"
    replacement: bool = False
    n_jobs: int | None = -1
    random_state: Any = None
    verbose: int = 0

    def _fit_member(self, examples: Examples, draws: Draws, rng: np.random.Generator) -> Bagged:
        rows = draws.rows(rows_by_class(examples.codes, len(draws.wanted)), rng)
        part = examples.take(rows)
        fitter = VoterFitter(self.estimator, _weak_depth(self.n_classes_), part, rng)
        if self.estimator is not None:
            voter = fitter.fit_voter(np.arange(len(part)), row_weights(part), rng)
            return Bagged([voter], None, rows)
        whole = draws._replace(replaced=np.zeros_like(draws.replaced))
        return Bagged(*_adaboost(fitter, whole, _ROUNDS_PER_CHAIN, 1.0, rng), rows)

    def _template(self) -> Any:
        default = RUSBoostClassifier(n_estimators=_ROUNDS_PER_CHAIN, n_jobs=self.n_jobs)
        return default if self.estimator is None else self.estimator

    def _has_margins(self) -> bool:
        return self.estimator is None or super()._has_margins()

    def _as_classifier(self, member: Bagged) -> Any:
        if member.weights is None:
            return super()._as_classifier(member)
        chain = RUSBoostClassifier(n_estimators=_ROUNDS_PER_CHAIN, n_jobs=self.n_jobs)
        chain._describe_input(self.classes_, self.encoder_)
        chain.voting_ = Voting.boosting(member.voters, member.weights)
        chain.trained_sizes_ = self.trained_sizes_
        return chain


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

    def _fit_members(self, examples: Examples, draws: Draws, rng: np.random.Generator) -> Voting:
        wanted = draws.wanted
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
    draws: Draws,
    n_rounds: int,
    learning_rate: float,
    rng: np.random.Generator,
) -> tuple[list[Voter], list[float]]:
    """SAMME, with each round's voter trained on a draw of its own."""
    examples, wanted = fitter.examples, draws.wanted
    codes, members = examples.codes, rows_by_class(examples.codes, len(wanted))
    kept_share = (wanted / np.bincount(codes, minlength=len(wanted)).clip(1))[codes]
    weights = row_weights(examples) * kept_share
    rivals = max(np.count_nonzero(wanted) - 1, 1)
    voters, says = [], []
    for _ in range(n_rounds):
        weights = (weights / weights.sum()).clip(1e-300)
        rows = draws.rows(members, rng)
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


def _weak_depth(n_classes: int) -> int:
    return (n_classes - 1).bit_length()


def _paced_draw(
    hardness: Floats, count: int, pace: float, n_bins: int, rng: np.random.Generator
) -> Integers:
    """A bin's share is one over its mean hardness plus the pace, which grows with each member."""
    bins = ((hardness - hardness.min()) * (n_bins / (np.ptp(hardness) + 1e-9))).astype(np.intp)
    sizes = np.bincount(bins).clip(1)
    shares = 1 / (np.bincount(bins, hardness) / sizes + pace + 1e-9)
    return greatest((shares / sizes)[bins] / rng.exponential(size=len(bins)), count)
