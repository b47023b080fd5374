"""New rows' columns against the training profile, a batch at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steelyard.cells.roles import Role
from steelyard.features.parsed import Parsed
from steelyard.metrics.confusion import Values, ratio
from steelyard.monitoring.alarms import Alarm, significant
from steelyard.monitoring.columns import MISSING, OTHER, UNSEEN, ColumnCounts
from steelyard.monitoring.profile import Profile
from steelyard.runtime.errors import quoted
from steelyard.runtime.printable import percent

_TESTS_A_COLUMN = 4
_VANISHED_BELOW = 0.02
"""Of a level's share in training."""


@dataclass(frozen=True)
class Sensitivity:
    """The least changes that raise an alarm, as shares of the rows."""

    risk: float
    """Of a false alarm on any column, however small the change."""

    defect: float
    """In missing values, values out of range and new levels."""

    shift: float
    """In any range of values, or in one level."""

    vanished: float
    """What a level, or all values but one, must have had for their absence to count."""

    unknown_words: float


DRIFTED = Sensitivity(risk=0.02, defect=0.05, shift=0.15, vanished=0.01, unknown_words=0.1)
BROKEN = Sensitivity(risk=1e-4, defect=0.15, shift=0.6, vanished=0.03, unknown_words=0.3)


class ColumnMonitor:
    def __init__(self, profile: Profile, class_shares: Values) -> None:
        self.profile, self.bins = profile, profile.bins
        self.expected, self.n_expected = profile.expected(class_shares)
        self.n_rows = 0
        self._counts = self.expected * 0
        self._squared_weights = 0.0
        self._lowest = self._highest = np.full(len(self.bins.edges), np.nan, np.float32)

    def add(self, rows: Parsed, most: int | None = None) -> None:
        """Count the rows, or a random sample of ``most`` that is weighted to stand for them."""
        if not (n_rows := len(rows)):
            return
        if most is not None and n_rows > most:
            # One row from each of equal runs, so that a sorted file is sampled evenly.
            offsets = np.random.default_rng(self.n_rows).random(most)
            rows = rows.take(((np.arange(most) + offsets) * (n_rows / most)).astype(np.intp))
        values = self.bins.sorted_numbers(rows)
        counts = self.bins.count(rows, values)
        last = counts.numbers[:, -1].astype(np.intp) - 1
        self._lowest = np.fmin(self._lowest, values[:, 0])
        self._highest = np.fmax(self._highest, values[np.arange(len(values)), last])
        self._counts += counts * (n_rows / len(rows))
        self._squared_weights += n_rows**2 / len(rows)
        self.n_rows += n_rows

    def alarms(self, sensitivity: Sensitivity) -> list[Alarm]:
        if not self.n_rows:
            return []
        tests = _Tests(self, self._counts * (1 / self.n_rows), sensitivity)
        found: dict[tuple[str | None, str], Alarm] = {}
        for alarm in (*tests.numbers(), *tests.levels(), *tests.words()):
            # The parts of a vector are one column.
            found.setdefault((alarm.column, alarm.kind), alarm)
        return list(found.values())

    @property
    def n_observed(self) -> float:
        return self.n_rows**2 / self._squared_weights

    @property
    def only_values(self) -> NDArray[np.float32]:
        """Per number: its value if it has had just one, and else NaN."""
        return np.where(self._lowest == self._highest, self._lowest, np.float32(np.nan))


class _Tests:
    """``p`` is a share in training, and ``q`` the same share of the new rows."""

    def __init__(self, monitor: ColumnMonitor, observed: ColumnCounts, least: Sensitivity) -> None:
        self.monitor, self.bins, self.least = monitor, monitor.bins, least
        self.expected, self.observed = monitor.expected, observed
        n_columns = len(observed.numbers) + len(observed.levels)
        self.risk = least.risk / (_TESTS_A_COLUMN * max(n_columns, 1))

    def _raised(self, large: Any, p: Values, q: Values, bases: tuple[Any, Any] = (1, 1)) -> Any:
        """Where a change is large and significant. ``bases`` are the shares that p and q are of."""
        if not large.any():
            return []
        m, n = self.monitor.n_expected * bases[0], self.monitor.n_observed * bases[1]
        return np.argwhere(large & significant(p, m, q, n, self.risk)).tolist()

    def _missing(self, names: list[str], p: Values, q: Values) -> Iterator[Alarm]:
        # A column that was seldom filled is lost too, when it is never filled.
        emptied = (q > 1 - 1e-9) & (1 - p >= self.least.vanished)
        large = (q - p >= self.least.defect) | (p - q >= self.least.shift) | emptied
        for (at,) in self._raised(large, p, q):
            yield _alarm(names[at], "missing", "is missing in {} of rows", p[at], q[at])

    def numbers(self) -> Iterator[Alarm]:
        names, edges = self.bins.number_names, self.bins.edges
        bases = self.expected.numbers[:, -1], self.observed.numbers[:, -1]
        yield from self._missing(names, 1 - bases[0], 1 - bases[1])
        before = ratio(self.expected.numbers, bases[0][:, None])
        now = ratio(self.observed.numbers, bases[1][:, None])
        # New dates are always later ones.
        unreported = self.bins.number_roles != Role.DATE
        each, only = np.arange(len(names)), self.monitor.only_values

        def subject(at: int) -> str:
            return "has a length in words" if self.bins.number_roles[at] == Role.TEXT else "is"

        if not np.isnan(only).all():
            # The bin that the value falls in had at least as many rows as the value itself.
            place = (now > 0.5).argmax(axis=1)
            p = np.diff(np.maximum.accumulate(before, axis=1), prepend=0)[each, place]
            large = unreported & ~np.isnan(only) & (1 - p >= self.least.vanished)
            for (at,) in self._raised(large, p, np.ones_like(p), bases):
                unreported[at] = False
                message = f"{subject(at)} {only[at]:g} in every row, but varied in training."
                yield Alarm(names[at], "constant", _about(names[at], message), float(p[at]), 1.0)

        p, q = np.zeros(len(names)), now[:, 0] + 1 - now[:, -2]
        for (at,) in self._raised(unreported & (q >= self.least.defect), p, q, bases):
            unreported[at] = False
            span = f"{edges[at, 0]:g} to {edges[at, -1]:g}"
            what = f"{subject(at)} outside its training range, {span}, in {{}} of rows"
            yield _alarm(names[at], "range", what, 0.0, q[at])

        # Kuiper's statistic: the range of values whose share changed most.
        gaps = np.nan_to_num(now - before)
        low, high = np.sort([gaps.argmin(axis=1), gaps.argmax(axis=1)], axis=0)
        p, q = (shares[each, high] - shares[each, low] for shares in (before, now))
        for (at,) in self._raised(unreported & (abs(q - p) >= self.least.shift), p, q, bases):
            what = f"{subject(at)} {_range(edges[at], low[at], high[at])} in {{}} of rows"
            yield _alarm(names[at], "shift", what, p[at], q[at])

    def levels(self) -> Iterator[Alarm]:
        if not (names := list(self.bins.encoder.categories)):
            return
        before, now = self.expected.levels, self.observed.levels
        yield from self._missing(names, before[:, MISSING], now[:, MISSING])
        p, q = self.monitor.profile.lone_level_shares + before[:, UNSEEN], now[:, UNSEEN]
        for (at,) in self._raised(q - p >= self.least.defect, p, q):
            what = "has a level that training lacked in {} of rows"
            yield _alarm(names[at], "new_levels", what, p[at], q[at])

        bases = before[:, :MISSING].sum(1, keepdims=True), now[:, :MISSING].sum(1, keepdims=True)
        p, q = ratio(before[:, :OTHER], bases[0]), ratio(now[:, :OTHER], bases[1])
        gone = (p >= self.least.vanished) & (q <= _VANISHED_BELOW * p)
        vanished: dict[int, list[int]] = {}
        for at, level in self._raised(gone, p, q, bases):
            vanished.setdefault(at, []).append(level)
        for at, places in vanished.items():
            levels = quoted([self.bins.level_name(at, place) for place in places], 3)
            what = f"has a level that has vanished: {_escaped(levels)} is in {{}} of rows"
            if len(places) > 1:
                what = f"has levels that have vanished: {_escaped(levels)} are in {{}} of rows"
            yield _alarm(
                names[at], "vanished_levels", what, p[at, places].sum(), q[at, places].sum()
            )
        shifted = self._raised(abs(q - p) >= self.least.shift, p, q, bases)
        for at, level in sorted(shifted, key=lambda it: -abs(q[*it] - p[*it])):
            if at not in vanished:
                what = f"is {_escaped(quoted([self.bins.level_name(at, level)]))} in {{}} of rows"
                yield _alarm(names[at], "shift", what, p[at, level], q[at, level])

    def words(self) -> Iterator[Alarm]:
        if not (names := list(self.bins.encoder.term_weights)):
            return
        bases = self.expected.numbers[-len(names) :, -1], self.observed.numbers[-len(names) :, -1]
        p, q = ratio(self.expected.unknown, bases[0]), ratio(self.observed.unknown, bases[1])
        for (at,) in self._raised(q - p >= self.least.unknown_words, p, q, bases):
            yield _alarm(names[at], "unknown_words", "has {} unknown words", p[at], q[at])


def _alarm(column: str, kind: str, what: str, expected: float, observed: float) -> Alarm:
    message = f"{what.format(percent(observed))}, against {percent(expected)} in training."
    return Alarm(column, kind, _about(column, message), float(expected), float(observed))


def _about(column: str, message: str) -> str:
    return f"Column {quoted([column])} {message}"


def _escaped(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def _range(edges: NDArray[np.float32], low: int, high: int) -> str:
    """The values between two places of `ColumnCounts.numbers`."""
    start = f"{'above' if low % 2 else 'at least'} {edges[low // 2]:g}"
    if high // 2 == len(edges):
        return start
    if edges[low // 2] == edges[high // 2]:
        return f"{edges[low // 2]:g}"
    return f"{start} and {'at most' if high % 2 else 'below'} {edges[high // 2]:g}"
