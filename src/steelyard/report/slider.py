"""The stops of the report's threshold slider, each with its true counts."""

from decimal import ROUND_FLOOR, Context, Decimal
from typing import Any

import numpy as np

from steelyard.metrics.ranking import Ranking
from steelyard.report.subject import Subject
from steelyard.runtime.arrays import Floats

MOST_CLASSES = 200
_STOPS_IN_ALL = 4000
_STOPS_EACH = 400
_FEW_STOPS = 40
_BELOW_ONE = 1 - 1e-15


def slider_data(subject: Subject) -> list[dict[str, Any]]:
    """Per class: that of the goal, and then the weakest."""
    judged = subject.result.summary.judged
    if len(subject.names) == 2 and subject.focus in subject.result.summary.rankings:
        judged = [subject.focus]
    codes = sorted(filter(judged.__contains__, subject.weakest), key=lambda c: c != subject.focus)
    n_stops = int(np.clip(_STOPS_IN_ALL // len(codes), _FEW_STOPS, _STOPS_EACH))
    return [_class_data(subject, code, n_stops) for code in codes[:MOST_CLASSES]]


def _class_data(subject: Subject, code: int, n_stops: int) -> dict[str, Any]:
    """The slider opens at the model's own counts, which no one threshold need give."""
    result, own = subject.result, None
    n_flagged = result.support[code]
    if result.summary.confusion is not None:
        hits, _, n_flagged = (float(column[code]) for column in result.summary.tally)
        own = [hits, n_flagged - hits]
    # Weights are summed in another order there, so equal sums can differ in the last digit.
    data = stops(result.summary.rankings[code], n_flagged * (1 - 1e-12), n_stops)
    start = data["start"]
    exact = own is None or np.allclose(own, [data["found"][start], data["raised"][start]], 1e-9, 0)
    if own and exact and result.threshold is not None and code == result.summary.positive:
        data["thresholds"][start] = repr(float(result.threshold))
    costs = subject.goal and subject.goal.costs
    prices = None
    if costs and len(subject.names) == 2 and not costs.per_amount.any():
        prices = costs.fixed[np.ix_([code, 1 - code], [code, 1 - code])].ravel().tolist()
    return data | {
        "name": subject.names[code],
        "own": own,
        "exact": bool(exact),
        "prices": prices,
        "command": subject.retune_around(code),
    }


def stops(ranking: Ranking, n_flagged: float, n_stops: int = _STOPS_EACH) -> dict[str, Any]:
    """Rising thresholds with their counts. That at "start" flags about ``n_flagged`` rows."""
    start = ranking.edge(n_flagged)
    thresholds, found, raised = (column[::-1] for column in ranking.curve(n_stops, start))
    if len(thresholds) > _FEW_STOPS:
        # Below the threshold that finds the whole class, a few stops say it all.
        shown = np.append(found[1:] < found[0], True) | (thresholds == start)
        shown[::4] = True
        thresholds, found, raised = thresholds[shown], found[shown], raised[shown]
    return {
        "thresholds": [*map(_roundest, _next_lower(ranking, thresholds), thresholds.tolist())],
        "found": found.tolist(),
        "raised": raised.tolist(),
        "start": int((thresholds < start).sum()),
    }


def _next_lower(ranking: Ranking, scores: Floats) -> list[float]:
    lower = np.full(len(scores), -np.inf)
    for values in (ranking.own.values, ranking.rest.values):
        places = np.searchsorted(values, scores)
        lower[places > 0] = np.maximum(lower[places > 0], values[places[places > 0] - 1])
    return list(lower.tolist())


def _roundest(lower: float, score: float) -> str:
    """A short number that flags the same rows as the score, so that a reader can use it."""
    if score == 1 and lower < _BELOW_ONE:
        # A model's threshold must be under 1.
        score = _BELOW_ONE
    for digits in range(2, 17):
        rounded = float(Context(digits, ROUND_FLOOR).plus(Decimal(repr(score))))
        if rounded > lower:
            return repr(rounded)
    return repr(score)
