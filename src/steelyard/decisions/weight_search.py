"""The search for class weights: one class at a time, over the exact cut-offs between rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse as sp

from steelyard.metrics.confusion import Tally, Values
from steelyard.runtime.arrays import Integers

_SWEEPS = 3
_TALLY_CELLS = 200_000
_FEWEST_CUTS = 12
_WIDEST_OFFSET = 100.0
_NO_GAIN = 1e-12
_WORST = -1.0
_MOST_CALLS = 600


class _Queue(NamedTuple):
    """The rows in the order in which a class would take them, as its weight grows."""

    code: int
    rows: NDArray[np.intp]
    rivals: NDArray[np.intp]
    """The class that has each row until then."""

    edges: Values
    """The class has the first ``n`` rows when its offset is between edges ``n`` and ``n + 1``."""

    taken: int


@dataclass(frozen=True, eq=False)
class WeightSearch:
    """Each row goes to the class with the greatest ``merit + offset``, both in logarithms."""

    merits: Values
    payoffs: Values
    """What each row adds to the ``hits`` of the class that it goes to."""

    codes: Integers
    judge: Callable[[Tally], Values]

    def value(self, offsets: Values, weights: Values) -> float:
        tally = self._tally((self.merits + offsets).argmax(axis=1), weights[:, None])
        return float(self._judged(tally)[0])

    def improve(self, offsets: Values, weights: Values, order: Integers) -> Values:
        """Move each class in turn to its best cut-off, until none gains."""
        offsets, weights = offsets.copy(), weights[:, None]
        chosen = (self.merits + offsets).argmax(axis=1)
        tally = self._tally(chosen, weights)
        for _ in range(_SWEEPS if len(order) > 1 else 1):
            before = offsets.copy()
            for code in order:
                queue = self._queue(code, offsets, chosen)
                reach = len(chosen) if len(order) == 1 else self._nearby(queue)
                cuts = self._cuts(queue, _TALLY_CELLS // len(offsets) ** 2, reach)
                tallies = self._tallies(queue, cuts, tally, weights)
                values = self._judged(tallies)[:, 0]
                best = values.argmax()
                if values[best] > values[np.searchsorted(cuts, queue.taken)] + _NO_GAIN:
                    cut = cuts[best]
                    offsets[code] = queue.edges[cut : cut + 2].mean()
                    chosen[queue.rows] = queue.rivals
                    chosen[queue.rows[:cut]] = code
                    tally = Tally(*(part[best] for part in tallies))
            if (offsets == before).all():
                break
        return offsets

    def spreads(self, offsets: Values, draws: Values, order: Integers) -> Values:
        """Per class in ``order``: where its best offset lies in 90% of these weightings of rows."""
        chosen = (self.merits + offsets).argmax(axis=1)
        tally = self._tally(chosen, draws)
        found = []
        for code in order:
            queue = self._queue(code, offsets, chosen)
            most = _TALLY_CELLS // len(offsets) // len(order) // 8
            cuts = self._cuts(queue, most, self._nearby(queue), every_hit=False)
            values = self._judged(self._tallies(queue, cuts, tally, draws))
            nearest_first = np.argsort(np.abs(cuts - queue.taken), kind="stable")
            best = cuts[
                nearest_first[(values[nearest_first] >= values.max(0) - _NO_GAIN).argmax(0)]
            ]
            low, high = (
                np.quantile(queue.edges[best], 0.05),
                np.quantile(queue.edges[best + 1], 0.95),
            )
            found.append([min(low, offsets[code]), max(high, offsets[code])])
        return np.array(found)

    def _judged(self, tally: Tally) -> Values:
        return np.nan_to_num(self.judge(tally), nan=_WORST)

    def _tally(self, chosen: NDArray[np.intp], weights: Values) -> Tally:
        """One tally for each column of weights."""
        rows, shape = np.arange(len(chosen)), self.merits.shape[::-1]
        hits, predicted = (
            sp.coo_array((values, (chosen, rows)), shape) @ weights
            for values in (self.payoffs[rows, chosen], np.ones(len(rows)))
        )
        return Tally(hits.T, np.einsum("rd,rc->dc", weights, self.payoffs), predicted.T)

    def _queue(self, code: int, offsets: Values, chosen: NDArray[np.intp]) -> _Queue:
        own = np.flatnonzero(chosen == code)
        others = self.merits[own] + offsets
        others[:, code] = -np.inf
        rivals = chosen.copy()
        rivals[own] = others.argmax(axis=1)
        needed = (
            self.merits[np.arange(len(rivals)), rivals] + offsets[rivals] - self.merits[:, code]
        )
        rows = np.argsort(needed)
        needed = needed[rows].clip(-_WIDEST_OFFSET, _WIDEST_OFFSET)
        edges = np.concatenate([needed[:1] - 1, needed, needed[-1:] + 1])
        return _Queue(code, rows, rivals[rows], edges, len(own))

    def _nearby(self, queue: _Queue) -> int:
        """The most rows that a class may take in one move."""
        members = int(np.count_nonzero(self.codes == queue.code))
        return min(len(self.codes), 4 * max(queue.taken, members) + 20)

    def _cuts(
        self, queue: _Queue, most: int, reach: int, every_hit: bool = True
    ) -> NDArray[np.intp]:
        """How many rows the class might take: any number if few, else after each row of its own
        and at even ratios between. Equal rows are never parted."""
        wanted = np.arange(reach + 1)
        if reach > most:
            spaced = np.geomspace(1, reach, max(most, _FEWEST_CUTS)).round().astype(np.intp)
            hits = np.flatnonzero(self.codes[queue.rows[:reach]] == queue.code) + 1
            hits = hits if every_hit else hits[:: 1 + len(hits) // len(spaced)]
            wanted = np.concatenate([[0], spaced, hits])
        possible = np.flatnonzero(np.diff(queue.edges) > 1e-9)
        return np.union1d(possible[np.searchsorted(possible, wanted)], [queue.taken])

    def _tallies(self, queue: _Queue, cuts: NDArray[np.intp], now: Tally, weights: Values) -> Tally:
        """The tallies at each cut, by ``[cut, column of weights, class]``."""
        n_classes, reach = self.merits.shape[1], cuts[-1]
        rows, rivals = queue.rows[:reach], queue.rivals[:reach]
        steps = np.repeat(np.arange(len(cuts)), np.diff(cuts, prepend=0)) * n_classes
        cells = (np.concatenate([steps + queue.code, steps + rivals]), np.tile(rows, 2))
        shape = (len(cuts) * n_classes, len(weights))

        def moved(start: Values, gained: Values, lost: Values) -> Values:
            changes = sp.coo_array((np.concatenate([gained, -lost]), cells), shape) @ weights
            totals = changes.reshape(len(cuts), n_classes, -1).cumsum(axis=0).transpose(0, 2, 1)
            return np.asarray(totals - totals[np.searchsorted(cuts, queue.taken)] + start)

        hits = moved(now.hits, self.payoffs[rows, queue.code], self.payoffs[rows, rivals])
        predicted = moved(now.predicted, np.ones(reach), np.ones(reach))
        # What rounding leaves of an emptied class must not count as a prediction.
        empty = predicted < 1e-12 * now.predicted.sum(axis=-1, keepdims=True)
        hits[empty] = predicted[empty] = 0
        return Tally(hits, np.broadcast_to(now.actual, hits.shape), predicted)


@dataclass(frozen=True, eq=False)
class RowSearch:
    """As `WeightSearch`, for a judge that takes the rows' answers and is too slow for every cut."""

    merits: Values
    codes: Integers
    judge: Callable[[Integers, Values], float]

    def value(self, offsets: Values, weights: Values) -> float:
        value = self.judge((self.merits + offsets).argmax(axis=1), weights)
        return value if np.isfinite(value) else -1e100

    def improve(self, offsets: Values, weights: Values, order: Integers) -> Values:
        """Try each class at offsets that just win it one of its own rows, spread over them all."""
        offsets, best = offsets.copy(), self.value(offsets, weights)
        tries = int(np.clip(_MOST_CALLS // len(order), 4, 100))
        for code in order:
            scores = self.merits + offsets
            needed = np.delete(scores, code, axis=1).max(axis=1) - self.merits[:, code]
            edges = np.unique(needed.clip(-_WIDEST_OFFSET, _WIDEST_OFFSET))
            after = (edges + np.append(edges[1:], edges[-1] + 1)) / 2
            own = np.sort(needed[self.codes == code]).clip(max=edges[-1])
            picked = own[np.linspace(0, len(own) - 1, min(tries, len(own))).round().astype(np.intp)]
            for offset in after[np.unique(np.searchsorted(edges, picked))]:
                tried = np.where(np.arange(len(offsets)) == code, offset, offsets)
                if (value := self.value(tried, weights)) > best + _NO_GAIN:
                    offsets, best = tried, value
        return offsets
