"""The judge of a file's rows: which must be left out, and the count of the others."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from steelyard.cells.label_column import read_labels
from steelyard.cells.options import Format, ReadOptions
from steelyard.cells.reader import read_numbers
from steelyard.cells.table import Table
from steelyard.decisions.costs import Costs
from steelyard.files import corpus
from steelyard.files.reading import DEFAULTS
from steelyard.metrics.clusters import group_keys
from steelyard.metrics.evaluator import Evaluator
from steelyard.metrics.result import Evaluation
from steelyard.metrics.shares import row_factors
from steelyard.runtime.errors import InputError, note
from steelyard.runtime.output import PathLike
from steelyard.sampling.provenance_columns import SYNTHETIC, parent_rows, synthetic_rows
from steelyard.validation.leaks import Leak
from steelyard.workflows.file_examples import name_keys
from steelyard.workflows.segment_column import SegmentColumn

if TYPE_CHECKING:
    from steelyard.decisions.goals import Goal
    from steelyard.decisions.promises import Promise

_CELLS_QUOTED = 30
_LONGEST_CELL = 400
_LEFT_OUT = {
    "synthetic": "synthetic row(s)",
    "parents": "row(s) whose synthetic offspring the model may have learned from",
    "unlabelled": "row(s) with no label",
    "unanswered": "row(s) with no prediction; the figures are those of the rest",
    "trained_on": "row(s) that the model was trained on",
    "unsampled": "row(s) that the model's bounded sketch cannot tell from training rows",
    "interpolated": "row(s) that lie between two others of their class, as SMOTE makes them",
}


@dataclass(frozen=True)
class EvaluateOptions:
    """What to judge, beside the answers. Columns go by name."""

    path: PathLike
    label: str | None = None
    positive: str | None = None
    weight: str | None = None
    costs: Any = None
    amount: str | None = None
    options: ReadOptions = DEFAULTS
    group: str | None = None
    prevalence: Any = None
    by: str | None = None
    period: str | None = None
    keep_answers: bool = False

    class_factors: dict[Any, float] | None = None
    """For the second pass at a prevalence: the weight of each class's rows."""

    recognise: Literal["all", "sampled", "none"] = "all"
    """Which rows to look up in a model's sketch. "sampled" leaves out those it does not cover."""


@dataclass(frozen=True)
class FileEvaluation:
    evaluation: Evaluation
    left_out: dict[str, int]
    """How many rows were not judged, by the reason."""

    descriptions: dict[int, str] = field(repr=False)
    """Of the worst mistakes, by their position among the rows judged."""

    leaks: list[Leak] = field(default_factory=list)
    promises: list["Promise"] = field(default_factory=list)
    answers: pl.DataFrame | None = field(default=None, repr=False)
    """If they were kept: each judged row's key, labels, weight, amount and group."""

    costs: Any = None
    metric: str | None = None
    """What was aimed at. The costs are as the user or the model states them."""

    goal: "Goal | None" = field(default=None, repr=False)
    stated_metric: str | None = None
    """The model's, which may be a figure of the scores that no rule aims at."""

    @property
    def notes(self) -> list[str]:
        return [f"Left out {count:,} {_LEFT_OUT[why]}." for why, count in self.left_out.items()]

    def describe_rows(self, rows: list[int]) -> list[str]:
        return [self.descriptions[row] for row in rows]

    def to_dict(self) -> dict[str, Any]:
        result, curve = self.evaluation, None
        if result.has_probabilities and result.positive is not None:
            curve = {name: it.tolist() for name, it in result.decision_curve()._asdict().items()}
        return {
            "evaluation": result.to_dict(intervals=True),
            "goal": self.goal and self.goal.describe(np.array(result.classes, object)),
            "promises": [promise.to_dict() for promise in self.promises],
            "decision_curve": curve,
            "left_out": self.left_out,
            "leaks": [leak.to_dict() for leak in self.leaks],
        }


def require_answers(result: Evaluation) -> None:
    if result.unanswered and not result.n_rows:
        raise InputError(
            f"The model abstains on all {sum(result.unanswered.values()):,} rows that it is judged "
            "on, so there are no figures. Allow more error with --max-error, or use more rows."
        )


def at_prevalence(
    run: Callable[[EvaluateOptions], FileEvaluation], request: EvaluateOptions
) -> FileEvaluation:
    """A stated prevalence takes two passes, since a row's weight depends on its class's size."""
    first = run(request)
    if request.prevalence is None or not first.evaluation.n_rows:
        return first
    factors, positive = first.evaluation.factors_for(request.prevalence), first.evaluation.positive
    return run(replace(request, class_factors=factors, positive=positive))


@dataclass
class FileEvaluator:
    """Leaves out the rows that must not be judged, and counts the others."""

    request: EvaluateOptions
    parents_are_fair: bool
    label: str = ""
    evaluator: Evaluator = field(default_factory=Evaluator)
    own_costs: Costs | None = None
    """The model's, for a request that has none."""

    left_out: Counter[str] = field(default_factory=Counter)
    unanswered: Counter[Any] = field(default_factory=Counter)
    """By true class."""

    leaks: dict[str, Leak] = field(default_factory=dict)
    descriptions: dict[int, str] = field(default_factory=dict)
    n_judged: int = 0
    answers: list[pl.DataFrame] = field(default_factory=list)
    segments: SegmentColumn | None = None

    def true_labels(
        self, table: Table, classes: Collection[Any] | None
    ) -> tuple[NDArray[np.intp], NDArray[Any]]:
        """The positions of the rows to judge, and their labels."""
        truth, labelled = read_labels(table, self.label, self.request.options, classes)
        unfair = {"unlabelled": ~labelled}
        if SYNTHETIC in table.cells:
            unfair["synthetic"] = synthetic_rows(table.cells)
            unfair |= {} if self.parents_are_fair else {"parents": parent_rows(table.cells)}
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
        self,
        table: Table,
        truth: Any,
        predicted: Any,
        scores: Any,
        amounts: Any = None,
        groups: Any = None,
        abstained: Any = None,
    ) -> None:
        """``groups`` are those that the leak check found. The user's take their place."""
        weight, amount = self.request.weight, self.request.amount
        weights = self.numbers(table, weight) if weight else None
        if self.request.class_factors:
            factors = row_factors(self.request.class_factors, truth)
            weights = factors if weights is None else weights * factors
        if self.request.group:
            names = name_keys(table, table.find(self.request.group))
            groups = np.where(np.isnan(names), -table.rows, names)
        if self.request.by and not self.segments:
            request = self.request
            self.segments = SegmentColumn(self.request.by, request.period, request.options)
        amounts = np.abs(self.numbers(table, amount)) if amount else amounts
        if self.request.keep_answers and len(table):
            keys = None if groups is None else group_keys(groups, len(table), 0)
            # On Spark each file numbers its own rows, so the cells are part of a row's key.
            rows = table.cells.hash_rows().to_numpy() + table.rows.astype(np.uint64)
            columns = {"row": rows, "weight": weights, "amount": amounts, "group": keys}
            columns |= {"truth": truth.tolist(), "predicted": predicted.tolist()}
            frame = pl.DataFrame({k: v for k, v in columns.items() if v is not None})
            self.answers.append(frame if abstained is None else frame.filter(pl.Series(~abstained)))
        self.evaluator.add(
            truth,
            predicted,
            scores=scores,
            sample_weight=weights,
            groups=groups,
            amounts=amounts,
            by=self.segments and self.segments.of(table),
            abstained=abstained,
        )
        self.descriptions = {
            row: self.descriptions.get(row) or described(table, row - self.n_judged, self.label)
            for row in self.evaluator.worst_rows
        }
        self.n_judged += len(table)

    def merge(self, other: Self) -> Self:
        """Take in the rows of another judge, as if they came next."""
        self.evaluator.merge(other.evaluator)
        self.answers += other.answers
        self.left_out += other.left_out
        self.unanswered += other.unanswered
        self.leaks = other.leaks | self.leaks
        self.descriptions |= {self.n_judged + row: it for row, it in other.descriptions.items()}
        self.descriptions = {row: self.descriptions[row] for row in self.evaluator.worst_rows}
        self.n_judged += other.n_judged
        return self

    def finish(self) -> FileEvaluation:
        left_out, request, own_costs = dict(+self.left_out), self.request, self.own_costs
        if not self.n_judged and not left_out.get("trained_on"):
            reasons = "; ".join(f"{count:,} {_LEFT_OUT[why]}" for why, count in left_out.items())
            raise InputError(f"No row can be judged. There are {reasons}. Use other rows.")
        if not self.n_judged:
            message = (
                f"The model was trained on all {left_out['trained_on']:,} of these rows, so they "
                "cannot test it. Use new rows, or the held-out figures of `steelyard train`."
            )
            leak = Leak("training_rows", [], message)
            return FileEvaluation(self.evaluator.empty_result(), left_out, {}, [leak])
        result = self.evaluator.result()
        require_answers(result)
        result = result.with_unanswered(self.unanswered) if self.unanswered else result
        result = result.at_stated_shares() if request.class_factors else result
        if request.costs is not None:
            own_costs = Costs.of(request.costs, result.classes, request.amount is not None)
        # The model's costs say nothing of a class that it has never seen.
        if own_costs and len(own_costs.fixed) == len(result.classes):
            result = result.with_costs(own_costs.fixed, own_costs.per_amount)
        leaks = list(self.leaks.values())
        if count := left_out.get("trained_on"):
            message = f"The model was trained on {count:,} of these rows. They are not scored."
            leaks.insert(0, Leak("training_rows", [], message))
        answers = pl.concat(self.answers, how="diagonal_relaxed") if self.answers else None
        if answers is not None and "group" in answers:
            answers = answers.with_columns(pl.col("group").fill_null(pl.col("row")))
        judged = FileEvaluation(
            result, left_out, self.descriptions, leaks, answers=answers, costs=request.costs
        )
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
