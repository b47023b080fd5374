"""Sparse features by column, each sorted by value once for all the trees."""

from typing import NamedTuple

import numpy as np

from steelyard.forest.layout import Array
from steelyard.forest.primitives import as_bits, at, random_bits
from steelyard.runtime.jit import lean_kernel, lean_step

MISSING_KEY = np.iinfo(np.int64).max
_SHORT_RUN = 8


class Columns(NamedTuple):
    """Used columns in a random order, each as two *halves*: its positive and negative entries.

    A half is sorted from the missing values, which both halves hold, in towards zero.
    """

    starts: Array
    rows: Array
    keys: Array
    """The bits of each value's magnitude, which sort as the magnitudes do; or MISSING_KEY."""
    halves: Array
    """Per entry: twice its column's place in the order, plus one if negative."""
    features: Array
    """Per place in the order: the feature's number."""
    prints: Array
    """Per row: a hash of its entries."""


@lean_kernel
def count_halves(indices: Array, values: Array, counts: Array) -> None:
    """Add to ``counts``, of columns by sign."""
    for entry in range(len(indices)):
        column, value = at(indices[entry]), values[entry]
        counts[column, 0] += not value <= 0
        counts[column, 1] += not value >= 0


@lean_kernel
def scatter_rows(
    indptr: Array, indices: Array, values: Array, first_row: int, places: Array, out: Columns
) -> None:
    """Deal entries out to their halves, advancing ``out.starts``. A place of -1 drops a column."""
    for row in range(len(indptr) - 1):
        fingerprint = 0
        for entry in range(indptr[row], indptr[row + 1]):
            place, value = places[at(indices[at(entry)])], float(values[at(entry)])
            if value == 0 or place < 0:
                continue
            key = as_bits(abs(value)) if value == value else MISSING_KEY
            for half in range(2 * place + (value < 0), 2 * place + 2 - (value > 0)):
                target = at(out.starts[at(half)])
                out.starts[at(half)] += 1
                out.rows[target], out.keys[target] = first_row + row, key
                fingerprint += random_bits(key, half)
        out.prints[first_row + row] = fingerprint


@lean_step
def _merge(
    keys: Array, rows: Array, start: int, middle: int, stop: int, to_keys: Array, to_rows: Array
) -> None:
    first, second = start, middle
    while first < middle and second < stop:
        from_second = keys[at(second)] > keys[at(first)]
        source, target = at(second if from_second else first), at(first + second - middle)
        to_keys[target], to_rows[target] = keys[source], rows[source]
        second += from_second
        first += 1 - from_second
    rest = first if first < middle else second
    for target in range(first + second - middle, stop):
        to_keys[at(target)], to_rows[at(target)] = keys[at(rest)], rows[at(rest)]
        rest += 1


@lean_step
def _sort_short_runs(keys: Array, rows: Array, start: int) -> None:
    for entry in range(start, len(keys)):
        key, row, place = keys[entry], rows[entry], entry
        while (place - start) % _SHORT_RUN and keys[at(place - 1)] < key:
            keys[at(place)], rows[at(place)] = keys[at(place - 1)], rows[at(place - 1)]
            place -= 1
        keys[at(place)], rows[at(place)] = key, row


@lean_kernel
def sort_halves(
    table: Columns, first: int, last: int, n_sorted: Array, spare_keys: Array, spare_rows: Array
) -> None:
    """Merge-sort some halves, of which the first ``n_sorted`` entries are already in order."""
    for half in range(first, last):
        begin, end, done = table.starts[half], table.starts[half + 1], n_sorted[half]
        for entry in range(begin, end):
            table.halves[at(entry)] = half
        count = end - begin
        if count < 2 or done == count:
            continue
        keys, rows = table.keys[begin:end], table.rows[begin:end]
        _sort_short_runs(keys, rows, done)
        width = _SHORT_RUN
        while width < count - done:
            for start in range(done, count, 2 * width):
                middle, stop = min(start + width, count), min(start + 2 * width, count)
                _merge(keys, rows, start, middle, stop, spare_keys, spare_rows)
            for entry in range(done, count):
                keys[at(entry)], rows[at(entry)] = spare_keys[at(entry)], spare_rows[at(entry)]
            width *= 2
        if done:
            _merge(keys, rows, 0, done, count, spare_keys, spare_rows)
            for entry in range(count):
                keys[entry], rows[entry] = spare_keys[entry], spare_rows[entry]


@lean_kernel
def copy_kept(table: Columns, new_rows: Array, room: Array, n_kept: Array, out: Columns) -> None:
    """Copy the entries of rows that have a new number, leaving ``room`` after each half."""
    target = 0
    for half in range(len(room)):
        out.starts[half] = target
        for entry in range(table.starts[half], table.starts[half + 1]):
            row = new_rows[table.rows[at(entry)]]
            out.rows[at(target)], out.keys[at(target)] = row, table.keys[at(entry)]
            target += row >= 0
        n_kept[half] = target - out.starts[half]
        target += room[half]
    out.starts[len(room)] = target
