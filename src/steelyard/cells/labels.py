"""Labels of any kind to sorted classes and integer codes."""

import numbers
import warnings
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steelyard.archive.state import Reader, State
from steelyard.runtime.errors import InputError, quoted
from steelyard.runtime.limits import MAX_CLASSES, check_dense_size, check_limit
from steelyard.runtime.threads import blocks

Codes = NDArray[np.int32]

FEW_CLASSES = 20
_MANY_CLASSES = 100
_ROWS_PER_GRADE = 5
_HEAD_CLASSES, _HEAD_SHARE = 10, 0.15
_SAMPLE = 4096
_BLOCK = 2**16
_SAVED_DTYPES = {"str", "object"} | {np.dtype(code).name for code in "?bBhHiIqQefd"}


class MeasurementError(InputError):
    """Labels that look like measurements. The remedy differs between a file and Python."""

    def __init__(self, cause: str, for_codes: str = "make them strings") -> None:
        super().__init__(cause, for_codes)

    def __str__(self) -> str:
        return f"{self.args[0]} If the numbers are codes, {self.args[1]}."


def encode_labels(y: Any) -> tuple[NDArray[Any], Codes]:
    """Return the sorted classes, and each row's position among them.

    Missing labels, measurements such as prices, and labels of mixed types are refused.
    """
    classes, codes = distinct_labels(y)
    if len(classes) > FEW_CLASSES or classes.dtype.kind == "f":
        check_classes(classes, np.bincount(codes))
    return classes, codes


def distinct_labels(y: Any) -> tuple[NDArray[Any], Codes]:
    """As ``encode_labels``, but for values that need not be fit to learn from, such as groups."""
    if y is None:
        raise InputError("This requires y to be passed, but the target y is None.")
    if getattr(getattr(y, "dtype", None), "name", None) == "category":
        return _encode_categorical(getattr(y, "array", y))
    text = _text_column(y)
    return _encode_array(_as_vector(y)) if text is None else _encode_series(text)


def is_missing(value: object) -> bool:
    """None, NaN, or pandas' NA or NaT."""
    if isinstance(value, float | Decimal | np.generic):
        return bool(value != value)
    return type(value).__name__ in ("NoneType", "NAType", "NaTType")


def refuse_lone_class(classes: NDArray[Any]) -> None:
    if len(classes) < 2:
        raise InputError(
            f"There is only one class, {quoted(classes)}, so nothing to tell apart. "
            "Add rows of another class, or check the label column."
        )


def classes_to_state(classes: NDArray[Any]) -> State:
    values = [label.item() if isinstance(label, np.generic) else label for label in classes]
    dtype = "str" if classes.dtype.kind == "U" else classes.dtype.name
    return {"labels": values, "dtype": dtype}


def classes_from_state(state: Reader) -> NDArray[Any]:
    dtype = state.value("dtype", str)
    state.require(dtype in _SAVED_DTYPES, "labels must be numbers or strings")
    labels = state.value("labels", list)
    plain = all(isinstance(label, str | int | float) for label in labels)
    state.require(
        plain and 0 < len(set(labels)) == len(labels) <= MAX_CLASSES, "classes must be distinct"
    )
    classes = np.array(labels, dtype)
    state.require(classes.tolist() == labels, "labels must fit their type")
    return classes


def _text_column(y: Any) -> Any:
    """A frame's column of strings as Polars holds it, if that needs no Python string per row."""
    library = type(y).__module__.partition(".")[0]
    if library not in ("polars", "pandas", "pyarrow") or len(getattr(y, "shape", [0])) != 1:
        return None
    import polars as pl

    if library == "pandas":
        if getattr(y.dtype, "storage", None) != "pyarrow":
            return None
        y = getattr(y, "array", y).__arrow_array__()
    column = pl.Series(y)
    return column if column.dtype in (pl.String, pl.Categorical, pl.Enum) else None


def _encode_series(y: Any) -> tuple[NDArray[Any], Codes]:
    """Polars finds the classes without making a Python string for each row."""
    import polars as pl

    _refuse_missing(y.null_count())
    y = y.cast(pl.String)
    classes = y.unique().sort()
    codes = y.cast(pl.Enum(classes)).to_physical().to_numpy().astype(np.int32)
    return classes.to_numpy(), codes


def _encode_categorical(y: Any) -> tuple[NDArray[Any], Codes]:
    _refuse_missing(int(np.count_nonzero(y.codes < 0)))
    used, codes = _encode_array(y.codes)
    classes, position = _encode_array(np.asarray(y.categories[used]))
    return classes, position.take(codes)


def _as_vector(y: Any) -> NDArray[Any]:
    if str(getattr(y, "dtype", "")) in ("Int128", "UInt128"):
        y = np.array(y.to_list(), dtype=object)
    try:
        vector = np.asarray(y)
    except ValueError:
        raise InputError("y has several labels a row. Fit a MultiLabelClassifier.") from None
    if isinstance(y, list | tuple) and vector.dtype.kind == "U":
        # NumPy would spell a stray number or NaN as one more string.
        objects = np.array(y, dtype=object)
        if not all(issubclass(kind, str) for kind in set(map(type, objects.flat))):
            vector = objects
    if vector.ndim == 2 and vector.shape[1] == 1:
        from sklearn.exceptions import DataConversionWarning

        message = "A column-vector y was passed when a 1d array was expected."
        warnings.warn(message, DataConversionWarning, stacklevel=4)
        return vector[:, 0]
    if vector.ndim != 1:
        raise InputError(f"y should be a 1d array, one label a row, but has shape {vector.shape}.")
    return vector


def _encode_array(y: NDArray[Any]) -> tuple[NDArray[Any], Codes]:
    check_dense_size(len(y), 1)
    kind = y.dtype.kind
    if kind == "c":
        raise InputError("Complex data not supported. Labels are numbers, strings or booleans.")
    if kind in "OT":
        return _encode_objects(y.tolist())
    if kind not in "biufU":
        raise InputError(f"Unknown label type: {y.dtype}. Use numbers, strings or booleans.")
    if kind == "f":
        _refuse_missing(int(np.isnan(y).sum()))
        if np.isinf(y).any():
            raise InputError("Input y contains infinity, which is no class. Drop those rows.")
    if kind in "biu" and len(y):
        lowest, highest = int(y.min()), int(y.max())
        if lowest > -(2**16) and highest < 2**16:
            return _encode_small_integers(y, lowest, highest)
    if kind == "U" and len(y) > _SAMPLE:
        return _encode_strings(np.ascontiguousarray(y))
    classes = np.unique(y)
    return classes, classes.searchsorted(y).astype(np.int32)


def _encode_small_integers(
    y: NDArray[Any], lowest: int, highest: int
) -> tuple[NDArray[Any], Codes]:
    codes = y.astype(np.int32)
    if lowest:
        codes -= lowest
    present = np.zeros(highest - lowest + 1, dtype=bool)
    present[[0, -1]] = True
    for block in blocks(len(y), _BLOCK):
        if present.all():
            break
        present[codes[block]] = True
    if not present.all():
        codes = (np.cumsum(present, dtype=np.int32) - np.int32(1))[codes]
    return (np.flatnonzero(present) + lowest).astype(y.dtype), codes


def _encode_strings(y: NDArray[Any]) -> tuple[NDArray[Any], Codes]:
    """Guess each row's class from a hash of its characters, and look up only the wrong guesses."""
    characters = y.view(np.uint32).reshape(len(y), -1)
    salt = np.random.default_rng(0).integers(2**32, size=characters.shape[1], dtype=np.uint32)
    sample = np.unique(y[:: len(y) // _SAMPLE])
    known = sample.view(np.uint32).reshape(len(sample), -1)
    by_hash = np.zeros(2**16, np.int32)
    by_hash[(known @ salt) >> 16] = np.arange(len(sample))
    codes, wrong = np.empty(len(y), np.int32), np.zeros(len(y), dtype=bool)
    for block in blocks(len(y), _SAMPLE):
        codes[block] = by_hash.take((characters[block] @ salt) >> 16)
        differs = known.take(codes[block], axis=0) != characters[block]
        if differs.any():
            wrong[block] = differs.any(axis=1)
    classes = np.union1d(sample, y[wrong])
    if len(classes) > len(sample):
        codes = classes.searchsorted(sample).astype(np.int32)[codes]
    codes[wrong] = classes.searchsorted(y[wrong])
    return classes, codes


def _encode_objects(labels: list[Any]) -> tuple[NDArray[Any], Codes]:
    try:
        distinct = set(labels)
    except TypeError:
        raise InputError("Unknown label type: a row has several labels. Give it one.") from None
    if any(map(is_missing, distinct)):
        _refuse_missing(sum(map(is_missing, labels)))
    if any(isinstance(label, Decimal) for label in distinct):
        return _encode_objects([*map(_plain_number, labels)])
    if all(isinstance(label, numbers.Real | np.bool_) for label in distinct):
        array = np.array(labels)
        whole = all(isinstance(label, numbers.Integral) for label in distinct)
        if array.dtype == object or (whole and labels and array.dtype.kind == "f"):
            raise InputError("Unknown label type: numbers past 64 bits. Make the labels strings.")
        return _encode_array(array)
    if not all(isinstance(label, str) for label in distinct):
        kinds = " and ".join(sorted({type(label).__name__ for label in distinct}))
        raise InputError(f"Unknown label type: {kinds}. Make them all strings, or all numbers.")
    position = {label: code for code, label in enumerate(sorted(distinct))}
    codes = np.fromiter(map(position.__getitem__, labels), np.int32, len(labels))
    return np.array(list(position), dtype=object), codes


def _plain_number(label: Any) -> Any:
    if not isinstance(label, Decimal):
        return label
    return int(label) if label.is_finite() and label == int(label) else float(label)


def _refuse_missing(count: int) -> None:
    if count:
        raise InputError(
            f"Input y contains NaN or None: {count:,} rows have no label. Drop or label them."
        )


def check_classes(classes: NDArray[Any], counts: NDArray[Any]) -> None:
    """Refuse sorted values that, by how many rows each has, are measurements or IDs."""
    n_classes, n_rows = len(classes), int(counts.sum())
    if classes.dtype.kind in "iuf" and n_classes and _are_measurements(classes, counts):
        raise MeasurementError(
            f"Unknown label type: continuous. The label has {n_classes:,} distinct values in "
            f"{n_rows:,} rows, from {classes[0]} to {classes[-1]}. A classifier needs classes: cut "
            "it into ranges, or name another column."
        )
    if n_classes > max(_MANY_CLASSES, 0.9 * n_rows):
        raise InputError(
            f"The label has {n_classes:,} distinct values in {n_rows:,} rows, as an ID or a "
            "continuous measurement would. Name the column that holds the classes."
        )
    check_limit(n_classes, MAX_CLASSES, "classes", "Merge rare ones, or check the label column.")


def _are_measurements(values: NDArray[Any], counts: NDArray[Any]) -> bool:
    """Grades such as 3.5 are few, and codes such as 400.1 repeat. Prices are neither."""
    n_values, n_rows = len(values), int(counts.sum())
    span = float(values[-1]) - float(values[0])
    fractions = values.dtype.kind == "f" and bool((values != np.floor(values)).any())
    seldom_repeat = n_rows < _ROWS_PER_GRADE * n_values
    if n_values <= FEW_CLASSES:
        return fractions and seldom_repeat
    if fractions and span < n_values:
        return True
    # A long tail of codes has large classes too. The largest is left out: many amounts are 0.
    others = np.sort(counts)[:-1]
    if (others[-_HEAD_CLASSES:] - 1).sum() >= _HEAD_SHARE * others.sum():
        return False
    lone = bool(np.count_nonzero(counts == 1) > n_values / 3)
    if fractions:
        return lone or seldom_repeat
    return lone and span > 2 * n_values and n_values > min(_MANY_CLASSES, n_rows / 2)
