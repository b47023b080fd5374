"""The figures of one evaluation."""

import copy
import importlib
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np

from steelyard.cells.matching import find_label
from steelyard.metrics import intervals, screening
from steelyard.metrics.clusters import DesignEffects
from steelyard.metrics.confusion import Tally, Values, ratio
from steelyard.metrics.costs import Amounts, Bill, bill, cost_matrix
from steelyard.metrics.intervals import EXACT_SHARES, Interval
from steelyard.metrics.mistakes import Mistake
from steelyard.metrics.ranking import Curve, Ranking, Reliability
from steelyard.metrics.registry import CLASS_FIGURES, METRIC_NAMES, Metric, find_metric
from steelyard.metrics.result_json import evaluation_json
from steelyard.metrics.screening import SCREENING_NAMES, DecisionCurve, Estimate
from steelyard.metrics.shares import class_factors, stated_shares
from steelyard.metrics.summary import Summary
from steelyard.metrics.undefined import class_reason, lacks_a_class, missing_input, reason
from steelyard.runtime.errors import InputError, quoted
from steelyard.runtime.output import PathLike

_AREAS = ("roc_auc", "average_precision")
_FREE_OF_SHARES = (
    "recall",
    "macro_recall",
    "balanced_accuracy",
    "g_mean",
    "roc_auc",
    "specificity",
)
# Of one evaluation only, since they take tens of megabytes and there may be 1,000 segments.
_latest_tallies: "WeakKeyDictionary[Evaluation, dict[bool, tuple[Tally, Tally]]]" = (
    WeakKeyDictionary()
)


class TopK(NamedTuple):
    precision: float
    recall: float | None


class Evaluation:
    """What ``evaluate`` returns.

    Every metric is an attribute: ``accuracy``, ``macro_f1``, ``roc_auc``, ``f2`` and so on. An
    undefined figure is None, and ``why_undefined`` gives the reason. Where a method takes a
    ``label``, the figure is that class's against the rest.

    Attributes
    ----------
    classes, positive, n_rows
        The labels in order, the positive one (or None), and how many rows were judged.
    support, confusion
        Rows (or their weight) per class, and by ``[true class, predicted class]``.
    mistakes
        With scores: the wrong answers that the model was surest of.
    threshold
        The cut-off that turned a lone column of scores into predictions, if one did.
    approximate
        Whether an ``Evaluator`` pooled scores to save memory. Counts are exact regardless.
    n_groups
        How many groups the intervals are by, or None.
    prevalence
        The class shares that the figures are at, if any were stated.
    coverage
        The share of rows that had an answer. The figures are of those.
    segments
        With ``by``: an evaluation for each segment, in order. None stands for a missing value.
    """

    def __init__(
        self,
        classes: list[Any],
        summary: Summary,
        n_rows: int,
        squared_weights: Values | None = None,
        amounts: Amounts | None = None,
        threshold: float | None = None,
        mistakes: Sequence[Mistake] = (),
        effects: DesignEffects | None = None,
        class_rows: Values | None = None,
    ) -> None:
        self.classes, self.summary, self.n_rows = classes, summary, n_rows
        self.positive = None if summary.positive is None else classes[summary.positive]
        self.threshold, self.mistakes = threshold, list(mistakes)
        self._amounts, self._effects = amounts, effects
        self.n_groups = None if effects is None else effects.n_groups
        self.class_rows = summary.support if class_rows is None else class_rows
        self.prevalence: dict[Any, float] | None = None
        self.unanswered: dict[Any, int] = {}
        self._unanswered_weight: dict[Any, float] = {}
        self.segments: dict[Any, Evaluation] = {}
        self._bill: Bill | None = None
        self.weighted = squared_weights is not None
        self.support = _whole(summary.support)
        self.approximate = not all(r.own.exact and r.rest.exact for r in summary.rankings.values())
        unweighted = np.diag(summary.support) if summary.confusion is None else summary.confusion
        self._row_squares = unweighted if squared_weights is None else squared_weights
        self._area_draws: dict[tuple[bool, tuple[int, ...]], dict[str, Values]] = {}
        self._estimates: dict[tuple[str, int | None], Estimate] = {}
        self._count_draws: dict[tuple[str, int | None], list[Values]] = {}

    def __getattr__(self, name: str) -> float | None:
        try:
            name in SCREENING_NAMES or find_metric(name)
        except InputError as error:
            raise AttributeError(f"An evaluation has no attribute {name!r}.") from error
        return self.value(name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *METRIC_NAMES, *SCREENING_NAMES]

    @cached_property
    def confusion(self) -> Any:
        # On demand, since with thousands of classes the copy takes hundreds of megabytes.
        return None if self.summary.confusion is None else _whole(self.summary.confusion)

    @cached_property
    def evidence(self) -> Values:
        """Per class: its rows, or as many evenly weighted rows as would say as much."""
        return np.nan_to_num(ratio(self.summary.support**2, self._squares(True).sum(1)))

    def _squares(self, free_of_shares: bool = False, of: str = "costs") -> Values:
        """The squared weights by cell, raised so that rows in groups count as fewer."""
        if self._effects is None:
            return self._row_squares
        return self._row_squares * self._effects.of(of, free_of_shares)[:, None]

    def factors_for(self, prevalence: Any) -> dict[Any, float]:
        """By class, the weight that would put these rows at a prevalence."""
        support, positive = self.full_support, self.summary.positive
        shares = stated_shares(prevalence, self.classes, support, positive)
        return dict(zip(self.classes, class_factors(support, shares).tolist(), strict=True))

    def at_stated_shares(self) -> Self:
        """A copy that says so, of rows that were weighted by `factors_for`."""
        stated, support = copy.copy(self), self.full_support
        stated.prevalence = dict(zip(self.classes, (support / support.sum()).tolist(), strict=True))
        for name, segment in (segments := dict(self.segments)).items():
            segments[name] = segment.at_stated_shares()
        stated.segments = segments
        return stated

    def with_unanswered(
        self, counts: Mapping[Any, int], weights: Mapping[Any, float] | None = None
    ) -> Self:
        """A copy that knows, by true class, how many more rows had no answer, and their weight."""
        partial = copy.copy(self)
        partial.unanswered = {label: count for label, count in counts.items() if count}
        partial._unanswered_weight = dict(weights or {})
        return partial

    @property
    def full_support(self) -> Values:
        """``support``, with the rows that the model abstained on."""
        return self.summary.support + [self._unanswered_weight.get(it, 0) for it in self.classes]

    @property
    def coverage(self) -> float:
        return self.n_rows / max(self.n_rows + sum(self.unanswered.values()), 1)

    @property
    def class_coverage(self) -> Values:
        """Per class, the share of its rows that had an answer."""
        unanswered = [self.unanswered.get(label, 0) for label in self.classes]
        return ratio(self.class_rows, self.class_rows + unanswered)

    def with_costs(self, costs: Any = None, per_amount: Any = None) -> Self:
        """A copy with an ``expected_cost``, where a row costs ``costs + amount * per_amount``.

        Each is ``{true class: {predicted class: cost}}``, or such a matrix.
        """
        if self.unanswered and not self.n_rows:
            return self
        if self.summary.confusion is None:
            raise InputError(f"Costs need predictions: {self.why_undefined('accuracy')}.")
        fixed, scaled = (
            np.zeros((1, 1)) if cells is None else cost_matrix(cells, self.classes)
            for cells in (costs, per_amount)
        )
        if scaled.any() and self._amounts is None:
            raise InputError("These costs depend on an amount. Pass amounts= to evaluate.")
        priced = copy.copy(self)
        amounts = self._amounts
        if amounts and self._effects:
            effects = self._effects.overall[:, None]
            amounts = Amounts(amounts.wa, amounts.wwa * effects, amounts.wwaa * effects)
        priced._bill = bill(self.summary.confusion, self._squares(), fixed, scaled, amounts)
        priced.segments = {
            name: segment.with_costs(costs, per_amount) for name, segment in self.segments.items()
        }
        return priced

    def cost_of_always(self, label: Any) -> float | None:
        """The ``expected_cost`` of giving every row this answer."""
        code = find_label(self.classes, label)
        return None if self._bill is None else float(self._bill.constant[code])

    def counted_once(self, repeats: float) -> Self:
        """For rows each judged ``repeats`` times at a share of their weight: honest intervals."""
        squares, amounts, effects = self._row_squares * repeats, self._amounts, self._effects
        effects = effects and effects.per_repeat(repeats)
        even = self.summary.confusion is not None and np.allclose(squares, self.summary.confusion)
        once = type(self)(
            self.classes,
            self.summary,
            round(self.n_rows / repeats),
            None if even else squares,
            amounts and Amounts(amounts.wa, amounts.wwa * repeats, amounts.wwaa * repeats),
            self.threshold,
            self.mistakes,
            effects,
            self.class_rows / repeats,
        )
        once.prevalence = self.prevalence
        counts = {label: math.ceil(count / repeats) for label, count in self.unanswered.items()}
        return once.with_unanswered(counts, self._unanswered_weight)

    def value(self, name: str, label: Any = None) -> float | None:
        """A metric by name."""
        if name in SCREENING_NAMES:
            return _defined(self._screening(name, label).value)
        if label is not None:
            return _defined(self.class_values(name)[find_label(self.classes, label)])
        metric = find_metric(name)
        if metric.name == "expected_cost":
            return None if self._bill is None else self._bill.mean
        if missing_input(metric, self.summary) or lacks_a_class(metric, self.summary):
            return None
        return _defined(metric.of_summary(self.summary))

    def class_values(self, name: str) -> Values:
        """A per-class figure in the order of ``classes``, with NaN where it is undefined."""
        metric, values = find_metric(name), np.full(len(self.classes), np.nan)
        if metric.name in _AREAS:
            for code, ranking in self.summary.rankings.items():
                values[code] = getattr(ranking, metric.name)
        elif metric.figure is None or metric.mean:
            raise InputError(f"{name} is no figure of one class. Use {quoted(CLASS_FIGURES)}.")
        elif self.summary.confusion is not None:
            return metric.per_class(self.summary.tally)
        return values

    def why_undefined(self, name: str, label: Any = None) -> str | None:
        """Why a figure is None, or None if it is defined."""
        if self.value(name, label) is not None:
            return None
        if name in SCREENING_NAMES:
            return screening.why_undefined(name, self, self.positive if label is None else label)
        if label is None:
            return reason(find_metric(name), self.summary, self.classes)
        code = find_label(self.classes, label)
        return class_reason(find_metric(name), self.summary, self.classes, code)

    def baseline(self, name: str) -> float | None:
        """What a model with no skill would score, knowing only the sizes of the classes."""
        metric, summary = find_metric(name), self.summary
        if metric.name == "expected_cost":
            return None if self._bill is None else float(self._bill.constant.min())
        if missing_input(metric, summary):
            return None
        shares = summary.support / summary.support.sum()
        if metric.needs != "labels":
            return _defined(metric.of_summary(summary.scoring(shares)))
        # The better of guessing in the classes' shares and always naming the largest.
        answers = np.array([shares, np.arange(len(shares)) == shares.argmax()])
        answers = answers[:1] if metric.needs_positive else answers
        tally = Tally(shares * answers, np.broadcast_to(shares, answers.shape), answers)
        value = _defined(np.fmax.reduce(metric.of_tally(tally, summary.positive)))
        return None if value is None else round(value, 14) + 0.0

    def interval(self, name: str, label: Any = None, level: float = 0.95) -> Interval | None:
        """A confidence interval for the figure on new rows like these."""
        if not 0 < level < 1:
            raise InputError(f"The level must lie between 0 and 1, such as 0.95, not {level}.")
        value = self.value(name, label)
        if value is None:
            return None
        if name in SCREENING_NAMES:
            low, high = screening.interval(name, self._screening(name, label), level)
        else:
            metric = find_metric(name)
            code = self.summary.positive if metric.needs_positive else None
            code = code if label is None else find_label(self.classes, label)
            low, high = self._interval(metric, code, level)
        return Interval(float(min(low, value)), float(max(high, value)))

    def _interval(self, metric: Metric, code: int | None, level: float) -> Interval:
        free = metric.name in _FREE_OF_SHARES
        summary, squares = self.summary, self._squares(free, metric.needs)
        row_weight = squares.sum() / summary.support.sum()
        if metric.needs == "scores":
            codes = tuple(summary.judged if code is None else [code])
            if (key := (free and self._effects is not None, codes)) not in self._area_draws:
                self._area_draws[key] = intervals.simulated_areas(summary, list(codes), squares)
            unlucky, lucky = self._area_draws[key][metric.name]
            return intervals.between(unlucky, lucky, level)
        if metric.needs == "probabilities":
            return intervals.loss_interval(metric.name, summary, row_weight, level)
        counts = summary.confusion
        assert counts is not None
        if self._bill is not None and metric.name == "expected_cost":
            n_rows = counts.sum() ** 2 / self._squares().sum()
            return intervals.cost_interval(self._bill, n_rows, level)
        if metric.name == "accuracy":
            hits, total = counts.trace() / row_weight, counts.sum() / row_weight
            return Interval(*map(float, intervals.share_interval(hits, total, level)))
        if code is not None and metric.name in EXACT_SHARES:
            low, high = self.class_intervals(metric.name, level)
            return Interval(low[code], high[code])
        if (metric.name, code) not in self._count_draws:
            self._count_draws[metric.name, code] = [
                metric.of_tally(it, summary.positive)
                if code is None
                else metric.per_class(it)[:, code].copy()
                for it in self._tallies(free)
            ]
        unlucky, lucky = self._count_draws[metric.name, code]
        return intervals.between(unlucky, lucky, level)

    def class_intervals(self, name: str, level: float = 0.95) -> tuple[Values, Values]:
        """The low and high ends of every class's precision, recall, specificity, npv or f1."""
        assert self.summary.confusion is not None
        name = find_metric(name).name
        free = name in _FREE_OF_SHARES
        if free or self.prevalence is None:
            counts = self.summary.confusion
            return intervals.class_intervals(name, counts, self._squares(free, "labels"), level)
        # Hits and false alarms have other weights, so their share is no binomial one.
        unlucky, lucky = (
            np.nan_to_num(find_metric(name).per_class(it)) for it in self._tallies(free)
        )
        return np.quantile(unlucky, (1 - level) / 2, axis=0), np.quantile(
            lucky, (1 + level) / 2, axis=0
        )

    def _tallies(self, free_of_shares: bool) -> tuple[Tally, Tally]:
        assert self.summary.confusion is not None
        free = free_of_shares and self._effects is not None
        if (draws := _latest_tallies.get(self)) is None:
            _latest_tallies.clear()
            draws = _latest_tallies[self] = {}
        if free not in draws:
            squares = self._squares(free, "labels")
            draws[free] = intervals.simulated_tallies(self.summary.confusion, squares)
        return draws[free]

    def _ranking(self, label: Any) -> Ranking:
        code = self.summary.positive if label is None else find_label(self.classes, label)
        if not self.summary.rankings:
            raise InputError("This needs scores. Pass scores= to evaluate.")
        if code not in self.summary.rankings:
            scored = [self.classes[code] for code in self.summary.rankings]
            raise InputError(f"Name a class that has scores: {quoted(scored)}.")
        return self.summary.rankings[code]

    def curve(self, label: Any = None, max_points: int | None = None) -> Curve:
        """The ROC and precision-recall curves, at every distinct score or at ``max_points``."""
        return self._ranking(label).curve(max_points)

    def top_k(self, k: int, label: Any = None) -> TopK:
        """Precision and recall among the ``k`` rows of highest score."""
        if k < 1:
            raise InputError(f"k must be at least 1, not {k}.")
        ranking = self._ranking(label)
        hits, own = ranking.hits_in_top(k), ranking.own.total
        return TopK(hits / min(k, own + ranking.rest.total), hits / own if own else None)

    def reliability(self, label: Any = None, n_bins: int = 10) -> Reliability:
        """Predicted probability against the true share. Many classes are pooled by default."""
        if why := missing_input(find_metric("brier"), self.summary):
            raise InputError(f"There is no reliability curve: {why}.")
        rankings = list(self.summary.rankings.values())
        if label is not None or len(rankings) <= 2:
            rankings = [self._ranking(label)]
        sums = np.sum([ranking.binned(n_bins) for ranking in rankings], axis=0)
        mass, own, rows = sums[:, sums[2] > 0]
        return Reliability(mass / rows, own / rows, rows)

    def answer_rate(self, label: Any, level: float = 0.95) -> tuple[float, Interval]:
        """The share of rows that were given a label, and its interval."""
        counts, code = self.summary.confusion, find_label(self.classes, label)
        if counts is None:
            raise InputError(f"This needs predictions: {self.why_undefined('accuracy')}.")
        share, total = float(counts[:, code].sum() / counts.sum()), counts.sum()
        given = self._squares()[:, code].sum()
        rest = self._squares().sum() - given
        variance = ((1 - share) ** 2 * given + share**2 * rest) / total**2
        n_rows = share * (1 - share) / variance if variance > 0 else total**2 / (given + rest)
        return share, Interval(*map(float, intervals.share_interval(share * n_rows, n_rows, level)))

    @property
    def has_probabilities(self) -> bool:
        return not missing_input(find_metric("brier"), self.summary)

    def decision_curve(self, label: Any = None, thresholds: Any = None) -> DecisionCurve:
        """The net benefit of acting from each probability: by default 0.001 to 0.99."""
        if why := missing_input(find_metric("brier"), self.summary):
            raise InputError(f"There is no decision curve: {why}.")
        cuts = np.array(screening.THRESHOLDS if thresholds is None else thresholds, float, ndmin=1)
        if not ((cuts >= 0) & (cuts < 1)).all():
            raise InputError("The thresholds of a decision curve must be from 0 to below 1.")
        return screening.decision_curve(self._ranking(label), cuts)

    def _screening(self, name: str, label: Any) -> Estimate:
        code = self.summary.positive if label is None else find_label(self.classes, label)
        if (name, code) not in self._estimates:
            squares = self._squares(name in screening.LIKELIHOOD_RATIOS)
            found = screening.estimates(name, self.summary, code, squares)
            self._estimates |= {(other, code): estimate for other, estimate in found.items()}
        return self._estimates[name, code]

    @property
    def headline(self) -> list[str]:
        """The names of the few figures to read first."""
        names = ["macro_f1", "balanced_accuracy", "accuracy", "mcc", *_AREAS, "log_loss", "brier"]
        usable = [name for name in names if not missing_input(find_metric(name), self.summary)]
        usable = usable or names[:1]
        return usable if self._bill is None else ["expected_cost", *usable[:7]]

    @cached_property
    def per_class(self) -> dict[Any, dict[str, Any]]:
        """By label: precision, recall, specificity, f1, g_mean, iba, the areas and support."""
        names = [*CLASS_FIGURES, *(_AREAS if self.summary.rankings else ())]
        columns = {name: [*map(_defined, self.class_values(name))] for name in names}
        columns["support"] = self.support.tolist()
        if self.unanswered:
            columns["coverage"] = [*map(_defined, self.class_coverage)]
        return {
            label: {name: column[code] for name, column in columns.items()}
            for code, label in enumerate(self.classes)
        }

    def to_dict(self, intervals: bool = False) -> dict[str, Any]:
        """Every figure as plain JSON values; on request, with 95% intervals."""
        return evaluation_json(self, intervals)

    def __repr__(self) -> str:
        figures = {name: self.value(name) for name in self.headline}
        shown = [f"{name}={value:.3f}" for name, value in figures.items() if value is not None]
        if self.positive is not None:
            shown.insert(0, f"positive={self.positive!r}")
        return f"Evaluation({', '.join([f'rows={self.n_rows}', *shown])})"

    def save_report(self, path: PathLike) -> None:
        """Write a self-contained HTML report."""
        _report("html").write_report(self, path)

    def plot(self, kind: str, ax: Any = None, label: Any = None) -> Any:
        """Draw on Matplotlib axes, new ones by default, and return them.

        ``kind`` is balance, classes, confusion, roc, precision_recall or reliability.
        """
        return _report("plots").plot(self, kind, ax, label)

    def _repr_html_(self) -> str:
        return str(_report("html").notebook_view(self))


def _report(module: str) -> Any:
    """Display lies in a higher layer, and loads only when it is asked for."""
    return importlib.import_module(f"steelyard.report.{module}")


def _defined(value: Any) -> float | None:
    return None if math.isnan(value) else float(value)


def _whole(counts: Values) -> Any:
    """As integers, if they are whole but for the rounding of weights."""
    filled = counts[counts > 0]
    whole = filled.max(initial=0) < 2**53 and np.allclose(
        filled, np.rint(filled), rtol=1e-11, atol=0
    )
    return np.rint(counts, np.empty(counts.shape, np.int64), casting="unsafe") if whole else counts
