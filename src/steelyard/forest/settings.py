"""The forest's parameters, checked, and what they come to for given data."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from steelyard.features.encoder import Encoder
from steelyard.forest.monotonic import feature_directions
from steelyard.runtime.allowed import (
    AMOUNT,
    COUNT,
    FLAG,
    NONE,
    POSITIVE,
    Allowed,
    check_allowed,
    count_from,
    is_amount,
    is_count,
    one_of,
)
from steelyard.runtime.arrays import Array
from steelyard.runtime.errors import InputError

_BALANCED = ("balanced", "balanced_subsample")
# Here 1 is a count and 1.0 a fraction, as in scikit-learn.
_MULTIPLE = Allowed(
    lambda value: isinstance(value, float | np.floating) and POSITIVE.holds(value),
    "a fraction above 0",
)
_FRACTION = Allowed(
    lambda value: _MULTIPLE.holds(value) and value <= 1, "a fraction above 0 and up to 1"
)
_WEIGHTS = Allowed(lambda value: isinstance(value, dict), "a dict of weights")
_SAMPLER = Allowed(
    lambda value: hasattr(value, "fit_resample") and not isinstance(value, type),
    "a sampler, such as ARSABM()",
)
_UP_TO_HALF = Allowed(lambda value: is_amount(value) and value <= 0.5, "a number from 0 to 0.5")
_DIRECTIONS = Allowed(np.iterable, "-1, 0 or 1 for each column")
_RULES = {
    "criterion": one_of("gini", "entropy", "log_loss"),
    "max_depth": NONE | COUNT,
    "min_samples_split": count_from(2) | _FRACTION,
    "min_samples_leaf": COUNT | _FRACTION,
    "max_features": one_of("sqrt", "log2", None) | COUNT | _FRACTION,
    "min_weight_fraction_leaf": _UP_TO_HALF,
    "max_leaf_nodes": NONE | count_from(2),
    "min_impurity_decrease": AMOUNT,
    "ccp_alpha": AMOUNT,
    "monotonic_cst": NONE | _DIRECTIONS,
    "bootstrap": FLAG,
    "max_samples": NONE | COUNT | _MULTIPLE,
    "class_weight": one_of(None, *_BALANCED) | _WEIGHTS,
    "sampler": NONE | _SAMPLER,
}


@dataclass(frozen=True)
class Settings:
    """How each tree grows. The names and meanings are those of `ForestClassifier`."""

    criterion: str = "gini"
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    max_features: str | float | None = "sqrt"
    bootstrap: bool = True
    max_samples: float | None = None
    class_weight: Any = None
    sampler: Any = None
    min_weight_fraction_leaf: float = 0.0
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    ccp_alpha: float = 0.0
    monotonic_cst: Any = None
    """By input column as given. `ForestTrainer` needs it by feature: see `for_features`."""

    def __post_init__(self) -> None:
        check_allowed(vars(self), _RULES)
        if self.max_samples is not None and not self.bootstrap:
            raise InputError("max_samples needs bootstrap=True. Set it, or leave max_samples out.")

    def for_features(self, encoder: Encoder, n_classes: int) -> Self:
        """The same settings, with what they say of input columns said of encoded features."""
        if self.monotonic_cst is None:
            return self
        directions = feature_directions(self.monotonic_cst, encoder, n_classes)
        return replace(self, monotonic_cst=directions)

    @property
    def balances_each_tree(self) -> bool:
        """Whether classes are weighted after a tree's rows are drawn, and not in the draw."""
        return bool(self.bootstrap and self.class_weight == "balanced_subsample")

    def features_drawn(self, used: int, width: int, n_features: int) -> int:
        """How many a node draws from the ``used`` features of a block of ``width`` features.

        Empty columns, such as hash buckets that no word fell in, do not count as features.
        """
        wanted = self.max_features
        if wanted is None:
            return used
        if isinstance(wanted, str):
            drawn = int(math.sqrt(used) if wanted == "sqrt" else math.log2(used or 1))
        elif is_count(wanted):
            # The blocks share a count as they would share "sqrt"; empty columns use theirs up.
            share = math.sqrt(width) / (math.sqrt(width) + math.sqrt(n_features - width))
            drawn = math.ceil(round(wanted * share) * used / max(width, 1))
        else:
            drawn = int(wanted * used)
        return min(max(drawn, 1), used)

    def class_draws(self, classes: Array, counts: Array, totals: Array) -> Array:
        """How many of a tree's draws each class gets, given its rows and their total weight."""
        n_rows = int(counts.sum())
        n_draws = n_rows if self.max_samples is None else rows_meant(self.max_samples, n_rows)
        weighted = totals * (1 if self.balances_each_tree else self.class_factors(classes, totals))
        draws: Array = weighted * (n_draws / weighted.sum())
        return draws

    def class_factors(self, classes: Array, class_totals: Array) -> Array:
        """What ``class_weight`` multiplies the weight of each class's rows by."""
        if self.class_weight in _BALANCED:
            even: Array = class_totals.mean() / np.where(class_totals > 0, class_totals, np.inf)
            return even
        given, labels = self.class_weight or {}, classes.tolist()
        unknown = [label for label in given if label not in labels]
        if unknown and any(label not in given for label in labels):
            raise InputError(f"class_weight names {unknown[0]!r}, which is not one of the classes.")
        factors = [given.get(label, 1.0) for label in labels]
        if not all(map(is_amount, factors)):
            raise InputError("The weights in class_weight must be finite and not negative.")
        if not np.dot(factors, class_totals):
            raise InputError("class_weight leaves no row with any weight. Raise one above zero.")
        return np.array(factors, np.float64)


def rows_meant(amount: float, n_rows: int) -> int:
    """A count as it stands, or a fraction of the rows."""
    return int(amount) if is_count(amount) else math.ceil(amount * n_rows)
