"""Two sets of predictions for the same rows: each figure's difference, with a paired interval."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.special import stdtrit

from steelyard.cells.matching import positive_class
from steelyard.metrics.alignment import PREDICTED, TRUTH, Alignment
from steelyard.metrics.batch import read_batch
from steelyard.metrics.clusters import group_keys
from steelyard.metrics.confusion import Tally, Values, ratio
from steelyard.metrics.costs import cost_parts
from steelyard.metrics.intervals import Interval
from steelyard.metrics.registry import find_metric
from steelyard.runtime.errors import InputError

_BLOCKS = 200


class Difference(NamedTuple):
    """``interval`` is that of second minus first, at 95%. None if too few rows can show it."""

    first: float
    second: float
    interval: Interval | None

    @property
    def difference(self) -> float:
        return self.second - self.first


@dataclass(frozen=True)
class PairedComparison:
    """What ``compare_predictions`` returns.

    Attributes
    ----------
    verdict
        The better one on ``metric``, "first" or "second"; or "unclear" if the interval holds 0.
    differences
        By metric: ``first``, ``second``, their ``difference`` and its ``interval``.
    n_rows, n_disagreements
    """

    metric: str
    differences: dict[str, Difference]
    n_rows: int
    n_disagreements: int

    @property
    def verdict(self) -> Literal["first", "second", "unclear"]:
        found = self.differences.get(self.metric)
        if not found or not found.interval or found.interval.low <= 0 <= found.interval.high:
            return "unclear"
        rose = found.difference > 0
        return "second" if rose == find_metric(self.metric).greater_is_better else "first"

    def to_dict(self) -> dict[str, Any]:
        """As plain JSON values."""
        return {
            "rows": self.n_rows,
            "disagreements": self.n_disagreements,
            "metric": self.metric,
            "verdict": self.verdict,
            "differences": {
                name: it._asdict() | {"difference": it.difference}
                for name, it in self.differences.items()
            },
        }


def compare_predictions(
    y_true: Any,
    first: Any,
    second: Any,
    *,
    metric: str | None = None,
    positive: Any = None,
    classes: Iterable[Any] | None = None,
    sample_weight: Any = None,
    costs: Any = None,
    amounts: Any = None,
    groups: Any = None,
) -> PairedComparison:
    """Compare two models' predicted labels for the same rows, with paired 95% intervals.

    The verdict is on ``metric``: any figure of the predictions, by default the expected cost if
    there are costs and else macro F1. The other parameters are those of ``evaluate``.
    """
    chosen = find_metric(metric or ("macro_f1" if costs is None else "expected_cost"))
    if chosen.needs != "labels":
        raise InputError(f"{chosen.name} needs scores. Compare on a figure such as macro_f1.")
    if chosen.name == "expected_cost" and costs is None:
        raise InputError("expected_cost needs the cost of each kind of mistake. Give costs.")
    alignment, answers = Alignment(classes, positive), []
    for predictions in (first, second):
        batch, true_labels, labels = read_batch(y_true, predictions, None, sample_weight, amounts)
        assert batch.predicted is not None
        truth = alignment.coded(true_labels, batch.truth, TRUTH)
        answers.append(alignment.coded(labels, batch.predicted, PREDICTED))
    n_rows = len(truth)
    weights = np.ones(n_rows) if batch.weights is None else batch.weights
    if not weights.any():
        raise InputError("There are no rows to compare, or none with a weight above zero.")
    order = alignment.finish()
    labels, places = [alignment.labels[code] for code in order], np.argsort(order)
    truth, answers = places[truth], [places[it] for it in answers]
    place = positive_class(labels, np.bincount(truth, None, len(labels)), positive, or_rarer=True)

    members = np.arange(n_rows)
    if groups is not None:
        members = np.unique(group_keys(groups, n_rows, 0), return_inverse=True)[1]
    n_groups = int(members.max()) + 1
    n_blocks = min(_BLOCKS, n_groups)
    blocks = (np.random.default_rng(0).permutation(n_groups) % n_blocks)[members]

    def sums(codes: Any, terms: Values, width: int = len(labels)) -> Values:
        """By class: over all the rows, and then without each block."""
        own = np.bincount(blocks * width + codes, terms, n_blocks * width).reshape(-1, width)
        return np.vstack([own.sum(0), own.sum(0) - own])

    actual = sums(truth, weights)
    tallies = [
        Tally(sums(truth, weights * (it == truth)), actual, sums(it, weights)) for it in answers
    ]
    names = [chosen.name, "macro_f1", "balanced_accuracy", "accuracy", "mcc"]
    names += [] if place is None else ["recall", "precision"]
    figures = {
        name: [find_metric(name).of_tally(tally, place) for tally in tallies]
        for name in names
        if name != "expected_cost"
    }
    if costs is not None:
        fixed, scaled = cost_parts(costs, labels, batch.amounts is not None)
        sizes = 0 if batch.amounts is None else batch.amounts
        charged = (weights * (fixed[truth, it] + sizes * scaled[truth, it]) for it in answers)
        means = [ratio(sums(0, it, 1)[:, 0], actual.sum(1)) for it in charged]
        figures = {"expected_cost": means, **figures}
    differ = (answers[0] != answers[1]) & (weights > 0)

    def freedom(name: str) -> int:
        """Only the blocks in which the answers differ say anything of the difference."""
        telling = differ & (truth == place) if name == "recall" else differ
        return len(np.unique(blocks[telling])) - 1

    differences = {
        name: Difference(float(one[0]), float(other[0]), _interval(other - one, freedom(name)))
        for name, (one, other) in figures.items()
        if np.isfinite([one[0], other[0]]).all()
    }
    return PairedComparison(chosen.name, differences, n_rows, int(differ.sum()))


def _interval(differences: Values, freedom: int) -> Interval | None:
    """The jackknife's, from the difference on all rows and then without each block."""
    value, replicates = differences[0], differences[1:]
    if freedom < 1 or not np.isfinite(replicates).all():
        return None
    margin = np.sqrt((len(replicates) - 1) * replicates.var()) * stdtrit(freedom, 0.975)
    return Interval(float(value - margin), float(value + margin))
