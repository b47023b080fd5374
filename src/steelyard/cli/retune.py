"""`steelyard retune`."""

from pathlib import Path
from typing import Annotated

import typer

from steelyard.cli import goals
from steelyard.cli.multilabel import or_multilabel
from steelyard.cli.options import Json, Model, Quiet
from steelyard.runtime.errors import InputError


@or_multilabel
def retune(
    model: Model,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="MODEL", help="Where to save the retuned model."),
    ] = None,
    metric: goals.Metric = None,
    positive: goals.Positive = None,
    min_recall: goals.MinRecall = None,
    min_precision: goals.MinPrecision = None,
    threshold: goals.Threshold = None,
    max_error: goals.MaxError = None,
    costs: goals.Costs = None,
    amount: goals.Amount = None,
    alerts: goals.Alerts = None,
    prevalence: goals.Prevalence = None,
    json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Aim a saved model at another goal, without training it again.

    Without -o, the new rule is only shown. Without a goal, the present one is.

    \b
    Examples:
      steelyard retune fraud.steelyard --min-recall fraud=0.9 -o strict.steelyard
      steelyard retune fraud.steelyard --costs costs.csv --amount price -o cheap.steelyard
      steelyard retune tickets.steelyard --max-error 5% -o careful.steelyard
      steelyard retune fraud.steelyard --alerts 50/10000 --prevalence fraud=0.002
    """

    from steelyard.archive.model_file import load
    from steelyard.cli.console import session, show, show_json
    from steelyard.decisions.classifier import DecidingClassifier
    from steelyard.report.decisions import decision_view
    from steelyard.runtime.output import check_outputs

    check_outputs([output], [model, costs])
    with session(quiet):
        goal = goals.goal_parameters(
            metric,
            positive,
            min_recall,
            costs,
            amount,
            alerts,
            prevalence,
            min_precision,
            threshold,
            max_error,
        )
        classifier = load(model)
        if not isinstance(classifier, DecidingClassifier):
            raise InputError(
                f"{model} keeps no held-out scores to tune on. Train it with `steelyard train`, "
                "or as a TunedClassifier."
            )
        if goal:
            classifier.retune(**goal)
        decision = classifier.decision_
        if output:
            classifier.save(output)
    if json:
        show_json({"decision": decision})
    else:
        show(decision_view(decision))
