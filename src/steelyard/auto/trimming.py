"""How many members, rounds and trees a blend can lose at no real cost on held-out rows."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from steelyard.auto.stacking import Stack, emphasised
from steelyard.runtime.arrays import Floats, Integers
from steelyard.validation.held_out import HeldOut

# Each is a share of the held-out log loss.
_MEMBER_TOLERANCE = 0.01
_ROUND_TOLERANCE = 0.005
_TREE_TOLERANCE = 0.005
_TREE_COUNTS = (24, 36, 48, 72, 96, 144, 192)
_TINY = 1e-12


def needed_members(held_out: HeldOut, floors: Floats, kept: Integers, emphasis: float) -> Integers:
    """A member goes only if its loss is surely small, so on a few rare rows all stay."""

    def losses_of(members: Integers) -> NDArray[np.float64]:
        own = replace(held_out, scores=held_out.scores[members])
        return _losses(Stack.fit(own, floors[members], emphasis)(own.scores), held_out, emphasis)

    whole = losses_of(kept)
    while len(kept) > 1:
        fewer = [np.delete(kept, place) for place in range(len(kept))]
        lost = [_most_lost(losses_of(members), whole, held_out) for members in fewer]
        if min(lost) > _MEMBER_TOLERANCE:
            break
        kept = fewer[np.argmin(lost)]
    return kept


def needed_stage(stages: HeldOut, floor: float, emphasis: float) -> int:
    """The first of boosting's stages that is surely about as good as all the later ones."""
    losses = []
    for scores in stages.scores[:, None]:
        stack = Stack.fit(replace(stages, scores=scores), np.array([floor]), emphasis)
        losses.append(_losses(stack(scores), stages, emphasis))
    return next(
        stage
        for stage, own in enumerate(losses)
        if all(_most_lost(own, later, stages) <= _ROUND_TOLERANCE for later in losses[stage + 1 :])
    )


def needed_trees(
    held_out: HeldOut, stack: Stack, place: int, emphasis: float, rng: np.random.Generator
) -> int | None:
    """For the forest at ``place``: how few trees would hardly move the blend. None if it needs all.

    Each tree is taken to cast one random vote, which no real tree's shares vary more than.
    """
    scores = list(held_out.scores.astype(np.float64))
    whole, votes = stack(scores), scores[place] / scores[place].sum(axis=1, keepdims=True)
    allowed = _TREE_TOLERANCE * _losses(whole, held_out, emphasis).sum()
    weights = emphasised(held_out, emphasis)
    for count in _TREE_COUNTS:
        scores[place] = rng.multinomial(count, votes) / count
        divergence = (whole * np.log((whole + _TINY) / (stack(scores) + _TINY))).sum(axis=1)
        if weights @ divergence <= allowed:
            return count
    return None


def _losses(probabilities: Floats, held_out: HeldOut, emphasis: float) -> NDArray[np.float64]:
    own = probabilities[np.arange(len(held_out)), held_out.codes]
    return np.asarray(-np.log(np.maximum(own, _TINY)) * emphasised(held_out, emphasis))


def _most_lost(losses: Floats, others: Floats, held_out: HeldOut) -> float:
    """The excess of some losses over others, plus its standard error, as a share of the others."""
    by_group = np.bincount(np.unique(held_out.groups, return_inverse=True)[1], losses - others)
    error = by_group.std() * np.sqrt(len(by_group))
    return float((by_group.sum() + error) / max(others.sum(), _TINY))
