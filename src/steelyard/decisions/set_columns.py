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
    name_of = dict(zip(model.classes_.tolist(), names, strict=True))
    sets = [[name_of[label] for label in own] for own in model.sets_from(probabilities, coverage)]
    as_json = any(";" in name for name in names)
    texts = [json.dumps(own, ensure_ascii=False) if as_json else ";".join(own) for own in sets]
    return {
        "prediction_set": pl.Series(texts, dtype=pl.String),
        "set_size": pl.Series(map(len, sets), dtype=pl.Int64),
    }
