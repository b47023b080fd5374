"""`steelyard reproduce`."""

from pathlib import Path
from typing import Annotated

import typer

from steelyard.cells.options import ReadOptions
from steelyard.cli.options import Jobs, Json, Label, Quiet, Seed
from steelyard.cli.reading import reads_files
from steelyard.runtime.errors import InputError


@reads_files
def reproduce(
    corpus: Annotated[
        Path,
        typer.Argument(
            metavar="CORPUS",
            help="A folder with one subfolder of text files per class, or a table of texts.",
        ),
    ],
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="FOLDER", help="For the figures, runs and page."),
    ],
    label: Label = None,
    paper_only: Annotated[
        bool, typer.Option("--paper-only", help="Leave out other remedies and the sweeps.")
    ] = False,
    ratio: Annotated[
        int, typer.Option(metavar="N", min=2, help="Commonest class to rarest, once imbalanced.")
    ] = 10,
    repeats: Annotated[
        int, typer.Option(metavar="N", min=2, max=1000, help="Splits to average over.")
    ] = 5,
    trees: Annotated[int, typer.Option(metavar="N", min=1, help="Trees in each forest.")] = 250,
    max_depth: Annotated[int, typer.Option(metavar="N", min=1, help="Their depth.")] = 10,
    seed: Seed = 0,
    jobs: Jobs = -1,
    json: Json = False,
    quiet: Quiet = False,
    *,
    options: ReadOptions,
) -> None:
    """Run the ARSA-BM paper's experiment, and judge its claims.

    If it is interrupted, the same command carries on from the last finished run.

    \b
    Examples:
      steelyard reproduce sogouc/ --encoding gb18030 --encoding-errors replace -o experiment
      steelyard reproduce news.parquet --label topic --paper-only -o experiment
    """

    from steelyard.cli.console import say, session, show, show_json
    from steelyard.features.parsing import parse
    from steelyard.paper.experiment import RUNS_FILE, run_experiment
    from steelyard.paper.page import PAGE_FILE, results_dict, results_view, write_results
    from steelyard.workflows.dataset import load_dataset

    _check_folder(output, corpus, RUNS_FILE, PAGE_FILE)
    with session(quiet):
        dataset = load_dataset(corpus, label, options)
        parsed, y = parse(dataset.X, dataset.roles, n_jobs=jobs), dataset.y
        del dataset
        results = run_experiment(
            parsed,
            y,
            output,
            jobs,
            ratio=ratio,
            repeats=repeats,
            trees=trees,
            max_depth=max_depth,
            seed=seed,
            extended=not paper_only,
        )
        write_results(results, corpus.resolve().name, output)
    if json:
        show_json(results_dict(results))
    else:
        show(results_view(results))
    if not quiet:
        say(f"Wrote {output / PAGE_FILE}, with the figures and {RUNS_FILE} beside it.")


def _check_folder(folder: Path, corpus: Path, runs_file: str, page_file: str) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder to write in.")
    if folder.resolve().is_relative_to(corpus.resolve()):
        raise InputError(f"{folder} is in the corpus, and would be read as a class. Name another.")
    if (folder / page_file).exists() and not (folder / runs_file).exists():
        raise InputError(f"{folder} holds another {page_file}. Name another output folder.")
