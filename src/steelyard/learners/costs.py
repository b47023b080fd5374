"""What each mistake costs: a fixed part, and a part that grows with the row's amount."""

import csv
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from steelyard.data.features import Floats
from steelyard.metrics.costs import cost_matrix
from steelyard.runtime.errors import InputError
from steelyard.runtime.output import PathLike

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
            return cost_matrix(_mapped(costs, lambda cell: _cost_at(cell, amount)), labels)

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


def read_costs(path: PathLike) -> dict[str, dict[str, float | str]]:
    """A CSV file with a column for each predicted class and a row for each true class."""
    try:
        lines = Path(path).read_text("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save the costs as CSV in UTF-8.") from None
    separator = max(
        ",;\t", key=lambda mark: sum(mark in line for line in lines) + (mark != ",") / 2
    )
    try:
        rows = [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=separator)]
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV file of costs: {error}.") from None
    header, *body = [row for row in rows if any(row)] or [[]]
    names = [row[0] for row in body]
    if (
        len(header) < 3
        or not body
        or any(len(row) != len(header) for row in body)
        or len(set(names)) + len(set(header[1:])) < len(names) + len(header[1:])
    ):
        raise InputError(
            f"{path} must name each predicted class once in its first line, after one corner cell, "
            "and each true class once down its first column:\n,ok,fraud\nok,0,5\nfraud,100,0"
        )
    return {
        name: {
            predicted: _read_cell(cell, right=predicted == name, decimal_comma=separator == ";")
            for predicted, cell in zip(header[1:], cells, strict=True)
        }
        for name, *cells in body
    }


def _read_cell(cell: str, right: bool, decimal_comma: bool) -> float | str:
    if decimal_comma and not re.search(r"[1-9]\d*,\d{3}(?!\d)", cell):
        cell = cell.replace(",", ".")
    cell = cell or ("0" if right else "")
    fixed = _cost_at(cell, 0)
    return cell if "amount" in cell.lower() else fixed


def _mapped(cells: Any, function: Callable[[Any], Any]) -> Any:
    if isinstance(cells, Mapping):
        return {name: _mapped(cell, function) for name, cell in cells.items()}
    if isinstance(cells, list | tuple):
        return [_mapped(cell, function) for cell in cells]
    return function(cells)


def _cost_at(cell: Any, amount: float) -> Any:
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
