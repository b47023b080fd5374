"""The scores of batch after batch, kept within a budget."""

from steelyard.metrics.ranking import Ranking
from steelyard.metrics.sorted_scores import SortedScores

_FEWEST_KEPT = 512


class ScoreStore:
    def __init__(self, budget: int | None) -> None:
        self._budget = budget
        self._parts: dict[int, tuple[list[SortedScores], list[SortedScores]]] = {}

    def add(self, rankings: dict[int, Ranking]) -> None:
        for code, ranking in rankings.items():
            own, rest = self._parts.setdefault(code, ([], []))
            own.append(ranking.own)
            rest.append(ranking.rest)
        if self._budget is None or not rankings:
            return
        sides = [parts for pair in self._parts.values() for parts in pair]
        # At most a quarter of the budget stays in use, so that shrinking is rare.
        size = max(self._budget // (4 * len(sides)), _FEWEST_KEPT)
        if sum(len(part) for parts in sides for part in parts) > 4 * size * len(sides):
            for parts in sides:
                parts[:] = [_merged(parts, size)]

    def rankings(self) -> dict[int, Ranking]:
        return {
            code: Ranking(*map(SortedScores.merging, sides)) for code, sides in self._parts.items()
        }


def _merged(parts: list[SortedScores], size: int) -> SortedScores:
    # Scores with no weights sort several times faster, so they go first and on their own.
    weighted = [part for part in parts if part.weights is not None]
    if plain := [part for part in parts if part.weights is None]:
        weighted.append(SortedScores.merging(plain).shrunk(size))
    return SortedScores.merging(weighted).shrunk(size)
