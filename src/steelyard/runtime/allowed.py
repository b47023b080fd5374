"""What a parameter may be: tests with their wording, and the one check against them."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from steelyard.runtime.errors import InputError


class Allowed(NamedTuple):
    holds: Callable[[Any], bool]
    words: str

    def __or__(self, other: "Allowed") -> "Allowed":
        return Allowed(
            lambda value: self.holds(value) or other.holds(value), f"{self.words} or {other.words}"
        )


def is_count(value: object, least: int = 1) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least


def is_amount(value: object) -> bool:
    return isinstance(value, Real) and 0 <= float(value) < math.inf


def count_from(least: int) -> Allowed:
    return Allowed(lambda value: is_count(value, least), f"a whole number of at least {least}")


def one_of(*choices: object) -> Allowed:
    return Allowed(
        lambda value: isinstance(value, str | Integral | np.bool_ | None) and value in choices,
        "one of " * (len(choices) > 1) + ", ".join(map(repr, choices)),
    )


COUNT, NONE, FLAG = count_from(1), one_of(None), one_of(True, False)
AMOUNT = Allowed(is_amount, "a number that is not negative")
POSITIVE = Allowed(lambda value: is_amount(value) and value > 0, "a number over 0")
SHARE = Allowed(lambda value: is_amount(value) and 0 < value <= 1, "a number in (0, 1]")


def check_allowed(parameters: Mapping[str, Any], rules: Mapping[str, Allowed]) -> None:
    for name, value in parameters.items():
        if name in rules and not rules[name].holds(value):
            raise InputError(f"{name} must be {rules[name].words}, not {value!r}.")
