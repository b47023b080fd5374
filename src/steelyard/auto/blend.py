"""Several classifiers as one, weighted by how well they did on held-out rows."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from steelyard.archive.state import Reader, State
from steelyard.auto.cross_fit import Shortcuts, cross_fit, fitted_floors, floors_of, thinned_sample
from steelyard.auto.stacking import Stack
from steelyard.base.classifier import unchanged_on_failure
from steelyard.features.blocks import Features
from steelyard.forest.classifier import ForestClassifier
from steelyard.forest.trees import Trees
from steelyard.learners.base import Learner, seeded
from steelyard.learners.members import Member
from steelyard.learners.reasons import ExplainedByParts
from steelyard.runtime.arrays import Integers
from steelyard.runtime.errors import InputError
from steelyard.runtime.native_threads import single_threaded_blas
from steelyard.runtime.threads import blocks
from steelyard.sampling.balance import balance_of
from steelyard.sampling.foreign import seeded_clone
from steelyard.validation.examples import Examples, takes_parsed
from steelyard.validation.held_out import HeldOut
from steelyard.validation.schemes import Validation
from steelyard.validation.splitters import savable_validation

_MOST_SCORES = 2**22
_TRUSTED = (Learner, ForestClassifier)


@dataclass(eq=False, repr=False)
class BlendedClassifier(Learner, ExplainedByParts):
    """A weighted geometric mean of several classifiers' probabilities.

    The weights are learned from held-out rows, and pulled toward equal where those are few.

    Parameters
    ----------
    estimators : list of (name, classifier)
    validation : Validation, optional
        How rows are held out. By default out of bag for our larger forests, else in three folds.
    n_jobs : int
    random_state : int, optional
        Seeds the folds and the estimators.

    Attributes
    ----------
    shares_ : dict
        Each member's part in the blend, by name.
    """

    estimators: list[tuple[str, Any]]
    _: KW_ONLY
    validation: Validation | None = None
    n_jobs: int | None = -1
    random_state: Any = None

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = None
    ) -> Self:
        """Rows of one group are held out together; with ``time``, later rows are held out."""
        rng = seeded(self.random_state)
        with unchanged_on_failure(self), single_threaded_blas():
            held_out = self.fit_members(Examples.of(X, y, sample_weight, groups, time, self), rng)
            if held_out is not None:
                sample = thinned_sample(held_out, rng)
                floors = floors_of([it for _, it in self.estimators])
                self.stack_ = Stack.fit(sample, fitted_floors(sample, floors))
        return self

    def fit_members(
        self, examples: Examples, rng: np.random.Generator, shortcuts: Shortcuts | None = None
    ) -> HeldOut | None:
        """Fit every member, with equal weights for now, and give their held-out scores."""
        if not self.estimators or len(dict(self.estimators)) < len(self.estimators):
            raise InputError(
                "estimators must be a list of (name, classifier), with distinct names."
            )
        encoded = self._begin_fit(examples)
        estimators = [seeded_clone(estimator, rng) for _, estimator in self.estimators]
        self.members_, held_out = cross_fit(
            estimators, encoded, self.validation, rng, self.n_jobs, shortcuts or Shortcuts()
        )
        self.names_ = [name for name, _ in self.estimators]
        self._weigh(encoded)
        for member in self.members_:
            if hasattr(member.model, "n_jobs") and takes_parsed(member.model):
                # The blend's own n_jobs caps theirs when it predicts.
                member.model.n_jobs = -1
        self.stack_ = Stack.even(floors_of(estimators), len(self.classes_))
        return held_out

    def keep(self, kept: Integers, stack: Stack) -> None:
        """Keep only these members, to be blended by this stack."""
        self.members_ = [self.members_[place] for place in kept]
        self.names_ = [self.names_[place] for place in kept]
        self.stack_ = stack
        treated = [getattr(member.model, "trained_sizes_", ()) for member in self.members_]
        complete: list[Any] = [sizes for sizes in treated if len(sizes) == len(self.classes_)]
        self.trained_sizes_ = max(complete, key=balance_of, default=self.trained_sizes_)

    @property
    def shares_(self) -> dict[str, float]:
        return dict(zip(self.names_, self.stack_.shares.tolist(), strict=True))

    def _probabilities(self, features: Features) -> NDArray[np.float64]:
        most = _MOST_SCORES // len(self.classes_)
        if len(features) <= most:
            return self._blended(features)
        probabilities = np.empty((len(features), len(self.classes_)))
        for part in blocks(len(features), most):
            probabilities[part] = self._blended(features.part(part))
        return probabilities

    def _blended(self, rows: Features) -> NDArray[np.float64]:
        # The scores of our own models need no check, which on one row costs as much as they do.
        scores = [
            it.model.predict_proba(rows)
            if isinstance(it.model, _TRUSTED) and len(it.model.classes_) == len(self.classes_)
            else it.probabilities(rows)
            for it in self.members_
        ]
        return self.stack_(scores)

    def _parts(self) -> list[tuple[float, Trees | Member]]:
        return list(zip(self.stack_.weights, self.members_, strict=True))

    def saved_parameters(self) -> State:
        return savable_validation(self.validation)

    def fitted_state(self) -> State:
        return super().fitted_state() | {
            "names": self.names_,
            "members": [member.to_state() for member in self.members_],
            "stack": self.stack_.to_state(),
        }

    def restore(self, state: Reader) -> None:
        super().restore(state)
        self.names_ = state.values("names", str)
        self.members_ = [Member.from_state(section, self) for section in state.sections("members")]
        state.require(len(self.names_) == len(self.members_), "each member needs a name")
        sizes = len(self.members_), len(self.classes_)
        self.stack_ = Stack.from_state(state.section("stack"), *sizes)
