"""The starts of IDs and file names, which may name an entity: P012 in P012_left.png."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from steelyard.runtime.arrays import Floats, Integers
from steelyard.validation.groups import Groups, first_rows, group_numbers

_MOST_PARTS = 8
_SAMPLE_ROWS = 5000
_FEWEST_PREFIXES = 15
_FEWEST_REPEATS = 5
_FEWEST_IN_A_CLASS = 3


def prefixes_of(column: Any) -> Iterator[tuple[int, str, Floats]]:
    """For each count of parts that repeats, fewest first: it, an example, and their numbers."""
    head = column.head(100).to_list() if hasattr(column, "to_list") else np.asarray(column[:100])
    if not any(isinstance(it, str) for it in head):
        return
    rows = np.random.default_rng(0).permutation(len(column))[:_SAMPLE_ROWS]
    names, n_before = np.asarray(column, object), 0
    for n_parts in range(1, _MOST_PARTS + 1):
        pattern = re.compile(prefix_pattern(n_parts))
        sample = [it for it in _starts(pattern, names[rows]) if it]
        n_distinct = len(set(sample))
        if n_distinct > len(sample) - _FEWEST_REPEATS:
            return
        if n_distinct >= _FEWEST_PREFIXES and n_distinct != n_before:
            starts = np.array(_starts(pattern, names), object)
            yield n_parts, sample[0], group_numbers(starts, len(starts)).astype(np.float64)
        n_before = n_distinct


def prefix_pattern(n_parts: int) -> str:
    """A regular expression for Python and, with the flag (?U), for Java."""
    return rf"^[\W_]*+(?:[^\W_]++[\W_]++){{{n_parts}}}"


def name_classes(entities: Groups, codes: Integers) -> bool:
    """Whether most classes have hardly more than one, as with a folder for each class."""
    counts = np.bincount(codes[first_rows(entities)], minlength=codes.max() + 1)
    return bool(np.median(counts[np.unique(codes)]) < _FEWEST_IN_A_CLASS)


def _starts(pattern: re.Pattern[str], names: Any) -> list[str | None]:
    matches = (pattern.match(name) if isinstance(name, str) else None for name in names)
    return [match[0] if match else None for match in matches]
