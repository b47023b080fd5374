"""Rows that a sampler made: on the segment between two classmates, or a classmate plus noise.

A few rows of each class are probed. Only a class in which they show a pattern is searched in full.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steelyard.cells.roles import Role
from steelyard.runtime.arrays import Floats, Integers
from steelyard.runtime.threads import blocks
from steelyard.validation.by_class import rows_by_class
from steelyard.validation.columns import Column
from steelyard.validation.neighbours import nearest_others
from steelyard.validation.parents import explained_beyond_chance, with_parents

_MOST_COLUMNS = 48
_FEWEST_VALUES = 20
_FEWEST_ROWS = 20
_NEIGHBOURS = 24
_PROBES = 32
_MORE_PROBES = 400
_MOST_CLASSES = 30
_INTERPOLATED = 0.1
_COARSELY_INTERPOLATED = 0.25
_PROBING_CHANCE = 5e-3
_PEELING_CHANCE = 0.04
_FEWEST_TO_TRY = 100
_MOST_FAILED_TRIES = 2
_MOSTLY_MADE = 0.6
_BEYOND_CHANCE = 0.45
_FARTHEST_PARENT = 0.2
_NATURAL = 0.4
_WIDESPREAD = 0.1
_MOST_PASSES = 12
_ROWS_FOR_BRUTE_FORCE = 10_000
_TREE_DIMENSIONS = 6
# By the ratio between a row's distance to others and to its copies: the share that must have it.
_ISOLATED = {3: 0.7, 8: 0.35}


class Oversampled(NamedTuple):
    interpolated: NDArray[np.bool_]
    jittered: NDArray[np.intp]
    """Two rows of positions: pairs that differ only by a little noise."""


class _Segments(NamedTuple):
    found: NDArray[np.bool_]
    """Whether each row lies on one."""

    directions: Floats
    places: Floats
    """How far along its segments each row lies."""

    @property
    def are_natural(self) -> bool:
        """Dependent columns make lines in few directions; counts make them at simple fractions."""
        parallel = (np.abs(self.directions @ self.directions.T) > 0.9999).mean(axis=1).max()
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

    def neighbours(self, rows: Integers) -> NDArray[np.intp]:
        """For each of these rows its nearest others, nearest first."""
        return nearest_others(self.values, rows, _NEIGHBOURS)[0]

    def lengths(self, rows: Integers, neighbours: Integers) -> Floats:
        return np.asarray(np.linalg.norm(self.values[neighbours] - self.values[rows, None], axis=2))

    def between(
        self, rows: Integers, neighbours: Integers, chance: float, displaced: bool = False
    ) -> _Segments:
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
        directions = legs[row[once], first[once]] / near[once, None]
        return _Segments(found, directions, near / (near + far))

    def n_copies(self, rows: Integers, neighbours: Integers, ratio: float) -> NDArray[np.intp]:
        """How many neighbours come before a jump in distance by this ratio; 0 if none does."""
        lengths = self.lengths(rows, neighbours)
        jumps = (lengths[:, 1:] > ratio * lengths[:, :-1]) & (lengths[:, :-1] > 0)
        return np.asarray((jumps * np.arange(1, lengths.shape[1])).max(axis=1))


def find_oversampled(columns: list[Column], codes: Integers) -> Oversampled:
    """The rows must be distinct."""
    interpolated = np.zeros(len(codes), bool)
    pairs: list[NDArray[Any]] = [np.empty((2, 0), np.intp)]
    sizes, n_failed = np.bincount(codes), 0
    for number, (rows, points) in enumerate(_classes(columns, codes)):
        if number == _MOST_CLASSES and not interpolated.any() and len(pairs) == 1:
            break
        is_interpolated, ratio = _probe(points)
        if is_interpolated:
            interpolated[rows] = _peeled(points)
            continue
        is_levelled = 0.75 <= len(rows) / np.delete(sizes, codes[rows[0]]).max(initial=1) <= 1.05
        if is_levelled and n_failed < _MOST_FAILED_TRIES and _is_worth_trying(points):
            interpolated[rows] = _peeled_if_explained(points)
            n_failed += not interpolated[rows].any()
        if ratio and not interpolated[rows].any():
            pairs.append(rows[_jittered(points, ratio)])
    # A sampler that adds noise does so to every small class, and not to one among many.
    n_classes, n_pairs = len(pairs) - 1, sum(it.shape[1] for it in pairs)
    widespread = max(n_classes / (codes.max() + 1), n_pairs / len(codes)) > _WIDESPREAD
    return Oversampled(interpolated, np.concatenate(pairs if widespread else pairs[:1], axis=1))


def _classes(columns: list[Column], codes: Integers) -> Iterator[tuple[Integers, _Points]]:
    """Each class in the columns that are continuous, in random order."""
    numbers = [it for it in columns if it.role is Role.NUMBER and len(it.sample) >= _FEWEST_VALUES]
    numbers = numbers[:: len(numbers) // (2 * _MOST_COLUMNS) + 1]
    scaled = [(it, it.sample.std(dtype=np.float64), it.step) for it in numbers]
    scaled = [(it, scale, step / scale) for it, scale, step in scaled if step < 0.15 * scale]
    scaled = sorted(scaled, key=lambda it: it[2])[:_MOST_COLUMNS]
    if len(scaled) < 2:
        return
    steps, members = np.array([step for _, _, step in scaled]), rows_by_class(codes)
    for code in np.random.default_rng(0).permutation(len(members)):
        if len(rows := members[code]) < _FEWEST_ROWS:
            continue
        values = np.empty((len(rows), len(scaled)), np.float32, "F")
        for place, (column, scale, _) in enumerate(scaled):
            centred = column.values.take(rows) - column.sample[len(column.sample) // 2]
            values[:, place] = centred / centred.dtype.type(scale)
        values[~np.isfinite(values)] = 0
        yield rows, _Points(values, steps, np.array([scale for _, scale, _ in scaled]))


def _probe(points: _Points) -> tuple[bool, float]:
    """Whether the class is interpolated; and the jump that marks its noisy copies, or 0."""
    n_rows = len(points.values)
    order = np.random.default_rng(0).choice(n_rows, min(n_rows, _MORE_PROBES), replace=False)
    for count, leniency in ((_PROBES, 0.6), (_MORE_PROBES, 1)):
        rows = order[:count]
        neighbours = points.neighbours(rows)
        segments = points.between(rows, neighbours, 1e-5)
        is_interpolated = segments.found.sum() >= leniency * max(_INTERPOLATED * len(rows), 3)
        if not is_interpolated:
            # After coarse rounding no one segment is beyond chance, but their number is.
            segments = points.between(rows, neighbours, _PROBING_CHANCE)
            if (share := segments.found.mean()) >= leniency * _COARSELY_INTERPOLATED:
                control = points.between(rows, neighbours, _PROBING_CHANCE, displaced=True)
                is_interpolated = control.found.mean() < share / (2 * leniency)
        ratios = [
            ratio
            for ratio, share in _ISOLATED.items()
            if points.values.shape[1] > 2
            and np.mean(points.n_copies(rows, neighbours, ratio) > 0) >= leniency * share
        ]
        if not (is_interpolated or ratios):
            break
    if is_interpolated and segments.are_natural:
        return False, 0
    return bool(is_interpolated), min(ratios, default=0)


def _is_worth_trying(points: _Points) -> bool:
    """Whether there is a hint of segments, too faint under coarse rounding to prove anything."""
    if not _FEWEST_TO_TRY <= len(points.values) <= _ROWS_FOR_BRUTE_FORCE:
        return False
    rows = np.random.default_rng(0).permutation(len(points.values))[: _MORE_PROBES // 2]
    neighbours = points.neighbours(rows)
    segments = points.between(rows, neighbours, _PEELING_CHANCE)
    if (share := segments.found.mean()) < _INTERPOLATED or segments.are_natural:
        return False
    control = points.between(rows, neighbours, _PEELING_CHANCE, displaced=True)
    return bool(share > 1.1 * control.found.mean())


def _peeled_if_explained(points: _Points) -> NDArray[np.bool_]:
    """Peeling real rows also removes many, but those do not lie between the rows that are left."""
    made = _peeled(points)
    if made.mean() < _MOSTLY_MADE or np.count_nonzero(~made) < _FEWEST_ROWS:
        return np.zeros_like(made)
    excess = explained_beyond_chance(points.values, points.steps, points.scales, ~made)
    return made if excess >= _BEYOND_CHANCE else np.zeros_like(made)


def _peeled(points: _Points) -> NDArray[np.bool_]:
    """Remove the rows that lie between two others, until only the segments' ends are left."""
    left, n_idle = np.arange(len(points.values)), 0
    for number in range(_MOST_PASSES):
        rest, rows = replace(points, values=points.values[left]), np.arange(len(left))
        # The sampler may have found its neighbours in the columns' own units, or in scaled ones.
        units = points.scales / points.scales.max() if number % 2 else 1
        neighbours = replace(rest, values=rest.values * units).neighbours(rows)
        parts = blocks(len(rows), 2000)
        segments = (rest.between(rows[part], neighbours[part], _PEELING_CHANCE) for part in parts)
        found = np.concatenate([it.found for it in segments])
        left, n_idle = left[~found], 0 if found.any() else n_idle + 1
        if len(left) < 3:
            # The whole class lies on one line, so its columns are functions of each other.
            return np.zeros(len(points.values), bool)
        if n_idle == 2:
            break
    # A new row next to its parent has no direction that can be measured.
    rest, rows = replace(points, values=points.values[left]), np.arange(len(left))
    nearest, tolerance = rest.neighbours(rows)[:, :4], np.linalg.norm(rest.steps)
    unsure = tolerance * _PEELING_CHANCE ** (-1 / min(len(rest.steps) - 1, 5))
    reach = max(4 * tolerance, min(1.5 * unsure, _FARTHEST_PARENT))
    left = left[~((rest.lengths(rows, nearest) <= reach) & (nearest < rows[:, None])).any(axis=1)]
    real = np.bincount(left, minlength=len(points.values)) > 0
    if len(points.steps) <= _TREE_DIMENSIONS or len(real) <= _ROWS_FOR_BRUTE_FORCE:
        real = with_parents(points.values, points.steps, points.scales, real, reach)
    return ~real


def _jittered(points: _Points, ratio: float) -> NDArray[np.intp]:
    rows = np.arange(len(points.values))
    neighbours = points.neighbours(rows)
    counts = [points.n_copies(rows[it], neighbours[it], ratio) for it in blocks(len(rows), 2000)]
    row, rank = np.nonzero(np.arange(neighbours.shape[1]) < np.concatenate(counts)[:, None])
    return np.array([row, neighbours[row, rank]])
