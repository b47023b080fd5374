"""Judging the rows of a file, a batch at a time: by a saved model, or by another tool's columns."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from steelyard.archive.model_file import read_model
from steelyard.data.files import corpus
from steelyard.data.files.columns import read_numbers
from steelyard.data.files.label_cells import choose_label, read_labels
from steelyard.data.files.options import Format, ReadOptions
from steelyard.data.files.reading import Reading, batches_for
from steelyard.data.files.source import open_source
from steelyard.data.files.table import DEFAULTS, Table, read_batches
from steelyard.data.labels import distinct_labels
from steelyard.data.limits import MAX_CLASSES, check_limit
from steelyard.learners.costs import Costs
from steelyard.learners.deciding import DecidingClassifier, decide
from steelyard.metrics.evaluator import Evaluator
from steelyard.metrics.labels import conventional_pair, listed, positive_class
from steelyard.metrics.result import Evaluation
from steelyard.runtime import progress
from steelyard.runtime.errors import InputError, note
from steelyard.runtime.output import PathLike
from steelyard.runtime.threads import blocks
from steelyard.sampling.marks import MARK_COLUMNS, read_marks
from steelyard.selection.score_columns import check_lone_column, class_and_column, column_classes

_SCORES_AT_ONCE = 2**21
_CELLS_QUOTED = 30
_LONGEST_CELL = 400
_LEFT_OUT = {
    "synthetic": "synthetic row(s)",
    "parents": "row(s) whose synthetic offspring the model may have learned from",
    "unlabelled": "row(s) with no label",
    "unanswered": "row(s) with no prediction; the figures are those of the rest",
}


@dataclass(frozen=True)
class Request:
    """What to judge, beside the answers. Columns go by name."""

    path: PathLike
    label: str | None = None
    positive: str | None = None
    weight: str | None = None
    costs: Any = None
    amount: str | None = None
    options: ReadOptions = DEFAULTS


@dataclass(frozen=True)
class FileEvaluation:
    evaluation: Evaluation
    left_out: dict[str, int]
    """How many rows were not judged, by the reason."""

    descriptions: dict[int, str] = field(repr=False)
    """Of the worst mistakes, by their position among the rows judged."""

    @property
    def notes(self) -> list[str]:
        return [f"Left out {count:,} {_LEFT_OUT[why]}." for why, count in self.left_out.items()]

    def describe_rows(self, rows: list[int]) -> list[str]:
        return [self.descriptions[row] for row in rows]

    def to_dict(self) -> dict[str, Any]:
        return {"evaluation": self.evaluation.to_dict(intervals=True), "left_out": self.left_out}


def evaluate_model(model_path: PathLike, request: Request) -> FileEvaluation:
    """The label column, the positive class and the costs default to the model's."""
    model, saved = read_model(model_path)
    reading = Reading.from_state(saved)
    options = replace(request.options, expected=(request.label,) if request.label else ())
    batches = batches_for(model, saved, request.path, options)
    options = replace(options, missing=(*options.missing, *reading.missing))
    # The train command drops synthetic rows. What a model saved from Python learned is unknown.
    judge = _Judge(replace(request, options=options), parents_are_fair=saved is not None)
    goal = model.goal_ if isinstance(model, DecidingClassifier) else None
    own_costs = goal.costs if goal and request.costs is None else None
    with progress.task("Scoring rows"):
        for table, X in batches:
            if judge.evaluator is None:
                label = request.label or table.origin.label or reading.label
                judge.label = table.find(label) if label else choose_label(table, MARK_COLUMNS)
                positive = request.positive or getattr(model, "positive_", None)
                judge.evaluator = Evaluator(classes=model.classes_, positive=positive)
            rows, truth = judge.true_labels(table, model.classes_)
            for block in blocks(len(rows), _SCORES_AT_ONCE // len(model.classes_)):
                part = X if len(rows[block]) == len(table) else X[rows[block]]
                decisions = decide(model, part)
                amounts = model.rule_.filled(model.amounts(part)) if own_costs else None
                answers = decisions.labels, decisions.probabilities
                judge.add(table.take(rows[block]), truth[block], *answers, amounts)
    return judge.finish(own_costs)


def evaluate_columns(
    request: Request,
    prediction: str | None = None,
    scores: Sequence[str] = (),
    threshold: float | None = None,
) -> FileEvaluation:
    """``scores`` names the positive class's column, or each class's, as COLUMN or CLASS=COLUMN."""
    named = tuple(name for name in (request.label, prediction) if name)
    request = replace(request, options=replace(request.options, expected=named))
    judge = _Judge(request, parents_are_fair=False)
    # The file is read twice, which a pipe allows only once it has been copied.
    with open_source(request.path, request.options) as source, progress.task("Reading rows"):

        def tables() -> Iterator[Table]:
            for table in read_batches(source.path, request.options):
                yield replace(table, origin=replace(table.origin, name=source.name))

        first = next(tables())
        columns = [class_and_column(first, given) for given in scores]
        answers = [column for _, column in columns] + (
            [first.find(prediction)] if prediction else []
        )
        others = {*answers, *MARK_COLUMNS}
        judge.label = first.find(request.label) if request.label else choose_label(first, others)
        if len({judge.label, *answers}) <= len(answers):
            raise InputError("The label, the prediction and each score need a column of their own.")
        classes, positive = None, request.positive
        if columns:
            sizes = _class_sizes(tables(), request, judge.label)
            classes, positive = _scored_classes(columns, sizes, positive)
        judge.evaluator = Evaluator(classes=classes, positive=positive, threshold=threshold)
        for table in tables():
            rows, truth = judge.true_labels(table, classes)
            table, predicted = table.take(rows), None
            if prediction and len(table):
                predicted, answered = read_labels(table, prediction, request.options, classes)
                judge.left_out["unanswered"] += int((~answered).sum())
                table, truth = table.take(answered), truth[answered]
            if len(table):
                values = [judge.numbers(table, column) for _, column in columns]
                judge.add(table, truth, predicted, np.column_stack(values) if values else None)
    return judge.finish()


def _class_sizes(tables: Iterator[Table], request: Request, label: str) -> dict[Any, int]:
    """Of the real rows, in sorted order."""
    judge = _Judge(request, parents_are_fair=True, label=label)
    sizes: Counter[Any] = Counter()
    for table in tables:
        if len(truth := judge.true_labels(table, sizes)[1]):
            labels, codes = distinct_labels(truth)
            sizes.update(dict(zip(labels.tolist(), np.bincount(codes).tolist(), strict=True)))
        check_limit(len(sizes), MAX_CLASSES, "classes", "Check the label column.")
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
            f"Column {column!r} could score any of the classes {listed(labels)}. "
            "Name its class with --positive, or give a --score for each class."
        )
    check_lone_column(name, column, labels, labels[place])
    return labels, labels[place]


@dataclass
class _Judge:
    """Leaves out the rows that must not be judged, and counts the others."""

    request: Request
    parents_are_fair: bool
    label: str = ""
    evaluator: Evaluator | None = None
    left_out: Counter[str] = field(default_factory=Counter)
    descriptions: dict[int, str] = field(default_factory=dict)
    n_judged: int = 0

    def true_labels(
        self, table: Table, classes: Collection[Any] | None
    ) -> tuple[NDArray[np.intp], NDArray[Any]]:
        """The positions of the rows to judge, and their labels."""
        truth, labelled = read_labels(table, self.label, self.request.options, classes)
        unfair = {"unlabelled": ~labelled}
        if marks := read_marks(table.cells):
            unfair["synthetic"] = marks.synthetic
            unfair |= {} if self.parents_are_fair else {"parents": marks.has_offspring}
        kept = np.ones(len(table), dtype=bool)
        for why, rows in unfair.items():
            self.left_out[why] += int((kept & rows).sum())
            kept &= ~rows
        return np.flatnonzero(kept), truth[kept[labelled]]

    def numbers(self, table: Table, name: str) -> NDArray[np.float64]:
        values = read_numbers(table, name, self.request.options)
        if not (finite := np.isfinite(values)).all():
            raise InputError(
                f"Column {name!r} of {table.origin.name} has no finite number in row "
                f"{table.rows[finite.argmin()]:,}. Fill it in, or remove that row."
            )
        return values

    def add(
        self, table: Table, truth: Any, predicted: Any, scores: Any, amounts: Any = None
    ) -> None:
        assert self.evaluator is not None
        weight, amount = self.request.weight, self.request.amount
        self.evaluator.add(
            truth,
            predicted,
            scores=scores,
            sample_weight=self.numbers(table, weight) if weight else None,
            amounts=np.abs(self.numbers(table, amount)) if amount else amounts,
        )
        self.descriptions = {
            row: self.descriptions.get(row) or described(table, row - self.n_judged, self.label)
            for row in self.evaluator.worst_rows
        }
        self.n_judged += len(table)

    def finish(self, own_costs: Costs | None = None) -> FileEvaluation:
        assert self.evaluator is not None
        left_out, request = dict(+self.left_out), self.request
        if not self.n_judged:
            reasons = "; ".join(f"{count:,} {_LEFT_OUT[why]}" for why, count in left_out.items())
            raise InputError(f"No row can be judged. There are {reasons}. Use other rows.")
        result = self.evaluator.result()
        if request.costs is not None:
            own_costs = Costs.of(request.costs, result.classes, request.amount is not None)
        # The model's costs say nothing of a class that it has never seen.
        if own_costs and len(own_costs.fixed) == len(result.classes):
            result = result.with_costs(own_costs.fixed, own_costs.per_amount)
        judged = FileEvaluation(result, left_out, self.descriptions)
        for line in judged.notes:
            note(line)
        return judged


def described(table: Table, position: int, label: str) -> str:
    """A row, by its number in the file and its first cells."""
    row = table.cells.slice(position, 1)
    if table.origin.format is Format.FOLDER:
        return f"{row[corpus.FILE][0]}: {row[corpus.TEXT][0][:_LONGEST_CELL]}"
    cells = row.select(pl.exclude(pl.Binary))[:, :_CELLS_QUOTED].row(0, named=True)
    quoted = [
        f"{name}: {f'{cell:.6g}' if isinstance(cell, float) else str(cell)[:_LONGEST_CELL]}"
        for name, cell in cells.items()
        if cell is not None and name != label
    ]
    return " · ".join([f"Row {table.rows[position]:,}", *quoted])
