"""What each mistake costs: a fixed part, and a part that grows with the row's amount."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from steelyard.metrics.costs import cost_parts
from steelyard.runtime.arrays import Floats
from steelyard.runtime.errors import InputError


@dataclass(frozen=True, eq=False)
class Costs:
    """A row costs ``fixed[true, predicted] + amount * per_amount[true, predicted]``."""

    fixed: NDArray[np.float64]
    per_amount: NDArray[np.float64]

    @classmethod
    def of(cls, costs: Any, classes: Iterable[Any], by_amount: bool = False) -> Self:
        fixed, per_amount = cost_parts(costs, classes, by_amount)
        if not (np.ptp(fixed, axis=1).any() or np.ptp(per_amount, axis=1).any()):
            raise InputError("By these costs no answer is better than another. Correct them.")
        return cls(fixed, per_amount)

    def as_regrets(self) -> Self:
        """The same choices, with each true class's cheapest answer costing nothing."""
        return type(self)(
            *(m - m.min(axis=1, keepdims=True) for m in (self.fixed, self.per_amount))
        )

    def expected(self, probabilities: Floats, amounts: Floats | None) -> NDArray[np.float64]:
        """The cost of each answer for each row."""
        costs = np.einsum("rt,tp->rp", probabilities, self.fixed)
        if amounts is not None:
            costs += amounts[:, None] * np.einsum("rt,tp->rp", probabilities, self.per_amount)
        return np.asarray(costs, np.float64)
