"""`evaluate --spark`: each partition has its own evaluator, and these are merged."""

from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import SparkSession

from steelyard.archive.model_file import load
from steelyard.runtime import progress
from steelyard.runtime.output import PathLike
from steelyard.spark.parquet import ParquetFolder
from steelyard.spark.tasks import shipped
from steelyard.workflows.column_evaluation import evaluate_tables
from steelyard.workflows.file_evaluation import EvaluateOptions, FileEvaluation, FileEvaluator
from steelyard.workflows.model_evaluation import in_passes, judge_model, label_column, trained_label


def evaluate_folder(
    spark: SparkSession,
    request: EvaluateOptions,
    model_path: PathLike | None,
    prediction: str | None,
    scores: Sequence[str],
    threshold: float | None,
) -> FileEvaluation:
    """Evaluate a saved model if there is one, and else the columns that are named."""
    folder = ParquetFolder.open(spark, request.path)
    with progress.task("Scoring rows on Spark"):
        if model_path is None:
            return evaluate_tables(folder, request, prediction, scores, threshold)
        local = load(model_path)
        model, trained = shipped(spark, local), trained_label(local)
        label = folder.peek(lambda first: label_column(first, request.label, trained))

        def run(named: EvaluateOptions) -> FileEvaluator:
            return folder.visit(
                lambda part: judge_model(model.value, named, part), FileEvaluator.merge
            )

        return in_passes(local, replace(request, label=label), run)
