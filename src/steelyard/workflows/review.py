"""A file's rows in the order in which to check their labels, or to label them."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy import sparse as sp

from steelyard.archive.model_file import load
from steelyard.base.next_to_label import shortlist, shortlist_size
from steelyard.cells.conventions import TrainingFile
from steelyard.cells.label_column import read_labels
from steelyard.cells.names import match_names
from steelyard.cells.options import Format, ReadOptions
from steelyard.cells.table import Table
from steelyard.decisions.classifier import decide
from steelyard.files import corpus
from steelyard.files.writers import check_table_output, write_table
from steelyard.review.label_errors import find_label_errors
from steelyard.runtime.errors import InputError, note
from steelyard.runtime.output import PathLike
from steelyard.workflows.dataset import load_dataset
from steelyard.workflows.file_examples import file_examples
from steelyard.workflows.model_inputs import batches_for, schema_of_model
from steelyard.workflows.prediction import unused_names


class ReviewCounts(NamedTuple):
    written: int
    suspected: int


def review_labels(
    path: PathLike,
    output: PathLike | None,
    options: ReadOptions,
    *,
    label: str | None = None,
    group: str | None = None,
    count: int | None = None,
    embeddings: str | None = None,
    n_jobs: int = -1,
    seed: int = 0,
) -> ReviewCounts:
    """Write the labelled rows, the likeliest wrong label first."""
    check_table_output(output, [path])
    dataset = load_dataset(path, label, options, group=group)
    examples, facts = file_examples(dataset, None, n_jobs, keep_cells=True, embeddings=embeddings)
    errors = find_label_errors(examples, None, n_jobs=n_jobs, random_state=seed)
    assert facts.table is not None
    table = facts.table.take(errors.rows[:count])
    added = {
        "suspected": np.arange(len(table)) < errors.n_suspected,
        "suggested": errors.suggested[:count].tolist(),
        "suggested_probability": errors.suggested_probabilities[:count],
        "label_probability": errors.label_probabilities[:count],
    }
    _write(table, added, output)
    return ReviewCounts(len(table), errors.n_suspected)


def choose_rows(
    model_path: PathLike,
    path: PathLike,
    output: PathLike | None,
    options: ReadOptions,
    count: int,
    label: str | None = None,
) -> int:
    """Write the rows to label next, best first. Only a shortlist is held in memory."""
    check_table_output(output, [model_path, path])
    model = load(model_path)
    trained_on = schema_of_model(model).conventions.file
    kept: tuple[Table, Any] | None = None
    # The shortlist is scored again at each cut, so small batches gather between cuts.
    n_labelled, most_held = 0, 3 * shortlist_size(count)
    for table, X in batches_for(model, path, options):
        column = table.find(label) if label else _label_column(table, trained_on)
        if column:
            rows = np.flatnonzero(~read_labels(table, column, options, model.classes_)[1])
            n_labelled += len(table) - len(rows)
            table, X = table.take(rows), X[rows]
        if not len(table):
            continue
        table, X = kept = (table, X) if kept is None else _stacked(kept, (table, X))
        if len(table) > most_held:
            rows = shortlist(model, X, count)
            kept = table.take(rows), X[rows]
    if kept is None:
        raise InputError(
            f"No row of {path} lacks a label. To check the labels, leave out --model; to choose "
            "among all its rows, remove the label column."
        )
    if n_labelled:
        note(f"Passed over {n_labelled:,} row(s) that have a label.")
    table, X = kept
    rows = model.next_to_label(X, count)
    answers = decide(model, X[rows])
    added = {
        "suggested": model.classes_.take(answers.codes).tolist(),
        "suggested_probability": answers.confidence,
    }
    _write(table.take(rows), added, output)
    return len(rows)


def _label_column(table: Table, trained_on: TrainingFile | None) -> str | None:
    """A folder, LIBSVM or fastText puts something in a label's place even where none is known."""
    if not trained_on or table.origin.format in (Format.FOLDER, Format.LIBSVM, Format.FASTTEXT):
        return None
    return match_names([trained_on.label], table.cells.columns).get(trained_on.label)


def _stacked(first: tuple[Table, Any], second: tuple[Table, Any]) -> tuple[Table, Any]:
    tables, parts = (first[0], second[0]), [first[1], second[1]]
    cells = pl.concat([it.cells for it in tables], how="diagonal_relaxed")
    table = replace(tables[0], cells=cells, rows=np.concatenate([it.rows for it in tables]))
    if sp.issparse(parts[0]):
        return table, sp.vstack(parts, format="csr")
    return table, pl.concat(parts, how="vertical_relaxed")


def _write(table: Table, added: dict[str, Any], output: PathLike | None) -> None:
    """A document is named by its file, and not copied."""
    is_folder = table.origin.format is Format.FOLDER
    cells = table.cells.drop(corpus.TEXT) if is_folder else table.cells
    columns = pl.DataFrame(added if is_folder else {"input_row": table.rows} | added)
    columns.columns = unused_names([f"steelyard_{it}" for it in columns.columns], cells.columns)
    write_table([cells.hstack(columns)], output, table.untyped)
