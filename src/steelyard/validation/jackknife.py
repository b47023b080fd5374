"""How sure a difference between two methods is, when both were scored on the same rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from steelyard.metrics.registry import Metric
from steelyard.runtime.arrays import Floats, Integers
from steelyard.validation.splits import stratified_folds

_BLOCKS = 30


@dataclass(frozen=True, eq=False)
class Jackknife:
    """Held-out rows in blocks of whole groups, each of which is left out in turn.

    Unlike folds, blocks are many and overlap in no rows, and it serves every metric alike.
    """

    metric: Metric
    codes: Integers
    weights: Floats
    positive: int | None
    blocks: Integers

    @classmethod
    def of(
        cls,
        metric: Metric,
        codes: Integers,
        weights: Floats,
        groups: Integers,
        positive: int | None,
    ) -> Self:
        numbered = np.unique(groups, return_inverse=True)[1]
        count = min(_BLOCKS, int(numbered.max()) + 1)
        blocks = stratified_folds(codes, numbered, count, np.random.default_rng(0))
        return cls(metric, codes, weights, positive, blocks)

    def value(self, predicted: Integers, scores: Floats, weights: Floats | None = None) -> float:
        weights = self.weights if weights is None else weights
        return self.metric.measure(self.codes, predicted, scores, weights, self.positive)

    def replicates(self, predicted: Integers, scores: Floats) -> NDArray[np.float64]:
        """The metric without each block."""
        left_out = np.unique(self.blocks[self.blocks >= 0])
        return np.array(
            [self.value(predicted, scores, self.weights * (self.blocks != b)) for b in left_out]
        )


def margin(replicates: Floats, comparisons: int = 1) -> float:
    """Half the width of a 95% interval widened to hold for that many comparisons at once.

    Give it the replicates of one figure, or the differences between two methods' replicates.
    """
    defined = replicates[np.isfinite(replicates)]
    if len(defined) < 2:
        return np.inf
    error = np.sqrt((len(defined) - 1) * defined.var())
    return float(error * stdtrit(len(defined) - 1, 1 - 0.025 / comparisons))
