"""SHAP values as columns beside a file's predictions."""

from functools import reduce
from typing import Any

import numpy as np
import polars as pl

from steelyard.cells.matching import Spellings
from steelyard.cells.options import ReadOptions
from steelyard.features.background import merged_samples
from steelyard.runtime.arrays import Integers
from steelyard.runtime.errors import InputError, quoted
from steelyard.runtime.limits import check_limit
from steelyard.runtime.output import PathLike
from steelyard.runtime.threads import blocks
from steelyard.workflows.model_inputs import batches_for, parsed_batch

_VALUES_AT_ONCE = 2**24
_MOST_SPARSE_COLUMNS = 1_000


def set_background_from_file(model: Any, path: PathLike, options: ReadOptions) -> None:
    """Give the model a background from an even sample of a file, which may exceed memory."""
    rng = np.random.default_rng(0)
    parsed = (parsed_batch(model, X) for _, X in batches_for(model, path, options))
    batches = map(model.encoder_.transform, parsed)
    model.set_background(reduce(merged_samples, ((rng.random(len(it)), it) for it in batches))[1])


def shap_columns(
    model: Any, X: Any, classes: pl.Series, answers: Integers, label: str | None
) -> dict[str, Any]:
    """For the class that ``label`` names; or else the positive class, or else each row's answer."""
    schema = model.encoder_.schema
    if not schema.roles:
        what, remedy = "sparse columns to write SHAP values for", "Use --reasons."
        check_limit(schema.sparse_width, _MOST_SPARSE_COLUMNS, what, remedy)
    code = _code_of(label, classes) if label is not None else _positive_code(model)
    codes = answers if code is None else np.full(len(answers), code)
    columns = {
        "explained_class": classes.gather(codes),
        "expected_value": model.expected_value_[codes],
    }
    rows, values = model.encoder_.parse(X), np.empty((schema.n_columns, len(codes)))
    for part in blocks(len(codes), _VALUES_AT_ONCE // (schema.n_columns * len(classes)) + 1):
        found = model.shap_values(rows[part])
        values[:, part] = found[np.arange(len(found)), :, codes[part]].T
    names = schema.names or [f"x{place}" for place in range(schema.n_columns)]
    return columns | {
        f"shap_{name}": column
        for name, column in zip(names, values, strict=True)
        if not schema.roles or name in schema.needed_roles
    }


def _positive_code(model: Any) -> int | None:
    code: int | None = model.goal_.positive if hasattr(model, "goal_") else None
    return code


def _code_of(label: str, classes: pl.Series) -> int:
    names = classes.cast(pl.String).to_list()
    found = label if label in names else Spellings(names).find(label)
    if found is None:
        raise InputError(f"The model has no class {label!r}. Its classes are {quoted(names)}.")
    return names.index(found)
