"""From held-out probabilities and a goal to a rule, and how far the rows pin that rule down."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.decisions.goals import Goal
from steelyard.decisions.precision import Cut, cut_for_precision
from steelyard.decisions.rules import TINY, Rule
from steelyard.decisions.thresholds import Cutoffs
from steelyard.decisions.user_metric import UserMetric
from steelyard.decisions.weight_search import RowSearch, WeightSearch
from steelyard.metrics.confusion import Tally, Values
from steelyard.runtime.arrays import Integers
from steelyard.validation.held_out import HeldOut

# With this many rows in a class, its labels count as much as its calibrated probabilities.
_EVEN_TRUST = 400
# With this many, its weight goes half way from the common power to its own best cut-off.
_HALF_WAY = 60
_POWERS = np.linspace(-0.2, 1.2, 29)
_SMOOTHING = np.array([1, 2, 3, 2, 1])
_DRAWS = 40
_MOST_SPREADS = 60


@dataclass(frozen=True, eq=False)
class RuleSearch:
    goal: Goal
    held_out: HeldOut
    probabilities: Values
    """Of the held-out rows, as the rule will see them."""

    @cached_property
    def weights(self) -> Values:
        return self.held_out.weights_at(self.goal.shares)

    def best(self, beliefs: Values) -> Rule:
        """``beliefs`` are calibrated probabilities. They stand in for labels where rows are few."""
        rule = plain_rule(self.goal, self.held_out)
        if len(self._free_classes):
            doubt = _EVEN_TRUST / (_EVEN_TRUST + self.held_out.support)
            truths = doubt * beliefs + (1 - doubt) * self._truths()
            search = (
                self._row_search(truths) if self._by_scorer else self._weight_search(rule, truths)
            )
            rule = replace(rule, weights=np.exp(self._best_offsets(search)))
        for code, cutoffs in self._cutoffs(rule):
            rule.thresholds[code] = self._threshold(code, cutoffs, self.weights)
        if self.goal.max_error is not None:
            rule = replace(rule, min_confidence=self.error_cut(rule).threshold)
        if self.goal.costs is not None and self.goal.alerts is not None:
            rule = self._within_budget(rule, self.goal.alerts)
        return rule

    def precision_cuts(self, rule: Rule) -> dict[int, Cut]:
        return {
            code: self._precision_cut(code, cutoffs, self.weights)
            for code, cutoffs in self._cutoffs(rule)
            if code in self.goal.precision_floors
        }

    def error_cut(self, rule: Rule) -> Cut:
        """The least confidence at which the rule's answers are right often enough."""
        assert self.goal.max_error is not None
        codes, confidence = self.answers(rule)
        cutoffs = Cutoffs.of(confidence, codes == self.held_out.codes, np.ones(len(codes), bool))
        floor = 1 - self.goal.max_error
        return cut_for_precision(cutoffs, floor, confidence, self.weights, self._counts, trim=False)

    def answers(self, rule: Rule) -> tuple[NDArray[np.intp], Values]:
        """Each held-out row's answer by a rule without amounts, and its probability."""
        codes = rule.decide(self.probabilities)
        return codes, self.probabilities[np.arange(len(codes)), codes]

    def spreads(self, rule: Rule) -> dict[int, tuple[float, float]]:
        """Per class: where its threshold, or else its weight, falls in 90% of resamples."""
        draws = self.weights[:, None] * self.held_out.resampled(np.random.default_rng(0), _DRAWS)
        found = {}
        for code, cutoffs in self._cutoffs(rule):
            if code in self.goal.thresholds:
                return {}
            tried = [self._threshold(code, cutoffs, weights) for weights in draws.T]
            ends = [*np.quantile(tried, [0.05, 0.95]), rule.thresholds[code]]
            found[code] = (float(min(ends)), float(max(ends)))
        free = self._free_classes[self.held_out.support[self._free_classes] > 0][:_MOST_SPREADS]
        if len(free) and not found and not (self._by_scorer or rule.alert_cost):
            search = self._weight_search(rule, self._truths())
            ends = np.exp(search.spreads(np.log(rule.weights), draws, free)).tolist()
            found = {int(code): (low, high) for code, (low, high) in zip(free, ends, strict=True)}
        return found

    @cached_property
    def _free_classes(self) -> NDArray[np.intp]:
        """Those whose weight is searched, rarest first. The commonest keeps a weight of one."""
        lacks_amounts = (
            self.goal.amount is not None and self.held_out.amount(self.goal.amount) is None
        )
        if lacks_amounts or len(self.goal.shares) - len(self.goal.gated) < 2:
            return np.empty(0, np.intp)
        return np.argsort(self.goal.shares, kind="stable")[:-1]

    @property
    def _by_scorer(self) -> bool:
        return isinstance(self.goal.metric, UserMetric) and self.goal.costs is None

    @property
    def _counts(self) -> Values:
        counts = self.held_out.counts
        return np.ones(len(self.held_out)) if counts is None else counts

    def _row_search(self, truths: Values) -> RowSearch:
        goal, (n_rows, n_classes) = self.goal, truths.shape
        answers, actual = np.divmod(np.arange(n_classes**2), n_classes)

        def judge(chosen: Integers, weights: Values) -> float:
            cells = (
                sp.coo_array((weights, (chosen, np.arange(n_rows))), truths.shape[::-1]) @ truths
            )
            return goal.metric.measure(actual, answers, truths[:0], cells.ravel(), goal.positive)

        return RowSearch(np.log(self.probabilities + TINY), self.held_out.codes, judge)

    def _within_budget(self, rule: Rule, budget: float) -> Rule:
        """Alerts go to the rows on which they save most: each must save more than a charge."""
        code = self.goal.positive
        assert code is not None
        merits = rule.merits(self.probabilities, self.held_out.amount(self.goal.amount))
        regrets = rule.weights[code] / (merits * rule.weights)
        savings = np.maximum(np.delete(regrets, code, axis=1).min(axis=1) - regrets[:, code], 0)
        if self.weights[savings > 0].sum() <= budget * self.weights.sum():
            return rule
        cutoffs = Cutoffs.of(savings / savings.max(), self.held_out.codes == code, savings > 0)
        return rule.charging(code, cutoffs.for_budget(budget, self.weights) * float(savings.max()))

    def _truths(self) -> Values:
        truths = np.zeros(self.probabilities.shape)
        truths[np.arange(len(truths)), self.held_out.codes] = 1
        return truths

    def _weight_search(self, rule: Rule, truths: Values) -> WeightSearch:
        goal, codes = self.goal, self.held_out.codes
        amounts = rule.filled(self.held_out.amount(goal.amount))
        merits = np.log(rule.merits(self.probabilities, amounts))
        if rule.regrets is not None:
            return WeightSearch(merits, rule.regrets.expected(truths, amounts), codes, _saving)
        return WeightSearch(merits, truths, codes, lambda t: goal.metric.of_tally(t, goal.positive))

    def _best_offsets(self, search: WeightSearch | RowSearch) -> Values:
        goal, shares = self.goal, self.goal.shares
        rarity = np.log(shares.max() / np.where(shares > 0, shares, shares.max()))
        start = rarity * (0 if goal.costs else self._best_power(search, rarity))
        moves = search.improve(start, self.weights, self._free_classes) - start
        support = self.held_out.support
        offsets: NDArray[np.float64] = start + moves * support / (support + _HALF_WAY)
        return offsets

    def _best_power(self, search: WeightSearch | RowSearch, rarity: Values) -> float:
        values = [search.value(power * rarity, self.weights) for power in _POWERS]
        padded = np.pad(values, len(_SMOOTHING) // 2, mode="edge")
        return float(_POWERS[np.convolve(padded, _SMOOTHING, "valid").argmax()])

    def _cutoffs(self, rule: Rule) -> Iterator[tuple[int, Cutoffs]]:
        """Each gated class's threshold must be in the rule by the time the next is asked for."""
        free = np.ones(len(self.probabilities), bool)
        for code in self.goal.gated:
            column = self.probabilities[:, code]
            yield code, Cutoffs.of(column, self.held_out.codes == code, free)
            free = free & (column < rule.thresholds[code])

    def _threshold(self, code: int, cutoffs: Cutoffs, weights: Values) -> float:
        if code in self.goal.thresholds:
            return self.goal.thresholds[code]
        if code in self.goal.precision_floors:
            return self._precision_cut(code, cutoffs, weights).threshold
        if self.goal.alerts is not None:
            return cutoffs.for_budget(self.goal.alerts, weights)
        return cutoffs.for_recall(self.goal.floors[code], self.held_out.support[code], weights)

    def _precision_cut(self, code: int, cutoffs: Cutoffs, weights: Values) -> Cut:
        # A resample changes how many rows an entry stands for, and not what one row weighs.
        factors = np.divide(weights, self.weights, out=np.ones(len(weights)), where=weights > 0)
        floor, column = self.goal.precision_floors[code], self.probabilities[:, code]
        return cut_for_precision(cutoffs, floor, column, weights, self._counts * factors, trim=True)


def plain_rule(goal: Goal, held_out: HeldOut) -> Rule:
    """The likeliest class or, with costs, the cheapest answer."""
    amounts, usual = held_out.amount(goal.amount), None
    if amounts is not None and (known := ~np.isnan(amounts)).any():
        weights = held_out.weights_at(goal.shares)[known]
        usual = float(np.quantile(amounts[known], 0.5, weights=weights, method="inverted_cdf"))
    regrets = goal.costs and goal.costs.as_regrets()
    return Rule(np.ones(len(goal.shares)), dict(goal.thresholds), regrets, usual)


def _saving(tally: Tally) -> Values:
    """Where the payoffs are regrets: less of them, as a share of all that could be incurred."""
    return np.asarray(-tally.hits.sum(axis=-1) / (tally.actual.sum(axis=-1) + 1e-300))
