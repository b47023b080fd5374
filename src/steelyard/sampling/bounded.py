"""Balancing inside a learner: a bounded number of new rows, and weights for the rest of the gap."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steelyard.features.blocks import Features
from steelyard.runtime.arrays import Floats, Integers
from steelyard.sampling.foreign import resample_with
from steelyard.sampling.pool import Pool, Resampled

_LEAST_BUDGET = 2_000
_MOST_NEW_VALUES = 8_000_000


def row_budget(pool: Pool) -> int:
    """How many new rows a learner gets: in step with its real ones, within a bound on memory.

    On tables, weights do as well as more rows would. New texts are new mixes of terms, and help.
    """
    useful = max(len(pool.rows) * (3 if pool.features.terms else 1 / 4), _LEAST_BUDGET)
    return int(min(useful, _MOST_NEW_VALUES / max(pool.values_per_row, 1)))


def balance_for_learner(
    sampler: Any,
    features: Features,
    codes: Integers,
    rows: Integers,
    n_classes: int,
    rng: np.random.Generator,
    sample_weight: Floats | None = None,
    *,
    classes: NDArray[Any] | None = None,
    n_jobs: int | None = -1,
    budget: int | None = None,
) -> Resampled:
    """Treat the training `rows` with any sampler, or None. No other row is read.

    `classes` are the labels of the codes, for strategies and notes that name a class. Rows of
    weight 0 are left out. The sampler is not changed, so threads may share it.
    """
    if sample_weight is not None:
        rows = rows[sample_weight[rows] > 0]
    labels = np.arange(n_classes) if classes is None else classes
    pool = Pool(features, codes, labels, rows, rng, n_jobs)
    pool = replace(pool, budget=row_budget(pool) if budget is None else budget)
    if sampler is None or np.count_nonzero(pool.counts) < 2:
        result = Resampled.selection(pool, rows)
    else:
        result = resample_with(sampler, pool)
    return replace(result, shortfall=np.ones(n_classes) * result.shortfall)
