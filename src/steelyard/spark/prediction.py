"""`predict --spark`: a folder of Parquet files, with a saved model's answers added."""

import shutil
from pathlib import Path

import pyarrow as pa
from pyspark.sql import Observation, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from steelyard.cells.options import ReadOptions
from steelyard.cells.table import Table
from steelyard.monitoring.drift import InputCheck
from steelyard.runtime import progress
from steelyard.runtime.errors import InputError, note
from steelyard.runtime.output import PathLike, partial_beside
from steelyard.spark.parquet import ROW, ParquetFolder
from steelyard.spark.tasks import column, in_one_task, shipped, with_answers
from steelyard.workflows.model_inputs import batches_for
from steelyard.workflows.prediction import (
    PredictOptions,
    answers_for,
    load_to_predict,
    note_abstentions,
    unused_names,
)

_ROWS_CHECKED = 400


def check_output_folder(output: PathLike | None, data: PathLike) -> Path:
    if output is None or str(output) == "-":
        raise InputError(
            "With --spark the answers go to a folder of Parquet files. Pass -o FOLDER."
        )
    target = Path(output).resolve()
    if target.exists() and not (target.is_dir() and not any(target.iterdir())):
        raise InputError(f"{output} exists already. Name a new folder, or remove it.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {output}: there is no folder {target.parent}. Create it.")
    if Path(data).resolve() in target.parents:
        raise InputError(f"{output} would become part of the input. Name a folder outside it.")
    return target


def predict_folder(
    spark: SparkSession,
    model_path: PathLike,
    data: PathLike,
    output: PathLike | None,
    options: ReadOptions,
    extras: PredictOptions,
) -> int:
    """Write the rows in order, and return how many. The folder appears whole or not at all."""
    target = check_output_folder(output, data)
    model = shipped(spark, load_to_predict(model_path, options, extras))

    def answers(table: Table) -> pa.Table:
        batches = batches_for(model.value, iter([table]), options)
        parsed = (model.value.encoder_.parse(X) for _, X in batches)
        return pa.concat_tables(answers_for(model.value, X, extras).to_arrow() for X in parsed)

    def problems(rows: pa.Table) -> list[str | None]:
        check = InputCheck(model.value)
        for _, X in batches_for(model.value, iter([as_table(rows)]), options):
            check.add(model.value.encoder_.parse(X))
        return [check.message()]

    kinds = ParquetFolder.open(spark, data).peek(lambda table: answers(table).schema)
    folder = ParquetFolder.open(spark, data, in_order=True)
    names, as_table = unused_names(kinds.names, folder.columns), folder.as_table
    signed = (pa.int64() if pa.types.is_unsigned_integer(kind) else kind for kind in kinds.types)
    schema = from_arrow_schema(pa.schema(zip(names, signed, strict=True)))
    wanted = to_arrow_schema(schema)

    def answer(batch: pa.RecordBatch) -> pa.Table:
        return answers(as_table(batch)).rename_columns(names).cast(wanted)

    seen = Observation()
    scored = with_answers(folder.frame, folder.frame.columns, answer, schema).drop(ROW)
    scored = scored.observe(
        seen, F.count("*").alias("rows"), F.count(column(names[0])).alias("answered")
    )
    partial = partial_beside(target)
    try:
        with progress.task("Scoring rows on Spark"):
            scored.write.parquet(f"file://{partial}")
        partial.replace(target)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    if seen.get["rows"]:
        sample = folder.frame.sample(fraction=min(_ROWS_CHECKED / seen.get["rows"], 1.0), seed=0)
        for message in filter(None, in_one_task(sample, problems) or ()):
            note(message)
    note_abstentions(seen.get["rows"] - seen.get["answered"], seen.get["rows"])
    return int(seen.get["rows"])
