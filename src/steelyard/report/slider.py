"""The stops of the report's threshold slider, each with its true counts."""

from decimal import ROUND_FLOOR, Context, Decimal
from typing import Any

import numpy as np

from steelyard.metrics.ranking import Ranking
from steelyard.metrics.result import Evaluation
from steelyard.report import findings, wording
from steelyard.runtime.arrays import Floats

_MOST_CLASSES = 60
_STOPS_IN_ALL = 4000
_STOPS_EACH = 400
_FEW_STOPS = 40


def slider_data(result: Evaluation) -> list[dict[str, Any]]:
    """Per class, rarest first. The slider starts where as many rows are flagged as predicted."""
    judged = result.summary.judged
    codes = [code for code in findings.by_size(result)[::-1] if code in judged][:_MOST_CLASSES]
    flagged = result.support if result.confusion is None else result.summary.tally.predicted
    n_stops = min(_STOPS_IN_ALL // len(codes), _STOPS_EACH)
    return [
        {"name": wording.shortened(result.classes[code])}
        | _stops(result.summary.rankings[code], flagged[code], n_stops)
        for code in codes
    ]


def _stops(ranking: Ranking, n_flagged: float, n_stops: int) -> dict[str, Any]:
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
    for digits in range(2, 17):
        rounded = float(Context(digits, ROUND_FLOOR).plus(Decimal(repr(score))))
        if rounded > lower:
            return repr(rounded)
    return repr(score)
