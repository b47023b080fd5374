"""Prediction sets as columns of an output file."""

import json
from typing import Any

import polars as pl

from steelyard.decisions.classifier import DecidingClassifier
from steelyard.metrics.confusion import Values
from steelyard.runtime.errors import InputError


def set_columns(
    model: Any, probabilities: Values, names: list[str], coverage: float | str
) -> dict[str, pl.Series]:
    """Labels are joined by ";" or, if one holds that mark, written as a JSON list."""
    if not isinstance(model, DecidingClassifier):
        raise InputError(
            "Prediction sets need held-out scores, and this model keeps none. Train it with "
            "`steelyard train`, or as a TunedClassifier."
        )
    rows, codes = model.sets_from(probabilities, coverage)
    as_json = any(";" in name for name in names)
    spelled = [json.dumps(name, ensure_ascii=False) for name in names] if as_json else names
    members = pl.DataFrame({"row": rows, "name": pl.Series(spelled).gather(codes)})
    sets = members.set_sorted("row").group_by("row", maintain_order=True).agg("name")["name"]
    return {
        "prediction_set": "[" + sets.list.join(", ") + "]" if as_json else sets.list.join(";"),
        "set_size": sets.list.len().cast(pl.Int64),
    }
