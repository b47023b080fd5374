"""Ensembles whose members are fitted apart, so that threads share them and more can be added."""

import sys
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.metaestimators import available_if

from steelyard.learners.ensembles.base import Draws, Ensemble
from steelyard.learners.ensembles.voting import Voter, Voting
from steelyard.runtime.arrays import Integers
from steelyard.runtime.errors import InputError, note
from steelyard.runtime.threads import map_threads
from steelyard.sampling.pipeline import Pipeline
from steelyard.validation.examples import Examples


class Bagged(NamedTuple):
    """One member: a voter, or a chain of boosted voters with their weights."""

    voters: list[Voter]
    weights: list[float] | None
    rows: Integers | None
    features: Integers | None = None
    """None for all of them."""


class IndependentEnsemble(Ensemble):
    """A subclass has ``warm_start`` and ``verbose``, and implements `_fit_member`."""

    def _fit_member(self, examples: Examples, draws: Draws, rng: np.random.Generator) -> Bagged:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learn from a table, an array, a sparse matrix or a list of texts."""
        return super().fit(self._parse(X) if self._resumes else X, y, sample_weight, groups)

    @property
    def _resumes(self) -> bool:
        return bool(self.warm_start) and hasattr(self, "voting_")

    def _begin_fit(self, examples: Examples) -> Examples:
        if not self._resumes:
            return super()._begin_fit(examples)
        if self.n_estimators < (n_kept := len(self.voting_.chains())):
            raise InputError(f"With warm_start, n_estimators must be at least the {n_kept} fitted.")
        if not np.array_equal(examples.classes, self.classes_):
            raise InputError("With warm_start the classes must stay the same. Fit a new model.")
        if self.n_estimators == n_kept:
            note("With warm_start, fit learns nothing new unless n_estimators is raised.")
        features = self.encoder_.transform(examples.X)
        return examples.with_features(replace(features, schema=self.encoder_.schema))

    def _fit_members(self, examples: Examples, draws: Draws, rng: np.random.Generator) -> Voting:
        def fit_member(number: int) -> Bagged:
            member = self._fit_member(examples, draws, generators[number])
            if self.verbose:
                print(f"Fitted member {number + 1} of {self.n_estimators}", file=sys.stderr)
            return member._replace(rows=draws.origins[member.rows])

        members, generators = self._members() if self._resumes else [], rng.spawn(self.n_estimators)
        members += map_threads(fit_member, range(len(members), self.n_estimators), self.n_jobs)
        if len({(type(it.voters[0]), it.weights is None) for it in members}) > 1:
            raise InputError("With warm_start the estimator must stay the same. Fit a new model.")
        self._drawn = [(member.rows, member.features) for member in members]
        voters = [voter for member in members for voter in member.voters]
        if members[0].weights is None:
            return Voting.averaging(voters)
        weights = [weight / len(members) for it in members for weight in it.weights or ()]
        sizes = tuple(len(member.voters) for member in members)
        return replace(Voting.boosting(voters, weights), chain_sizes=sizes)

    def _members(self) -> list[Bagged]:
        """A model file does not say which rows and features a member drew."""
        chains = self.voting_.chains()
        drawn = getattr(self, "_drawn", [(None, None)] * len(chains))
        return [
            Bagged(
                voters, [it * len(chains) for it in weights] if self.voting_.boosted else None, *own
            )
            for (voters, weights), own in zip(chains, drawn, strict=True)
        ]

    def _as_classifier(self, member: Bagged) -> Any:
        return self._voter_as_classifier(member.voters[0])

    @property
    def estimators_(self) -> list[Pipeline]:
        """Each member, as a pipeline of its sampler and its fitted classifier."""
        return [
            Pipeline([("sampler", self.sampler_), ("classifier", self._as_classifier(member))])
            for member in self._members()
        ]

    @property
    def estimator_(self) -> Pipeline:
        """The unfitted pipeline that the members are made from."""
        return Pipeline([("sampler", self.sampler_), ("classifier", self._template())])

    def _template(self) -> Any:
        return super().estimator_

    @property
    def sampler_(self) -> Any:
        self._fitted_encoder()
        return self._sampler()

    @property
    def estimators_samples_(self) -> list[Integers | None]:
        """The input rows that each member drew. A model file does not keep them."""
        return [rows for rows, _ in self._drawn]

    @property
    def estimators_features_(self) -> list[Integers]:
        """The features that each member drew. A model file does not keep them."""
        every = np.arange(self.encoder_.n_features)
        return [every if features is None else features for _, features in self._drawn]

    def _has_margins(self) -> bool:
        return hasattr(self.estimator, "decision_function")

    @available_if(lambda self: self._has_margins())  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """The mean of the members' margins; for two classes, that of the second."""
        features = self._encode(X)
        return self.voting_.margins(features, self.n_jobs)
