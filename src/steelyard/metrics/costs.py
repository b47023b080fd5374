"""The cost of each kind of mistake, laid out as a confusion matrix is."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from steelyard.cells.matching import find_label, plain
from steelyard.metrics.confusion import Values, ratio
from steelyard.runtime.errors import InputError

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_TERM = re.compile(
    rf"([-+]?)(?:(?:({_NUMBER})\*)?(amount)(?:\*({_NUMBER}))?|({_NUMBER}))(?=[-+]|$)"
)


class Amounts(NamedTuple):
    """Sums over the rows of each cell of a confusion matrix, for weights w and amounts a."""

    wa: Values
    wwa: Values
    wwaa: Values


class Bill(NamedTuple):
    """What the rows cost, on average."""

    mean: float
    variance: float
    """Of the mean."""

    cheapest: float
    """The cost of a row at the best answer."""

    dearest: float
    """The cost of a typical row at the worst answer."""

    constant: Values
    """Per class, the mean cost of always giving that answer."""


def bill(
    counts: Values, squares: Values, fixed: Values, per_amount: Values, amounts: Amounts | None
) -> Bill:
    """A row costs ``fixed + amount * per_amount``; ``squares`` sums the squared weights."""
    wa, wwa, wwaa = amounts or np.zeros((3, 1, 1))
    weight, support = counts.sum(), counts.sum(1)
    mean = (counts * fixed + wa * per_amount).sum() / weight
    apart = fixed - mean
    variance = (squares * apart**2 + 2 * wwa * apart * per_amount + wwaa * per_amount**2).sum()
    typical = fixed + per_amount * np.sqrt(ratio(wwaa.sum(1), squares.sum(1)))[:, None]
    constant = (support[:, None] * fixed + wa.sum(1)[:, None] * per_amount).sum(0) / weight
    cheapest, dearest = typical[support > 0].min(), typical[support > 0].max()
    return Bill(float(mean), float(variance / weight**2), float(cheapest), float(dearest), constant)


def cost_matrix(costs: Any, classes: Iterable[Any]) -> Values:
    """Costs by ``[true class, predicted class]``, from such an array or a mapping of mappings.

    In a mapping, a mistake that is left out costs 1, and a right answer 0.
    """
    labels = plain(classes)
    cells = costs = costs.to_dict("index") if hasattr(costs, "loc") else costs
    if isinstance(costs, Mapping):
        cells = (1 - np.eye(len(labels))).astype(object)
        for truth, row in costs.items():
            if not isinstance(row, Mapping):
                raise InputError("Give costs as {true class: {predicted class: cost}}.")
            for predicted, cost in row.items():
                cells[find_label(labels, truth), find_label(labels, predicted)] = cost
    try:
        matrix = np.array(cells, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"Costs must be numbers: {error}.") from error
    if matrix.shape != (len(labels), len(labels)) or not np.isfinite(matrix).all():
        raise InputError(
            f"Costs need a finite number for each true class (rows) and each predicted class "
            f"(columns): {len(labels)} by {len(labels)}."
        )
    return matrix


def cost_parts(costs: Any, classes: Iterable[Any], by_amount: bool) -> tuple[Values, Values]:
    """The fixed and per-amount matrices of costs whose cells may be like "0.5*amount+2".

    If there are amounts and no cell says where they count, they multiply every cell.
    """
    labels = list(classes)
    cells = costs.to_dict("index") if hasattr(costs, "loc") else costs

    def matrix_at(amount: float) -> Values:
        return cost_matrix(_mapped(cells, lambda cell: cost_at(cell, amount)), labels)

    fixed = matrix_at(0)
    per_amount = matrix_at(1) - fixed
    if per_amount.any() and not by_amount:
        raise InputError("These costs depend on an amount. Name the column that holds it.")
    return (per_amount, fixed) if by_amount and not per_amount.any() else (fixed, per_amount)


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
