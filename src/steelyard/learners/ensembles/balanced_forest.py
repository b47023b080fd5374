"""The random forest whose every tree draws the classes in equal numbers."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from steelyard.forest.classifier import ForestClassifier
from steelyard.forest.settings import Settings
from steelyard.runtime.arrays import Array
from steelyard.sampling.strategy import ClassCounts, lowered_counts


class BalancedRandomForestClassifier(ForestClassifier):
    """A forest in which each tree draws as few rows from a common class as from the rarest.

    Each tree first holds a third of each class out, so every row has honest out-of-bag votes.
    That is imbalanced-learn's ``replacement=True, bootstrap=False``, to within the luck of the
    draw; both parameters are taken so that its scripts run, and neither changes the trees.

    Parameters
    ----------
    sampling_strategy : as for `RandomUnderSampler`
        How many rows of each class a tree draws, on average.
    max_samples : int or float, optional
        Scales those numbers to this total, or by this fraction.

    The other parameters are those of `ForestClassifier`.
    """

    sampler = None

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        max_features: str | float | None = "sqrt",
        sampling_strategy: Any = "all",
        replacement: bool = True,
        bootstrap: bool = True,
        max_samples: float | None = None,
        class_weight: Any = None,
        oob_score: bool | Callable[..., float] = False,
        oob_importance: bool = False,
        warm_start: bool = False,
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        super().__init__(
            n_estimators,
            criterion=criterion,
            max_depth=max_depth,
            min_samples_split=min_samples_split,
            min_samples_leaf=min_samples_leaf,
            max_features=max_features,
            bootstrap=bootstrap,
            max_samples=max_samples,
            class_weight=class_weight,
            oob_score=oob_score,
            oob_importance=oob_importance,
            warm_start=warm_start,
            n_jobs=n_jobs,
            random_state=random_state,
            verbose=verbose,
        )
        del self.sampler
        self.sampling_strategy = sampling_strategy
        self.replacement = replacement

    def settings(self) -> Settings:
        own = {field.name: getattr(self, field.name) for field in fields(_Undersampling)}
        own["bootstrap"] = True
        return _Undersampling(**own)


@dataclass(frozen=True)
class _Undersampling(Settings):
    sampling_strategy: Any = "all"

    def class_draws(self, classes: Array, counts: Array, totals: Array) -> Array:
        sizes = ClassCounts(classes, np.where(totals > 0, counts, 0))
        wanted = lowered_counts(self.sampling_strategy, sizes)
        return super().class_draws(classes, wanted, wanted)
