"""Rows that a sampler made on the segment between two classmates.

A few rows of each class are probed. Only a class in which they show a pattern is searched in full.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from steelyard.cells.roles import Role
from steelyard.runtime.arrays import Floats, Integers
from steelyard.runtime.threads import blocks
from steelyard.validation.by_class import rows_by_class
from steelyard.validation.columns import Column
from steelyard.validation.neighbours import nearest_others
from steelyard.validation.parents import (
    Segments,
    are_a_samplers,
    best_segments,
    made_rows,
    parallel_shares,
    segments_of,
)

_MOST_COLUMNS = 48
_FEWEST_VALUES = 12
_FEWEST_ROWS = 20
_NEIGHBOURS = 24
_PROBES = 32
_MORE_PROBES = 400
_MOST_CLASSES = 30
_INTERPOLATED = 0.1
_COARSELY_INTERPOLATED = 0.25
_PROBING_CHANCE = 5e-3
_SURE = 1e-5
_NATURAL = 0.4
_FEWEST_TO_TRY = 100
_RAISED = 0.45
_NEVER_RAISED = 4
_LEVELLED = 1.1
_PATCH = 800
_MOST_TRIES = 2
_MOST_CONTROLS = 4
_MOSTLY_MADE = 0.45
_GOOD = 4
_MORE_KEPT = 1.8
_MOST_PASSES = 12
_MOST_EVIDENCE = 5000
_LEFT_BY_A_PASS = 0.75


class Oversampled(NamedTuple):
    made: NDArray[np.bool_]
    doubtful: NDArray[np.intp]
    """Two rows of positions: rows that may have been made, each with its likely parent."""


class _Lines(NamedTuple):
    found: NDArray[np.bool_]
    """Whether each row lies on one."""

    directions: Floats
    places: Floats
    """How far along its segments each row lies."""

    @property
    def are_natural(self) -> bool:
        """Dependent columns make lines in few directions; counts make them at simple fractions."""
        parallel = parallel_shares(self.directions, 0.9999).max()
        multiples = self.places[np.abs(self.places - 0.5) > 1e-3, None] * np.arange(3, 25)
        simple = (np.abs(multiples - np.rint(multiples)) < 1e-3).any(axis=1)
        return bool(parallel > _NATURAL or simple.sum() > _NATURAL * len(simple))


@dataclass(frozen=True, eq=False)
class _Points:
    """One class's rows, in standard deviations."""

    values: Floats
    steps: Floats
    """The step to which each column was rounded."""

    scales: Floats
    """Each column's standard deviation, in its own unit."""

    @property
    def spaces(self) -> list[Floats]:
        """A sampler may have found its neighbours in scaled columns, or in their own units."""
        return [self.values, self.values * (self.scales / self.scales.max()).astype(np.float32)]

    def segments(self, parents: Integers, stride: int = 1) -> Segments:
        rows = np.arange(0, len(self.values), stride)
        return segments_of(self.values / self.steps, self.spaces, rows, parents)

    def patch(self, n_rows: int) -> "_Points":
        """The rows around one row, which tell as much as a whole class does."""
        if len(self.values) <= n_rows:
            return self
        legs = self.values - self.values[len(self.values) // 2]
        nearest = np.argpartition(np.einsum("ij,ij->i", legs, legs), n_rows)[:n_rows]
        return replace(self, values=self.values[nearest])

    def share_on_segments(self) -> float:
        """Of a few rows, so far quicker than `share_made`."""
        rows, stride = np.arange(len(self.values)), len(self.values) // _PROBES + 1
        found = self.segments(rows, stride)
        return len(np.unique(found.rows[found.log_odds > _GOOD])) / len(rows[::stride])

    def share_made(self) -> float:
        return float(made_rows(self.segments(np.arange(len(self.values))), len(self.values)).mean())

    def between(
        self, rows: Integers, neighbours: Integers, chance: float, displaced: bool = False
    ) -> _Lines:
        """The pairs of neighbours that lie more exactly opposite than chance allows.

        As a control, each row can be ``displaced`` a little, which takes it off its segment.
        """
        tolerance = np.linalg.norm(self.steps)
        legs = self.values[neighbours].astype(np.float64) - self.values[rows, None]
        if displaced:
            away = self.values[np.roll(rows, 1)] - self.values[rows]
            legs += (
                6 * tolerance * (away / np.linalg.norm(away, axis=1)[:, None].clip(1e-30))[:, None]
            )
        products = legs @ legs.transpose(0, 2, 1)
        squares = np.einsum("ijj->ij", products)
        # The squared distance from the row to the line through each pair, times the pair's.
        areas = squares[:, :, None] * squares[:, None, :] - products**2
        spans = squares[:, :, None] + squares[:, None, :] - 2 * products
        row, first, second = np.nonzero((products < 0) & (areas <= tolerance**2 * spans))
        shorter = np.sqrt(np.minimum(squares[row, first], squares[row, second]))
        moving = (np.abs(legs[row, first] - legs[row, second]) > 4 * self.steps).sum(axis=1)
        luck = np.minimum(tolerance / shorter, 1) ** np.clip(moving - 1, 0, 5)
        sure = (luck < chance) & (shorter > 2 * tolerance)
        row, first, second = row[sure], first[sure], second[sure]
        # No column may be further off the segment than its own rounding explains.
        start, end = legs[row, first] / self.steps, legs[row, second] / self.steps
        along = (start * (start - end)).sum(axis=1) / ((start - end) ** 2).sum(axis=1)
        exact = np.abs(start + along[:, None] * (end - start)).max(axis=1) <= 1.5
        row, first, second = row[exact], first[exact], second[exact]
        near, far = np.sqrt(squares[row, first]), np.sqrt(squares[row, second])
        found = np.bincount(row, minlength=len(rows)) > 0
        once = np.unique(row, return_index=True)[1]
        directions = legs[row[once], first[once]]
        return _Lines(found, directions, near / (near + far))


def find_oversampled(columns: list[Column], codes: Integers, raised: Integers) -> Oversampled:
    """The rows must be distinct. ``raised`` classes have already lost most of their made rows."""
    found, pairs = np.zeros(len(codes), bool), [np.empty((2, 0), np.intp)]
    sizes, n_tried = np.bincount(codes), 0
    members, points_of = rows_by_class(codes), _measured(columns)
    if points_of is None:
        return Oversampled(found, pairs[0])

    @cache
    def kept(code: int) -> float:
        return 1 - points_of(members[code]).patch(_PATCH).share_made()

    def stands_out(code: int, points: _Points, others: Integers) -> bool:
        """Columns that depend on each other put rows on segments in every class."""
        return (
            points.patch(_PATCH).share_on_segments() >= _MOSTLY_MADE
            and 1 - kept(code) >= _MOSTLY_MADE
            and any(kept(it) >= _MORE_KEPT * kept(code) for it in others[:_MOST_CONTROLS])
        )

    large = np.flatnonzero(sizes >= _FEWEST_ROWS)
    for number, code in enumerate(np.random.default_rng(0).permutation(large)):
        if number == _MOST_CLASSES and not found.any():
            break
        if sizes[code] > _NEVER_RAISED * (len(codes) - sizes[code]) > 0:
            continue
        rows, points = members[code], points_of(members[code])
        others = large[(large != code) & (sizes[large] * _LEVELLED >= sizes[code])]
        # Under coarse rounding no probe is sure, so a class of a sampler's size is tried anyway.
        is_large = len(others) > 0 and sizes[code] >= max(_FEWEST_TO_TRY, _RAISED * sizes.max())
        is_suspect = is_large and (n_tried < _MOST_TRIES or found.any())
        n_tried += is_large
        if code in raised:
            left = _peeled(points)
            found[np.delete(rows, left)] = len(left) > 0
        elif _is_interpolated(points) or (is_suspect and stands_out(code, points, others)):
            found[rows], doubtful = _traced(points)
            pairs.append(rows[doubtful])
    return Oversampled(found, np.concatenate(pairs, axis=1))


def _measured(columns: list[Column]) -> Callable[[Integers], _Points] | None:
    """What places rows in the columns that are continuous enough, if there are two."""
    numbers = [it for it in columns if it.role is Role.NUMBER and len(it.sample) >= _FEWEST_VALUES]
    numbers = numbers[:: len(numbers) // (2 * _MOST_COLUMNS) + 1]
    numbers = _independent(sorted(numbers, key=lambda it: it.step / it.deviation)[:_MOST_COLUMNS])
    scales = np.array([it.deviation for it in numbers])

    def points_of(rows: Integers) -> _Points:
        values = np.empty((len(numbers), len(rows)), np.float32)
        for column, part in zip(numbers, values, strict=True):
            column.standardised(part, rows)
        return _Points(values.T, np.array([it.step for it in numbers]) / scales, scales)

    return points_of if len(numbers) > 1 else None


def _independent(numbers: list[Column]) -> list[Column]:
    """Less those that are sums of earlier ones, which would count as more proof of a segment."""
    if len(numbers) < 3 or (n_rows := len(numbers[0].values)) < 2 * len(numbers):
        return numbers
    rows = np.arange(0, n_rows, n_rows // _MORE_PROBES + 1)
    values = np.ones((len(numbers) + 1, len(rows)))
    for column, part in zip(numbers, values[1:], strict=True):
        column.standardised(part, rows)
    residuals = np.abs(np.linalg.qr(values.T).R.diagonal()[1:]) / np.sqrt(len(rows))
    rounding = np.clip([0.6 * it.step / it.deviation for it in numbers], 1e-4, 0.02)
    return list(compress(numbers, residuals > rounding))


def _is_interpolated(points: _Points) -> bool:
    n_rows = len(points.values)
    order = np.random.default_rng(0).choice(n_rows, min(n_rows, _MORE_PROBES), replace=False)
    for count, leniency in ((_PROBES, 0.6), (_MORE_PROBES, 1)):
        rows = order[:count]
        neighbours = nearest_others(points.values, rows, _NEIGHBOURS)[0]
        segments = points.between(rows, neighbours, _SURE)
        is_interpolated = segments.found.sum() >= leniency * max(_INTERPOLATED * len(rows), 3)
        if not is_interpolated:
            # After coarse rounding no one segment is beyond chance, but their number is.
            segments = points.between(rows, neighbours, _PROBING_CHANCE)
            if (share := segments.found.mean()) >= leniency * _COARSELY_INTERPOLATED:
                control = points.between(rows, neighbours, _PROBING_CHANCE, displaced=True)
                is_interpolated = control.found.mean() < share / (2 * leniency)
        if not is_interpolated:
            return False
    return not segments.are_natural


def _traced(points: _Points) -> Oversampled:
    """Sure rows go first, since in a heavily oversampled class they hide the parents."""
    made = ~np.isin(np.arange(len(points.values)), _peeled(points))
    nothing = Oversampled(np.zeros_like(made), np.empty((2, 0), np.intp))
    if made.all():
        # The whole class lies on one line, so its columns are functions of each other.
        return nothing
    # Some of them stay as evidence of their parents.
    sure = np.random.default_rng(0).permutation(np.flatnonzero(made))
    rows = np.append(np.flatnonzero(~made), sure[:_MOST_EVIDENCE])
    points, own = replace(points, values=points.values[rows]), made[rows]
    for number in range(_MOST_PASSES):
        segments = points.segments(np.flatnonzero(~own))
        found = own | made_rows(segments, len(rows))
        if number and np.count_nonzero(~found) > _LEFT_BY_A_PASS * np.count_nonzero(~own):
            break
        own = found
    best = best_segments(segments, own)
    if not are_a_samplers(best.take(own[best.rows]), points.values, points.steps):
        return nothing
    made[rows] = own
    kept = best.take(~own[best.rows])
    ends = np.array([kept.starts, kept.ends])
    nearer = np.linalg.norm(points.values[ends] - points.values[kept.rows], axis=2).argmin(axis=0)
    return Oversampled(made, rows[np.array([kept.rows, np.choose(nearer, ends)])])


def _peeled(points: _Points) -> NDArray[np.intp]:
    """The rows that are left when those that surely lie between two others are gone."""
    left, n_idle = np.arange(len(points.values)), 0
    for number in range(_MOST_PASSES):
        rest, rows = replace(points, values=points.values[left]), np.arange(len(left))
        neighbours = nearest_others(rest.spaces[number % 2], rows, _NEIGHBOURS)[0]
        parts = blocks(len(rows), 2000)
        found = np.concatenate(
            [rest.between(rows[it], neighbours[it], _SURE).found for it in parts]
        )
        left, n_idle = left[~found], 0 if found.any() else n_idle + 1
        if len(left) < 3:
            return left[:0]
        if n_idle == 2:
            break
    return left
