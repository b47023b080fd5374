"""Text features, as a stage of a pipeline."""

from collections.abc import Iterator

import pyarrow as pa
from pyspark.ml import Estimator, Model
from pyspark.ml.linalg import VectorUDT
from pyspark.ml.param import TypeConverters
from pyspark.sql import DataFrame
from pyspark.sql.types import StructField, StructType

from steelyard.features.text import vectorizer
from steelyard.features.text.weighting import TermWeights
from steelyard.spark.params import TEXT, WHOLE, HoldsLocal, PipelineStage, param
from steelyard.spark.tasks import (
    Batches,
    column,
    from_batches,
    merged,
    relayed,
    require_columns,
    shipped,
    with_answers,
)
from steelyard.spark.vectors import to_vectors


class _TextColumns(PipelineStage):
    inputCol = param("inputCol", "text", TEXT, "The texts.")
    outputCol = param("outputCol", "features", TEXT, "Where their sparse vectors go.")


class TextVectorizerModel(_TextColumns, HoldsLocal, Model):
    """``local`` is the fitted `steelyard.TextVectorizer` that does the work."""

    def _transform(self, dataset: DataFrame) -> DataFrame:
        local, name = (
            shipped(dataset.sparkSession, self.local),
            self._value("outputCol"),
        )
        size = {"ml_attr": {"num_attrs": self.local.n_features}}
        return with_answers(
            dataset,
            [self._value("inputCol")],
            lambda batch: pa.table({name: to_vectors(local.value.transform(batch[0]))}),
            StructType([StructField(name, VectorUDT(), metadata=size)]),
        )


class TextVectorizer(_TextColumns, Estimator[TextVectorizerModel]):
    """Chinese, English or mixed texts to hashed TF-IDF, as `steelyard.TextVectorizer` does.

    Parameters: ``inputCol``, ``outputCol``, ``numFeatures``, ``subwords``, ``charNgrams`` and
    ``userWords``.
    """

    numFeatures = param("numFeatures", 2**18, WHOLE, "How many hash buckets.")
    subwords = param("subwords", False, TypeConverters.toBoolean, "Count stems and runs too.")
    charNgrams = param(
        "charNgrams", None, TypeConverters.toListInt, "A shortest and a longest run."
    )
    userWords = param("userWords", None, TypeConverters.toListString, "Words to keep whole.")

    def _fit(self, dataset: DataFrame) -> TextVectorizerModel:
        name = self._value("inputCol")
        require_columns(dataset, [name])
        local = vectorizer.TextVectorizer(
            self._value("numFeatures"),
            subwords=self._value("subwords"),
            char_ngrams=self._value("charNgrams"),
            user_words=self._value("userWords"),
            n_jobs=1,
        )
        local.counter_ = local.term_counter()

        def learned(batches: Batches) -> Iterator[TermWeights]:
            return (local.fit(batch[0]).weights_ for batch in batches)

        with relayed(dataset.sparkSession):
            local.weights_ = merged(
                from_batches(dataset.select(column(name)), learned), TermWeights.joined
            )
        return self._copyValues(TextVectorizerModel(local.set_params(n_jobs=-1)))
