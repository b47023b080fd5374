"""The leak check of `evaluate --model`, on a file that comes a batch at a time."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steelyard.cells.labels import distinct_labels
from steelyard.cells.names import match_names
from steelyard.cells.roles import Role
from steelyard.cells.table import Table
from steelyard.features.parsed import Parsed
from steelyard.features.row_keys import Keys
from steelyard.runtime.errors import quoted
from steelyard.validation.copies import portable_keys
from steelyard.validation.groups import first_rows
from steelyard.validation.leaks import LeakCheck, check_leaks
from steelyard.validation.leaky_columns import find_leaky_columns, leak_of
from steelyard.validation.sketch import RowSketch
from steelyard.workflows.file_evaluation import FileEvaluator
from steelyard.workflows.file_examples import name_keys

# Fewer copies than this hardly widen an interval, and are not worth keeping every row's key for.
_COPIES_THAT_MATTER = 0.02


@dataclass
class RowScreen:
    """The first batch is checked in full, and later ones only if it showed a need."""

    sketch: RowSketch | None
    judge: FileEvaluator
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
        if self.checks_all is not False:
            check = self._check(parsed, keys, distinct_labels(truth)[1], table)
            unfair["interpolated"] = check.interpolated
            groups = self._group_keys(check, table) if self.checks_all else None
        kept = np.ones(len(parsed), bool)
        for why, rows in unfair.items():
            self.judge.left_out[why] += int((kept & rows).sum())
            kept &= ~rows
        return np.flatnonzero(kept), groups

    def _check(self, parsed: Parsed, keys: Keys, codes: Any, table: Table) -> LeakCheck:
        present = match_names(parsed.schema.having(Role.ID), table.cells.columns)
        ids = {name: name_keys(table, column) for name, column in present.items()}
        check = check_leaks(parsed, keys, codes, identifiers=ids)
        if self.checks_all is None:
            grouped = check.groups.max() + 1 < (1 - _COPIES_THAT_MATTER) * len(keys)
            self.checks_all = bool(grouped or check.interpolated.any())
            self.entities = list(match_names(check.entities, table.cells.columns).values())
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
