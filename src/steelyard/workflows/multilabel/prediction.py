"""A multi-label model's answers for each row of a file, a batch at a time."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse as sp

from steelyard.cells.options import Format, ReadOptions
from steelyard.files import corpus
from steelyard.files.writers import write_table
from steelyard.monitoring.drift import InputCheck
from steelyard.multilabel.classifier import MultiLabelClassifier
from steelyard.runtime.output import PathLike
from steelyard.runtime.threads import one_ahead
from steelyard.workflows.model_inputs import batches_for
from steelyard.workflows.prediction import unused_names


def predict_file(
    model: MultiLabelClassifier,
    path: PathLike,
    output: PathLike | None,
    options: ReadOptions,
    top_k: int = 0,
    reasons: int = 0,
) -> int:
    """Write the rows of ``path`` with the model's answers, and return how many there were."""
    batches = batches_for(model, path, options)
    first, n_rows, check = next(batches), 0, InputCheck(model)

    def frames() -> Iterator[pl.DataFrame]:
        nonlocal n_rows
        for table, X in chain([first], batches):
            check.add(parsed := model.encoder_.parse(X))
            answers, carried = answers_for(model, parsed, top_k, reasons), table.cells
            if table.origin.format is Format.FOLDER:
                carried = carried.drop(corpus.TEXT)
            n_rows += answers.height
            answers.columns = unused_names(answers.columns, carried.columns)
            yield carried.hstack(answers)

    write_table(one_ahead(frames()), output, first[0].untyped)
    check.report()
    return n_rows


def answers_for(model: MultiLabelClassifier, X: Any, top_k: int, reasons: int) -> pl.DataFrame:
    """The prediction is a list, or is joined as the training file's labels were."""
    parsed, labels = model.encoder_.parse(X), pl.Series(model.classes_.tolist())
    probabilities = model.predict_proba(parsed)
    predicted = model.labels_at(probabilities)
    prediction = _as_lists(predicted.matrix, labels)
    if model.label_separator_:
        prediction = prediction.cast(pl.List(pl.String)).list.join(model.label_separator_)
    columns: dict[str, Any] = {"prediction": prediction}
    for label, column in zip(labels.cast(pl.String), probabilities.T, strict=True):
        columns[f"probability_{label}"] = column
    if top_k:
        for rank, codes in enumerate(np.argsort(-probabilities, kind="stable").T[:top_k], 1):
            columns[f"top_{rank}"] = labels.gather(codes)
            columns[f"top_{rank}_probability"] = probabilities[np.arange(len(codes)), codes]
    if reasons:
        explained = model.explain(parsed, reasons, predicted)
        columns["reasons"] = pl.Series(map(_in_words, explained), dtype=pl.String)
    return pl.DataFrame(columns)


def _as_lists(flags: sp.csr_array, labels: pl.Series) -> pl.Series:
    rows, codes = flags.nonzero()
    given = pl.DataFrame({"row": rows.astype(np.int64), "label": labels.gather(codes)})
    # A null for each row gives those with no label an empty list.
    every = pl.concat([pl.DataFrame({"row": np.arange(flags.shape[0])}), given], how="diagonal")
    return every.group_by("row", maintain_order=True).agg(pl.col("label").drop_nulls())["label"]


def _in_words(by_label: dict[Any, Any]) -> str:
    return " | ".join(
        f"{label}: " + "; ".join(f"{feature} ({weight:+.3f})" for feature, weight in reasons)
        for label, reasons in by_label.items()
    )
