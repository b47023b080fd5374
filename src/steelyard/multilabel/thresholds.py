"""A threshold for each label, from held-out probabilities and the goals."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

from steelyard.cells.matching import find_label
from steelyard.decisions.thresholds import NEVER, RISK, Cutoffs, promised_recall, rows_needed
from steelyard.metrics.confusion import Tally, Values, f_beta, ratio
from steelyard.metrics.registry import Metric, find_metric
from steelyard.metrics.shares import read_share
from steelyard.multilabel.held_out import HeldOutPairs
from steelyard.runtime.errors import InputError, note, quoted

LABEL_GOALS = {
    "threshold": "threshold",
    "min_recall": "recall floor",
    "min_precision": "precision floor",
    "alerts": "budget of alerts",
}

# Macro F-score alone would flag a label that cannot be learned on a great many rows.
_MICRO_SHARE = 0.5
_EVEN_TRUST = 30
_FEWEST_TO_TUNE = 10
_ROUNDS = 20


@dataclass(frozen=True)
class LabelGoals:
    metric: Metric
    """For the labels that have no goal of their own."""

    own: dict[int, tuple[str, float]]
    """By label: the name of a goal, and its value."""

    named: frozenset[int]
    """The labels that a goal names. The others in ``own`` have the goal that holds for all."""

    @classmethod
    def of(cls, labels: NDArray[Any], metric: str, **goals: Any) -> Self:
        """A goal that is one number holds for each label that no other goal names."""
        found = find_metric(metric)
        if found.figure != "f1" or found.mean not in ("macro", "micro"):
            raise InputError(
                f"With several labels a row, {metric!r} cannot be the aim. Use macro_f1, "
                "micro_f1 or another F-score, such as macro_f2."
            )
        own: dict[int, tuple[str, float]] = {}
        for name, given in goals.items():
            for label, value in given.items() if isinstance(given, Mapping) else ():
                if (code := find_label(labels, label)) in own:
                    raise InputError(f"Label {quoted([label])} has two goals. State one.")
                own[code] = name, read_share(value, LABEL_GOALS[name])
        for_all = [
            (name, read_share(given, LABEL_GOALS[name]))
            for name, given in goals.items()
            if not (given is None or isinstance(given, Mapping))
        ]
        if len(for_all) > 1:
            raise InputError("Only one goal can hold for all labels. Name the labels of the rest.")
        shared = dict.fromkeys(range(len(labels)), for_all[0]) if for_all else {}
        return cls(found, shared | own, frozenset(own))

    def describe(self, label: int) -> str:
        if label not in self.own:
            return self.metric.title
        name, value = self.own[label]
        return f"{LABEL_GOALS[name]} of {value:g}"

    def in_full(self, labels: list[Any]) -> str:
        """Differs whenever a goal does, so that figures measured under older ones do not apply."""
        parts = [f"{self.describe(it)} for {labels[it]}" for it in sorted(self.named)]
        rest = next((it for it in range(len(labels)) if it not in self.named), None)
        if rest is not None:
            best = "" if rest in self.own else "the best "
            parts.append(best + self.describe(rest) + " for the other labels" * bool(parts))
        return "; ".join(parts)

    def thresholds(self, pairs: HeldOutPairs, labels: NDArray[Any]) -> Values:
        thresholds = _for_f_score(pairs, self.metric)
        short: dict[str, list[Any]] = {"min_recall": [], "min_precision": [], "unscored": []}
        for label, (name, value) in self.own.items():
            if name == "threshold":
                thresholds[label] = value
                continue
            if not pairs.support[label] and label not in self.named:
                short["unscored"].append(labels[label])
                continue
            if not pairs.support[label]:
                raise InputError(
                    f"No row of {quoted([labels[label]])} could be held out, so it can have no "
                    f"{LABEL_GOALS[name]}. Add rows of it, or set its threshold."
                )
            own = pairs.of_label(label)
            thresholds[label], met = _for_goal(own, name, value, pairs.support[label])
            if not met:
                short[name].append(labels[label])
        if unmet := short["unscored"]:
            note(f"No row of {quoted(unmet)} could be held out, so the goal is not set for it.")
        if unmet := short["min_recall"]:
            note(
                f"The recall floor cannot be promised for {quoted(unmet)}: too few rows were held "
                "out. The threshold misses as few as it can."
            )
        if unmet := short["min_precision"]:
            note(f"No threshold promises the precision floor for {quoted(unmet)}. None is flagged.")
        return thresholds


def _for_f_score(pairs: HeldOutPairs, metric: Metric) -> Values:
    """Flagging a pair raises F-beta if its probability is above F-beta / (1 + beta²).

    That is solved by iteration, with each label's F-score mixed with the pooled one by how much
    one more flag moves each. Where a label has few rows, probabilities stand in for them.
    """
    n_labels, gain = len(pairs.support), 1 + metric.beta**2
    thresholds = np.full(n_labels, 1 / gain)
    if pairs.truth.sum() < _FEWEST_TO_TUNE:
        return thresholds
    doubt = (_EVEN_TRUST / (_EVEN_TRUST + pairs.support))[pairs.labels]
    truths = doubt * pairs.probabilities + (1 - doubt) * pairs.truth
    actual, micro = pairs.total(truths) + 1e-9, 1.0 if metric.mean == "micro" else _MICRO_SHARE
    thresholds /= 4
    for _ in range(_ROUNDS):
        flagged = pairs.probabilities >= thresholds[pairs.labels]
        tally = Tally(pairs.total(truths * flagged), actual, pairs.total(flagged))
        pooled = f_beta(Tally(*(part.sum() for part in tally)), metric.beta)
        sizes = metric.beta**2 * actual + tally.predicted
        own, shared = (1 - micro) / sizes, micro / sizes.mean()
        mixed = (own * f_beta(tally, metric.beta) + shared * pooled) / (own + shared)
        thresholds = np.maximum(mixed, pooled / 10) / gain
    return thresholds


def _for_goal(own: HeldOutPairs, name: str, value: float, support: float) -> tuple[float, bool]:
    """One label's threshold, and whether it promises the goal."""
    cutoffs = Cutoffs.of(own.probabilities, own.truth, np.ones(len(own.truth), bool))
    if name == "alerts":
        return cutoffs.for_budget(value, own.weights), True
    if name == "min_recall":
        return cutoffs.for_recall(value, support, own.weights), support >= rows_needed(value)
    per_weight = support / own.weights[own.truth].sum()
    hits, wrong = (
        np.append(0, np.cumsum((own.weights * side)[cutoffs.rows]))[cutoffs.flagged] * per_weight
        for side in (own.truth, ~own.truth)
    )
    promising = np.flatnonzero((betaincinv(hits, wrong + 1, RISK) >= value) & (hits > 0))
    if not len(promising):
        return NEVER, False
    return float(cutoffs.thresholds[promising[hits[promising].argmax()]]), True


def held_out_figures(pairs: HeldOutPairs, thresholds: Values) -> dict[str, Values]:
    """Per label, on the rows that chose the thresholds."""
    flagged = pairs.probabilities >= thresholds[pairs.labels]
    hits = pairs.total(flagged & pairs.truth)
    recalls = ratio(hits, pairs.total(pairs.truth))
    promised = np.array(list(map(promised_recall, recalls, pairs.support)))
    precisions = ratio(hits, pairs.total(flagged))
    return {"precision": precisions, "recall": recalls, "promised_recall": promised}
