"""`steelyard evaluate`."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from steelyard.cells.options import ReadOptions
from steelyard.cli.goals import Amount, Costs, Positive, Prevalence, goal_parameters
from steelyard.cli.multilabel import or_multilabel
from steelyard.cli.options import Data, Details, Json, Label, Quiet, Report, Weight
from steelyard.cli.reading import reads_files
from steelyard.cli.spark import Spark, spark_session
from steelyard.runtime.errors import InputError

if TYPE_CHECKING:
    from steelyard.report.sections import Section
    from steelyard.report.subject import Subject
    from steelyard.workflows.file_evaluation import EvaluateOptions, FileEvaluation
    from steelyard.workflows.paired_evaluation import PairedEvaluation


@reads_files
@or_multilabel
def evaluate(
    data: Data,
    label: Label = None,
    model: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE", help="A saved model. Give two, old then new, to compare them."
        ),
    ] = None,
    prediction: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN", help="A column of predicted classes. Give two to compare them."
        ),
    ] = None,
    score: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[CLASS=]COLUMN",
            help="The positive class's scores. Repeat it to give each class's.",
        ),
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(metavar="X", help="Flag rows from this score; 0.5 for probabilities."),
    ] = None,
    metric: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="What decides between two. By default the newer's goal."),
    ] = None,
    by: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Also give results for each value, or each month."),
    ] = None,
    period: Annotated[
        str | None,
        typer.Option(
            metavar="SPAN", help="With --by: hour, day, week, month, quarter, year, or a number."
        ),
    ] = None,
    screening: Annotated[
        bool,
        typer.Option(
            "--screening", help="Show PPV, NPV, likelihood ratios, calibration and net benefit."
        ),
    ] = False,
    positive: Positive = None,
    weight: Weight = None,
    group: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Rows that share this value are alike, for intervals."),
    ] = None,
    prevalence: Prevalence = None,
    costs: Costs = None,
    amount: Amount = None,
    report: Report = None,
    details: Details = False,
    as_json: Json = False,
    spark: Spark = None,
    quiet: Quiet = False,
    *,
    options: ReadOptions,
) -> None:
    """Evaluate a saved model, or any tool's predictions or scores.

    Rows that the model was trained on are recognised and left out. DATA may be larger than memory.

    \b
    Examples:
      steelyard evaluate march.csv --model fraud.steelyard --report march.html
      steelyard evaluate march.csv --model old.steelyard --model new.steelyard --by country
      steelyard evaluate scored.csv --label truth --prediction guess --json
      steelyard evaluate scored.csv --label truth --score risk --positive fraud
      steelyard evaluate scored.csv --label truth --score p_cat --score p_dog --score p_bird
    """
    from steelyard.cli.console import session, show, show_json
    from steelyard.runtime.output import check_outputs

    models, predictions = model or [], prediction or []
    names = [*map(str, models), *predictions]
    if bool(models) == bool(predictions or score):
        raise InputError("Say what to judge: either --model, or --prediction, --score or both.")
    if len(names) > 2 or (len(names) == 2 and score):
        raise InputError("Compare two at a time, with no --score.")
    if metric and len(names) < 2:
        raise InputError("--metric decides between two. Give --model or --prediction twice.")
    if threshold is not None and (len(score or ()) != 1 or predictions):
        raise InputError("--threshold goes with one --score, and no --prediction.")
    if amount and not costs:
        raise InputError("--amount scales the costs of mistakes. Give --costs too.")
    if period and not by:
        raise InputError("--period divides the column of --by. Give --by too.")
    check_outputs([report], [data, *models, costs])

    from steelyard.decisions.cost_file import read_costs
    from steelyard.workflows.file_evaluation import EvaluateOptions

    with session(quiet), spark_session(spark) if spark else nullcontext() as cluster:
        prices = costs and read_costs(costs)
        shares = goal_parameters(prevalence=prevalence).get("prevalence")
        request = EvaluateOptions(
            data, label, positive, weight, prices, amount, options, group, shares, by, period
        )
        judges = [
            partial(_judged, cluster, path, column, score or (), threshold)
            for path, column in [*zip_longest(models, predictions)] or [(None, None)]
        ]
        title = "Evaluation" if str(data) == "-" else data.resolve().name
        if len(judges) == 2:
            from steelyard.archive.model_file import require_model_file
            from steelyard.workflows.paired_evaluation import evaluate_pair

            for path in models:
                require_model_file(path)
            pair = evaluate_pair(request, names, judges, metric)
            if report:
                _write_pair(pair, report, title, bool(models), by, screening)
            if as_json:
                show_json(pair.to_dict())
            else:
                show(*_pair_views(pair, bool(models), by, screening, details))
            return
        judged = judges[0](request)
        if report and not judged.evaluation.n_rows:
            raise InputError(f"There is nothing to report. {judged.leaks[0].message}")
        if report:
            from steelyard.report.html import Extras, write_report

            facts = {"Model": models[0].name if models else "", "Predictions": "".join(predictions)}
            facts |= {"Scores": ", ".join(score or ())}
            facts |= {"Weights": weight or "", "Costs": costs.name if costs else ""}
            extras = Extras(
                title=title,
                facts={name: value for name, value in facts.items() if value},
                notes=judged.notes,
                leaks=judged.leaks,
                describe_rows=judged.describe_rows,
                model=models[0] if models else None,
                aim=_subject(judged, None).aim,
                sections=_sections(judged, by, screening, plotted=True),
            )
            write_report(judged.evaluation, report, extras)
    if as_json:
        show_json(judged.to_dict())
    else:
        show(*_views(judged, by, screening, details, models[0] if models else None))


def _judged(
    cluster: Any,
    model: Path | None,
    prediction: str | None,
    scores: Sequence[str],
    threshold: float | None,
    request: "EvaluateOptions",
) -> "FileEvaluation":
    if cluster:
        from steelyard.spark.folder_evaluation import evaluate_folder

        return evaluate_folder(cluster, request, model, prediction, scores, threshold)
    if model:
        from steelyard.workflows.model_evaluation import evaluate_model

        return evaluate_model(model, request)
    from steelyard.workflows.column_evaluation import evaluate_columns

    return evaluate_columns(request, prediction, scores, threshold)


def _subject(judged: "FileEvaluation", model: Path | str | None) -> "Subject":
    from steelyard.report.subject import Aim, Subject

    aim = Aim(judged.goal, judged.stated_metric, judged.promises) if judged.goal else None
    return Subject(judged.evaluation, judged.leaks, None if model is None else str(model), aim=aim)


def _sections(
    judged: "FileEvaluation", by: str | None, screening: bool, plotted: bool = False
) -> list["Section"]:
    from steelyard.report.screening import screening_section
    from steelyard.report.segments import segments_section

    result = judged.evaluation
    sections = [screening_section(result, plotted)] if screening and result.n_rows else []
    return sections + ([segments_section(result, by)] if by and result.segments else [])


def _views(
    judged: "FileEvaluation",
    by: str | None,
    screening: bool,
    details: bool,
    model: Path | str | None,
) -> list[Any]:
    from steelyard.report.evaluation import section_view, subject_view

    summary = subject_view(_subject(judged, model), details)
    return [summary, *map(section_view, _sections(judged, by, screening))]


def _pair_views(
    pair: "PairedEvaluation", saved: bool, by: str | None, screening: bool, details: bool
) -> list[Any]:
    from steelyard.report.evaluation import section_view
    from steelyard.report.paired import comparison_section
    from steelyard.report.terminal import text

    views: list[Any] = []
    for name, judged in zip(pair.names, (pair.first, pair.second), strict=True):
        views += [text(""), text(name, "bold underline")]
        views += _views(judged, by, screening, details, name if saved else None)
    return [*views, section_view(comparison_section(pair.comparison, pair.names))]


def _write_pair(
    pair: "PairedEvaluation", path: Path, title: str, saved: bool, by: str | None, screening: bool
) -> None:
    from steelyard.report.page import write_sections
    from steelyard.report.paired import pair_sections

    both = pair.first, pair.second
    subjects = [
        _subject(it, name if saved else None) for it, name in zip(both, pair.names, strict=True)
    ]
    extras = [_sections(it, by, screening, plotted=True) for it in both]
    sections = pair_sections(pair.comparison, pair.names, subjects, extras)
    write_sections(path, title, " against ".join(pair.names), sections)
