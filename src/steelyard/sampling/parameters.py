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
_SEARCH = Allowed(
    lambda value: hasattr(value, "kneighbors") and hasattr(value, "n_neighbors"),
    "an estimator such as NearestNeighbors",
)
_ENCODER = Allowed(lambda value: hasattr(value, "inverse_transform"), "one such as OneHotEncoder")
_RULES = {
    "accept_sparse": FLAG,
    "allow_minority": FLAG,
    "categorical_encoder": NONE | _ENCODER,
    "cluster_balance_threshold": one_of("auto") | AMOUNT,
    "cv": count_from(2),
    "density_exponent": one_of("auto") | AMOUNT,
    "func": NONE | Allowed(callable, "a function"),
    "k_neighbors": COUNT | _SEARCH,
    "kind": one_of("borderline-1", "borderline-2"),
    "kind_sel": one_of("all", "mode"),
    "kw_args": NONE | Allowed(lambda value: isinstance(value, Mapping), "a dict"),
    "m_neighbors": COUNT | _SEARCH,
    "max_iter": COUNT,
    "max_step": SHARE,
    "n_neighbors": COUNT | _SEARCH,
    "n_neighbors_ver3": COUNT | _SEARCH,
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
    "validate": FLAG,
    "version": one_of(1, 2, 3),
    "voting": one_of("auto", "hard", "soft"),
}


def check_parameters(parameters: Mapping[str, Any], **own_rules: Allowed) -> None:
    check_allowed(parameters, _RULES | own_rules)
