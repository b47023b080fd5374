"""`steelyard evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from steelyard.cells.options import ReadOptions
from steelyard.cli.goals import Amount, Costs, Positive, Prevalence, goal_parameters
from steelyard.cli.multilabel import or_multilabel
from steelyard.cli.options import Data, Json, Label, Quiet, Report, Weight
from steelyard.cli.reading import reads_files
from steelyard.cli.spark import Spark, spark_session


@reads_files
@or_multilabel
def evaluate(
    data: Data,
    label: Label = None,
    model: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A saved model to score the rows with.")
    ] = None,
    prediction: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="A column of predicted classes.")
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
      steelyard evaluate scored.csv --label truth --prediction guess --json
      steelyard evaluate scored.csv --label truth --score risk --positive fraud
      steelyard evaluate scored.csv --label truth --score p_cat --score p_dog --score p_bird
    """
    from steelyard.cli.console import session, show, show_json
    from steelyard.runtime.errors import InputError
    from steelyard.runtime.output import check_outputs

    if (model is None) == (prediction is None and not score):
        raise InputError("Say what to judge: either --model, or --prediction, --score or both.")
    if threshold is not None and (len(score or ()) != 1 or prediction):
        raise InputError("--threshold goes with one --score, and no --prediction.")
    if amount and not costs:
        raise InputError("--amount scales the costs of mistakes. Give --costs too.")
    check_outputs([report], [data, model, costs])

    from steelyard.decisions.cost_file import read_costs
    from steelyard.report.evaluation import evaluation_view
    from steelyard.workflows.column_evaluation import evaluate_columns
    from steelyard.workflows.file_evaluation import EvaluateOptions

    with session(quiet):
        prices = costs and read_costs(costs)
        shares = goal_parameters(prevalence=prevalence).get("prevalence")
        request = EvaluateOptions(
            data, label, positive, weight, prices, amount, options, group, shares
        )
        if spark:
            with spark_session(spark) as cluster:
                from steelyard.spark.folder_evaluation import evaluate_folder

                judged = evaluate_folder(
                    cluster, request, model, prediction, score or (), threshold
                )
        elif model:
            from steelyard.workflows.model_evaluation import evaluate_model

            judged = evaluate_model(model, request)
        else:
            judged = evaluate_columns(request, prediction, score or (), threshold)
        if report and not judged.evaluation.n_rows:
            raise InputError(f"There is nothing to report. {judged.leaks[0].message}")
        if report:
            from steelyard.report.html import Extras, write_report

            facts = {"Model": model.name if model else "", "Predictions": prediction or ""}
            facts |= {"Scores": ", ".join(score or ())}
            facts |= {"Weights": weight or "", "Costs": costs.name if costs else ""}
            extras = Extras(
                title="Evaluation" if str(data) == "-" else data.resolve().name,
                facts={name: value for name, value in facts.items() if value},
                notes=judged.notes,
                leaks=judged.leaks,
                describe_rows=judged.describe_rows,
            )
            write_report(judged.evaluation, report, extras)
    if as_json:
        show_json(judged.to_dict())
    else:
        show(evaluation_view(judged.evaluation, judged.leaks))
