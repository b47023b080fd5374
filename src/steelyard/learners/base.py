"""What the learners share: the frame of a fit, checked parameters, seeds and class weights."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from steelyard.archive.state import Reader, State
from steelyard.base.classifier import Classifier, unchanged_on_failure
from steelyard.features.blocks import Features
from steelyard.forest.settings import Settings
from steelyard.runtime.allowed import (
    COUNT,
    FLAG,
    NONE,
    POSITIVE,
    SHARE,
    Allowed,
    check_allowed,
    count_from,
    is_count,
    one_of,
)
from steelyard.runtime.arrays import Floats
from steelyard.runtime.native_threads import single_threaded_blas
from steelyard.runtime.threads import at_most, blocks, map_threads
from steelyard.sampling.balance import balance_of
from steelyard.validation.by_class import thinned
from steelyard.validation.examples import Examples, Weights

_CELLS_AT_ONCE = 2**19
# A name means the same in every learner that has it.
_RULES = {
    "C": POSITIVE,
    "algorithm": one_of("deprecated", "SAMME"),
    "bootstrap": FLAG,
    "bootstrap_features": FLAG,
    "detector": one_of("isolation", "svm"),
    "gamma": POSITIVE,
    "k_bins": COUNT,
    "learning_rate": POSITIVE,
    "max_features": SHARE,
    "max_rows": NONE | COUNT,
    "max_terms": NONE | COUNT,
    "min_child_samples": COUNT,
    "n_estimators": COUNT,
    "n_landmarks": COUNT,
    "nu": Allowed(lambda value: SHARE.holds(value) and value < 1, "a number in (0, 1)"),
    "num_leaves": Allowed(lambda value: is_count(value, 2) and value <= 2**17, "from 2 to 131,072"),
    "oob_score": FLAG,
    "replacement": FLAG,
    "time_budget": NONE | POSITIVE,
    "verbose": FLAG | count_from(0),
    "warm_start": FLAG,
}


class Learner(Classifier):
    """A subclass implements `_learn`, which sets ``trained_sizes_``, and `_probabilities`."""

    _own_rules: ClassVar[dict[str, Allowed]] = {}

    trained_sizes_: NDArray[np.float64]
    """Per class: the rows trained on, real and new, times their weights."""

    def _learn(self, examples: Examples, rng: np.random.Generator) -> None:
        raise NotImplementedError

    def _probabilities(self, features: Features) -> NDArray[np.float64]:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learn from a table, an array, a sparse matrix or a list of texts."""
        check_parameters(self)
        with unchanged_on_failure(self), single_threaded_blas():
            examples = Examples.of(X, y, sample_weight, groups, estimator=self)
            self._learn(self._begin_fit(examples), seeded(self.random_state))
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Rows by classes. For calibrated probabilities, wrap the learner in `TunedClassifier`."""
        features = self._encode(X)
        if len(features) == 1:
            # No threads start for one row, and limiting them would cost more than the row does.
            return self._probabilities(features)
        with single_threaded_blas(), at_most(self._text_jobs()):
            return self._probabilities(features)

    def predict_log_proba(self, X: Any) -> NDArray[np.float64]:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    @property
    def balance_(self) -> float:
        """The balance of the classes as they were trained on."""
        return balance_of(self.trained_sizes_)

    def _weigh(self, examples: Examples, class_weight: Any = None) -> Weights:
        """Each row's weight with its class's factor. They average one."""
        weights = np.ones(len(examples.codes)) if examples.weights is None else examples.weights
        weights = mean_one(weights)
        totals = np.bincount(examples.codes, weights, len(self.classes_))
        factors = class_factors(class_weight, self.classes_, totals)
        self.trained_sizes_ = totals * factors
        return np.asarray(weights * factors[examples.codes])

    def _thinned(
        self, examples: Examples, class_weight: Any, most: int | None, rng: np.random.Generator
    ) -> tuple[Features, NDArray[np.int32], Weights]:
        """About ``most`` of the rows that have weight, weighted to stand for all of them."""
        weights = self._weigh(examples, class_weight)
        counted = np.flatnonzero(weights)
        kept, factors = thinned(examples.codes[counted], most or len(counted), rng)
        if len(kept) == len(weights):
            return examples.features, examples.codes, weights
        rows = counted[kept]
        return examples.features.take(rows), examples.codes[rows], mean_one(weights[rows] * factors)

    def fitted_state(self) -> State:
        return super().fitted_state() | {"trained_sizes": self.trained_sizes_}

    def restore(self, state: Reader) -> None:
        check_parameters(self)
        super().restore(state)
        self.trained_sizes_ = state.array("trained_sizes", np.float64, self.classes_.shape)


def check_parameters(estimator: Any) -> None:
    """None is also allowed where it is the default."""
    unset = {name for name, value in vars(estimator).items() if value is None}
    skipped = {name for name in unset if getattr(type(estimator), name, 0) is None}
    rules = _RULES | getattr(estimator, "_own_rules", {})
    check_allowed(vars(estimator), {k: rule for k, rule in rules.items() if k not in skipped})


def seeded(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.Generator):
        return random_state
    return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))


def draw_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31 - 1))


def class_factors(class_weight: Any, classes: NDArray[Any], totals: NDArray[Any]) -> Weights:
    """As for the forest, but "sqrt" goes half the way to "balanced". The total weight stays."""
    halfway = isinstance(class_weight, str) and class_weight == "sqrt"
    settings = Settings(class_weight="balanced" if halfway else class_weight)
    factors = settings.class_factors(classes, totals) ** (0.5 if halfway else 1)
    return np.asarray(factors * (totals.sum() / (totals @ factors)))


def mean_one(weights: Floats) -> Weights:
    """Regularisation is set against rows, so it must not depend on the unit of their weights."""
    weights = weights / weights.max()
    return np.asarray(weights / weights[weights > 0].mean(), np.float64)


def by_blocks(
    function: Callable[[slice], Floats], n_rows: int, width: int, n_jobs: int | None
) -> NDArray[Any]:
    """Apply a function that needs ``width`` cells a row, on threads and in bounded memory."""
    parts = map_threads(
        function, blocks(n_rows, _CELLS_AT_ONCE // width + 1) or [slice(0, 0)], n_jobs
    )
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
