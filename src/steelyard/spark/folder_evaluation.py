"""`evaluate --spark`: each partition has a judge of its own, and the judges are merged."""

from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import SparkSession

from steelyard.archive.model_file import read_model
from steelyard.data.files.reading import Reading
from steelyard.runtime import progress
from steelyard.runtime.output import PathLike
from steelyard.selection.column_evaluation import evaluate_tables
from steelyard.selection.judge import FileEvaluation, Judge, Request
from steelyard.selection.model_evaluation import judge_model, label_column
from steelyard.spark.parquet import ParquetFolder
from steelyard.spark.tasks import shipped


def evaluate_folder(
    spark: SparkSession,
    request: Request,
    model_path: PathLike | None,
    prediction: str | None,
    scores: Sequence[str],
    threshold: float | None,
) -> FileEvaluation:
    """Judge a saved model if there is one, and else the columns that are named."""
    folder = ParquetFolder.open(spark, request.path)
    with progress.task("Scoring rows on Spark"):
        if model_path is None:
            return evaluate_tables(folder, request, prediction, scores, threshold)
        local, saved = read_model(model_path)
        model, reading = shipped(spark.sparkContext, local), Reading.from_state(saved)
        label = folder.peek(lambda first: label_column(first, request.label, reading))
        named = replace(request, label=label)
        return folder.visit(
            lambda part: judge_model(model.value, saved, named, part), Judge.merge
        ).finish()
