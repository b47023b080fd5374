"""What a model gives to be saved, and the checked view through which it takes that back."""

from collections.abc import Mapping
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from steelyard.runtime.errors import InputError

State = dict[str, Any]
Value = TypeVar("Value")


def is_saveable(value: object) -> bool:
    return hasattr(value, "fitted_state")


def is_fitted(model: object) -> bool:
    return any(name.endswith("_") and not name.startswith("__") for name in vars(model))


def is_usable(model: object) -> bool:
    """False for a classifier or a transformer that has not been fitted."""
    return is_fitted(model) or not (hasattr(model, "predict") or hasattr(model, "transform"))


class Reader:
    """A saved state. Each getter refuses what is absent, or of another type or shape."""

    def __init__(self, state: Mapping[str, Any]) -> None:
        self.require(isinstance(state, dict), "a section must be a table of values")
        self._state = state

    def __contains__(self, name: str) -> bool:
        """Whether a value is there and is not None."""
        return self._state.get(name) is not None

    @staticmethod
    def require(condition: object, what: str) -> None:
        """Refuse the file unless the condition, which ``what`` puts in words, holds."""
        if not condition:
            raise InputError(what)

    def value(self, name: str, kind: type[Value]) -> Value:
        return self._checked(name, self._state.get(name), kind)

    def values(self, name: str, kind: type[Value]) -> list[Value]:
        return [self._checked(name, item, kind) for item in self.value(name, list)]

    def array(
        self, name: str, dtype: DTypeLike | None, shape: tuple[int | None, ...]
    ) -> NDArray[Any]:
        """A C-ordered array. None stands for any type (labels, say), or any length on an axis."""
        array = self.value(name, np.ndarray)
        self.require(dtype is None or array.dtype == dtype, f"{name} has the wrong type")
        self.require(
            array.ndim == len(shape)
            and all(want in (None, got) for want, got in zip(shape, array.shape, strict=True)),
            f"{name} has the wrong shape",
        )
        return array

    def section(self, name: str) -> "Reader":
        return Reader(self.value(name, dict))

    def sections(self, name: str) -> list["Reader"]:
        return [Reader(item) for item in self.values(name, dict)]

    def model(self, name: str, kind: type[Value]) -> Value:
        """A Saveable, ready for use. `values` gives a list of them."""
        return self.value(name, kind)

    def _checked(self, name: str, value: object, kind: type[Value]) -> Value:
        if kind is float and type(value) is int:
            value = float(value)
        self.require(
            isinstance(value, kind) and not (kind is int and isinstance(value, bool)),
            f"{name} is missing or has the wrong type",
        )
        self.require(not is_saveable(value) or is_usable(value), f"{name} is not fitted")
        return cast(Value, value)
