"""The one sampler that needs a classifier, and so stands above the forest."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from steelyard.base.classifier import Classifier
from steelyard.features.numeric import NumericLayout
from steelyard.forest.classifier import ForestClassifier
from steelyard.runtime.arrays import Floats, Integers
from steelyard.runtime.errors import InputError
from steelyard.sampling.base import UnderSampler
from steelyard.sampling.foreign import seeded_clone
from steelyard.sampling.pool import Pool
from steelyard.sampling.under import lowest
from steelyard.validation.splits import stratified_folds


@dataclass(eq=False, repr=False, kw_only=True)
class InstanceHardnessThreshold(UnderSampler):
    """Keep the rows to whose class a cross-validated classifier gives the highest probability.

    Parameters not listed here are as for `SMOTE`.

    Parameters
    ----------
    estimator : estimator or None
        A classifier with `predict_proba`. The default is a forest of 100 trees.
    sampling_strategy : str, float, dict or callable
        As for `RandomUnderSampler`. Ties are broken at random.
    cv : int
        How many folds.
    """

    estimator: Any = None
    sampling_strategy: Any = "auto"
    random_state: Any = None
    cv: int = 5
    categorical_features: Any = None
    n_jobs: int | None = -1

    def _choose(self, pool: Pool, wanted: dict[int, int]) -> list[Integers]:
        features = self._space(pool).features
        finite = np.where(np.isinf(features.dense), np.nan, features.dense)
        pool = replace(pool, features=replace(features, dense=finite))
        hardness = np.zeros(len(pool.codes))
        folds = stratified_folds(pool.codes[pool.rows], None, self.cv, pool.rng)
        for fold in np.unique(folds[folds >= 0]):
            train, test = pool.rows[folds != fold], pool.rows[folds == fold]
            hardness[test] = 1 - self._probability_of_truth(pool, train, test)
        shuffled = {code: pool.rng.permutation(pool.members[code]) for code in wanted}
        return [lowest(rows, hardness[rows], wanted[code]) for code, rows in shuffled.items()]

    def _probability_of_truth(self, pool: Pool, train: Integers, test: Integers) -> Floats:
        default = ForestClassifier(100, n_jobs=pool.n_jobs)
        model = seeded_clone(default if self.estimator is None else self.estimator, pool.rng)
        if not hasattr(model, "predict_proba"):
            raise InputError(f"estimator must have predict_proba, which {model!r} has not.")
        known, unknown = pool.features.take(train), pool.features.take(test)
        if not isinstance(model, Classifier):
            layout = NumericLayout.learn(known)
            known, unknown = layout.matrix(known), layout.matrix(unknown)
        probabilities = model.fit(known, pool.codes[train]).predict_proba(unknown)
        of_truth: Floats = probabilities[
            np.arange(len(test)), model.classes_.searchsorted(pool.codes[test])
        ]
        return of_truth
