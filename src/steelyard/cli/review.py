"""`steelyard review`."""

from pathlib import Path
from typing import Annotated

import typer

from steelyard.cells.options import ReadOptions
from steelyard.cli.multilabel import refuses_multilabel
from steelyard.cli.options import Data, Embeddings, Group, Jobs, Label, Quiet, Seed
from steelyard.cli.reading import reads_files
from steelyard.runtime.errors import InputError

_USUAL_BATCH = 100


@reads_files
@refuses_multilabel("it ranks rows by the doubt about their one class")
def review(
    data: Data,
    label: Label = None,
    model: Annotated[
        Path | None,
        typer.Option("--model", metavar="MODEL", help="Choose unlabelled rows for this model."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="A .csv, .tsv, .jsonl, .parquet or .xlsx file. By default, CSV on stdout.",
        ),
    ] = None,
    count: Annotated[
        int | None,
        typer.Option(
            "--count",
            "-n",
            metavar="N",
            min=1,
            help=f"How many rows to write. By default all, or {_USUAL_BATCH} with --model.",
        ),
    ] = None,
    group: Group = None,
    embeddings: Embeddings = None,
    seed: Seed = 0,
    jobs: Jobs = -1,
    quiet: Quiet = False,
    *,
    options: ReadOptions,
) -> None:
    """Rank the likely wrong labels in DATA or, with --model, choose the rows to label next.

    \b
    Examples:
      steelyard review tickets.csv --label team -o doubtful.xlsx
      steelyard review inbox.csv --model tickets.steelyard -n 300 -o to_label.csv
    """
    if model and (group or embeddings or seed):
        raise InputError(
            "--group, --embeddings and --seed are for checking labels. Leave them out, or --model."
        )
    from steelyard.cli.console import say, session
    from steelyard.runtime.threads import at_most
    from steelyard.workflows.review import choose_rows, review_labels

    with session(quiet), at_most(jobs):
        if model:
            written = choose_rows(model, data, output, options, count or _USUAL_BATCH, label)
            summary = f"Wrote {written:,} rows to label next."
        else:
            written, suspected = review_labels(
                data,
                output,
                options,
                label=label,
                group=group,
                count=count,
                embeddings=embeddings,
                n_jobs=jobs,
                seed=seed,
            )
            summary = (
                f"{suspected:,} label(s) look wrong. Wrote {written:,} rows, the likeliest first."
            )
    if not quiet:
        say(summary)
