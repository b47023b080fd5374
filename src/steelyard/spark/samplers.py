"""ARSA-BM and the random samplers, as stages of a pipeline."""

import weakref
from typing import Any

from pyspark.ml import Estimator, Model
from pyspark.sql import DataFrame

from steelyard.spark.params import NUMBER, TEXT, WHOLE, Featured, PipelineStage, param
from steelyard.spark.resampling import resampled
from steelyard.spark.tasks import relayed


class SamplerModel(PipelineStage, Model):
    """Passes rows through untouched, so that rows being scored are never resampled.

    The one exception is how a Pipeline fits its later stages: the first ``transform`` after
    ``fit``, if it is given the very DataFrame that was fitted on, resamples it.
    """

    _pending: "tuple[weakref.ref[DataFrame], Sampler] | None" = None

    def _transform(self, dataset: DataFrame) -> DataFrame:
        pending, self._pending = self._pending, None
        return pending[1].resample(dataset) if pending and pending[0]() is dataset else dataset


class Sampler(Featured, Estimator[SamplerModel]):
    def resample(self, dataset: DataFrame) -> DataFrame:
        """The rows, resampled to exact counts. New ones are marked in ``steelyard_synthetic``."""
        with relayed(dataset.sparkSession):
            names = self._feature_names(dataset)
            return resampled(dataset, self.recipe(), self._value("labelCol"), names, self._seed())

    def recipe(self) -> dict[str, Any]:
        raise NotImplementedError

    def _fit(self, dataset: DataFrame) -> SamplerModel:
        model = SamplerModel()
        model._pending = weakref.ref(dataset), self.copy()
        return model


class ARSABM(Sampler):
    """Adds rows to the small classes, as `steelyard.ARSABM` does.

    Parameters: ``threshold``, ``target``, ``sparseStep``, ``maxStep`` and ``kNeighbors``, with
    ``featuresCol`` or ``inputCols``, ``labelCol`` and ``seed``.
    """

    threshold = param("threshold", 1.0, NUMBER, "The balance at which to stop.")
    target = param("target", "auto", TEXT, "centre, neighbour, local or auto.")
    sparseStep = param("sparseStep", "auto", TEXT, "How terms step, as `sparse_step` says.")
    maxStep = param("maxStep", 1.0, NUMBER, "The longest step toward the target.")
    kNeighbors = param("kNeighbors", 5, WHOLE, "The size of a neighbourhood.")

    def recipe(self) -> dict[str, Any]:
        return {
            "kind": "ARSABM",
            "threshold": self._value("threshold"),
            "target": self._value("target"),
            "sparse_step": self._value("sparseStep"),
            "max_step": self._value("maxStep"),
            "k_neighbors": self._value("kNeighbors"),
        }


class _RandomSampler(Sampler):
    samplingStrategy = param(
        "samplingStrategy", "auto", None, "Which classes, a ratio, or a dict of counts by class."
    )

    def recipe(self) -> dict[str, Any]:
        return {"kind": type(self).__name__, "sampling_strategy": self._value("samplingStrategy")}


class RandomOverSampler(_RandomSampler):
    """Copies rows of small classes. Parameters: ``samplingStrategy``, ``labelCol``, ``seed``."""


class RandomUnderSampler(_RandomSampler):
    """Drops rows of the large classes. Parameters: ``samplingStrategy``, ``labelCol``, ``seed``."""
