"""A training file as examples, for the commands that fit models on one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from steelyard.cells.frames import spelled
from steelyard.cells.levels import tidied
from steelyard.cells.roles import Role
from steelyard.cells.table import Table
from steelyard.features.parsing import parse
from steelyard.runtime.arrays import Floats
from steelyard.runtime.errors import InputError, note
from steelyard.validation.examples import Examples
from steelyard.workflows.dataset import Dataset

if TYPE_CHECKING:
    from steelyard.features.text.vectorizer import TextVectorizer


@dataclass(frozen=True)
class FileFacts:
    name: str
    label: str
    unlabelled: int
    synthetic: int
    """How many rows were left out as the work of `steelyard balance`."""

    table: Table | None
    """The examples as written, if they were kept."""

    ids: Sequence[str] = ()
    """The columns that were set aside as IDs."""


def name_keys(table: Table, column: str) -> Floats:
    """A number for each name in a column, the same in every file. NaN where there is none."""
    cells = table.cells[column]
    if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary, pl.Null):
        return np.full(len(cells), np.nan)
    names = tidied(spelled(cells))
    blank = (names.fill_null("") == "").to_numpy()
    return np.where(blank, np.nan, names.hash().to_numpy() >> np.uint64(11))


def examples_of(
    dataset: Dataset,
    vectorizer: "TextVectorizer | None" = None,
    n_jobs: int | None = -1,
    embeddings: str | None = None,
) -> Examples:
    parsed = parse(dataset.parsed(vectorizer, n_jobs), n_jobs=n_jobs, embeddings=embeddings)
    parsed = replace(parsed, stated=dataset.stated)
    examples = Examples.of(parsed, dataset.y, dataset.weights, dataset.groups, dataset.time)
    ids = [name for name, role in dataset.roles.items() if role is Role.ID]
    table = dataset.as_read.as_written(ids)
    keys = {name: name_keys(table, name) for name in ids}
    written = {name: table.cells[name] for name in ids}
    return replace(examples, identifiers=keys, written_ids=written)


def file_examples(
    dataset: Dataset,
    vectorizer: "TextVectorizer | None" = None,
    n_jobs: int | None = -1,
    keep_cells: bool = False,
    embeddings: str | None = None,
) -> tuple[Examples, FileFacts]:
    """The real rows. Each method balances its own training part."""
    real, name = dataset.without_synthetic(), dataset.as_read.origin.name
    if n_synthetic := int(dataset.synthetic.sum()):
        note(f"Left out {n_synthetic:,} synthetic row(s): training balances within its own split.")
    examples = examples_of(real, vectorizer, n_jobs, embeddings)
    if len(examples.classes) < 2:
        raise InputError(
            f"{name} has only one class, {examples.classes.tolist()[0]!r}. "
            "Add rows of another class, or name another column with --label."
        )
    cells = real.table if keep_cells else None
    return examples, FileFacts(
        name, real.label, real.unlabelled, n_synthetic, cells, list(examples.identifiers)
    )
