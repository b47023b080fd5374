"""What each mistake costs: a fixed part, and a part that grows with the row's amount."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from steelyard.metrics.costs import cost_matrix
from steelyard.runtime.arrays import Floats
from steelyard.runtime.errors import InputError

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_TERM = re.compile(
    rf"([-+]?)(?:(?:({_NUMBER})\*)?(amount)(?:\*({_NUMBER}))?|({_NUMBER}))(?=[-+]|$)"
)


@dataclass(frozen=True, eq=False)
class Costs:
    """A row costs ``fixed[true, predicted] + amount * per_amount[true, predicted]``."""

    fixed: NDArray[np.float64]
    per_amount: NDArray[np.float64]

    @classmethod
    def of(cls, costs: Any, classes: Iterable[Any], by_amount: bool = False) -> Self:
        """If there are amounts and no cell says where they count, they multiply every cell."""
        labels = list(classes)
        if hasattr(costs, "loc"):
            costs = costs.to_dict("index")

        def matrix_at(amount: float) -> NDArray[np.float64]:
            return cost_matrix(_mapped(costs, lambda cell: cost_at(cell, amount)), labels)

        fixed = matrix_at(0)
        per_amount = matrix_at(1) - fixed
        if per_amount.any() and not by_amount:
            raise InputError("These costs depend on an amount. Name the column that holds it.")
        if not (np.ptp(fixed, axis=1).any() or np.ptp(per_amount, axis=1).any()):
            raise InputError("By these costs no answer is better than another. Correct them.")
        return (
            cls(per_amount, fixed) if by_amount and not per_amount.any() else cls(fixed, per_amount)
        )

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


def _mapped(cells: Any, function: Callable[[Any], Any]) -> Any:
    if isinstance(cells, Mapping):
        return {name: _mapped(cell, function) for name, cell in cells.items()}
    if isinstance(cells, list | tuple):
        return [_mapped(cell, function) for cell in cells]
    return function(cells)


def cost_at(cell: Any, amount: float) -> Any:
    if not isinstance(cell, str):
        return cell
    formula = "".join(cell.lower().split())
    terms = list(_TERM.finditer(formula))
    if not terms or "".join(term[0] for term in terms) != formula:
        raise InputError(f"The cost {cell[:40]!r} is not a number, or like 0.5*amount+2.")
    return sum(
        float(sign + (before or alone or "1")) * float(after or 1) * (amount if scaled else 1)
        for sign, before, scaled, after, alone in (term.groups() for term in terms)
    )
