"""Rows that repeat a record in all but a few cells.

They are found among distinct rows, by sorting hashes. A pattern counts only if it is widespread
and its rows share their labels, since clean data has a few close rows too.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from steelyard.cells.roles import Role
from steelyard.features.parsed import Parsed
from steelyard.features.row_keys import Keys
from steelyard.runtime.arrays import Integers
from steelyard.validation.columns import Column, keys_of
from steelyard.validation.groups import Groups, label_agreement, linked, pairs_within

_LARGEST_SET = 100
_AGREEMENT = 0.85
_WIDESPREAD = 0.1
_WIDESPREAD_IN_CLASS = 0.5
_FEWEST_ROWS = 20
_MOST_COLUMNS = 48
_MOST_STAMPS = 3
_MEASURED = 0.01

Pairs = tuple[Integers, Integers]


class NearCopies(NamedTuple):
    groups: Groups
    columns: list[str]
    """Those in which the copies differ, if they are few."""


def near_rows(parsed: Parsed, columns: list[Column], codes: Integers) -> NearCopies | None:
    """Rows that agree in their measurements, or in everything but a stamp such as a time."""
    found = _accepted(_same_measurements(columns, len(codes)), codes)
    if found is None:
        tried = (_accepted(pairs, codes) for pairs in _same_but_for_stamps(parsed, columns))
        found = next((groups for groups in tried if groups is not None), None)
    if found is None:
        return None
    left, right = pairs_within(found)
    differing = list({it.name: 0 for it in columns if it.differs(left, right).mean() > 0.25})
    return NearCopies(found, differing if len(differing) <= _MOST_STAMPS else [])


def _same_measurements(columns: list[Column], n_rows: int) -> Pairs:
    """Pairs that share a run of measurements that chance cannot match, and half of the others."""
    measured = [it for it in columns if it.role is Role.NUMBER and it.collision < _MEASURED]
    measured = measured[:: len(measured) // _MOST_COLUMNS + 1]
    found = [np.empty((2, 0), np.intp)]
    for start in range(0, len(measured), len(measured) // (8 if n_rows < 200_000 else 3) + 1):
        run = measured[start:] + measured[:start]
        chances = np.cumprod([it.collision for it in run]) * n_rows
        if len(run) < 2 or chances[-1] > 1e-3:
            break
        keys = keys_of(run[: max(int(np.sum(chances > min(1e-3, 2 / n_rows))) + 1, 2)])
        if _n_repeats(keys) >= _FEWEST_ROWS / 4:
            left, right = pairs_within(keys)
            same = np.mean([~it.differs(left, right) for it in measured], axis=0) >= 0.5
            found.append(np.array([left[same], right[same]]))
    left, right = np.concatenate(found, axis=1)
    return left, right


def _same_but_for_stamps(parsed: Parsed, columns: list[Column]) -> Iterator[Pairs]:
    """A stamp is a date, or a column with more values than the others have combinations."""
    stamps = [it for it in columns if it.role is Role.DATE or it.nearly_unique]
    stamps = sorted(stamps, key=lambda it: (it.role is not Role.DATE, it.collision))
    for count in range(1, min(len(stamps), _MOST_STAMPS) + 1):
        names = {it.name for it in stamps[:count]}
        rest = [it for it in columns if it.name not in names]
        chance = np.prod([it.collision for it in rest]) * len(parsed)
        if rest and chance < 0.5:
            keys = keys_of(rest)
            if parsed.text_keys is not None:
                keys += parsed.text_keys.sum(axis=1)
            if _n_repeats(keys) >= _FEWEST_ROWS / 2:
                yield pairs_within(keys)


def _n_repeats(keys: Keys) -> int:
    ordered = np.sort(keys)
    return int(np.count_nonzero(ordered[1:] == ordered[:-1]))


def _accepted(pairs: Pairs, codes: Integers) -> Groups | None:
    """The sets that the pairs link. A very large set is a template or a default, not a record."""
    left, right = pairs
    if 2 * len(left) < _FEWEST_ROWS:
        return None
    sets = linked(left, right, len(codes))
    sizes = np.bincount(codes)
    small = np.bincount(sets)[sets[left]] <= np.clip(sizes[codes[left]] / 4, 10, _LARGEST_SET)
    sets = linked(left[small], right[small], len(codes))
    copied = np.bincount(codes, np.bincount(sets)[sets] > 1)
    in_class = (copied >= _FEWEST_ROWS) & (copied >= _WIDESPREAD_IN_CLASS * sizes)
    # Among many classes, one of formulaic rows does not move a mean.
    matters = np.count_nonzero(in_class) >= _WIDESPREAD * np.count_nonzero(sizes)
    if not matters and copied.sum() < _WIDESPREAD * len(codes):
        return None
    return sets if label_agreement(codes, *pairs_within(sets)) >= _AGREEMENT else None
