"""What the samplers' parameters may be. A name means the same in every sampler that has it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from steelyard.runtime.allowed import (
    AMOUNT,
    COUNT,
    FLAG,
    NONE,
    SHARE,
    Allowed,
    check_allowed,
    count_from,
    is_amount,
    one_of,
)

_GENERATOR = Allowed(
    lambda value: isinstance(value, np.random.RandomState | np.random.Generator),
    "a NumPy generator",
)
_AMOUNTS = Allowed(
    lambda value: isinstance(value, Mapping) and all(map(is_amount, value.values())),
    "a dict of them by class",
)
_RULES = {
    "allow_minority": FLAG,
    "cluster_balance_threshold": one_of("auto") | AMOUNT,
    "cv": count_from(2),
    "density_exponent": one_of("auto") | AMOUNT,
    "k_neighbors": COUNT,
    "kind": one_of("borderline-1", "borderline-2"),
    "kind_sel": one_of("all", "mode"),
    "m_neighbors": COUNT,
    "max_iter": COUNT,
    "max_step": SHARE,
    "n_neighbors": COUNT,
    "n_neighbors_ver3": COUNT,
    "n_seeds_S": COUNT,
    "out_step": AMOUNT,
    "random_state": NONE | count_from(0) | _GENERATOR,
    "replacement": FLAG,
    "shrinkage": NONE | AMOUNT | _AMOUNTS,
    "sparse_step": one_of("auto", "sampled", "shared", "support", "literal"),
    "standardize": FLAG,
    "target": one_of("auto", "centre", "neighbour", "local"),
    "threshold": SHARE,
    "threshold_cleaning": AMOUNT,
    "version": one_of(1, 2, 3),
    "voting": one_of("auto", "hard", "soft"),
}


def check_parameters(parameters: Mapping[str, Any]) -> None:
    check_allowed(parameters, _RULES)
