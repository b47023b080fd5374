"""From candidates' held-out scores to a blend of them, or to the one that is clearly better."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from steelyard.data.features import Floats, Integers
from steelyard.learners.audition import Audition
from steelyard.learners.stacking import Stack
from steelyard.metrics.registry import Metric
from steelyard.selection.paired import Jackknife, margin

_LEAST_SHARE = 0.05
_POWERS = (-0.25, 0, 0.25, 0.5, 0.75)


class Choice(NamedTuple):
    kept: Integers
    stack: Stack
    is_clear_winner: bool = False

    def blend(self, heard: Audition) -> NDArray[np.float64]:
        return self.stack([heard.scores[place] for place in self.kept])


def choose(heard: Audition, metric: Metric, positive: int | None) -> Choice:
    """Picking the best of several on a few rare rows mostly picks luck, so blending is the rule."""
    emphasis = _emphasis(metric)
    everyone = np.arange(len(heard.scores))
    stack = heard.stack(emphasis)
    kept = everyone[stack.shares >= _LEAST_SHARE]
    blend = Choice(
        kept, stack if len(kept) == len(everyone) else heard.of_members(kept).stack(emphasis)
    )
    if len(kept) == 1:
        return blend

    judge = Jackknife.of(metric, heard.codes, heard.weights, heard.groups, positive)
    sign = 1 if metric.greater_is_better else -1
    leader = kept[[blend.stack.weights.argmax()]]
    alone = Choice(leader, heard.of_members(leader).stack(emphasis), True)
    theirs, its = (_answers(choice.blend(heard), judge) for choice in (blend, alone))
    lead = sign * (judge.value(*its) - judge.value(*theirs))
    if lead > 0 and lead > margin(judge.replicates(*its) - judge.replicates(*theirs)):
        return alone
    return blend


def _emphasis(metric: Metric) -> float:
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
