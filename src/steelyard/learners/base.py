"""What the learners share: the frame of a fit, checked parameters, class weights and thinning."""

from collections.abc import Callable
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from steelyard.archive.state import Reader, State
from steelyard.data.classifier import Classifier, Training, Weights
from steelyard.data.features import Features, Floats, Integers
from steelyard.forest.settings import Settings, is_count
from steelyard.learners.blas import single_threaded_blas
from steelyard.runtime.errors import InputError
from steelyard.sampling.balance import balance_of


def _is_positive(value: Any) -> bool:
    return isinstance(value, Real) and 0 < float(value) < np.inf


_COUNT = (is_count, "a whole number over 0")
_POSITIVE = (_is_positive, "a number over 0")
# A name means the same in every learner that has it.
_RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "C": _POSITIVE,
    "detector": (lambda value: value in ("isolation", "svm"), '"isolation" or "svm"'),
    "gamma": _POSITIVE,
    "k_bins": _COUNT,
    "learning_rate": _POSITIVE,
    "max_features": (lambda value: _is_positive(value) and value <= 1, "a number in (0, 1]"),
    "max_rows": (lambda value: value is None or is_count(value), "None or a whole number over 0"),
    "min_child_samples": _COUNT,
    "n_estimators": _COUNT,
    "n_landmarks": _COUNT,
    "nu": (lambda value: _is_positive(value) and value < 1, "a number in (0, 1)"),
    "num_leaves": (lambda value: is_count(value, 2) and value <= 2**17, "from 2 to 131,072"),
    "time_budget": (lambda value: value is None or _is_positive(value), "None or seconds over 0"),
}


class Learner(Classifier):
    """A subclass implements `_learn`, which sets ``trained_sizes_``, and `_probabilities`."""

    trained_sizes_: NDArray[np.float64]
    """Per class: the rows trained on, real and new, times their weights."""

    def _learn(self, training: Training, rng: np.random.Generator) -> None:
        raise NotImplementedError

    def _probabilities(self, features: Features) -> NDArray[np.float64]:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learn from a table, an array, a sparse matrix or a list of texts."""
        check_parameters(self)
        before = dict(vars(self))
        try:
            training = self._begin_fit(X, y, sample_weight, groups)
            with single_threaded_blas():
                self._learn(training, seeded(self.random_state))
        except BaseException:
            # Half a fit would pair the old model with the new classes and columns.
            self.__dict__ = before
            raise
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Rows by classes. For calibrated probabilities, wrap the learner in `TunedClassifier`."""
        features = self._encode(X)
        with single_threaded_blas():
            return self._probabilities(features)

    @property
    def balance_(self) -> float:
        """The balance of the classes as they were trained on."""
        return balance_of(self.trained_sizes_)

    def _weigh(self, training: Training, class_weight: Any = None) -> Weights:
        """Each row's weight with its class's factor. They average one."""
        weights = np.ones(len(training.codes)) if training.weights is None else training.weights
        weights = mean_one(weights)
        totals = np.bincount(training.codes, weights, len(self.classes_))
        factors = class_factors(class_weight, self.classes_, totals)
        self.trained_sizes_ = totals * factors
        return np.asarray(weights * factors[training.codes])

    def _thinned(
        self, training: Training, class_weight: Any, most: int | None, rng: np.random.Generator
    ) -> tuple[Features, NDArray[np.int32], Weights]:
        """About ``most`` of the rows that have weight, weighted to stand for all of them."""
        weights = self._weigh(training, class_weight)
        counted = np.flatnonzero(weights)
        kept, factors = thinned(training.codes[counted], most or len(counted), rng)
        if len(kept) == len(weights):
            return training.features, training.codes, weights
        rows = counted[kept]
        return training.features.take(rows), training.codes[rows], mean_one(weights[rows] * factors)

    def fitted_state(self) -> State:
        return super().fitted_state() | {"trained_sizes": self.trained_sizes_}

    def restore(self, state: Reader) -> None:
        check_parameters(self)
        super().restore(state)
        self.trained_sizes_ = state.array("trained_sizes", np.float64, self.classes_.shape)


def check_parameters(estimator: Any) -> None:
    for name, value in vars(estimator).items():
        if name in _RULES and not _RULES[name][0](value):
            raise InputError(f"{name} must be {_RULES[name][1]}, not {value!r}.")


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


def thinned(
    codes: Integers, most: int, rng: np.random.Generator
) -> tuple[NDArray[np.intp], Weights]:
    """About ``most`` rows, with small classes kept whole; and how many each of them stands for."""
    if len(codes) <= most:
        return np.arange(len(codes)), np.ones(len(codes))
    sizes = np.bincount(codes)
    ordered = np.sort(sizes)
    caps = (most - (np.cumsum(ordered) - ordered)) // np.arange(len(sizes), 0, -1)
    rows = drawn_by_class(codes, np.minimum(sizes, max(caps.max(), 3)), rng)
    return rows, (sizes / np.bincount(codes[rows]).clip(1))[codes[rows]]


def drawn_by_class(codes: Integers, wanted: Integers, rng: np.random.Generator) -> NDArray[np.intp]:
    return draw_from(rows_by_class(codes, len(wanted)), wanted, rng)


def rows_by_class(codes: Integers, n_classes: int) -> list[NDArray[np.intp]]:
    order = np.argsort(codes.astype(np.int16), kind="stable")
    return np.split(order, np.cumsum(np.bincount(codes, minlength=n_classes))[:-1])


def draw_from(
    members: list[Any], wanted: Integers, rng: np.random.Generator, replace: bool = False
) -> NDArray[np.intp]:
    """That many rows of each class, in order. A class that need not shrink stays as it is."""
    parts = [
        rows if count >= len(rows) else rng.choice(rows, count, replace=replace, shuffle=False)
        for rows, count in zip(members, wanted, strict=True)
    ]
    return np.sort(np.concatenate(parts))
