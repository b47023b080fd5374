"""`steelyard predict`."""

from pathlib import Path
from typing import Annotated

import typer

from steelyard.cells.options import ReadOptions
from steelyard.cli.goals import Coverage
from steelyard.cli.multilabel import or_multilabel
from steelyard.cli.options import Data, Model, Quiet
from steelyard.cli.reading import reads_files
from steelyard.cli.spark import Spark, spark_session


@reads_files
@or_multilabel
def predict(
    model: Model,
    data: Data,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="A .csv, .tsv, .jsonl, .parquet or .xlsx file. By default, CSV on stdout.",
        ),
    ] = None,
    top_k: Annotated[
        int, typer.Option(metavar="K", min=0, help="Add the answer and its runners-up, K in all.")
    ] = 0,
    reasons: Annotated[
        int, typer.Option(metavar="N", min=0, help="Add the N features that counted most.")
    ] = 0,
    min_confidence: Annotated[
        float | None,
        typer.Option(metavar="P", min=0, max=1, help="Abstain on answers less likely than this."),
    ] = None,
    coverage: Coverage = None,
    shap: Annotated[bool, typer.Option("--shap", help="Add each column's SHAP value.")] = False,
    shap_class: Annotated[
        str | None,
        typer.Option(
            metavar="LABEL",
            help="Add SHAP values for this class, not the positive class or the answer.",
        ),
    ] = None,
    background: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Add SHAP values estimated against this file, not the training rows.",
        ),
    ] = None,
    spark: Spark = None,
    quiet: Quiet = False,
    *,
    options: ReadOptions,
) -> None:
    """Write the rows of DATA with a prediction and each class's probability.

    Columns are found by name, and others are carried through. DATA may be larger than memory.

    \b
    Examples:
      steelyard predict fraud.steelyard today.csv -o scored.csv
      steelyard predict news.steelyard articles/ --top-k 3 --reasons 5
      steelyard predict fraud.steelyard big.csv.gz --min-confidence 0.9 -o scored.parquet
    """

    from steelyard.cli.console import say, session
    from steelyard.workflows.prediction import PredictOptions, predict_file

    extras = PredictOptions(top_k, reasons, min_confidence, shap, shap_class, background, coverage)
    with session(quiet):
        if spark:
            with spark_session(spark) as cluster:
                from steelyard.spark.prediction import predict_folder

                n_rows = predict_folder(cluster, model, data, output, options, extras)
        else:
            n_rows = predict_file(model, data, output, options, extras)
    if output and str(output) != "-" and not quiet:
        say(f"Wrote {n_rows:,} rows to {output}.")
