"""Any model's answers judged where they are. Only counts and pooled scores reach the driver."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from pyspark.ml import evaluation
from pyspark.sql import DataFrame

from steelyard.cells.matching import plain, positive_class
from steelyard.metrics.evaluator import Evaluator
from steelyard.metrics.registry import find_metric
from steelyard.metrics.result import Evaluation
from steelyard.runtime.errors import InputError
from steelyard.spark.forest import CLASSES
from steelyard.spark.frame_columns import Labels
from steelyard.spark.params import TEXT, Labelled, param
from steelyard.spark.resampling import real_rows
from steelyard.spark.tasks import (
    Batches,
    column,
    merged_batches,
    refuse_stream,
    relayed,
    require_columns,
)
from steelyard.spark.vectors import VectorForm, holds_vectors
from steelyard.spark.votes import MOST_SCORES


class ClassificationEvaluator(Labelled, evaluation.Evaluator):
    """Every metric of `steelyard.evaluate`, for CrossValidator and on its own.

    Parameters: ``metricName`` (macro_f1 by default), ``positive``, ``labelCol``, ``weightCol``,
    ``predictionCol`` and ``probabilityCol``. Synthetic rows are never judged.
    """

    metricName = param("metricName", "macro_f1", TEXT, "Such as mcc, roc_auc or f2.")
    positive = param("positive", None, None, "The class that matters, of two.")
    predictionCol = param("predictionCol", "prediction", TEXT, "The model's answers.")
    probabilityCol = param(
        "probabilityCol", "probability", TEXT, "Vectors of scores, or the positive class's."
    )

    def evaluation(self, dataset: DataFrame, with_scores: bool = True) -> Evaluation:
        """All the figures, of the predictions and the scores, whichever there are."""
        label, weight, positive = map(self._value, ("labelCol", "weightCol", "positive"))
        prediction, score = (
            name if name in dataset.columns else None
            for name in map(self._value, ("predictionCol", "probabilityCol"))
        )
        score = score if with_scores or not prediction else None
        needed = [label, prediction or score or self._value("predictionCol"), weight, score]
        names = list(dict.fromkeys(filter(None, needed)))
        require_columns(dataset, names)
        refuse_stream(dataset)
        frame = real_rows(dataset).select([*map(column, names)])
        vectors = score is not None and holds_vectors(frame.schema[score].dataType)
        classes = None
        if vectors:
            classes = _scored_classes(frame, score)
        elif score:
            labels = Labels.of(frame, label)
            classes = plain(labels.classes)
            place = positive_class(classes, labels.counts, positive)
            if place is None:
                raise InputError(f"Column {score!r} could score any class. Name it as positive.")
            positive = classes[place]

        def judged(batches: Batches) -> Iterator[Evaluator]:
            evaluator = Evaluator(classes=classes, positive=positive, max_scores=MOST_SCORES)
            for batch in batches:
                truth, answers, weights = (
                    name and pl.Series(batch[name]) for name in (label, prediction, weight)
                )
                scores = score and batch[score]
                if vectors:
                    scores = VectorForm(len(classes or ()), False).matrix(scores)
                evaluator.add(
                    truth,
                    answers,
                    scores=None if score is None else np.asarray(scores),
                    sample_weight=weights,
                )
            yield evaluator

        with relayed(dataset.sparkSession):
            return merged_batches(frame, judged, Evaluator.merge).result()

    def isLargerBetter(self) -> bool:
        return find_metric(self._value("metricName")).greater_is_better

    def _evaluate(self, dataset: DataFrame) -> float:
        metric = find_metric(self._value("metricName"))
        result = self.evaluation(dataset, with_scores=metric.needs != "labels")
        value = result.value(metric.name)
        if value is None:
            raise InputError(f"{metric.name} is undefined: {result.why_undefined(metric.name)}.")
        return value


def _scored_classes(frame: DataFrame, score: Any) -> list[Any]:
    """Our models say which class each place is for. MLlib's labels are the places themselves."""
    if stated := frame.schema[score].metadata.get(CLASSES):
        return list(json.loads(stated))
    return list(range(VectorForm.of(frame.limit(1), score).width))
