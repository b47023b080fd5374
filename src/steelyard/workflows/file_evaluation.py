"""The judge of a file's rows: which must be left out, and the count of the others."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, Self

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
from steelyard.metrics.evaluator import Evaluator
from steelyard.metrics.result import Evaluation
from steelyard.runtime.errors import InputError, note
from steelyard.runtime.output import PathLike
from steelyard.sampling.provenance_columns import SYNTHETIC, parent_rows, synthetic_rows

_CELLS_QUOTED = 30
_LONGEST_CELL = 400
_LEFT_OUT = {
    "synthetic": "synthetic row(s)",
    "parents": "row(s) whose synthetic offspring the model may have learned from",
    "unlabelled": "row(s) with no label",
    "unanswered": "row(s) with no prediction; the figures are those of the rest",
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
    descriptions: dict[int, str] = field(default_factory=dict)
    n_judged: int = 0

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
        self, table: Table, truth: Any, predicted: Any, scores: Any, amounts: Any = None
    ) -> None:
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

    def merge(self, other: Self) -> Self:
        """Take in the rows of another judge, as if they came next."""
        self.evaluator.merge(other.evaluator)
        self.left_out += other.left_out
        self.descriptions |= {self.n_judged + row: it for row, it in other.descriptions.items()}
        self.descriptions = {row: self.descriptions[row] for row in self.evaluator.worst_rows}
        self.n_judged += other.n_judged
        return self

    def finish(self) -> FileEvaluation:
        left_out, request, own_costs = dict(+self.left_out), self.request, self.own_costs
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
