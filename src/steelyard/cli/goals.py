"""The options that state a goal, shared by the commands that tune or judge decisions."""

from pathlib import Path
from typing import Annotated, Any

import typer

from steelyard.runtime.errors import InputError

Metric = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="What to maximise: macro_f1 (the default), balanced_accuracy, f2, mcc...",
    ),
]
Positive = Annotated[
    str | None,
    typer.Option(
        metavar="CLASS",
        help="The class that matters. By default 1 or True, or else the rarer of two.",
    ),
]
MinRecall = Annotated[
    list[str] | None,
    typer.Option(
        metavar="CLASS=0.95", help="Catch at least this share of a class, at the best precision."
    ),
]
MinPrecision = Annotated[
    list[str] | None,
    typer.Option(metavar="CLASS=0.9", help="Be right on at least this share of a class's alerts."),
]
Threshold = Annotated[
    list[str] | None,
    typer.Option(metavar="CLASS=0.2", help="Flag a class from this probability."),
]
MaxError = Annotated[
    str | None,
    typer.Option(metavar="SHARE", help="Abstain so that at most this share of answers is wrong."),
]
Coverage = Annotated[
    str | None,
    typer.Option(
        metavar="SHARE", help="Add a set of labels that is right for this share of each class."
    ),
]
Costs = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="A CSV of costs: true classes down, predicted across."),
]
Amount = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="The column that the costs grow with.")
]
Alerts = Annotated[
    str | None,
    typer.Option(metavar="SHARE", help="Flag at most this share of rows: 0.01, 1% or 50/5000."),
]
Prevalence = Annotated[
    list[str] | None,
    typer.Option(
        metavar="CLASS=0.002", help="A class's share of new rows, if not as in the file. Or: equal."
    ),
]


def goal_parameters(
    metric: str | None = None,
    positive: str | None = None,
    min_recall: list[str] | None = None,
    costs: Path | None = None,
    amount: str | None = None,
    alerts: str | None = None,
    prevalence: list[str] | None = None,
    min_precision: list[str] | None = None,
    threshold: list[str] | None = None,
    max_error: str | None = None,
) -> dict[str, Any]:
    """The options that were given, as the parameters of `TunedClassifier`."""
    from steelyard.decisions.cost_file import read_costs

    given = {
        "metric": metric,
        "positive": positive,
        "min_recall": _by_class("--min-recall", min_recall),
        "costs": None if costs is None else read_costs(costs),
        "amount": amount,
        "alerts": alerts,
        "prevalence": _by_class("--prevalence", prevalence),
        "min_precision": _by_class("--min-precision", min_precision),
        "threshold": _by_class("--threshold", threshold),
        "max_error": max_error,
    }
    return {name: value for name, value in given.items() if value is not None}


def _by_class(option: str, settings: list[str] | None) -> dict[str, str] | str | None:
    """A lone share is the positive class's. A label may itself hold "=", as in ">=50K"."""
    if not settings:
        return None
    if len(settings) == 1 and "=" not in settings[0]:
        return settings[0]
    shares = {label: share for label, _, share in (text.rpartition("=") for text in settings)}
    if "" in shares or len(shares) < len(settings):
        raise InputError(f"Write {option} CLASS=SHARE, once for each class.")
    return shares
