"""Judging a saved model on the rows of a file, a batch at a time."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from steelyard.archive.model_file import load
from steelyard.cells.conventions import TrainingFile
from steelyard.cells.label_column import choose_label
from steelyard.cells.table import Table
from steelyard.decisions.classifier import DecidingClassifier, decide
from steelyard.metrics.evaluator import Evaluator
from steelyard.runtime import progress
from steelyard.runtime.output import PathLike
from steelyard.runtime.threads import blocks, one_ahead
from steelyard.sampling.provenance_columns import PROVENANCE_COLUMNS
from steelyard.workflows.file_evaluation import EvaluateOptions, FileEvaluation, FileEvaluator
from steelyard.workflows.model_inputs import batches_for, schema_of_model

_SCORES_AT_ONCE = 2**21


def evaluate_model(model_path: PathLike, request: EvaluateOptions) -> FileEvaluation:
    """The label column, the positive class and the costs default to the model's."""
    with progress.task("Scoring rows"):
        return judge_model(load(model_path), request, request.path).finish()


def judge_model(
    model: Any, request: EvaluateOptions, source: PathLike | Iterator[Table]
) -> FileEvaluator:
    options = replace(request.options, expected=(request.label,) if request.label else ())
    batches = batches_for(model, source, options)
    conventions = schema_of_model(model).conventions
    options = replace(options, missing=(*options.missing, *conventions.missing))
    positive = request.positive or getattr(model, "positive_", None)
    goal = model.goal_ if isinstance(model, DecidingClassifier) else None
    judge = FileEvaluator(
        replace(request, options=options),
        # The train command drops synthetic rows. What a model saved from Python learned is unknown.
        parents_are_fair=conventions.file is not None,
        evaluator=Evaluator(classes=getattr(model, "classes_", None), positive=positive),
        own_costs=goal.costs if goal and request.costs is None else None,
    )
    for table, X in one_ahead(batches):
        judge.label = judge.label or label_column(table, request.label, conventions.file)
        rows, truth = judge.true_labels(table, model.classes_)
        for block in blocks(len(rows), _SCORES_AT_ONCE // len(model.classes_)):
            part = X if len(rows[block]) == len(table) else X[rows[block]]
            decisions = decide(model, part)
            amounts = model.rule_.filled(model.amounts(part)) if judge.own_costs else None
            answers = decisions.labels, decisions.probabilities
            judge.add(table.take(rows[block]), truth[block], *answers, amounts)
    return judge


def label_column(table: Table, named: str | None, file: TrainingFile | None) -> str:
    label = named or table.origin.label or (file and file.label)
    return table.find(label) if label else choose_label(table, PROVENANCE_COLUMNS)
