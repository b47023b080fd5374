"""The forest, as a stage of a pipeline."""

import json
from typing import Any

import pyarrow as pa
from pyspark.ml import Estimator, Model
from pyspark.ml.linalg import DenseVector, VectorUDT
from pyspark.ml.param import TypeConverters
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from steelyard.cells.matching import plain
from steelyard.decisions.classifier import abstains, decide
from steelyard.forest import classifier
from steelyard.metrics.result import Evaluation
from steelyard.runtime.errors import note
from steelyard.spark.blocks import stored_blocks
from steelyard.spark.frame_columns import FeatureColumns, Labels, is_vector_column
from steelyard.spark.groups import with_leak_groups
from steelyard.spark.growing import TASK_MEGABYTES, grow_forest
from steelyard.spark.params import NUMBER, TEXT, WHOLE, Featured, HoldsLocal, param
from steelyard.spark.resampling import local_sampler, real_rows, recipe_behind
from steelyard.spark.statistics import DatasetStatistics
from steelyard.spark.tasks import relayed, require_classic, shipped, with_answers
from steelyard.spark.vectors import VectorForm, to_vectors
from steelyard.spark.votes import out_of_bag

CLASSES = "steelyard_classes"
_SUBSETS = {"auto": "sqrt", "sqrt": "sqrt", "log2": "log2", "all": None, "onethird": 1 / 3}


class _Predicting(Featured):
    predictionCol = param("predictionCol", "prediction", TEXT, "Where the answers go.")
    probabilityCol = param("probabilityCol", "probability", TEXT, "Where probabilities go.")
    rawPredictionCol = param("rawPredictionCol", "rawPrediction", TEXT, "The same, for evaluators.")
    abstainedCol = param("abstainedCol", "abstained", TEXT, "Added for a model with max_error.")


class ForestClassificationModel(_Predicting, HoldsLocal, Model):
    """Any fitted steelyard classifier, predicting on Spark.

    Make one by fitting, from a local model as ``ForestClassificationModel(model)``, or by ``load``
    of a model file. An output column that is named "" is left out.

    Attributes
    ----------
    local : the classifier itself, which predicts and saves without Spark
    classes : the label of each place in the vector of probabilities
    oobEvaluation : with ``oobScore``, the `Evaluation` of the out-of-bag votes; it is not saved
    """

    oobEvaluation: Evaluation | None = None

    @property
    def classes(self) -> list[Any]:
        return plain(self.local.classes_)

    @property
    def numClasses(self) -> int:
        return len(self.local.classes_)

    @property
    def numFeatures(self) -> int:
        return int(self.local.n_features_in_)

    @property
    def featureImportances(self) -> DenseVector:
        return DenseVector(vars(self.local).get("estimator_", self.local).feature_importances_)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        features, model = self._features(dataset), shipped(dataset.sparkSession, self.local)
        kind = {str: T.StringType(), bool: T.BooleanType()}.get(
            type(self.classes[0]), T.DoubleType()
        )
        labels = pa.array(self.classes, pa.float64() if kind == T.DoubleType() else None)
        prediction, order = self._value("predictionCol"), {CLASSES: json.dumps(self.classes)}
        scores = [name for name in map(self._value, ("rawPredictionCol", "probabilityCol")) if name]
        fields = [T.StructField(name, VectorUDT(), metadata=order) for name in scores]
        abstained = self._value("abstainedCol") if abstains(self.local) else ""
        fields += [T.StructField(abstained, T.BooleanType())] * bool(abstained)
        schema = T.StructType(fields + [T.StructField(prediction, kind)] * bool(prediction))

        def answer(batch: pa.RecordBatch) -> pa.Table:
            decisions = decide(model.value, features.X(batch))
            columns = dict.fromkeys(scores, to_vectors(decisions.probabilities))
            columns[abstained] = pa.array(decisions.abstained)
            return pa.table(columns | {prediction: labels.take(decisions.codes)}).select(
                schema.names
            )

        return with_answers(dataset, features.names, answer, schema)

    def _features(self, dataset: DataFrame) -> FeatureColumns:
        """A model that knows its columns' names finds them itself."""
        schema = self.local.encoder_.schema
        names = self._feature_names(dataset) if schema.naming == "none" else schema.needed
        if self._value("featuresCol") in dataset.columns and not set(names) <= set(dataset.columns):
            names = [self._value("featuresCol")]
        if is_vector_column(dataset, names):
            return FeatureColumns(names, VectorForm(schema.n_columns, bool(schema.sparse_width)))
        return FeatureColumns(names)


def _recipe(sampler: Any) -> dict[str, Any]:
    if isinstance(sampler, str):
        return {"kind": sampler}
    return dict(sampler.recipe() if hasattr(sampler, "recipe") else sampler)


class ForestClassifier(_Predicting, Estimator[ForestClassificationModel]):
    """`steelyard.ForestClassifier`, grown by Spark's tasks.

    Parameters
    ----------
    featuresCol or inputCols, roles, labelCol, weightCol, groupCol
        One column of vectors, or plain columns with any roles that should not be inferred.
    numTrees, maxDepth, impurity, featureSubsetStrategy, minInstancesPerNode, seed
        As in MLlib, but by default 250 trees of any depth.
    sampler
        ``ARSABM(...)``, a random sampler, or the name of one. It treats the rows of each tree
        after that tree's out-of-bag rows are set aside.
    oobScore
        Whether to give the model an ``oobEvaluation``.
    taskMegabytes
        How much encoded data one task may hold. With more, each task gets a stratified share.
    """

    roles = param("roles", None, dict, "By column: number, category, text, date or id.")
    numTrees = param("numTrees", 250, WHOLE, "How many trees.")
    maxDepth = param("maxDepth", None, WHOLE, "By default, trees grow in full.")
    impurity = param("impurity", "gini", TEXT, "gini or entropy.")
    featureSubsetStrategy = param(
        "featureSubsetStrategy", "sqrt", str, "sqrt, log2, onethird, all, a count or a fraction."
    )
    minInstancesPerNode = param("minInstancesPerNode", 1, WHOLE, "The fewest rows in a leaf.")
    sampler = param("sampler", None, _recipe, "Balances each tree's rows.")
    oobScore = param("oobScore", False, TypeConverters.toBoolean, "Whether to score out of bag.")
    taskMegabytes = param("taskMegabytes", TASK_MEGABYTES, NUMBER, "The most data in one task.")

    def _fit(self, dataset: DataFrame) -> ForestClassificationModel:
        require_classic(dataset.sparkSession, "Fitting")
        label, weight, group = map(self._value, ("labelCol", "weightCol", "groupCol"))
        recipe = self._value("sampler") or recipe_behind(dataset)
        if recipe_behind(dataset):
            note("The forest leaves out the synthetic rows, and balances each tree's rows itself.")
        frame, names = real_rows(dataset), self._feature_names(dataset)
        with relayed(frame.sparkSession):
            labels = Labels.of(frame, label).require_all()
            forest = self._local(recipe and local_sampler(recipe, labels.classes))
            features = FeatureColumns.of(frame, names, self._value("roles") or {})
            with stored_blocks(frame, names, features.parsed, labels, label, weight, group) as read:
                blocks = with_leak_groups(read, int(labels.counts.sum()), group is not None)
                statistics = DatasetStatistics.of(blocks, len(labels.classes))
                forest = grow_forest(
                    forest, blocks, statistics, labels.classes, self._value("taskMegabytes")
                )
                model = self._copyValues(ForestClassificationModel(forest))
                if self._value("oobScore"):
                    model.oobEvaluation = out_of_bag(forest, blocks, statistics)[0].result()
        return model

    def _local(self, sampler: Any) -> classifier.ForestClassifier:
        subset = self._value("featureSubsetStrategy")
        if subset.replace(".", "", 1).isdecimal():
            subset = float(subset) if "." in subset else int(subset)
        forest = classifier.ForestClassifier(
            self._value("numTrees"),
            criterion=self._value("impurity"),
            max_depth=self._value("maxDepth"),
            min_samples_leaf=self._value("minInstancesPerNode"),
            max_features=_SUBSETS.get(subset, subset),
            sampler=sampler,
            random_state=self._seed(),
        )
        forest.settings()
        return forest
