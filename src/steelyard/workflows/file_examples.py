"""A training file as examples, for the commands that fit models on one."""

from dataclasses import dataclass

from steelyard.cells.table import Table
from steelyard.features.parsing import parse
from steelyard.features.text.vectorizer import TextVectorizer
from steelyard.runtime.errors import InputError, note
from steelyard.validation.examples import Examples
from steelyard.workflows.dataset import Dataset


@dataclass(frozen=True)
class FileFacts:
    name: str
    label: str
    unlabelled: int
    synthetic: int
    """How many rows were left out as the work of `steelyard balance`."""

    table: Table | None
    """The examples as written, if they were kept."""


def file_examples(
    dataset: Dataset,
    vectorizer: TextVectorizer | None = None,
    n_jobs: int | None = -1,
    keep_cells: bool = False,
    embeddings: str | None = None,
) -> tuple[Examples, FileFacts]:
    """The real rows. Each method balances its own training part."""
    real, name = dataset.without_synthetic(), dataset.table.origin.name
    if n_synthetic := int(dataset.synthetic.sum()):
        note(f"Left out {n_synthetic:,} synthetic row(s): training balances within its own split.")
    parsed = parse(real.parsed(vectorizer, n_jobs), n_jobs=n_jobs, embeddings=embeddings)
    examples = Examples.of(parsed, real.y, real.weights, real.groups, real.time)
    if len(examples.classes) < 2:
        raise InputError(
            f"{name} has only one class, {examples.classes.tolist()[0]!r}. "
            "Add rows of another class, or name another column with --label."
        )
    cells = real.table if keep_cells else None
    return examples, FileFacts(name, real.label, real.unlabelled, n_synthetic, cells)
