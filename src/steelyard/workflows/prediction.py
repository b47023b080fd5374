"""A saved model's answers for each row of a file, a batch at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, count
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from steelyard.archive.model_file import load
from steelyard.base.explaining import Reason
from steelyard.cells.matching import name_key
from steelyard.cells.options import Format, ReadOptions
from steelyard.cells.table import Table
from steelyard.decisions.classifier import abstains, decide
from steelyard.decisions.set_columns import set_columns
from steelyard.files import corpus
from steelyard.files.writers import check_table_output, write_table
from steelyard.monitoring.drift import InputCheck
from steelyard.runtime.errors import note
from steelyard.runtime.output import PathLike
from steelyard.runtime.threads import one_ahead
from steelyard.workflows.model_inputs import batches_for, parsed_batch
from steelyard.workflows.shap_columns import set_background_from_file, shap_columns


@dataclass(frozen=True)
class PredictOptions:
    """What to add beside each row's prediction and probabilities."""

    top_k: int = 0
    reasons: int = 0
    min_confidence: float | None = None
    shap: bool = False
    shap_class: str | None = None
    background: PathLike | None = None
    """Either of these two implies ``shap``."""

    coverage: str | None = None


def load_to_predict(path: PathLike, options: ReadOptions, extras: PredictOptions) -> Any:
    model = load(path)
    if extras.background is not None:
        set_background_from_file(model, extras.background, options)
    return model


def predict_file(
    model_path: PathLike,
    path: PathLike,
    output: PathLike | None,
    options: ReadOptions,
    extras: PredictOptions,
) -> int:
    """Write the rows of ``path`` with the model's answers, and return how many there were."""
    check_table_output(output, [model_path, path, extras.background or path])
    model = load_to_predict(model_path, options, extras)
    batches = batches_for(model, path, options)
    first = next(batches)
    untyped, batches = first[0].untyped, chain([first], batches)
    n_rows = n_abstained = 0
    check = InputCheck(model)

    def answered() -> Iterator[Table]:
        nonlocal n_rows, n_abstained
        for table, X in batches:
            rows = parsed_batch(model, X)
            check.add(rows)
            answers = answers_for(model, rows, extras)
            n_rows += answers.height
            n_abstained += answers["prediction"].null_count()
            carried = _carried(table)
            answers.columns = unused_names(answers.columns, carried.columns)
            yield replace(table, cells=carried.hstack(answers))

    write_table(one_ahead(answered()), output, untyped)
    check.report()
    note_abstentions(n_abstained, n_rows)
    return n_rows


def note_abstentions(n_abstained: int, n_rows: int) -> None:
    if n_abstained:
        note(f"Abstained on {n_abstained:,} of {n_rows:,} rows, whose prediction is left empty.")


def _carried(table: Table) -> pl.DataFrame:
    """A document is named by its file, and not copied."""
    if table.origin.format is Format.FOLDER:
        return table.cells.drop(corpus.TEXT)
    return table.cells


def answers_for(model: Any, X: Any, extras: PredictOptions) -> pl.DataFrame:
    decisions = decide(model, X, extras.top_k, extras.min_confidence or 0.0, extras.reasons)
    classes = _labels(model.classes_)
    prediction = classes.gather(decisions.codes)
    columns: dict[str, Any] = {"prediction": prediction}
    if extras.min_confidence is not None or abstains(model):
        columns["prediction"] = prediction.set(pl.Series(decisions.abstained), None)
        columns |= {"abstained": decisions.abstained, "confidence": decisions.confidence}
    for label, probabilities in zip(
        classes.cast(pl.String), decisions.probabilities.T, strict=True
    ):
        columns[f"probability_{label}"] = probabilities
    if extras.coverage is not None:
        names = classes.cast(pl.String).to_list()
        columns |= set_columns(model, decisions.probabilities, names, extras.coverage)
    for rank, labels in enumerate(decisions.top_labels.T):
        columns[f"top_{rank + 1}"] = _labels(labels)
        columns[f"top_{rank + 1}_probability"] = decisions.top_probabilities[:, rank]
    if decisions.reasons is not None:
        columns["reasons"] = pl.Series(map(_in_words, decisions.reasons), dtype=pl.String)
    if extras.shap or extras.shap_class is not None or extras.background is not None:
        columns |= shap_columns(model, X, classes, decisions.codes, extras.shap_class)
    return pl.DataFrame(columns)


def _labels(labels: NDArray[Any]) -> pl.Series:
    return pl.Series(labels.tolist() if labels.dtype == object else np.ascontiguousarray(labels))


def _in_words(reasons: list[Reason]) -> str:
    return "; ".join(f"{feature} ({weight:+.3f})" for feature, weight in reasons)


def unused_names(names: list[str], taken: list[str]) -> list[str]:
    """The names, all with the same ending if the file has a column called by any of them."""
    keys = set(map(name_key, taken))
    endings = chain([""], (f"_{number}" for number in count(2)))
    ending = next(end for end in endings if keys.isdisjoint(name_key(n + end) for n in names))
    if ending:
        clash = next(name for name in names if name_key(name) in keys)
        note(
            f"The input already has a column {clash!r}, which is kept. "
            f"The new columns end in {ending}, as in {names[0] + ending!r}."
        )
    return [name + ending for name in names]
