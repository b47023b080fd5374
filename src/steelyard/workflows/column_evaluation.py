"""Judging another tool's predictions or scores in a file, a batch at a time."""

import operator
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol, TypeVar

import numpy as np

from steelyard.cells.label_column import choose_label, read_labels
from steelyard.cells.labels import distinct_labels
from steelyard.cells.matching import conventional_pair, positive_class
from steelyard.cells.options import ReadOptions
from steelyard.cells.table import Table
from steelyard.files.reading import read_batches
from steelyard.files.source import Source, open_source
from steelyard.metrics.evaluator import Evaluator
from steelyard.runtime import progress
from steelyard.runtime.errors import InputError, quoted
from steelyard.runtime.limits import MAX_CLASSES, check_limit
from steelyard.sampling.provenance_columns import PROVENANCE_COLUMNS
from steelyard.workflows.file_evaluation import (
    EvaluateOptions,
    FileEvaluation,
    FileEvaluator,
    at_prevalence,
)
from steelyard.workflows.row_screen import RowScreen
from steelyard.workflows.score_columns import check_lone_column, class_and_column, column_classes

Result = TypeVar("Result")


class Tables(Protocol):
    """Rows that can be read more than once, here or in parts on other machines."""

    def peek(self, function: Callable[[Table], Result]) -> Result:
        """A function of the first few rows."""

    def visit(
        self,
        function: Callable[[Iterator[Table]], Result],
        merge: Callable[[Result, Result], Result],
    ) -> Result:
        """A function of each part's tables, merged."""


@dataclass(frozen=True)
class _FileTables:
    source: Source
    options: ReadOptions

    def peek(self, function: Callable[[Table], Result]) -> Result:
        return function(next(self._tables()))

    def visit(
        self,
        function: Callable[[Iterator[Table]], Result],
        merge: Callable[[Result, Result], Result],
    ) -> Result:
        return function(self._tables())

    def _tables(self) -> Iterator[Table]:
        for table in read_batches(self.source.path, self.options):
            yield replace(table, origin=replace(table.origin, name=self.source.name))


def evaluate_columns(
    request: EvaluateOptions,
    prediction: str | None = None,
    scores: Sequence[str] = (),
    threshold: float | None = None,
) -> FileEvaluation:
    """``scores`` names the positive class's column, or each class's, as COLUMN or CLASS=COLUMN."""
    named = tuple(name for name in (request.label, prediction) if name)
    request = replace(request, options=replace(request.options, expected=named))
    # The file is read twice, which a pipe allows only once it has been copied.
    with open_source(request.path, request.options) as source, progress.task("Reading rows"):
        tables = _FileTables(source, request.options)
        return evaluate_tables(tables, request, prediction, scores, threshold)


def evaluate_tables(
    tables: Tables,
    request: EvaluateOptions,
    prediction: str | None,
    scores: Sequence[str],
    threshold: float | None,
) -> FileEvaluation:
    def find_columns(first: Table) -> tuple[str, list[tuple[str | None, str]]]:
        columns = [class_and_column(first, given) for given in scores]
        answers = [column for _, column in columns]
        answers += [first.find(prediction)] if prediction else []
        others = {*answers, *PROVENANCE_COLUMNS}
        label = first.find(request.label) if request.label else choose_label(first, others)
        if len({label, *answers}) <= len(answers):
            raise InputError("The label, the prediction and each score need a column of their own.")
        return label, columns

    label, columns = tables.peek(find_columns)
    if prediction and (role := request.options.roles.get(label)):
        # Where NA is a class, it is an answer too.
        roles = {prediction: role, **request.options.roles}
        request = replace(request, options=replace(request.options, roles=roles))
    classes, positive = None, request.positive
    if columns:
        classes, positive = _scored_classes(columns, _class_sizes(tables, request, label), positive)

    def judged(request: EvaluateOptions, part: Iterator[Table]) -> FileEvaluator:
        evaluator = Evaluator(classes=classes, positive=request.positive, threshold=threshold)
        judge = FileEvaluator(request, parents_are_fair=False, label=label, evaluator=evaluator)
        screen = RowScreen(None, judge, of_inputs=False)
        for table in part:
            rows, truth = judge.true_labels(table, classes)
            table, predicted = table.take(rows), None
            if prediction and len(table):
                predicted, answered = read_labels(table, prediction, request.options, classes)
                judge.left_out["unanswered"] += int((~answered).sum())
                judge.unanswered.update(truth[~answered].tolist())
                table, truth = table.take(answered), truth[answered]
            if not len(table):
                continue
            named = prediction, request.weight, request.amount, request.group
            answers = [column for _, column in columns] + [table.find(it) for it in named if it]
            fair, groups = screen.fair_rows_of_cells(table, truth, answers)
            table = table.take(fair)
            values = [judge.numbers(table, column) for _, column in columns]
            judge.add(
                table,
                truth[fair],
                None if predicted is None else predicted[fair],
                np.column_stack(values) if values else None,
                groups=None if groups is None else groups[fair],
            )
        return judge

    return at_prevalence(
        lambda it: tables.visit(partial(judged, it), FileEvaluator.merge).finish(),
        replace(request, positive=positive),
    )


def _class_sizes(tables: Tables, request: EvaluateOptions, label: str) -> dict[Any, int]:
    """Of the real rows, in sorted order."""
    judge = FileEvaluator(request, parents_are_fair=True, label=label)

    def counted(part: Iterator[Table]) -> Counter[Any]:
        sizes: Counter[Any] = Counter()
        for table in part:
            if len(truth := judge.true_labels(table, sizes)[1]):
                labels, codes = distinct_labels(truth)
                sizes.update(dict(zip(labels.tolist(), np.bincount(codes).tolist(), strict=True)))
            check_limit(len(sizes), MAX_CLASSES, "classes", "Check the label column.")
        return sizes

    sizes = tables.visit(counted, operator.add)
    if not sizes:
        raise InputError(f"No real row has a label in column {label!r}. Name another column.")
    if len(set(map(type, sizes))) > 1:
        # A batch of whole numbers alone was read as integers.
        sizes = sum((Counter({str(label): size}) for label, size in sizes.items()), Counter())
    return dict(sorted(sizes.items()))


def _scored_classes(
    columns: list[tuple[str | None, str]], sizes: dict[Any, int], positive: Any
) -> tuple[list[Any], Any]:
    labels = list(sizes)
    if len(columns) > 1:
        return column_classes(columns, labels), positive
    name, column = columns[0]
    positive = positive or name
    if len(labels) == 1:
        labels = conventional_pair(labels) or list(dict.fromkeys([*labels, positive or labels[0]]))
    place = positive_class(labels, [sizes.get(label, 0) for label in labels], positive)
    if place is None:
        raise InputError(
            f"Column {column!r} could score any of the classes {quoted(labels)}. "
            "Name its class with --positive, or give a --score for each class."
        )
    check_lone_column(name, column, labels, labels[place])
    return labels, labels[place]
