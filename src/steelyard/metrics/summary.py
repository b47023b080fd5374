"""All that the figures need to know about the rows, once the rows themselves are gone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from steelyard.metrics.confusion import Tally, Values
from steelyard.metrics.ranking import Ranking, jobs_for
from steelyard.metrics.sorted_scores import SortedScores
from steelyard.runtime.arrays import Floats, Integers
from steelyard.runtime.threads import map_threads

Loss = Callable[[Values], Values]


def rank_columns(
    truth: Integers, scores: Floats, owners: Sequence[int], weights: Values | None
) -> dict[int, Ranking]:
    """The ranking that each column of scores gives to the class that owns it."""
    n_jobs = jobs_for(scores.size)
    within, across = (n_jobs, 1) if len(owners) == 1 else (1, n_jobs)

    def rank(column: int) -> Ranking:
        return Ranking.of(scores[:, column], truth == owners[column], weights, within)

    return dict(zip(owners, map_threads(rank, range(len(owners)), across), strict=True))


@dataclass(frozen=True)
class Summary:
    support: Values
    """Per class: its rows, or their weight."""

    confusion: Values | None
    """By ``[true class, predicted class]``. None without predictions."""

    rankings: dict[int, Ranking]
    """By class code: for every class, for the positive class alone, or for none."""

    probabilities: bool
    """Whether the scores are probabilities."""

    positive: int | None

    @cached_property
    def tally(self) -> Tally:
        assert self.confusion is not None
        return Tally.of(self.confusion)

    @property
    def judged(self) -> list[int]:
        """The classes whose rankings make up a headline area."""
        if len(self.rankings) == 2 and self.positive is not None:
            return [self.positive]
        return [code for code in self.rankings if self.support[code] > 0 or len(self.rankings) == 1]

    def log_losses(self) -> list[tuple[SortedScores, Loss]]:
        """Sets of scores, each with the loss that it adds to the total."""
        rankings = list(self.rankings.values())
        # As in scikit-learn, a probability of 0 costs as much as the smallest step of its type.
        floor = max(float(np.finfo(ranking.own.values.dtype).eps) for ranking in rankings)

        def surprise(probability: Values) -> Values:
            return -np.log(np.clip(probability, floor, 1 - floor))

        losses: list[tuple[SortedScores, Loss]] = [(ranking.own, surprise) for ranking in rankings]
        if len(rankings) == 1:
            losses.append((rankings[0].rest, lambda probability: surprise(1 - probability)))
        return losses

    def brier_losses(self) -> list[tuple[SortedScores, Loss]]:
        scale = 0.5 if len(self.rankings) == 2 else 1.0
        losses: list[tuple[SortedScores, Loss]] = []
        for ranking in self.rankings.values():
            losses.append((ranking.own, lambda probability: scale * (1 - probability) ** 2))
            losses.append((ranking.rest, lambda probability: scale * probability**2))
        return losses

    def mean_loss(self, losses: list[tuple[SortedScores, Loss]], power: int = 1) -> float:
        total = sum(scores.sum_of(loss, power) for scores, loss in losses)
        return float(total / self.support.sum())

    def scoring(self, shares: Values) -> Self:
        """What a model would get that gave these probabilities to every row."""
        rankings = {
            code: constant_ranking(shares[code], self.support, code) for code in self.rankings
        }
        return replace(self, rankings=rankings)


def constant_ranking(score: float, support: Values, code: int) -> Ranking:
    own, rest = support[code], support.sum() - support[code]
    return Ranking(SortedScores.constant(score, own), SortedScores.constant(score, rest))
