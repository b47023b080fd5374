"""`steelyard compare`."""

from dataclasses import replace
from typing import Annotated

import typer

from steelyard.cells.options import ReadOptions
from steelyard.cli import goals
from steelyard.cli.multilabel import refuses_multilabel
from steelyard.cli.options import (
    Data,
    Embeddings,
    Gap,
    Group,
    Jobs,
    Json,
    KnownEntities,
    Label,
    Quiet,
    Repeats,
    Report,
    Seed,
    Time,
    Weight,
)
from steelyard.cli.reading import reads_files
from steelyard.runtime.output import check_outputs


@reads_files
@refuses_multilabel("its methods give each row one class")
def compare(
    data: Data,
    label: Label = None,
    method: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Run only these; repeat it or use commas. Or: all."),
    ] = None,
    report: Report = None,
    metric: goals.Metric = None,
    positive: goals.Positive = None,
    costs: goals.Costs = None,
    folds: Annotated[
        int | None,
        typer.Option(metavar="N", help="By default 5 or, past 50,000 rows, one hold-out."),
    ] = None,
    repeats: Repeats = 1,
    group: Group = None,
    known_entities: KnownEntities = False,
    time: Time = None,
    gap: Gap = None,
    weight: Weight = None,
    embeddings: Embeddings = None,
    seed: Seed = 0,
    jobs: Jobs = -1,
    json: Json = False,
    quiet: Quiet = False,
    *,
    options: ReadOptions,
) -> None:
    """Run the remedies for imbalance on the same folds, and say which differences are noise.

    \b
    Examples:
      steelyard compare payments.csv --label fraud --report remedies.html
      steelyard compare payments.csv --label fraud --metric average_precision --time paid_at
      steelyard compare payments.csv --label fraud --method nothing,forest,smote-forest
    """
    check_outputs([report], [data, costs])
    from steelyard.cli.console import session, show, show_json
    from steelyard.comparison import compare as comparison
    from steelyard.comparison.display import leaderboard_view, train_arguments, write_leaderboard
    from steelyard.validation.schemes import Validation
    from steelyard.workflows.dataset import load_dataset
    from steelyard.workflows.file_examples import file_examples

    with session(quiet):
        names = [name.strip() for given in method or () for name in given.split(",")]
        scheme = Validation("auto", repeats=repeats, gap=gap or 0, known_entities=known_entities)
        if folds is not None:
            scheme = replace(scheme, method="kfold", folds=folds)
        scheme.check(timed=time is not None)
        goal = goals.goal_parameters(metric, positive, costs=costs)
        dataset = load_dataset(data, label, options, group=group, time=time, weight=weight)
        examples = file_examples(dataset, n_jobs=jobs, embeddings=embeddings)[0]
        del dataset
        board = comparison.compare(
            examples,
            None,
            names or None,
            validation=scheme,
            n_jobs=jobs,
            random_state=seed,
            **goal,
        )
        arguments = train_arguments(
            data,
            label=label,
            metric=metric,
            positive=positive,
            costs=costs,
            group=group,
            known_entities=known_entities,
            time=time,
            gap=gap,
            weight=weight,
            embeddings=embeddings,
        )
        arguments += options.flags()
        if report:
            title = "Remedies" if str(data) == "-" else data.resolve().name
            write_leaderboard(board, report, title, arguments)
    if json:
        show_json(board.to_dict())
    else:
        show(leaderboard_view(board, arguments))
