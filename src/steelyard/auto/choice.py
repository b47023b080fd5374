"""From candidates' held-out scores to a blend of them, or to the one that is clearly better."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from steelyard.auto.stacking import Stack
from steelyard.auto.trimming import needed_members
from steelyard.metrics.registry import Metric
from steelyard.runtime.arrays import Floats, Integers
from steelyard.validation.held_out import HeldOut
from steelyard.validation.jackknife import Jackknife, margin

_LEAST_SHARE = 0.05
_POWERS = (-0.25, 0, 0.25, 0.5, 0.75)


class Choice(NamedTuple):
    kept: Integers
    stack: Stack
    is_clear_winner: bool = False

    def blend(self, held_out: HeldOut) -> HeldOut:
        return replace(held_out, scores=self.stack([held_out.scores[place] for place in self.kept]))


def choose(
    held_out: HeldOut,
    floors: Floats,
    metric: Metric,
    positive: int | None,
    trim: bool = False,
    spared: Sequence[int] = (),
) -> Choice:
    """Blend unless one member wins beyond noise: on few rare rows, the best is mostly luck.

    With ``trim``, a member that the others can stand in for is dropped, unless it is ``spared``.
    """

    def stack_of(members: Integers) -> Stack:
        own = replace(held_out, scores=held_out.scores[members])
        return Stack.fit(own, floors[members], emphasis_of(metric))

    everyone = np.arange(len(held_out.scores))
    stack = stack_of(everyone)
    kept: Integers = everyone[stack.shares >= _LEAST_SHARE]
    if trim:
        needed = needed_members(held_out, floors, kept, emphasis_of(metric))
        kept = kept[np.isin(kept, [*needed, *spared])]
    blend = Choice(kept, stack if len(kept) == len(everyone) else stack_of(kept))
    if len(kept) == 1:
        return blend

    judge = Jackknife.of(metric, held_out.codes, held_out.weights, held_out.groups, positive)
    sign = 1 if metric.greater_is_better else -1
    leader = kept[[blend.stack.weights.argmax()]]
    alone = Choice(leader, stack_of(leader), True)
    theirs, its = (_answers(choice.blend(held_out).scores, judge) for choice in (blend, alone))
    lead = sign * (judge.value(*its) - judge.value(*theirs))
    if lead > 0 and lead > margin(judge.replicates(*its) - judge.replicates(*theirs)):
        return alone
    return blend


def emphasis_of(metric: Metric) -> float:
    """How far toward counting classes equally, and not rows, the metric goes."""
    if metric.needs == "probabilities" or metric.name == "accuracy":
        return 0
    if metric.mean in ("micro", "weighted"):
        return 0
    by_recall = metric.figure in ("recall", "g_mean", "iba")
    by_recall |= metric.name in ("balanced_accuracy", "g_mean", "iba", "roc_auc")
    return 0.75 if by_recall else 0.25


def _answers(probabilities: Floats, judge: Jackknife) -> tuple[Integers, Floats]:
    """With a rough stand-in for the rule that will be tuned."""
    sizes = np.bincount(judge.codes, judge.weights, probabilities.shape[1]) + 1
    if judge.metric.needs != "labels":
        return probabilities.argmax(axis=1), probabilities
    tried = [(probabilities * sizes**-power).argmax(axis=1) for power in _POWERS]
    values = np.nan_to_num([judge.value(answers, probabilities) for answers in tried], nan=-np.inf)
    return tried[values.argmax()], probabilities
