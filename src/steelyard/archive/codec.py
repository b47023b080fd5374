"""Models to JSON values and numeric arrays, and back. Only steelyard's public classes are built."""

import datetime
import inspect
import math
import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

import steelyard
from steelyard.archive.state import Reader, State, is_fitted, is_saveable
from steelyard.runtime.errors import InputError

Migration = Callable[[State, State], None]

NUMERIC_KINDS = "biufmM"
_MOST_LABEL_CHARACTERS = 2**24


def encode(value: Any, arrays: list[NDArray[Any]]) -> Any:
    """A value as strict JSON. Numeric arrays are appended to ``arrays`` and named by position."""
    match value:
        case None | bool() | int() | str():
            return value
        case float():
            return value if math.isfinite(value) else {"$float": str(value)}
        case np.generic() | os.PathLike():
            return encode(value.item() if isinstance(value, np.generic) else str(value), arrays)
        case np.ndarray() if value.dtype.kind in NUMERIC_KINDS:
            arrays.append(value)
            return {"$array": len(arrays) - 1}
        case np.ndarray() if value.ndim == 1:
            tag = "$strings" if value.dtype.kind == "U" else "$objects"
            return {tag: encode(value.tolist(), arrays)}
        case list():
            return [encode(item, arrays) for item in value]
        case tuple():
            return {"$tuple": encode(list(value), arrays)}
        case Mapping() if all(isinstance(key, str) and key[:1] != "$" for key in value):
            return {key: encode(item, arrays) for key, item in value.items()}
        case Mapping():
            return {"$pairs": encode([list(pair) for pair in value.items()], arrays)}
        case datetime.timedelta():
            return {"$seconds": value.total_seconds()}
        case np.random.RandomState() | np.random.Generator():
            # Fitting has already drawn from it, so it no longer describes the model.
            return None
        case _ if _public_class(type(value).__name__) is type(value):
            return {"$model": _encode_model(value, arrays)}
    raise InputError(
        f"A model that holds a {type(value).__name__} cannot be saved, since a model file holds "
        "no code. Use steelyard's own learners and samplers, and plain values as parameters."
    )


def _encode_model(model: Any, arrays: list[NDArray[Any]]) -> dict[str, Any]:
    names = inspect.signature(type(model)).parameters
    saved = {name: getattr(model, name) for name in names}
    saved |= getattr(model, "saved_parameters", dict)()
    return {
        "kind": type(model).__name__,
        "parameters": encode(saved, arrays),
        "state": encode(model.fitted_state(), arrays) if is_fitted(model) else None,
    }


def decode(value: Any, arrays: dict[int, NDArray[Any]], migrate: Migration | None = None) -> Any:
    """Undo `encode`. Each array is handed out once, so a small file cannot ask for much work."""
    match value:
        case list():
            return [decode(item, arrays, migrate) for item in value]
        case {"$float": str(text)}:
            return float(text)
        case {"$array": int(position)}:
            return arrays.pop(position)
        case {"$strings": list(strings)}:
            width = max(map(str.__len__, strings), default=0)
            Reader.require(width * len(strings) <= _MOST_LABEL_CHARACTERS, "labels are too long")
            return np.array(strings, dtype=str)
        case {"$objects": list(items)}:
            return np.fromiter(decode(items, arrays, migrate), object)
        case {"$tuple": list(items)}:
            return tuple(decode(items, arrays, migrate))
        case {"$pairs": list(pairs)}:
            return dict(decode(pairs, arrays, migrate))
        case {"$seconds": float(seconds)}:
            return datetime.timedelta(seconds=seconds)
        case {"$model": {"kind": str(kind), "parameters": parameters, "state": state}}:
            parameters, state = decode([parameters, state], arrays, migrate)
            if migrate and state is not None:
                migrate(parameters, state)
            return _decode_model(kind, parameters, state)
        case dict():
            Reader.require(all(key[:1] != "$" for key in value), "a tagged value is malformed")
            return {key: decode(item, arrays, migrate) for key, item in value.items()}
    return value


def _decode_model(kind: str, parameters: Any, state: Any) -> Any:
    cls = _public_class(kind)
    if cls is None:
        raise InputError(f"{kind[:60]!r} is not a kind of model")
    model = cls(**parameters)
    if state is not None:
        model.restore(Reader(state))
        # scikit-learn reads the tags at each prediction, and some of them follow the parameters.
        getattr(model, "__sklearn_tags__", tuple)()
    return model


def _public_class(name: str) -> type | None:
    found = getattr(steelyard, name) if name in dir(steelyard) else None
    return found if isinstance(found, type) and is_saveable(found) else None
