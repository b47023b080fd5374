"""A saved model, or any tool's answers, judged on a file with several labels a row."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse as sp

from steelyard.cells.label_set_columns import read_label_sets
from steelyard.cells.label_sets import LabelSets
from steelyard.cells.matching import classes_in_names, plain
from steelyard.cells.options import ReadOptions
from steelyard.cells.reader import read_numbers
from steelyard.cells.table import Table
from steelyard.decisions.promises import Promise
from steelyard.metrics.multilabel import MultiLabelEvaluation, evaluate_label_sets
from steelyard.multilabel.classifier import MultiLabelClassifier
from steelyard.multilabel.examples import rarest_labels
from steelyard.runtime.errors import InputError
from steelyard.runtime.limits import check_dense_size
from steelyard.runtime.output import PathLike
from steelyard.validation.copies import as_learned, portable_keys
from steelyard.validation.groups import group_numbers, leak_groups
from steelyard.validation.leaks import Leak
from steelyard.workflows.file_examples import name_keys
from steelyard.workflows.model_inputs import batches_for
from steelyard.workflows.multilabel.dataset import LabelColumns


@dataclass(frozen=True)
class MultiLabelJudgement:
    evaluation: MultiLabelEvaluation
    description: str
    leaks: list[Leak] = field(default_factory=list)
    promises: list[Promise] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        leaks = [leak.to_dict() for leak in self.leaks]
        promises = [promise.to_dict() for promise in self.promises]
        return self.evaluation.to_dict(intervals=True) | {"leaks": leaks, "promises": promises}


def evaluate_model(
    model: MultiLabelClassifier, path: PathLike, columns: LabelColumns, options: ReadOptions
) -> MultiLabelJudgement:
    """Rows that the model was trained on are left out. Only answers and keys stay in memory."""
    columns = replace(
        columns,
        names=columns.names or tuple(model.label_columns_),
        separator=columns.separator or model.label_separator_,
    )
    kept, scores, flags, keys, n_rows = [], [], [], [], 0
    for table, X in batches_for(model, path, options):
        check_dense_size(n_rows := n_rows + len(table), len(model.classes_))
        columns, parsed = columns.found_in(table), model.encoder_.parse(X)
        steering = [table.find(name) for name in (columns.group, columns.weight) if name]
        kept.append(table.cells[list(dict.fromkeys([*columns.names, *steering]))])
        probabilities = model.predict_proba(parsed)
        scores.append(probabilities.astype(np.float32))
        flags.append(model.labels_at(probabilities).matrix)
        keys.append(portable_keys(as_learned(parsed, model.encoder_)))
    table = Table(pl.concat(kept), np.arange(1, n_rows + 1), table.origin)
    truth = read_label_sets(table, columns.names, columns.separator, options, model.classes_)
    fair, leaks = _unseen_rows(model, all_keys := np.concatenate(keys), table.origin.name)
    truth, (weights, groups) = truth.take(fair), _steering(table.take(fair), columns, options)
    evaluation = evaluate_label_sets(
        truth,
        LabelSets(model.classes_, sp.vstack(flags, format="csr")[fair]),
        np.vstack(scores)[fair],
        model.classes_,
        weights,
        groups=leak_groups(all_keys[fair], rarest_labels(truth.matrix), groups),
    )
    return MultiLabelJudgement(evaluation, table.origin.name, leaks, model.promises(evaluation))


def evaluate_columns(
    table: Table,
    columns: LabelColumns,
    options: ReadOptions,
    prediction: str | None,
    scores: Sequence[str],
    threshold: float | None,
) -> MultiLabelJudgement:
    """Each of ``scores`` is LABEL=COLUMN, or a column whose name holds its label."""
    columns = columns.found_in(table)
    truth = read_label_sets(table, columns.names, columns.separator, options)
    predicted, matrix, classes = None, None, None
    if prediction:
        names = [table.find(prediction)]
        predicted = read_label_sets(table, names, columns.separator, options, truth.labels)
    if scores:
        pairs = [("", "", it) if it in table.cells else it.rpartition("=") for it in scores]
        matrix = np.column_stack([read_numbers(table, table.find(it[2]), options) for it in pairs])
        classes = [label for label, _, _ in pairs]
        if not all(classes):
            classes = classes_in_names(scores, plain(truth.labels))
        if classes is None:
            raise InputError("Say which label each score is for: --score LABEL=COLUMN.")
    weights, groups = _steering(table, columns, options)
    evaluation = evaluate_label_sets(truth, predicted, matrix, classes, weights, threshold, groups)
    return MultiLabelJudgement(evaluation, table.origin.name)


def _unseen_rows(model: MultiLabelClassifier, keys: Any, name: str) -> tuple[Any, list[Leak]]:
    sketch = model.training_sketch
    seen = sketch.holds(keys) if sketch else np.zeros(len(keys), bool)
    if not sketch or not seen.any() or sketch.is_coincidence(int(seen.sum()), len(keys)):
        return np.arange(len(keys)), []
    if seen.all():
        raise InputError(f"The model was trained on every row of {name}. Evaluate it on new rows.")
    message = f"{seen.sum():,} row(s) of {name} are training rows. They are not scored."
    return np.flatnonzero(~seen), [Leak("training_rows", [], message)]


def _steering(table: Table, columns: LabelColumns, options: ReadOptions) -> tuple[Any, Any]:
    weights = groups = None
    if columns.weight:
        weights = read_numbers(table, table.find(columns.weight), options)
    if columns.group:
        groups = group_numbers(name_keys(table, table.find(columns.group)), len(table))
    return weights, groups
