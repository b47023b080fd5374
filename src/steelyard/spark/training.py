"""`train --spark`: a Parquet folder read and checked, for the training run."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyspark.sql import SparkSession

from steelyard.cells.conventions import TrainingFile
from steelyard.cells.inference import typed_columns
from steelyard.cells.label_column import choose_label, read_labels
from steelyard.cells.options import ReadOptions
from steelyard.cells.reader import ColumnReader
from steelyard.cells.roles import Role, checked_roles
from steelyard.decisions.classifier import DecidingClassifier
from steelyard.decisions.tuned import TunedClassifier
from steelyard.features.parsed import Parsed
from steelyard.features.schema import Schema
from steelyard.features.set_aside import set_aside
from steelyard.features.tables import schema_of
from steelyard.features.text.vectorizer import TextVectorizer
from steelyard.runtime import progress
from steelyard.runtime.errors import InputError, note
from steelyard.runtime.output import PathLike
from steelyard.sampling.provenance_columns import PROVENANCE_COLUMNS, SYNTHETIC
from steelyard.spark.blocks import stored_blocks
from steelyard.spark.frame_columns import Labels, on_a_sample, parse_part, serial_numbers
from steelyard.spark.groups import with_leak_groups
from steelyard.spark.growing import TASK_MEGABYTES
from steelyard.spark.leaks import SampleCheck
from steelyard.spark.parquet import ROW, ParquetFolder
from steelyard.spark.resampling import real_rows
from steelyard.spark.tasks import merged
from steelyard.spark.training_set import SparkSet
from steelyard.validation.schemes import Validation
from steelyard.validation.sketch import RowSketch
from steelyard.workflows.file_examples import FileFacts
from steelyard.workflows.training import TrainingRun, run_training

MEMORY_SETTING = "spark.steelyard.taskMegabytes"


@dataclass(frozen=True)
class TrainOptions:
    """What to learn from. Columns go by name."""

    path: PathLike
    label: str | None
    group: str | None
    weight: str | None
    options: ReadOptions
    vectorizer: TextVectorizer


def train_folder(
    spark: SparkSession, method: DecidingClassifier, request: TrainOptions, validation: Validation
) -> tuple[TrainingRun, FileFacts]:
    """``method`` wraps a forest, and ``validation`` is a hold-out."""
    assert isinstance(method, TunedClassifier)
    whole, options = ParquetFolder.open(spark, request.path), request.options
    folder = replace(whole, frame=real_rows(whole.frame))
    group, weight = (name and folder.find(name) for name in (request.group, request.weight))
    label = folder.find(request.label) if request.label else _chosen_label(folder, group, weight)
    if label in (group, weight):
        raise InputError(f"Column {label!r} is the label, and can have no other use. Name another.")
    given = checked_roles(
        {folder.find(n): role for n, role in options.roles.items()}, folder.columns
    )
    added = [name for name in folder.columns if name.startswith("steelyard_")]
    unused = {label, *added, *{group, weight}.difference(given)}
    names = [name for name in folder.columns if name not in unused]
    if not names:
        raise InputError(f"{request.path} has no column to learn from beside {label!r}.")

    def read_distinct(values: list[Any]) -> tuple[Any, NDArray[np.bool_]]:
        cells = pa.table({label: values, ROW: np.arange(len(values))})
        return read_labels(folder.as_table(cells), label, options)

    labels = Labels.of(folder.frame, label, read_distinct)
    synthetic = whole.frame.count() - folder.frame.count() if SYNTHETIC in folder.columns else 0
    for count, why in (
        (labels.unlabelled, "row(s) with no label"),
        (synthetic, "synthetic row(s)"),
    ):
        if count:
            note(f"Left out {count:,} {why}.")
    method.goal_of(labels.classes, labels.counts.astype(np.float64))
    schema, as_table = _schema(folder, names, given, label, request), folder.as_table

    def read(rows: pa.RecordBatch | pa.Table) -> Parsed:
        parsed = parse_part(as_table(rows.select([*names, ROW])), schema, options)
        return replace(parsed, stated=frozenset(given))

    with progress.task("Checking a sample for leaks"):
        check = SampleCheck.of(folder, read, labels, label, group, validation)
    frame, group = check.grouped(folder.frame, group, schema.having(Role.TEXT))
    megabytes = float(spark.conf.get(MEMORY_SETTING, None) or TASK_MEGABYTES)
    with stored_blocks(
        frame,
        [*names, ROW],
        lambda batch: set_aside(read(batch), check.columns("serial_numbers")),
        labels,
        label,
        weight,
        group,
    ) as stored:
        with progress.task("Reading rows on Spark"):
            real = stored.map(check.applied).filter(lambda block: len(block.codes) > 0)
            blocks = with_leak_groups(real, int(labels.counts.sum()), bool(group), checked=True)
        rows = SparkSet(
            method, blocks, labels.classes, validation, check.leaks, bool(group), megabytes
        )
        run = run_training(rows)
        if not check.natural:
            run.model.remember(merged(stored.map(check.sketch), RowSketch.merge))
    return run, FileFacts(str(request.path), label, labels.unlabelled, synthetic, None)


def _chosen_label(folder: ParquetFolder, *steering: str | None) -> str:
    others, as_table = {*filter(None, steering), *PROVENANCE_COLUMNS}, folder.as_table
    return on_a_sample(
        folder.frame,
        folder.frame.columns,
        lambda rows: choose_label(as_table(rows), others),
    )


def _schema(
    folder: ParquetFolder,
    names: list[str],
    given: dict[str, Role],
    label: str,
    request: TrainOptions,
) -> Schema:
    """Roles and styles are settled on a sample, and then hold for every batch."""
    as_table, file = folder.as_table, TrainingFile(label, tuple(folder.columns))
    given = {name: Role(role) for name, role in serial_numbers(folder.frame, names).items()} | given

    def settle(rows: pa.Table) -> Schema:
        reader = ColumnReader(request.options)
        frame, roles = typed_columns(as_table(rows), names, given, reader)
        return schema_of(roles, reader.conventions(file), request.vectorizer, frame=frame)

    return on_a_sample(folder.frame, [*names, ROW], settle, by=names)
