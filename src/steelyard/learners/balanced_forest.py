"""The random forest whose every tree draws the classes in equal numbers."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any

import numpy as np

from steelyard.data.classifier import check_weights
from steelyard.data.labels import encode_labels
from steelyard.forest.classifier import ForestClassifier
from steelyard.forest.settings import Settings, rows_meant
from steelyard.learners.base import mean_one
from steelyard.learners.ensemble import undersampled_counts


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
            warm_start=warm_start,
            n_jobs=n_jobs,
            random_state=random_state,
            verbose=verbose,
        )
        del self.sampler
        self.sampling_strategy = sampling_strategy
        self.replacement = replacement

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> None:
        classes, codes = encode_labels(y)
        weights = check_weights(sample_weight, len(codes))
        counted = codes if weights is None else codes[weights > 0]
        totals = np.bincount(codes, None if weights is None else mean_one(weights), len(classes))
        wanted = undersampled_counts(self.sampling_strategy, counted, classes)
        stated = Settings(class_weight=self.class_weight, max_samples=self.max_samples)
        # The forest draws rows in proportion to their weights.
        factors = wanted * stated.class_factors(classes, wanted) / np.where(totals > 0, totals, 1)
        self._draws: dict[str, Any] = {
            "class_weight": dict(zip(classes.tolist(), factors.tolist(), strict=True)),
            "max_samples": rows_meant(self.max_samples or 1.0, int(wanted.sum())),
        }
        super()._fit(X, y, sample_weight, groups)

    def settings(self) -> Settings:
        own = {field.name: getattr(self, field.name) for field in fields(Settings)}
        return Settings(**own | self._draws | {"bootstrap": True})
