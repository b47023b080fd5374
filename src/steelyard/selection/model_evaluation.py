"""Judging a saved model on the rows of a file, a batch at a time."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from steelyard.archive.model_file import read_model
from steelyard.archive.state import State
from steelyard.data.files.label_cells import choose_label
from steelyard.data.files.reading import Reading, batches_for
from steelyard.data.files.table import Table
from steelyard.learners.deciding import DecidingClassifier, decide
from steelyard.metrics.evaluator import Evaluator
from steelyard.runtime import progress
from steelyard.runtime.output import PathLike
from steelyard.runtime.threads import blocks, one_ahead
from steelyard.sampling.marks import MARK_COLUMNS
from steelyard.selection.judge import FileEvaluation, Judge, Request

_SCORES_AT_ONCE = 2**21


def evaluate_model(model_path: PathLike, request: Request) -> FileEvaluation:
    """The label column, the positive class and the costs default to the model's."""
    with progress.task("Scoring rows"):
        return judge_model(*read_model(model_path), request, request.path).finish()


def judge_model(
    model: Any, saved: State | None, request: Request, source: PathLike | Iterator[Table]
) -> Judge:
    reading = Reading.from_state(saved)
    options = replace(request.options, expected=(request.label,) if request.label else ())
    batches = batches_for(model, saved, source, options)
    options = replace(options, missing=(*options.missing, *reading.missing))
    positive = request.positive or getattr(model, "positive_", None)
    goal = model.goal_ if isinstance(model, DecidingClassifier) else None
    judge = Judge(
        replace(request, options=options),
        # The train command drops synthetic rows. What a model saved from Python learned is unknown.
        parents_are_fair=saved is not None,
        evaluator=Evaluator(classes=getattr(model, "classes_", None), positive=positive),
        own_costs=goal.costs if goal and request.costs is None else None,
    )
    for table, X in one_ahead(batches):
        judge.label = judge.label or label_column(table, request.label, reading)
        rows, truth = judge.true_labels(table, model.classes_)
        for block in blocks(len(rows), _SCORES_AT_ONCE // len(model.classes_)):
            part = X if len(rows[block]) == len(table) else X[rows[block]]
            decisions = decide(model, part)
            amounts = model.rule_.filled(model.amounts(part)) if judge.own_costs else None
            answers = decisions.labels, decisions.probabilities
            judge.add(table.take(rows[block]), truth[block], *answers, amounts)
    return judge


def label_column(table: Table, named: str | None, reading: Reading) -> str:
    label = named or table.origin.label or reading.label
    return table.find(label) if label else choose_label(table, MARK_COLUMNS)
