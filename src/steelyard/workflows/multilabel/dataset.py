"""A file with several labels a row, as examples and as an account of its labels."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from steelyard.cells.label_column import choose_label
from steelyard.cells.label_set_columns import read_label_sets
from steelyard.cells.label_sets import LabelSets
from steelyard.cells.matching import plain
from steelyard.cells.options import ReadOptions
from steelyard.cells.table import Table
from steelyard.features.text.vectorizer import TextVectorizer
from steelyard.multilabel.examples import MultiLabelExamples
from steelyard.runtime.errors import note
from steelyard.validation.examples import Examples
from steelyard.workflows.dataset import dataset_beside
from steelyard.workflows.file_examples import examples_of


@dataclass(frozen=True)
class LabelColumns:
    """Where a file's labels are, and the columns that steer validation."""

    names: tuple[str, ...] = ()
    separator: str | None = None
    group: str | None = None
    time: str | None = None
    weight: str | None = None

    def found_in(self, table: Table) -> Self:
        steering = [table.find(name) for name in (self.group, self.time, self.weight) if name]
        names = tuple(map(table.find, self.names)) or (choose_label(table, steering),)
        return replace(self, names=names)


def multilabel_examples(
    table: Table,
    columns: LabelColumns,
    options: ReadOptions,
    vectorizer: TextVectorizer | None = None,
    n_jobs: int | None = -1,
    embeddings: str | None = None,
) -> MultiLabelExamples:
    """Every row is kept, since having no label is an answer too."""
    sets = read_label_sets(table, columns.names, columns.separator, options)
    if n_bare := int((np.diff(sets.matrix.indptr) == 0).sum()):
        note(f"{n_bare:,} row(s) have no label, and count as rows to which none applies.")
    y, steering = np.zeros(len(table), np.int32), (columns.group, columns.time, columns.weight)
    dataset = dataset_beside(table, list(columns.names), y, options, *steering)
    rows: Examples = examples_of(dataset.without_synthetic(), vectorizer, n_jobs, embeddings)
    return MultiLabelExamples.of(rows, sets.take(np.flatnonzero(~dataset.synthetic)))


def label_statistics(sets: LabelSets) -> dict[str, Any]:
    """Commonest label first. A label's imbalance ratio is the rows without it for each with it."""
    counts, per_row, labels = sets.counts, np.diff(sets.matrix.indptr), plain(sets.labels)
    return {
        "rows": len(sets),
        "labels_per_row": float(per_row.mean()),
        "rows_without_labels": int((per_row == 0).sum()),
        "labels": {
            str(labels[code]): {
                "count": (count := int(counts[code])),
                "share": count / len(sets),
                "imbalance_ratio": (len(sets) - count) / count if count else None,
            }
            for code in np.argsort(-counts, kind="stable")
        },
    }


def inspect_examples(examples: MultiLabelExamples) -> dict[str, Any]:
    leaks = [leak.to_dict() for leak in examples.checked().leaks()]
    return label_statistics(examples.sets) | {"roles": examples.rows.X.roles, "leaks": leaks}
