"""What the samplers' parameters may be. A name means the same in every sampler that has it."""

from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from steelyard.runtime.errors import InputError

Rule = tuple[Callable[[Any], bool], str]


def _one_of(*choices: Any) -> Rule:
    return (
        lambda value: isinstance(value, str | Integral | np.bool_) and value in choices,
        "one of " + ", ".join(map(repr, choices)),
    )


def _or(word: str | None, rule: Rule) -> Rule:
    return lambda value: value == word or rule[0](value), f"{word!r} or {rule[1]}"


def _is_seed(value: Any) -> bool:
    if isinstance(value, Integral):
        return int(value) >= 0
    return isinstance(value, np.random.RandomState | np.random.Generator)


def _is_amount(value: Any) -> bool:
    return isinstance(value, Real) and 0 <= float(value) < np.inf


_COUNT: Rule = (
    lambda value: isinstance(value, Integral) and int(value) > 0,
    "a whole number over 0",
)
_AMOUNT: Rule = (_is_amount, "a number that is not negative")
_SHARE: Rule = (lambda value: _is_amount(value) and 0 < value <= 1, "a number in (0, 1]")
_AMOUNTS: Rule = (
    lambda value: all(map(_is_amount, value.values() if isinstance(value, Mapping) else [value])),
    f"{_AMOUNT[1]}, or a dict of them by class",
)
_RULES = {
    "allow_minority": _one_of(True, False),
    "cluster_balance_threshold": _or("auto", _AMOUNT),
    "cv": (lambda value: _COUNT[0](value) and value > 1, "a whole number over 1"),
    "density_exponent": _or("auto", _AMOUNT),
    "k_neighbors": _COUNT,
    "kind": _one_of("borderline-1", "borderline-2"),
    "kind_sel": _one_of("all", "mode"),
    "m_neighbors": _COUNT,
    "max_iter": _COUNT,
    "max_step": _SHARE,
    "n_neighbors": _COUNT,
    "n_neighbors_ver3": _COUNT,
    "n_seeds_S": _COUNT,
    "out_step": _AMOUNT,
    "random_state": _or(None, (_is_seed, "a whole number from 0, or a NumPy generator")),
    "replacement": _one_of(True, False),
    "shrinkage": _or(None, _AMOUNTS),
    "sparse_step": _one_of("auto", "sampled", "shared", "support", "literal"),
    "standardize": _one_of(True, False),
    "target": _one_of("auto", "centre", "neighbour", "local"),
    "threshold": _SHARE,
    "threshold_cleaning": _AMOUNT,
    "version": _one_of(1, 2, 3),
    "voting": _one_of("auto", "hard", "soft"),
}


def check_parameters(parameters: Mapping[str, Any]) -> None:
    for name, value in parameters.items():
        if name in _RULES and not _RULES[name][0](value):
            raise InputError(f"{name} must be {_RULES[name][1]}, and is {value!r}.")
