"""A training file as examples, for the commands that fit models on one."""

from dataclasses import dataclass

import numpy as np

from steelyard.archive.state import State
from steelyard.data.files.dataset import Dataset
from steelyard.data.files.table import Table
from steelyard.data.parsed import parse
from steelyard.data.text.vectorizer import TextVectorizer
from steelyard.learners.examples import Examples
from steelyard.runtime.errors import InputError, note
from steelyard.sampling.marks import read_marks


@dataclass(frozen=True)
class FileFacts:
    name: str
    label: str
    reading: State
    unlabelled: int
    synthetic: int
    """How many rows were left out as the work of `steelyard balance`."""

    table: Table | None
    """The examples as written, if they were kept."""


@dataclass(frozen=True)
class FileExamples(FileFacts):
    examples: Examples


def file_examples(
    dataset: Dataset,
    vectorizer: TextVectorizer | None = None,
    n_jobs: int | None = -1,
    keep_cells: bool = False,
) -> FileExamples:
    """The real rows of a dataset that was loaded with the mark columns set aside.

    Every row of a class feeds its centre, so no split of a balanced file would be honest with its
    synthetic rows in it. Each method balances its own training part instead.
    """
    X, table = dataset.X, dataset.table
    columns = [dataset.y, dataset.weights, dataset.groups, dataset.time]
    marks = read_marks(dataset.aside)
    n_synthetic = 0 if marks is None else int(marks.synthetic.sum())
    if marks is not None and n_synthetic:
        if n_synthetic == len(table):
            raise InputError(f"Every row of {table.origin.name} is synthetic. Use the real rows.")
        note(f"Left out {n_synthetic:,} synthetic row(s): training balances within its own split.")
        real = np.flatnonzero(~marks.synthetic)
        X, table = X[real], table.take(real)
        columns = [None if column is None else column[real] for column in columns]
    examples = Examples.of(parse(X, dataset.roles, vectorizer, n_jobs), *columns)
    if len(examples.classes) < 2:
        raise InputError(
            f"{table.origin.name} has only one class, {examples.classes.tolist()[0]!r}. "
            "Add rows of another class, or name another column with --label."
        )
    cells = table if keep_cells else None
    return FileExamples(
        table.origin.name,
        dataset.label,
        dataset.reading,
        dataset.unlabelled,
        n_synthetic,
        cells,
        examples,
    )
