"""Every metric by name: the one list that results, scorers, goals and leaderboards share."""

import difflib
import re
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from steelyard.metrics import confusion
from steelyard.metrics.confusion import Tally, Values, confusion_counts
from steelyard.metrics.summary import Summary, rank_columns
from steelyard.runtime.arrays import Floats, Integers
from steelyard.runtime.errors import InputError

Needs = Literal["labels", "scores", "probabilities"]

_PER_CLASS = {
    "precision": ("precision", confusion.precision),
    "recall": ("recall", confusion.recall),
    "specificity": ("specificity", confusion.specificity),
    "npv": ("NPV", confusion.npv),
    "f1": ("F1", confusion.f_beta),
    "g_mean": ("G-mean", confusion.class_g_mean),
    "iba": ("index of balanced accuracy", confusion.class_iba),
}
_OVERALL = {
    "accuracy": ("accuracy", confusion.accuracy),
    "balanced_accuracy": ("balanced accuracy", confusion.balanced_accuracy),
    "g_mean": ("G-mean", confusion.g_mean),
    "iba": ("index of balanced accuracy", confusion.iba),
    "mcc": ("MCC", confusion.mcc),
    "kappa": ("kappa", confusion.kappa),
}
_OTHERS: dict[str, tuple[str, Needs]] = {
    "roc_auc": ("ROC AUC", "scores"),
    "average_precision": ("average precision", "scores"),
    "log_loss": ("log loss", "probabilities"),
    "brier": ("Brier score", "probabilities"),
    "expected_cost": ("expected cost", "labels"),
}
_SYNONYMS = {"sensitivity": "recall", "ppv": "precision"}
_MEANS = ("macro", "micro", "weighted")
_AVERAGED = re.compile(rf"(?:({'|'.join(_MEANS)})_)?({'|'.join(_PER_CLASS)}|f(\d+(?:\.\d+)?))")

CLASS_FIGURES = tuple(_PER_CLASS)
METRIC_NAMES = tuple(
    dict.fromkeys(
        [
            *_OVERALL,
            *_PER_CLASS,
            *(f"{mean}_{figure}" for mean in _MEANS for figure in _PER_CLASS),
            *_OTHERS,
        ]
    )
)


@dataclass(frozen=True)
class Metric:
    """A figure of merit. Its methods give NaN where it is undefined."""

    name: str
    title: str
    needs: Needs = "labels"
    figure: str | None = None
    """The per-class figure that it reports or averages, if any."""

    mean: str | None = None
    beta: float = 1.0
    costs: Values | None = None

    @property
    def greater_is_better(self) -> bool:
        return self.name not in ("log_loss", "brier", "expected_cost")

    @property
    def needs_positive(self) -> bool:
        return self.figure is not None and self.mean is None and self.name not in _OVERALL

    def per_class(self, tally: Tally) -> Values:
        assert self.figure is not None
        if self.figure == "f1":
            return confusion.f_beta(tally, self.beta)
        return _PER_CLASS[self.figure][1](tally)

    def of_tally(self, tally: Tally, positive: int | None = None) -> Values:
        """The value for each of a stack of tallies. Expected cost needs ``of_counts``."""
        if self.mean in ("macro", "weighted"):
            mean = confusion.macro_mean if self.mean == "macro" else confusion.weighted_mean
            return mean(self.per_class(tally), tally)
        if self.mean == "micro":
            return self.per_class(confusion.pooled(tally))[..., 0]
        two_sided = self.name == "iba" and tally.hits.shape[-1] == 2 and positive is not None
        if not (self.needs_positive or two_sided):
            return _OVERALL[self.name][1](tally)
        if positive is None:
            raise InputError(
                f"{self.name} is a figure of one class. Name the positive class, or use "
                f"macro_{self.name}."
            )
        return self.per_class(tally)[..., positive]

    def of_counts(self, matrices: ArrayLike, positive: int | None = None) -> Values:
        """The value for each of a stack of ``[true class, predicted class]`` matrices."""
        if self.name != "expected_cost":
            return self.of_tally(Tally.of(matrices), positive)
        if self.costs is None:
            raise InputError("expected_cost needs the cost of each kind of mistake. Give costs.")
        return confusion.expected_cost(np.asarray(matrices, dtype=np.float64), self.costs)

    def of_summary(self, summary: Summary) -> float:
        if self.needs == "scores":
            areas = [getattr(summary.rankings[code], self.name) for code in summary.judged]
            return float(np.mean(areas))
        if self.needs == "probabilities":
            losses = summary.brier_losses() if self.name == "brier" else summary.log_losses()
            return summary.mean_loss(losses)
        assert summary.confusion is not None
        if self.name == "expected_cost":
            return float(self.of_counts(summary.confusion))
        return float(self.of_tally(summary.tally, summary.positive))

    def measure(
        self,
        codes: Integers,
        predicted: Integers | None,
        probabilities: Floats,
        weights: NDArray[Any] | None = None,
        positive: int | None = None,
    ) -> float:
        """The value on rows already coded and checked. ``predicted`` defaults to the likeliest."""
        n_classes = probabilities.shape[1]
        if self.needs == "labels":
            answers = probabilities.argmax(1) if predicted is None else predicted
            counts = confusion_counts(codes, answers, n_classes, weights)
            return float(self.of_counts(counts, positive))
        support = np.bincount(codes, weights, n_classes).astype(np.float64)
        if positive is None and n_classes == 2:
            positive = int(support[1] <= support[0])
        rankings = rank_columns(codes, probabilities, range(n_classes), weights)
        return self.of_summary(Summary(support, None, rankings, True, positive))


def find_metric(name: str, beta: float = 1.0, costs: Values | None = None) -> Metric:
    """The metric of a name in ``METRIC_NAMES``.

    F-beta is spelled with its beta, as in ``f2`` and ``macro_f0.5``, or as ``fbeta`` with ``beta``.
    ``costs`` is by ``[true class, predicted class]``.
    """
    key = str(name).lower().replace("-", "_").replace("fbeta", f"f{beta:g}")
    key = "_".join(_SYNONYMS.get(word, word) for word in key.split("_"))
    if key in _OTHERS:
        return Metric(key, *_OTHERS[key], costs=costs)
    if found := _AVERAGED.fullmatch(key):
        mean, figure, digits = found.groups()
        title = f"F{digits}" if digits else _PER_CLASS[figure][0]
        metric = partial(Metric, key, f"{mean} {title}" if mean else title, mean=mean)
        return metric(figure="f1", beta=float(digits)) if digits else metric(figure=figure)
    if key in _OVERALL:
        return Metric(key, _OVERALL[key][0])
    close = difflib.get_close_matches("_".join(key.split("_")[::-1]), METRIC_NAMES, 1, 0.99)
    close = close or difflib.get_close_matches(key, METRIC_NAMES, 3)
    usual = ["macro_f1", "balanced_accuracy", "mcc", "roc_auc", "average_precision", "log_loss"]
    raise InputError(f"There is no metric {name!r}. Try {', '.join(close or usual)}.")
