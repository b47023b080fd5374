"""`steelyard balance`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from steelyard.cells.options import ReadOptions
from steelyard.cli.multilabel import refuses_multilabel
from steelyard.cli.options import Data, Jobs, Json, Label, Quiet, Seed
from steelyard.cli.reading import reads_files
from steelyard.runtime.errors import InputError

METHODS = {
    "arsa": "ARSABM",
    "oversample": "RandomOverSampler",
    "smote": "SMOTE",
    "borderline-smote": "BorderlineSMOTE",
    "adasyn": "ADASYN",
    "svm-smote": "SVMSMOTE",
    "kmeans-smote": "KMeansSMOTE",
    "undersample": "RandomUnderSampler",
    "near-miss": "NearMiss",
    "cluster-centroids": "ClusterCentroids",
    "instance-hardness": "InstanceHardnessThreshold",
    "tomek": "TomekLinks",
    "enn": "EditedNearestNeighbours",
    "repeated-enn": "RepeatedEditedNearestNeighbours",
    "all-knn": "AllKNN",
    "condensed": "CondensedNearestNeighbour",
    "one-sided": "OneSidedSelection",
    "neighbourhood-cleaning": "NeighbourhoodCleaningRule",
    "smote-enn": "SMOTEENN",
    "smote-tomek": "SMOTETomek",
}


@reads_files
@refuses_multilabel("a new row for one label would change the others' counts")
def balance(
    data: Data,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The table to write, or -.")
    ],
    label: Label = None,
    method: Annotated[
        str, typer.Option(metavar="NAME", help=f"One of {', '.join(METHODS)}.")
    ] = "arsa",
    threshold: Annotated[
        float | None,
        typer.Option(
            metavar="X", help="For arsa, the balance at which to stop; 1 is equal classes."
        ),
    ] = None,
    ratio: Annotated[
        float | None,
        typer.Option(metavar="X", help="For the others, the smallest class over the largest."),
    ] = None,
    seed: Seed = 0,
    jobs: Jobs = -1,
    json: Json = False,
    quiet: Quiet = False,
    *,
    options: ReadOptions,
) -> None:
    """Write a balanced copy of a table, with columns that say where each row came from.

    This is for other tools: `steelyard train` balances by itself, after it has held rows out.

    \b
    Examples:
      steelyard balance payments.csv --label fraud -o balanced.csv
      steelyard balance payments.csv --label fraud --method smote --ratio 0.25 -o balanced.parquet
    """

    from steelyard.cli.console import session
    from steelyard.files.reading import read_table
    from steelyard.files.writers import check_table_output, write_table
    from steelyard.runtime import progress
    from steelyard.workflows.balancing import balance_dataset
    from steelyard.workflows.dataset import dataset_of

    check_table_output(output, [data])
    piped = str(output) == "-"
    if piped and json:
        raise InputError("The table and --json cannot both go to standard output. Name a file.")
    sampler = _sampler(method, threshold, ratio, seed, jobs)
    with session(quiet):
        # Every cell is copied as written, so parsing numbers while reading would save nothing.
        table = read_table(data, replace(options, expected=(label,) if label else ()))
        dataset = dataset_of(table, label, options)
        with progress.task("Balancing"):
            result = balance_dataset(dataset, sampler)
        with progress.task("Writing"):
            write_table([result.cells], output, dataset.as_read.untyped)
    if not piped:
        _summarise(result, json)


def _sampler(
    method: str, threshold: float | None, ratio: float | None, seed: int, jobs: int
) -> Any:
    import steelyard
    from steelyard.sampling.base import Cleaner

    if method not in METHODS:
        raise InputError(f"There is no method {method!r}. Choose from {', '.join(METHODS)}.")
    sampler = getattr(steelyard, METHODS[method])()
    if threshold is not None and method != "arsa":
        raise InputError("--threshold is for --method arsa. The others take --ratio.")
    if ratio is not None and (method == "arsa" or isinstance(sampler, Cleaner)):
        raise InputError(f"--method {method} takes no --ratio. Leave it out, or use smote.")
    given = {
        "threshold": threshold,
        "sampling_strategy": ratio,
        "random_state": seed,
        "n_jobs": jobs,
    }
    names = [name for name in sampler.get_params() if given.get(name) is not None]
    return sampler.set_params(**{name: given[name] for name in names})


def _summarise(result: Any, json: bool) -> None:
    from steelyard.cli.console import show, show_json
    from steelyard.report.terminal import table
    from steelyard.sampling.balance import balance_of, ratio_of

    stages = {"before": result.before, "after": result.after}
    labels = [str(label) for label in result.classes.tolist()]
    balances = {stage: balance_of(rows) for stage, rows in stages.items()}
    ratios = {stage: ratio_of(rows) for stage, rows in stages.items()}
    if json:
        counts = {
            stage: dict(zip(labels, rows.tolist(), strict=True)) for stage, rows in stages.items()
        }
        show_json({"balance": balances, "imbalance_ratio": ratios, "counts": counts})
        return
    rows = [(name, *(f"{n[code]:,}" for n in stages.values())) for code, name in enumerate(labels)]
    figures = [
        ("Balance", *(f"{value:.3f}" for value in balances.values())),
        ("Imbalance ratio", *(f"{value:,.1f}:1" for value in ratios.values())),
    ]
    show(table(["Class", "Before", "After"], rows), "", table(["", "Before", "After"], figures))
