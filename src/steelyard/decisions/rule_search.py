"""From held-out probabilities and a goal to a rule, and how far the rows pin that rule down."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from steelyard.decisions.goals import Goal
from steelyard.decisions.rules import Rule
from steelyard.decisions.thresholds import Cutoffs
from steelyard.decisions.weight_search import WeightSearch
from steelyard.metrics.confusion import Tally, Values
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
            search = self._weight_search(rule, doubt * beliefs + (1 - doubt) * self._truths())
            rule = replace(rule, weights=np.exp(self._best_offsets(search)))
        for code, cutoffs in self._cutoffs(rule):
            rule.thresholds[code] = self._threshold(code, cutoffs, self.weights)
        return rule

    def spreads(self, rule: Rule) -> dict[int, tuple[float, float]]:
        """Per class: where its threshold, or else its weight, falls in 90% of resamples."""
        draws = self.weights[:, None] * self.held_out.resampled(np.random.default_rng(0), _DRAWS)
        found = {}
        for code, cutoffs in self._cutoffs(rule):
            tried = [self._threshold(code, cutoffs, weights) for weights in draws.T]
            ends = [*np.quantile(tried, [0.05, 0.95]), rule.thresholds[code]]
            found[code] = (float(min(ends)), float(max(ends)))
        free = self._free_classes[self.held_out.support[self._free_classes] > 0][:_MOST_SPREADS]
        if len(free) and not found:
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

    def _best_offsets(self, search: WeightSearch) -> Values:
        goal, shares = self.goal, self.goal.shares
        rarity = np.log(shares.max() / np.where(shares > 0, shares, shares.max()))
        start = rarity * (0 if goal.costs else self._best_power(search, rarity))
        moves = search.improve(start, self.weights, self._free_classes) - start
        support = self.held_out.support
        offsets: NDArray[np.float64] = start + moves * support / (support + _HALF_WAY)
        return offsets

    def _best_power(self, search: WeightSearch, rarity: Values) -> float:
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
        if self.goal.alerts is not None:
            return cutoffs.for_budget(self.goal.alerts, weights)
        return cutoffs.for_recall(self.goal.floors[code], self.held_out.support[code], weights)


def plain_rule(goal: Goal, held_out: HeldOut) -> Rule:
    """The likeliest class or, with costs, the cheapest answer."""
    amounts, usual = held_out.amount(goal.amount), None
    if amounts is not None and (known := ~np.isnan(amounts)).any():
        weights = held_out.weights_at(goal.shares)[known]
        usual = float(np.quantile(amounts[known], 0.5, weights=weights, method="inverted_cdf"))
    return Rule(np.ones(len(goal.shares)), {}, goal.costs and goal.costs.as_regrets(), usual)


def _saving(tally: Tally) -> Values:
    """Where the payoffs are regrets: less of them, as a share of all that could be incurred."""
    return np.asarray(-tally.hits.sum(axis=-1) / (tally.actual.sum(axis=-1) + 1e-300))
