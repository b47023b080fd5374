"""Judging any classifier's answers."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from steelyard.cells.matching import plain, positive_class
from steelyard.metrics.batch import numbers
from steelyard.metrics.costs import cost_parts
from steelyard.metrics.evaluator import Evaluator
from steelyard.metrics.multilabel import are_label_sets, evaluate_label_sets
from steelyard.metrics.result import Evaluation
from steelyard.metrics.shares import row_factors
from steelyard.metrics.summary import Summary
from steelyard.runtime.errors import InputError


def evaluate(
    y_true: Any,
    y_pred: Any = None,
    *,
    scores: Any = None,
    positive: Any = None,
    classes: Iterable[Any] | None = None,
    sample_weight: Any = None,
    threshold: float | None = None,
    costs: Any = None,
    amounts: Any = None,
    groups: Any = None,
    prevalence: Any = None,
    by: Any = None,
    abstained: Any = None,
) -> Evaluation:
    """Evaluate predictions, scores or both against the true labels.

    Parameters
    ----------
    y_true, y_pred
        Labels: numbers, strings or booleans, in a list, an array or a frame's column.
        A list of labels for each row, or a 0/1 matrix or frame, gives a `MultiLabelEvaluation`.
    scores
        One column for the positive class, or one per class; higher means likelier. Without
        ``y_pred``, the class of the highest score is the prediction.
    positive
        The class that matters, of two. By default 1 or True, or else the clearly rarer class.
    classes
        The class of each column of ``scores``, and the order of the results. By default the
        columns' names if they are the labels, or else the labels in sorted order.
    sample_weight
        A weight per row.
    threshold
        The lone score from which a row is predicted positive. 0.5 for probabilities by default.
    costs
        For ``expected_cost``: ``{true class: {predicted class: cost}}``, or such a matrix. A cell
        may be a formula, such as "0.5*amount+2".
    amounts
        A number per row, such as a payment's size. If no cell names it, it multiplies them all.
    groups
        A patient, customer or the like for each row. The intervals then allow for the rows of a
        group being alike.
    prevalence
        ``{class: share}``, the positive class's share, or "equal". Rows are weighted so that
        every figure is the one to expect at those class shares.
    by
        A segment or period for each row. ``result.segments`` then has an evaluation for each.
    abstained
        True for each row that was left unanswered, as in ``decide``. The figures are of the other
        rows, and ``coverage`` is their share.
    """
    if are_label_sets(y_true, y_pred):
        if abstained is not None:
            raise InputError("abstained does not apply with several labels a row. Leave it out.")
        shared = y_true, y_pred, scores, classes, sample_weight, threshold, groups
        return evaluate_label_sets(  # type: ignore[return-value]
            *shared, positive=positive, costs=costs, amounts=amounts, prevalence=prevalence
        )

    def judged(weights: Any) -> Evaluation:
        evaluator = Evaluator(
            classes=labels, positive=positive, threshold=threshold, max_scores=None
        )
        evaluator.add(
            y_true,
            y_pred,
            scores=scores,
            sample_weight=weights,
            amounts=amounts,
            groups=groups,
            by=by,
            abstained=abstained,
        )
        return evaluator.result()

    labels = None if classes is None else list(classes)
    result = judged(sample_weight)
    if prevalence is not None and result.n_rows:
        positive, factors = result.positive, row_factors(result.factors_for(prevalence), y_true)
        given = 1 if sample_weight is None else np.ravel(numbers(sample_weight, "weights"))
        result = judged(factors * given).at_stated_shares()
    if costs is None:
        return result
    return result.with_costs(*cost_parts(costs, result.classes, amounts is not None))


def evaluate_confusion(
    matrix: Any, classes: Iterable[Any] | None = None, *, positive: Any = None, costs: Any = None
) -> Evaluation:
    """Evaluate counts of rows by ``[true class, predicted class]``.

    ``classes`` names the rows and columns, 0, 1, ... by default. ``positive`` and ``costs`` are as
    in ``evaluate``.
    """
    labels = list(range(len(matrix))) if classes is None else plain(classes)
    counts = np.array(numbers(matrix, "counts"), dtype=np.float64)
    if counts.shape != (len(set(labels)), len(labels)) or (counts < 0).any() or not counts.any():
        raise InputError(
            "A confusion matrix needs a row and a column for each class, no count below zero, "
            "and some above."
        )
    support = counts.sum(1)
    place = positive_class(labels, support, positive, or_rarer=True)
    summary = Summary(support, counts, {}, False, place)
    result = Evaluation(labels, summary, n_rows=round(counts.sum()))
    return result if costs is None else result.with_costs(*cost_parts(costs, labels, False))
