"""The page's sections for specialists: headline figures, curves, features and class balance."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from markupsafe import Markup

from steelyard.metrics.registry import find_metric
from steelyard.metrics.result import Evaluation
from steelyard.report import findings
from steelyard.report.page import fragment
from steelyard.report.sections import Plot, Question, Section, Table
from steelyard.report.weak_classes import telling_words
from steelyard.report.wording import class_names
from steelyard.sampling.balance import balance_of, ratio_of

if TYPE_CHECKING:
    from steelyard.report.plots import Series

_CLASSES_SHOWN = 60
_FEATURES_SHOWN = 20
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


def headline(result: Evaluation) -> Section:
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
    key = "The dot is the result, the band its 95% interval, and the tick a model with no skill."
    parts = [fragment("cards.html.j2", cards=cards), key]
    return Section(Question.DETAILS, "Headline figures", parts, id="figures")


def legend(lines: "Sequence[Series]") -> Markup:
    from steelyard.report.style import themed

    return fragment("legend.html.j2", lines=[it._replace(colour=themed(it.colour)) for it in lines])


def curves(result: Evaluation) -> Section | None:
    if result.roc_auc is None:
        return None
    # Matplotlib is slow to import, and a notebook's tables do without it.
    from steelyard.report import plots
    from steelyard.report.style import svg

    lines = plots.series(result)
    drawn = [
        Plot(
            "Precision and recall",
            svg(partial(plots.draw_precision_recall, result)),
            "Higher is better. Dashes show no skill. Trust this curve when a class is rare.",
        ),
        Plot(
            "ROC",
            svg(partial(plots.draw_roc, result)),
            "Nearer the top left is better. Dashes show no skill.",
        ),
    ]
    if result.summary.probabilities:
        about = "On the dashes, a probability means what it says. Bars are 95% intervals."
        about += " All classes are pooled." * (len(lines) > 1)
        drawn.append(Plot("Reliability", svg(partial(plots.draw_reliability, result)), about))
    about = (
        "How well the scores separate a class from the rest, at every threshold. A large dot "
        "marks the model's own predictions."
    )
    return Section(Question.DETAILS, "Curves", [legend(lines), *drawn], about, "curves")


def features(
    importances: Sequence[tuple[str, float]], words: Mapping[Any, Sequence[str]]
) -> Section:
    parts: list[Markup | Table] = []
    if top := sorted(importances, key=lambda pair: -pair[1])[:_FEATURES_SHOWN]:
        names, sizes = zip(*top, strict=True)
        bars = list(zip(class_names(names), sizes, strict=True))
        parts.append(fragment("features.html.j2", features=bars))
    if words:
        lines = [" · ".join(own) for own in telling_words(words).values()]
        rows = list(zip(class_names(words), lines, strict=True))
        parts.append(Table(["Class", "Telling words"], rows, text_columns=(0, 1)))
    return Section(Question.DETAILS, "What the model relies on", parts, id="features")


def balance(result: Evaluation, stages: Sequence[Stage]) -> Section:
    about = "Balance is 1 when classes are equal in size. The ratio is the largest to the smallest."
    if len(stages) > 1:
        about += " A weight is how many rows a class counts for in training."
    stages = stages or [
        Stage("Rows judged", dict(zip(result.classes, result.support, strict=True)))
    ]
    labels = sorted(stages[0].counts, key=lambda label: -stages[0].counts[label])
    picks = np.unique(np.linspace(0, len(labels) - 1, _CLASSES_SHOWN).round().astype(int))
    names, columns = class_names(labels), []
    for name, counts in stages:
        sizes = np.array([counts.get(label, 0) for label in labels], dtype=np.float64)
        present = sizes[sizes > 0]
        columns.append(
            {
                "name": name,
                "bars": [(names[pick], sizes[pick]) for pick in picks],
                "largest": present.max(),
                "total": present.sum(),
                "balance": balance_of(present),
                "ratio": ratio_of(present),
            }
        )
    drawn = fragment("balance.html.j2", columns=columns, n_classes=len(labels))
    return Section(Question.DETAILS, "Class balance", [drawn], about, "balance")
