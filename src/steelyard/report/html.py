"""The report of an evaluation: one HTML file, whose size does not depend on the rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from steelyard.metrics.registry import find_metric
from steelyard.metrics.result import Evaluation
from steelyard.report import findings
from steelyard.report.page import render, write_page
from steelyard.report.slider import slider_data
from steelyard.runtime.output import PathLike
from steelyard.sampling.balance import balance_of, ratio_of
from steelyard.validation.leaks import Leak

_CLASSES_SHOWN = 60
_CONFUSIONS_SHOWN = 8
_FEATURES_SHOWN = 20
_LONGEST_DESCRIPTION = 300
_MEANS = ("macro", "weighted", "micro")
_FIGURES = ("precision", "recall", "f1")
_WHY_UNDEFINED = {"precision": "never predicted", "recall": "no rows", "f1": "no rows"}
_MEANINGS = {
    "macro_f1": "Precision and recall in one, with every class counted equally",
    "balanced_accuracy": "The share of a class that is found, on average",
    "accuracy": "The share of all rows that are right",
    "mcc": "How well predictions and truth correlate",
    "roc_auc": "How often a row of the class outscores a row of another",
    "average_precision": "Precision, averaged over all levels of recall",
    "log_loss": "How surprising the truth was; lower is better",
    "brier": "The squared error of the probabilities; lower is better",
    "expected_cost": "The mean cost of a row; lower is better",
}


class Stage(NamedTuple):
    """The classes' sizes at one step, such as before or after balancing."""

    name: str
    counts: Mapping[Any, float]


@dataclass(frozen=True)
class Extras:
    """What a report can show beyond the evaluation. Each part appears only if it is given."""

    title: str = "Evaluation"
    facts: Mapping[str, str] = field(default_factory=dict)
    """Such as the data, the method and how it was validated."""

    notes: Sequence[str] = ()
    leaks: Sequence[Leak] = ()
    balance: Sequence[Stage] = ()
    features: Sequence[tuple[str, float]] = ()
    """Names and importances."""

    words: Mapping[Any, Sequence[str]] = field(default_factory=dict)
    """By class, the words that speak for it."""

    describe_rows: Callable[[list[int]], Sequence[str]] | None = None
    """From the mistakes' rows to a line about each."""


def write_report(result: Evaluation, path: PathLike, extras: Extras | None = None) -> None:
    extras = extras or Extras()
    own_sizes = Stage("Rows judged", dict(zip(result.classes, result.support, strict=True)))
    write_page(
        path,
        "report.html.j2",
        **_overview(result, extras.leaks),
        title=extras.title,
        extras=extras,
        stages=_stages(extras.balance or [own_sizes]),
        confusion=_confusion(result),
        curves=_curves(result),
        slider=None if result.roc_auc is None else slider_data(result),
        features=sorted(extras.features, key=lambda pair: -pair[1])[:_FEATURES_SHOWN],
        mistakes=_mistakes(result, extras),
    )


def notebook_view(result: Evaluation) -> str:
    return render("notebook.html.j2", **_overview(result))


def _overview(result: Evaluation, leaks: Sequence[Leak] = ()) -> dict[str, Any]:
    cards = [
        {
            "title": findings.title(name),
            "meaning": _MEANINGS[name],
            "value": result.value(name),
            "interval": result.interval(name),
            "baseline": result.baseline(name),
            "why": result.why_undefined(name),
            "on_unit_scale": find_metric(name).greater_is_better,
        }
        for name in result.headline
    ]
    return {
        "result": result,
        "scope": findings.scope(result),
        "verdict": findings.verdict(result, leaks),
        "cards": cards,
        "classes": _classes(result),
        "bands": findings.bands(result),
        "means": {mean: [result.value(f"{mean}_{name}") for name in _FIGURES] for mean in _MEANS},
    }


def _classes(result: Evaluation) -> list[dict[str, Any]]:
    if result.confusion is None:
        return []
    ends = {name: np.column_stack(result.class_intervals(name)) for name in _FIGURES}
    rows = []
    for code in findings.by_size(result):
        label = result.classes[code]
        row = result.per_class[label]
        cells = [(row[name], ends[name][code], _WHY_UNDEFINED[name]) for name in _FIGURES]
        rows.append({"label": label, "cells": cells, "average_precision": None, **row})
    return rows


def _stages(stages: Sequence[Stage]) -> dict[str, Any]:
    labels = sorted(stages[0].counts, key=lambda label: -stages[0].counts[label])
    picks = np.unique(np.linspace(0, len(labels) - 1, _CLASSES_SHOWN).round().astype(int))
    columns = []
    for name, counts in stages:
        sizes = np.array([counts.get(label, 0) for label in labels], dtype=np.float64)
        present = sizes[sizes > 0]
        columns.append(
            {
                "name": name,
                "bars": [(labels[pick], sizes[pick]) for pick in picks],
                "largest": present.max(),
                "total": present.sum(),
                "balance": balance_of(present),
                "ratio": ratio_of(present),
            }
        )
    return {"columns": columns, "n_classes": len(labels)}


def _confusion(result: Evaluation) -> dict[str, Any] | None:
    if result.confusion is None:
        return None
    hits, actual, predicted = result.summary.tally
    involved = set(np.argsort(2 * hits - actual - predicted, kind="stable")[:_CLASSES_SHOWN])
    order = [code for code in findings.by_size(result) if code in involved]
    cells = np.argwhere(result.confusion)
    cells = cells[cells[:, 0] != cells[:, 1]]
    commonest = cells[np.argsort(-result.confusion[*cells.T], kind="stable")[:_CONFUSIONS_SHOWN]]
    return {
        "labels": [result.classes[code] for code in order],
        "counts": result.confusion[np.ix_(order, order)].tolist(),
        "totals": result.support[order].tolist(),
        "commonest": [
            (
                result.classes[row],
                result.classes[column],
                result.confusion[row, column],
                actual[row],
            )
            for row, column in commonest
        ],
    }


def _curves(result: Evaluation) -> dict[str, Any] | None:
    if result.roc_auc is None:
        return None
    # Matplotlib is slow to import, and a notebook's tables do without it.
    from steelyard.report import plots
    from steelyard.report.style import svg

    has_probabilities = result.summary.probabilities
    return {
        "series": plots.series(result),
        "precision_recall": svg(partial(plots.draw_precision_recall, result)),
        "roc": svg(partial(plots.draw_roc, result)),
        "reliability": has_probabilities and svg(partial(plots.draw_reliability, result)),
    }


def _mistakes(result: Evaluation, extras: Extras) -> list[tuple[Any, str]]:
    if not (result.mistakes and extras.describe_rows):
        return [(mistake, f"Row {mistake.row + 1:,}") for mistake in result.mistakes]
    lines = extras.describe_rows([mistake.row for mistake in result.mistakes])
    described = []
    for mistake, line in zip(result.mistakes, lines, strict=True):
        text = " ".join(line[: 4 * _LONGEST_DESCRIPTION].split())
        cut = text[:_LONGEST_DESCRIPTION]
        described.append((mistake, cut if cut == text else f"{cut}…"))
    return described
