"""The leak check of `evaluate`, on a file that comes a batch at a time."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steelyard.cells.inference import typed_columns
from steelyard.cells.labels import distinct_labels
from steelyard.cells.names import match_names
from steelyard.cells.reader import ColumnReader
from steelyard.cells.roles import Role
from steelyard.cells.table import Table
from steelyard.features.parsed import Parsed
from steelyard.features.row_keys import Keys
from steelyard.features.tables import parse_typed, schema_of
from steelyard.runtime.errors import InputError, quoted
from steelyard.sampling.provenance_columns import PROVENANCE_COLUMNS
from steelyard.validation.copies import portable_keys
from steelyard.validation.groups import first_rows
from steelyard.validation.leaks import LeakCheck, check_leaks
from steelyard.validation.leaky_columns import find_leaky_columns, leak_of
from steelyard.validation.sketch import RowSketch
from steelyard.workflows.file_evaluation import FileEvaluator
from steelyard.workflows.file_examples import name_keys

# Fewer copies than this hardly widen an interval, and are not worth keeping every row's key for.
_COPIES_THAT_MATTER = 0.02
_FIRST_ROWS = 20_000


@dataclass
class RowScreen:
    """The first rows are checked in full, and later ones only if those showed a need."""

    sketch: RowSketch | None
    judge: FileEvaluator
    of_inputs: bool = True
    """Whether the columns are a model's inputs. Other answers give the label away by right."""

    checks_all: bool | None = None
    entities: list[str] = field(default_factory=list)

    def fair_rows(
        self, parsed: Parsed, truth: NDArray[Any], table: Table
    ) -> tuple[NDArray[np.intp], Keys | None]:
        """The rows to score; and for every row a key of its group, if there are groups."""
        if self.sketch is None and self.checks_all is False:
            return np.arange(len(parsed)), None
        keys, groups, unfair = portable_keys(parsed), None, {}
        if self.sketch:
            unfair["trained_on"] = self.sketch.holds(keys)
            if self.judge.request.recognise == "sampled":
                unfair["unsampled"] = ~self.sketch.covers(keys)
        if self.checks_all is None and len(parsed) > _FIRST_ROWS:
            head = np.arange(_FIRST_ROWS)
            codes = distinct_labels(truth[head])[1]
            self._check(parsed.take(head), keys[head], codes, table.take(head))
        if self.checks_all is not False:
            check = self._check(parsed, keys, distinct_labels(truth)[1], table)
            unfair["interpolated"] = check.interpolated
            groups = self._group_keys(check, table) if self.checks_all else None
        kept = np.ones(len(parsed), bool)
        for why, rows in unfair.items():
            self.judge.left_out[why] += int((kept & rows).sum())
            kept &= ~rows
        return np.flatnonzero(kept), groups

    def fair_rows_of_cells(
        self, table: Table, truth: NDArray[Any], answers: list[str]
    ) -> tuple[NDArray[np.intp], Keys | None]:
        """`fair_rows` with no model to read the columns. Answers alone cannot show a copy."""
        names = [name for name in table.cells.columns if name != self.judge.label]
        if self.checks_all is None and len(table) > _FIRST_ROWS:
            self.fair_rows_of_cells(
                table.take(np.arange(_FIRST_ROWS)), truth[:_FIRST_ROWS], answers
            )
        if self.checks_all is not False and set(names) - {*answers, *PROVENANCE_COLUMNS}:
            # These columns are not what is judged, so what is wrong with them is not reported.
            with warnings.catch_warnings(action="ignore"), suppress(InputError):
                reader = ColumnReader(self.judge.request.options)
                X, roles = typed_columns(table, names, {}, reader)
                parsed = parse_typed(X, schema_of(roles, reader.conventions()), n_jobs=1)
                return self.fair_rows(parsed, truth, table)
        self.checks_all = bool(self.checks_all)
        return np.arange(len(table)), None

    def _check(self, parsed: Parsed, keys: Keys, codes: Any, table: Table) -> LeakCheck:
        present = match_names(parsed.schema.having(Role.ID), table.cells.columns)
        ids = {name: name_keys(table, column) for name, column in present.items()}
        written = {name: table.cells[column] for name, column in present.items()}
        check = check_leaks(parsed, keys, codes, identifiers=ids, written=written)
        if self.checks_all is None:
            grouped = check.groups.max() + 1 < (1 - _COPIES_THAT_MATTER) * len(keys)
            self.checks_all = bool(grouped or check.interpolated.any())
            self.entities = list(match_names(check.entities, table.cells.columns).values())
            leaky = {}
            if self.of_inputs:
                leaky = find_leaky_columns(parsed, codes, check.records, check.entities)
            for leak in leak_of(leaky) + check.leaks:
                if template := _WHEN_EVALUATING.get(leak.kind):
                    message = template.format(quoted(leak.columns))
                    if self.checks_all:
                        self.judge.leaks[leak.kind] = replace(leak, message=message)
                else:
                    self.judge.leaks[leak.kind] = leak
        return check

    def _group_keys(self, check: LeakCheck, table: Table) -> Keys:
        """A group goes by its first row's key or entity, which hold from batch to batch."""
        keys = np.where(check.natural, table.rows.astype(np.uint64), check.keys)
        for column in self.entities[:1]:
            names = name_keys(table, column)
            keys = np.where(np.isnan(names), keys, np.nan_to_num(names).astype(np.uint64))
        return keys[first_rows(check.groups)][check.groups]


_WHEN_EVALUATING = {
    "copies": "Some rows are copies of others, so the intervals are by group.",
    "near_copies": "Some rows are near copies of others, so the intervals are by group.",
    "interpolated": "Some rows lie between two others of their class. They are not scored.",
    "entity": "Rows with the same {} share a label, so the intervals are by group.",
}
