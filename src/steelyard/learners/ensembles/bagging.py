"""Bagging in which each member sees a balanced draw."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from steelyard.features.blocks import Features
from steelyard.features.parsing import parse
from steelyard.forest.classifier import ForestClassifier
from steelyard.forest.settings import Settings, rows_meant
from steelyard.learners.ensembles.base import Draws, row_weights
from steelyard.learners.ensembles.independent import Bagged, IndependentEnsemble
from steelyard.learners.ensembles.voting import VoterFitter, voter_scores
from steelyard.learners.members import Member, OnFeatures, features_among
from steelyard.learners.resampled import resampled
from steelyard.runtime.allowed import COUNT, SHARE, Allowed, is_count
from steelyard.runtime.arrays import Integers
from steelyard.runtime.errors import InputError, note
from steelyard.sampling.strategy import ClassCounts
from steelyard.validation.by_class import rows_by_class
from steelyard.validation.examples import Examples


@dataclass(eq=False, repr=False)
class BalancedBaggingClassifier(IndependentEnsemble):
    """Bagging in which each member's bootstrap is balanced by undersampling, or by any sampler.

    Parameters
    ----------
    estimator : any scikit-learn classifier, optional
        By default a full-depth tree.
    n_estimators : int
    max_samples : int or float
        The size of each bootstrap before it is balanced, or that as a fraction of the rows.
    max_features : int or float
        How many features each member draws, or that as a fraction of them.
    bootstrap, bootstrap_features : bool
        Whether rows, and features, are drawn with replacement. Every member sees every class.
    oob_score : bool
        Whether to score each row by the members that drew no row of its group, and no copy of it.
    warm_start : bool
        Whether ``fit`` keeps the members that there are, and adds to them.
    sampling_strategy, replacement : as for `RandomUnderSampler`
        Where these are not the defaults, they override those of ``sampler``.
    sampler : any sampler, optional
        In place of random undersampling.
    n_jobs : int
    random_state : int, optional
    verbose : int
        Above 0, progress is written to standard error.

    Attributes
    ----------
    oob_decision_function_, oob_score_
        With ``oob_score``: each row's probabilities, or NaN if every member drew it; and accuracy.
    """

    _own_rules: ClassVar[dict[str, Allowed]] = {"max_features": COUNT | SHARE}

    estimator: Any = None
    n_estimators: int = 10
    _: KW_ONLY
    max_samples: float = 1.0
    max_features: float = 1.0
    bootstrap: bool = True
    bootstrap_features: bool = False
    oob_score: bool = False
    warm_start: bool = False
    sampling_strategy: Any = "auto"
    replacement: bool = False
    sampler: Any = None
    n_jobs: int | None = -1
    random_state: Any = None
    verbose: int = 0

    def _learn(self, examples: Examples, rng: np.random.Generator) -> None:
        Settings(max_samples=self.max_samples)
        if self.oob_score and (self.warm_start or not self.bootstrap):
            raise InputError("oob_score needs bootstrap=True and warm_start=False.")
        self._treated_sizes: dict[bytes, NDArray[np.float64]] = {}
        super()._learn(examples, rng)
        if treated := self.__dict__.pop("_treated_sizes"):
            self.trained_sizes_ = treated[min(treated)]
        for name in ("oob_decision_function_", "oob_score_"):
            self.__dict__.pop(name, None)
        if self.oob_score:
            self._score_out_of_bag(examples)

    def _plan(self, sizes: ClassCounts) -> tuple[Integers, NDArray[np.bool_]]:
        if self.sampler is None:
            return super()._plan(sizes)
        if self.replacement and not hasattr(self.sampler, "replacement"):
            note("replacement acts only on random undersampling, and not on this sampler.")
        return sizes.counts, np.zeros(len(sizes.counts), bool)

    def _sampler(self) -> Any:
        if self.sampler is None:
            return super()._sampler()
        given: dict[str, Any] = {}
        if self.replacement and hasattr(self.sampler, "replacement"):
            given["replacement"] = True
        if not (isinstance(self.sampling_strategy, str) and self.sampling_strategy == "auto"):
            if not hasattr(self.sampler, "sampling_strategy"):
                raise InputError("This sampler has no sampling_strategy. Leave that out.")
            given["sampling_strategy"] = self.sampling_strategy
        return clone(self.sampler).set_params(**given) if given else self.sampler

    def _fit_member(self, examples: Examples, draws: Draws, rng: np.random.Generator) -> Bagged:
        rows = self._draw_rows(examples.codes, draws, rng)
        bag, chosen = examples.take(rows), self._draw_features(examples.features.n_features, rng)
        if chosen is not None:
            bag = _with_features(bag, _blanked(bag.features, chosen))
        if self.sampler is not None:
            final = ForestClassifier() if self.estimator is None else self.estimator
            bag, sizes = resampled(bag, self._sampler(), final, rng, 1)
            # Keyed by value, so that the one kept does not depend on the order of the threads.
            self._treated_sizes[sizes.tobytes()] = sizes
        if chosen is not None and self.estimator is not None:
            bag = _with_features(bag, features_among(bag.features, chosen))
        fitter = VoterFitter(self.estimator, None, bag, rng)
        voter = fitter.fit_voter(np.arange(len(bag)), row_weights(bag), rng)
        if chosen is not None and isinstance(voter, Member):
            voter = Member(OnFeatures(voter, chosen), voter.classes)
        return Bagged([voter], None, rows, chosen)

    def _draw_rows(self, codes: Integers, draws: Draws, rng: np.random.Generator) -> Integers:
        """A sample of each class, and an undersample of that."""
        share = rows_meant(self.max_samples, len(codes)) / len(codes)
        if share > 1 and not self.bootstrap:
            raise InputError(f"Without bootstrap, max_samples is at most the {len(codes):,} rows.")
        sampled = [
            rng.choice(rows, int(np.ceil(len(rows) * share)), self.bootstrap, shuffle=False)
            for rows in rows_by_class(codes, len(draws.wanted))
        ]
        return draws._replace(wanted=np.ceil(draws.wanted * share).astype(int)).rows(sampled, rng)

    def _draw_features(self, width: int, rng: np.random.Generator) -> Integers | None:
        wanted = self.max_features
        count = int(wanted) if is_count(wanted) else max(int(wanted * width), 1)
        if count > width:
            raise InputError(f"max_features is {count}, but there are only {width}. Lower it.")
        if count == width and not self.bootstrap_features:
            return None
        return np.sort(rng.choice(width, count, self.bootstrap_features))

    def _score_out_of_bag(self, examples: Examples) -> None:
        votes, groups = np.zeros((len(examples), len(self.classes_))), examples.groups
        for member in self._members():
            if len(rows := np.flatnonzero(~np.isin(groups, groups[member.rows]))):
                features = examples.features.take(rows)
                votes[rows] += voter_scores(member.voters[0], features, self.n_jobs)
        scored = votes.any(axis=1)
        if not scored.all():
            note(
                f"{np.count_nonzero(~scored):,} of the rows have no out-of-bag score, since every "
                "member drew them or their group. More members would score more."
            )
        with np.errstate(invalid="ignore"):
            self.oob_decision_function_ = votes / votes.sum(axis=1, keepdims=True)
            self.oob_score_ = (votes.argmax(axis=1) == examples.codes)[scored].sum() / scored.sum()


def _with_features(examples: Examples, features: Features) -> Examples:
    return replace(examples, X=parse(features), encoded=features)


def _blanked(features: Features, kept: Integers) -> Features:
    """All other features are made constant, so that a tree ignores them but keeps their numbers."""
    is_kept, width = np.isin(np.arange(features.n_features), kept), len(features.levels)
    sparse = features.sparse.copy()
    sparse.data[~is_kept[width:][sparse.indices]] = 0
    sparse.eliminate_zeros()
    return replace(features, dense=np.where(is_kept[:width], features.dense, 0), sparse=sparse)
