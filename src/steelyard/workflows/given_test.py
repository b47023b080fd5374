"""`train --test`: the user's own test file, less its rows that overlap the training rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.cells.options import ReadOptions
from steelyard.cells.table import Table
from steelyard.decisions.classifier import DecidingClassifier
from steelyard.features.parsed import Parsed
from steelyard.runtime.errors import InputError, note, quoted
from steelyard.runtime.output import PathLike
from steelyard.selection.cross_validation import CrossValidation, validated
from steelyard.validation.copies import as_learned
from steelyard.validation.examples import Examples
from steelyard.validation.leaks import Leak
from steelyard.validation.schemes import Validation
from steelyard.validation.scoring import answers_of
from steelyard.validation.sketch import RowSketch
from steelyard.workflows.file_evaluation import EvaluateOptions, FileEvaluator
from steelyard.workflows.file_examples import FileFacts, name_keys
from steelyard.workflows.model_evaluation import label_column
from steelyard.workflows.model_inputs import batches_for


@dataclass(frozen=True, eq=False)
class GivenTest:
    name: str
    both: Examples
    """The training rows, and then the test rows."""

    X: Parsed
    """The test rows, as the model reads them."""

    fair: NDArray[np.intp]
    """The places in ``both`` of the test rows to score."""

    fair_if_known: NDArray[np.intp]
    """With those that share only an entity with a training row."""

    n_training: int
    leaks: list[Leak]
    only_known: bool
    """Whether every test row shares an entity with a training row."""

    @property
    def description(self) -> str:
        return f"{len(self.fair):,} of the {len(self.X):,} rows of {self.name}"

    def judge(
        self, model: Any, method: DecidingClassifier, positive: Any, known: bool
    ) -> CrossValidation:
        """The result's rows count from the first test row."""
        rows = self.fair_if_known if known else self.fair
        X = self.X.take(self.both.positions[rows] - self.n_training)
        scores, decisions, abstained = answers_of(model, X, self.both.classes)
        held_out = self.both.held_out([rows], scores)
        held_out = replace(held_out, decisions=decisions, abstained=abstained)
        result = validated(method, self.both, Validation(), held_out, positive)
        own = replace(result.held_out, rows=result.held_out.rows - self.n_training)
        return replace(result, held_out=own)


@dataclass(eq=False)
class TestFile:
    """Columns go by name. ``training`` must have kept its cells if there is a ``group``."""

    path: PathLike
    training: FileFacts
    options: ReadOptions
    group: str | None = None
    weight: str | None = None

    table: Table | None = None
    """Its labelled rows, once they have been read."""

    def read(self, model: Any, examples: Examples, validation: Validation) -> GivenTest:
        X, y, weights, table = self._rows(model)
        groups = None
        if self.group and (cells := self.training.table):
            own = name_keys(cells, cells.find(self.group))[examples.positions]
            groups = np.append(own, name_keys(table, table.find(self.group)))
        if weights is not None:
            assert examples.weights is not None
            weights = np.append(examples.weights, weights)
        labels = [*examples.y.tolist(), *y]
        if len(set(map(type, labels))) > 1:
            raise InputError(
                f"The labels of {table.origin.name} are not of the training labels' kind, such as "
                f"{quoted(examples.classes, 3)}. Spell them alike."
            )
        cells, ids, written = self.training.table, {}, {}
        for name in [it for it in self.training.ids if it in table.cells] if cells else []:
            assert cells is not None
            parts = cells.take(examples.positions), table
            ids[name] = np.concatenate([name_keys(part, name) for part in parts])
            if all(part.cells[name].dtype == pl.String for part in parts):
                written[name] = pl.concat([part.cells[name] for part in parts])
        both = Examples.of(
            stacked(examples.X, as_learned(X, model.encoder_)), labels, weights, groups
        )
        both = replace(both, identifiers=ids, written_ids=written).checked(validation)
        return _without_overlap(table.origin.name, both, X, len(examples), examples.sketch())

    def _rows(self, model: Any) -> tuple[Parsed, list[Any], Any, Table]:
        label = self.training.label
        options = replace(self.options, roles={}, expected=(label,))
        judge = FileEvaluator(EvaluateOptions(self.path, options=options), parents_are_fair=True)
        tables, parts, y = [], [], []
        for table, X in batches_for(model, self.path, options):
            judge.label = label_column(table, None, label)
            rows, truth = judge.true_labels(table, model.classes_)
            tables.append(table.take(rows))
            parts.append(X[rows])
            y += truth.tolist()
        if not y:
            raise InputError(f"No real row of {self.path} has a label. Use another test file.")
        if n_left_out := sum(judge.left_out.values()):
            note(f"Left out {n_left_out:,} test row(s) that are synthetic or have no label.")
        table = self.table = replace(
            tables[0],
            cells=pl.concat([it.cells for it in tables], how="vertical_relaxed"),
            rows=np.concatenate([it.rows for it in tables]),
        )
        X = sp.vstack(parts) if sp.issparse(parts[0]) else pl.concat(parts, how="vertical_relaxed")
        weights = judge.numbers(table, table.find(self.weight)) if self.weight else None
        return model.encoder_.parse(X), y, weights, table


def _without_overlap(
    name: str, both: Examples, X: Parsed, n_training: int, sketch: RowSketch
) -> GivenTest:
    assert both.check is not None
    tested = both.positions >= n_training

    def unseen(groups: NDArray[np.int32]) -> NDArray[np.intp]:
        return np.flatnonzero(tested & ~np.isin(groups, groups[~tested]))

    fair, fair_if_known = unseen(both.groups), unseen(both.check.records[both.positions])
    if not both.grouped and sketch.is_coincidence(len(X) - len(fair_if_known), len(X)):
        fair_if_known = np.flatnonzero(tested)
        fair = fair if both.check.columns("entity") else fair_if_known
    if not len(fair_if_known):
        raise InputError(
            f"Every row of {name} repeats a training row, or shares its group. Test on new rows."
        )
    leaks, entities = [], both.check.columns("entity")
    if count := len(X) - len(fair_if_known):
        message = (
            f"{count:,} row(s) of {name} repeat a training row, share its group, or were "
            "interpolated. They are not scored."
        )
        leaks.append(Leak("training_rows", [], message))
    if only_known := not len(fair):
        message = (
            f"Every row of {name} shares its {quoted(entities)} with a training row, so the "
            "figures hold only for known ones."
        )
        leaks.append(Leak("training_rows", entities, message))
        fair = fair_if_known
    elif count := len(fair_if_known) - len(fair):
        message = (
            f"{count:,} row(s) of {name} share their {quoted(entities)} with a training row. "
            "They are not scored, unless you pass --known-entities."
        )
        leaks.append(Leak("training_rows", entities, message))
    return GivenTest(name, both, X, fair, fair_if_known, n_training, leaks, only_known)


def stacked(first: Parsed, second: Parsed) -> Parsed:
    """The rows of both, with the second's levels numbered after the first's."""
    dense, levels = second.raw.dense.astype(np.float64), {}
    counts = first.raw.levels.copy()
    for name, place in first.schema.category_positions.items():
        levels[name] = list(dict.fromkeys([*first.levels[name], *second.levels[name]]))
        codes = {level: code for code, level in enumerate(levels[name])}
        recoded = np.array([*(codes[level] for level in second.levels[name]), np.nan])
        dense[:, place] = recoded[np.fmin(dense[:, place], len(recoded) - 1).astype(np.intp)]
        counts[place] = max(len(codes), 1)
    raw = replace(first.raw.stacked_on([replace(second.raw, dense=dense)]), levels=counts)
    keys = first.text_keys
    if keys is not None and second.text_keys is not None:
        keys = np.concatenate([keys, second.text_keys])
    return replace(first, raw=raw, levels=levels, text_keys=keys)
