"""A training run for several labels a row: judge on held-out rows, and fit on all."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse as sp
from sklearn.base import clone

from steelyard.cells.label_sets import LabelSets
from steelyard.cells.options import ReadOptions
from steelyard.metrics.multilabel import evaluate_label_sets
from steelyard.multilabel.classifier import MultiLabelClassifier
from steelyard.multilabel.examples import MultiLabelExamples
from steelyard.multilabel.monitoring import keep_label_figures
from steelyard.runtime import progress
from steelyard.runtime.output import PathLike
from steelyard.validation.schemes import Validation
from steelyard.validation.times import periods
from steelyard.workflows.multilabel.dataset import LabelColumns, label_statistics
from steelyard.workflows.multilabel.evaluation import MultiLabelJudgement, evaluate_model


@dataclass(frozen=True)
class MultiLabelRun:
    model: MultiLabelClassifier
    statistics: dict[str, Any]
    judged: MultiLabelJudgement

    def to_dict(self) -> dict[str, Any]:
        return self.statistics | {
            "roles": self.model.encoder_.roles,
            "validation": self.judged.description,
            "leaks": [leak.to_dict() for leak in self.judged.leaks],
            "evaluation": self.judged.evaluation.to_dict(intervals=True),
            "promises": [promise.to_dict() for promise in self.judged.promises],
            "decision": self.model.decision_,
        }


def run_training(
    method: MultiLabelClassifier,
    examples: MultiLabelExamples,
    columns: LabelColumns,
    options: ReadOptions,
    validation: Validation,
    test: PathLike | None = None,
) -> MultiLabelRun:
    """The held-out rows play no part in any choice that the judged model makes."""
    with progress.task("Checking for leaks"):
        examples = examples.checked(validation)
        leaks = examples.leaks()
    method = clone(method).set_params(validation=Validation("auto", gap=validation.gap))
    with progress.task("Training on all rows"):
        model = clone(method).fit(examples, None)
    model.label_columns_, model.label_separator_ = list(columns.names), columns.separator or ""
    model.form_ = "lists"
    with progress.task("Testing on held-out rows"):
        if test:
            judged = evaluate_model(model, test, replace(columns, time=None), options)
        else:
            judged = _held_out(method, examples, validation)
    judged = replace(judged, leaks=leaks + judged.leaks, promises=model.promises(judged.evaluation))
    keep_label_figures(model, judged.evaluation, judged.description)
    return MultiLabelRun(model, label_statistics(examples.sets), judged)


def _held_out(
    method: MultiLabelClassifier, examples: MultiLabelExamples, validation: Validation
) -> MultiLabelJudgement:
    splits = examples.splits(validation, np.random.default_rng(method.random_state))
    scores, flags = [], []
    for train, test in splits:
        model = clone(method).fit(examples.take(train), None)
        probabilities = model.predict_proba(examples.rows.X.take(test))
        scores.append(probabilities.astype(np.float32))
        flags.append(model.labels_at(probabilities).matrix)
    scored, rows, labels = np.concatenate([it.test for it in splits]), examples.rows, model.classes_
    groups = rows.groups[scored]
    evaluation = evaluate_label_sets(
        examples.sets.take(scored),
        LabelSets(labels, sp.vstack(flags, format="csr")),
        np.vstack(scores),
        labels,
        None if rows.weights is None else rows.weights[scored],
        groups=groups if rows.time is None else periods(rows.time[scored], groups),
    )
    share = len(scored) / validation.repeats / len(examples)
    description = validation.describe(rows.grouped, rows.time is not None, share)
    return MultiLabelJudgement(evaluation, description)
