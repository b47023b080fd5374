"""Judging a saved model on the rows of a file, a batch at a time."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from steelyard.archive.model_file import load
from steelyard.cells.label_column import choose_label
from steelyard.cells.names import match_names
from steelyard.cells.table import Table
from steelyard.decisions.classifier import DecidingClassifier, decide
from steelyard.files.source import open_source
from steelyard.metrics.evaluator import Evaluator
from steelyard.runtime import progress
from steelyard.runtime.output import PathLike
from steelyard.runtime.threads import blocks, one_ahead
from steelyard.sampling.provenance_columns import PROVENANCE_COLUMNS
from steelyard.validation.copies import as_learned
from steelyard.workflows.file_evaluation import (
    EvaluateOptions,
    FileEvaluation,
    FileEvaluator,
    at_prevalence,
)
from steelyard.workflows.model_inputs import batches_for, parsed_batch, schema_of_model
from steelyard.workflows.row_screen import RowScreen

_SCORES_AT_ONCE = 2**21


def evaluate_model(model_path: PathLike, request: EvaluateOptions) -> FileEvaluation:
    """The label column, the positive class, the costs and the prevalence default to the model's."""
    model = load(model_path)
    # The file may be read twice, which a pipe allows only once it has been copied.
    with open_source(request.path, request.options) as source, progress.task("Scoring rows"):
        return in_passes(model, request, lambda it: judge_model(model, it, source.path))


def in_passes(
    model: Any, request: EvaluateOptions, run: Callable[[EvaluateOptions], FileEvaluator]
) -> FileEvaluation:
    other_shares = request.prevalence is not None
    if not other_shares and isinstance(model, DecidingClassifier):
        request = replace(request, prevalence=model.prevalence)
    sketch = getattr(model, "training_sketch", None)

    def one_pass(request: EvaluateOptions) -> FileEvaluation:
        judge = run(request)
        seen = judge.left_out["trained_on"]
        if sketch and sketch.is_coincidence(seen, seen + judge.n_judged):
            judge = run(replace(request, recognise="none"))
        elif sketch and not sketch.complete and seen > 0.01 * judge.n_judged:
            judge = run(replace(request, recognise="sampled"))
        return judge.finish()

    judged = at_prevalence(one_pass, request)
    if not isinstance(model, DecidingClassifier):
        return judged
    promises, costs = model.promises(judged.evaluation), request.costs
    # A promise says nothing of figures at other class shares or costs than the model's.
    if other_shares:
        promises = [it for it in promises if it.goal == "min_recall"]
    if costs is not None:
        promises = [it for it in promises if it.goal != "expected_cost"]
    elif judged.evaluation.value("expected_cost") is not None:
        costs = model.costs
    goal, stated = model.goal_, getattr(model, "metric", None)
    return replace(
        judged,
        promises=promises,
        costs=costs,
        metric=goal.metric.name,
        goal=goal,
        stated_metric=stated if isinstance(stated, str) else None,
    )


def judge_model(
    model: Any, request: EvaluateOptions, source: PathLike | Iterator[Table]
) -> FileEvaluator:
    options = replace(request.options, expected=(request.label,) if request.label else ())
    batches = batches_for(model, source, options)
    conventions = schema_of_model(model).conventions
    options = replace(options, missing=(*options.missing, *conventions.missing))
    positive = (
        request.positive if request.positive is not None else getattr(model, "positive_", None)
    )
    goal = model.goal_ if isinstance(model, DecidingClassifier) else None
    judge = FileEvaluator(
        replace(request, options=options),
        # The train command drops synthetic rows. What a model saved from Python learned is unknown.
        parents_are_fair=conventions.file is not None,
        evaluator=Evaluator(classes=getattr(model, "classes_", None), positive=positive),
        own_costs=goal.costs if goal and request.costs is None else None,
    )
    sketch = None if request.recognise == "none" else getattr(model, "training_sketch", None)
    screen = RowScreen(sketch, judge)
    for table, X in one_ahead(batches):
        judge.label = judge.label or label_column(table, request.label, trained_label(model))
        rows, truth = judge.true_labels(table, model.classes_)
        if not len(rows):
            continue
        table = table.take(rows)
        parsed = parsed_batch(model, X if len(rows) == X.shape[0] else X[rows])
        fair, groups = screen.fair_rows(as_learned(parsed, model.encoder_), truth, table)
        for block in blocks(len(fair), _SCORES_AT_ONCE // len(model.classes_)):
            own = fair[block]
            part = parsed if len(own) == len(table) else parsed.take(own)
            decisions = decide(model, part)
            amounts = model.rule_.filled(model.amounts(part)) if judge.own_costs else None
            answers = decisions.labels, decisions.probabilities, amounts
            alike = None if groups is None else groups[own]
            judge.add(table.take(own), truth[own], *answers, alike, decisions.abstained)
    return judge


def trained_label(model: Any) -> str | None:
    file = schema_of_model(model).conventions.file
    return file.label if file else None


def label_column(table: Table, named: str | None, trained: str | None) -> str:
    """The model's own label comes before the one that a format marks, such as ARFF's last."""
    if not named and trained and (found := match_names([trained], table.cells.columns)):
        return found[trained]
    label = named or table.origin.label or trained
    return table.find(label) if label else choose_label(table, PROVENANCE_COLUMNS)
